use super::*;
use crate::judge::sample::{labels, port, service, workload};
use crate::judge::{ContainerPort, Port, TargetPort};

/// The lists of a cluster in which the Service `shop/NAME` is missing, and nothing else is.
struct Cluster {
    name: ServiceName,
    service: Option<Service>,
    installer: Option<InstalledBy>,
    inside: Inside,
    services: Listed<Services>,
    workloads: Listed<Vec<Workload>>,
    releases: Releases,
}

impl Cluster {
    fn without(name: &str) -> Self {
        Self {
            name: ServiceName::new("shop", name),
            service: None,
            installer: None,
            inside: Inside { restore: Listed::default(), services: Listed::default(), workloads: Listed::default() },
            services: Listed::default(),
            workloads: Listed::default(),
            releases: Releases { namespace: "shop".into(), ..Releases::default() },
        }
    }

    /// A Deployment that listens on this port, and the Service that selects it on port 80, if it has one.
    fn with(mut self, name: &str, pod_port: u16, own_service: Option<&str>) -> Self {
        let labels = labels(&format!("role={name}"));
        let ports = vec![Port { number: 80, target: TargetPort::Number(pod_port), ..port() }];
        if let Some(own) = own_service {
            let service = Service { selector: labels.clone(), ports, ..service() };
            self.inside.services.found.insert(ServiceName::new(&self.name.namespace, own), service);
        }
        self.inside.workloads.found.push(Workload { labels, ..workload(name, pod_port) });
        self
    }

    fn installed_by(self, release: &str) -> Self {
        Self { installer: Some(InstalledBy::Helm { namespace: "shop".into(), release: release.into() }), ..self }
    }

    fn wanted(&self) -> Wanted<'_> {
        let (service, installers) = (self.service.as_ref(), Vec::from_iter(&self.installer));
        Wanted { name: &self.name, service, ports: vec![443], service_installer: None, installers }
    }

    fn outside(&self) -> Outside<'_> {
        Outside { workloads: &self.workloads, releases: vec![&self.releases] }
    }

    fn search(&self) -> Conclusion {
        conclude(&self.wanted(), &self.services, &Namespace::Active(&self.inside, self.outside()))
    }

    fn is_gone(&self) -> bool {
        self.search().result.proof().is_some()
    }
}

fn timeout() -> MissingRead {
    MissingRead { message: "cannot list: timeout".into(), lacks: None }
}

#[test]
fn any_missing_read_withholds_the_proof() {
    type Missing = fn(&mut Cluster) -> &mut Vec<MissingRead>;
    let reads: [(&str, Missing); 6] = [
        ("the namespace", |it| &mut it.inside.restore.missing),
        ("its Services", |it| &mut it.inside.services.missing),
        ("its workloads", |it| &mut it.inside.workloads.missing),
        ("all Services", |it| &mut it.services.missing),
        ("all workloads", |it| &mut it.workloads.missing),
        ("Helm's releases", |it| &mut it.releases.pending.missing),
    ];
    for (read, missing) in reads {
        for service in [None, Some(service())] {
            let mut cluster = Cluster { service, ..Cluster::without("hook") };
            assert!(cluster.is_gone());
            missing(&mut cluster).push(timeout());
            let result = cluster.search().result;
            assert_eq!((result.proof(), result.missing_reads()), (None, &[timeout()][..]), "without {read}");
        }
    }
}

#[test]
fn a_missing_namespace_needs_the_lists_of_the_cluster_and_a_deleted_one_only_its_services() {
    let is_gone = |cluster: &Cluster| {
        [Namespace::Missing(cluster.outside()), Namespace::Deleting]
            .map(|namespace| conclude(&cluster.wanted(), &cluster.services, &namespace).result.proof().is_some())
    };
    let complete = || Cluster::without("hook");
    assert_eq!(is_gone(&complete()), [true, true]);
    assert_eq!(is_gone(&Cluster { workloads: Listed::failed(timeout()), ..complete() }), [false, true]);
    assert_eq!(is_gone(&Cluster { services: Listed::failed(timeout()), ..complete() }), [false, false]);
}

#[test]
fn a_search_by_selector_alone_is_never_a_proof() {
    let cluster = Cluster::without("hook");
    assert_eq!(conclude_by_selector(&cluster.wanted(), Some(&cluster.inside)).result.proof(), None);
}

#[test]
fn a_service_that_appears_during_the_search_is_not_gone() {
    let mut cluster = Cluster::without("hook");
    cluster.inside.services.found.insert(cluster.name.clone(), service());
    assert!(!cluster.is_gone());
}

#[test]
fn a_neighbour_that_shares_one_word_and_has_its_own_service_is_not_the_backend() {
    for (case, missing, neighbour, its_service, is_gone) in [
        ("one word, and its own Service", "shop-ingress-admission", "shop-cache", Some("shop-cache"), true),
        ("its whole name is that word", "shop-ingress-admission", "shop", Some("shop"), true),
        ("the product's API", "shop-webhook", "shop-api", Some("front"), true),
        ("the product's database", "shop-webhook", "shop-db", Some("storage"), true),
        ("one word, and no Service", "shop-ingress-admission", "shop-cache", None, false),
        ("only a Service for metrics", "ledger-webhook", "prod-ledger-manager", Some("prod-metrics"), false),
        ("two words", "shop-ingress-admission", "shop-ingress-proxy", Some("proxy"), false),
        ("only common words differ", "ledger-webhook", "ledger-operator", Some("console"), false),
        ("a typo", "shop-ledgre", "shop-ledger", Some("console"), false),
    ] {
        assert_eq!(Cluster::without(missing).with(neighbour, 6379, its_service).is_gone(), is_gone, "{case}");
    }
}

#[test]
fn a_neighbour_with_its_own_service_still_counts_by_a_spare_tls_port_or_by_its_release() {
    let neighbour = || Cluster::without("shop-ingress-admission").with("shop-cache", 6379, Some("cache"));
    assert!(neighbour().installed_by("shop").is_gone());

    let mut with_port = neighbour();
    with_port.inside.workloads.found[0].ports.extend(workload("", 9443).ports);
    assert!(!with_port.is_gone());

    let mut with_label = neighbour().installed_by("shop");
    with_label.inside.workloads.found[0].labels.extend(labels("app.kubernetes.io/instance=shop"));
    assert!(!with_label.is_gone());
}

#[test]
fn a_workload_of_the_same_installer_counts_although_it_has_its_own_service() {
    let helm = |namespace: &str| InstalledBy::Helm { namespace: namespace.into(), release: "prod".into() };
    let argo = || InstalledBy::ArgoCd { application: "prod".into() };
    for (case, of_reference, of_workload, name, service, is_gone) in [
        ("one Helm release", helm("shop"), helm("shop"), "gateway", None, false),
        ("a release of that name elsewhere", helm("shop"), helm("bank"), "shop-gateway", None, true),
        ("the Service selects nothing", helm("shop"), helm("shop"), "shop-gateway", Some(service()), false),
        ("one application, and a word", argo(), argo(), "shop-gateway", None, false),
        ("one application, and no word", argo(), argo(), "gateway", None, true),
    ] {
        let mut cluster = Cluster::without("shop-admission").with(name, 9443, Some("front"));
        cluster.inside.workloads.found[0].installers.push(of_workload);
        assert_eq!(Cluster { installer: Some(of_reference), service, ..cluster }.is_gone(), is_gone, "{case}");
    }
}

#[test]
fn a_cron_job_counts_only_if_the_service_selects_it() {
    let mut cluster = Cluster::without("shop-admission").with("shop-backup", 8080, None);
    cluster.inside.workloads.found[0].kind = "CronJob".into();
    assert!(cluster.is_gone());
    cluster.service = Some(Service { selector: labels("role=shop-backup"), ..service() });
    assert!(!cluster.is_gone());
}

#[test]
fn a_proof_comes_with_the_neighbour_that_was_ruled_out_and_the_release_that_could_not_be_seen() {
    let mut cluster = Cluster::without("shop-ingress-admission").installed_by("gate");
    assert_eq!(cluster.search().result.caveats(), []);

    cluster = cluster.with("shop-cache", 6379, Some("cache"));
    cluster.releases.are_hidden = true;
    let neighbour = Caveat::Neighbour((&cluster.inside.workloads.found[0]).into());
    assert!(cluster.is_gone());
    assert_eq!(cluster.search().result.caveats(), [neighbour, Caveat::HiddenRelease(cluster.installer.unwrap())]);
}

#[test]
fn a_neighbour_with_its_own_service_still_counts_by_a_spare_port_that_is_named_after_the_missing_service() {
    for (missing, port_name, is_gone) in [
        ("queue-visibility-server", "visibility", false),
        ("queue-admission", "admission-wh", false),
        ("queue-admission", "health", true),
        ("queue-admission", "", true),
    ] {
        let mut cluster = Cluster::without(missing).with("queue-gateway", 8080, Some("console"));
        cluster.inside.workloads.found[0].ports.push(ContainerPort { name: port_name.into(), number: 8082 });
        assert_eq!(cluster.is_gone(), is_gone, "{port_name}");
    }
}

#[test]
fn a_service_that_selects_nothing_is_not_meant_for_a_neighbour_with_its_own_service() {
    for (its_service, is_gone) in [(Some("cache"), true), (None, false)] {
        let cluster = Cluster::without("shop-ingress-admission").with("shop-cache", 9443, its_service);
        let result = Cluster { service: Some(service()), ..cluster }.search().result;
        assert_eq!([result.proof().is_some(), !result.caveats().is_empty()], [is_gone; 2]);
    }

    let mut with_spare_port = Cluster::without("shop-ingress-admission").with("shop-gateway", 8080, Some("front"));
    with_spare_port.inside.workloads.found[0].ports.extend(workload("", 9443).ports);
    assert!(!Cluster { service: Some(service()), ..with_spare_port }.is_gone());
}

#[test]
fn a_pending_release_counts_if_it_is_or_may_be_that_of_the_backend() {
    for (case, namespace, installer, pending, is_gone) in [
        ("its own release", "shop", Some("gate"), "gate", false),
        ("another release", "shop", Some("gate"), "billing", true),
        ("no release is named", "shop", None, "billing", false),
        ("no release is named, in a shared namespace", "kube-system", None, "billing", true),
        ("the same, and the names are alike", "kube-system", None, "gate", false),
    ] {
        let mut cluster = Cluster::without("gate-webhook");
        cluster.name.namespace = namespace.into();
        let (namespace, status) = (namespace.into(), "pending-install".into());
        cluster.releases.pending.found.push(PendingRelease { namespace, name: pending.into(), status });
        if let Some(release) = installer {
            cluster = cluster.installed_by(release);
        }
        assert_eq!(cluster.is_gone(), is_gone, "{case}");
        let in_deletion = conclude(&cluster.wanted(), &cluster.services, &Namespace::Deleting);
        assert!(in_deletion.result.proof().is_some(), "{case}");
    }
}
