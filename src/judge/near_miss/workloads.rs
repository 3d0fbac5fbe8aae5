//! Finds a workload that may be the backend of a Service which is missing or selects nothing.

use super::names::{distinctive_words, is_generic, is_similar, is_typo_of, shares_a_word};
use crate::judge::model::{ContainerPort, InstalledBy, Service, ServiceName, Services, Workload, can_be_new};
use crate::judge::observed::{WorkloadName, WorkloadStatus};

/// Of the words that unrelated products share, the ones that name another part of a product than its operator.
const OTHER_PARTS: [&str; 4] = ["api", "server", "service", "svc"];
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];
const TLS_PORTS: [u16; 7] = [443, 4443, 6443, 8443, 9443, 10250, 15017];

/// The Service whose backend is looked for.
pub struct Sought<'a> {
    pub name: &'a ServiceName,
    /// The Services of its namespace.
    pub beside: &'a Services,
    /// What installed it, or the references to it.
    pub installers: Vec<&'a InstalledBy>,
}

/// For a Service that selects nothing: the workload whose labels come closest.
pub fn nearly_selected(sought: &Sought, service: &Service, workloads: &[&Workload]) -> Option<WorkloadStatus> {
    let rate = |workload: &Workload| {
        let differing: Vec<_> = service.selector.iter().filter(|(k, v)| workload.labels.get(*k) != Some(v)).collect();
        let (key, wanted) = *differing.first()?;
        let is_typo =
            |(k, v): &(&String, &String)| (*k == key && is_similar(v, wanted)) || (*v == wanted && is_similar(k, key));
        let typo = workload.labels.iter().find(is_typo);
        let serves = service.ports.iter().any(|port| workload.declares(&port.target));
        let all_but_one = differing.len() == 1 && (typo.is_some() || (serves && service.selector.len() > 1));
        let actual = typo.or(workload.labels.get_key_value(key)).map(|(key, value)| (key.clone(), value.clone()));
        let workload_status =
            WorkloadStatus::NearlySelected { workload: workload.into(), wanted: (key.clone(), wanted.clone()), actual };
        let has_values = service.selector.values().all(|wanted| workload.labels.values().any(|own| own == wanted));
        let is_near = all_but_one
            || has_values
            || workload.name == sought.name.name
            || (serves && is_named_as_its_backend(sought, workload));
        is_near.then_some(((differing.len(), typo.is_none(), !serves), workload_status))
    };
    workloads.iter().copied().filter_map(rate).min_by_key(|(rank, _)| *rank).map(|(_, workload_status)| workload_status)
}

/// For a missing Service: a workload that it may have selected.
pub fn left_behind(sought: &Sought, workloads: &[&Workload]) -> Option<WorkloadName> {
    let Sought { name, beside: others, installers } = sought;
    let releases = Vec::from_iter(installers.iter().filter_map(|installer| installer.release()));
    // The system's namespaces hold many unrelated products.
    let is_dedicated = can_be_new(&name.namespace);
    let has_unclaimed_tls_port = |workload: &&Workload| {
        unclaimed_ports(workload, others).any(|port| port.name.contains("webhook") || (is_dedicated && is_tls(port)))
    };
    let is_of_the_release = |workload: &&Workload| {
        let labels = RELEASE_LABELS.iter().filter_map(|key| workload.labels.get(*key));
        let names_it = |own: &String, release: &str| {
            own == release || (own.starts_with(&format!("{release}-")) && !is_exposed(workload, others))
        };
        // An Argo CD application or a Flux Kustomization may hold many products.
        let is_its_helm_release = |own| matches!(own, &InstalledBy::Helm { .. }) && installers.contains(&own);
        workload.installers.iter().any(is_its_helm_release)
            || labels.chain([&workload.name]).any(|own| releases.iter().any(|release| names_it(own, release)))
    };
    // A name such as `webhook-service` rules no workload out.
    let may_be_it = |workload: &&Workload| {
        let is_selected = others.values().any(|service| workload.is_selected_by(&service.selector));
        is_dedicated && is_generic(&name.name) && (!is_selected || is_generic(&workload.name))
    };
    let workloads = || workloads.iter().copied();
    let named = workloads().filter(|workload| is_named_as_its_backend(sought, workload));
    let best = named.min_by_key(|workload| (workload.name != name.name, !has_unclaimed_tls_port(workload)));
    let best = best.or_else(|| workloads().find(has_unclaimed_tls_port));
    best.or_else(|| workloads().find(is_of_the_release)).or_else(|| workloads().find(may_be_it)).map(Into::into)
}

/// Whether a workload of another namespace may be the one that is meant. `service` is `None` if that is missing too.
pub fn may_be_misplaced(name: &ServiceName, service: Option<&Service>, workload: &Workload) -> bool {
    let Some(service) = service else { return workload.name == name.name && !is_generic(&name.name) };
    // Unrelated products share a selector such as `control-plane=controller-manager`.
    let is_common = service.selector.values().all(|value| is_generic(value));
    workload.is_selected_by(&service.selector)
        && (!is_common || is_named_like(name, workload) && !is_generic(&name.name))
}

/// Whether one of the Services `beside` the workload does the job of the `wanted` one, as in another installation.
pub fn has_its_own_service<'a>(
    workload: &Workload,
    beside: impl Iterator<Item = &'a Service>,
    port: u16,
    wanted: Option<&Service>,
) -> bool {
    let target = |service: &Service| Some(workload.port(&service.port(port)?.target));
    let wanted = wanted.and_then(target);
    let mut targets = beside.filter(|it| workload.is_selected_by(&it.selector)).filter_map(target);
    targets.any(|own| wanted.is_none_or(|wanted| own == wanted))
}

fn names_of(workload: &Workload) -> impl Iterator<Item = &String> {
    let labels = ["app", "k8s-app", "app.kubernetes.io/name"].into_iter().filter_map(|key| workload.labels.get(key));
    labels.chain([&workload.name])
}

fn is_named_like(service: &ServiceName, workload: &Workload) -> bool {
    names_of(workload).any(|own| shares_a_word(own, &service.name) || is_similar(own, &service.name))
}

/// A neighbour that shares one word and has its own Service is another part of the product, as `shop-cache` is beside
/// `shop-ingress-admission`. Several Services can select one workload, though, so any further sign counts.
fn is_named_as_its_backend(Sought { name, beside, installers }: &Sought, workload: &Workload) -> bool {
    let is_named_for_it =
        |port: &ContainerPort| port.name.split('-').any(|word| name.name.split('-').any(|own| own == word));
    is_named_like(name, workload)
        && (!is_exposed(workload, beside)
            || names_of(workload).any(|own| shares_more_than_a_word(own, &name.name))
            || unclaimed_ports(workload, beside).any(|port| is_named_for_it(port) || is_tls(port))
            || workload.installers.iter().any(|own| installers.contains(&own)))
}

/// `shop-operator` does with `shop-webhook`, since an operator serves its own webhook. `shop-api` and `shop-db` do not.
fn shares_more_than_a_word(workload: &str, service: &str) -> bool {
    let (own, wanted) = (distinctive_words(workload), distinctive_words(service));
    let is_abbreviation = |word: &str| word.len() == 2 && word.chars().all(|letter| letter.is_ascii_alphabetic());
    let mut extra = workload.split('-').filter(|word| !service.split('-').any(|other| other == *word));
    let is_its_operator = own == wanted && !extra.any(|word| OTHER_PARTS.contains(&word) || is_abbreviation(word));
    own.intersection(&wanted).count() > 1 || is_its_operator || is_typo_of(workload, service)
}

/// Whether only a Service of its own keeps it from passing for the backend by its name.
pub fn is_neighbour(sought: &Sought, workload: &Workload) -> bool {
    is_named_like(sought.name, workload) && !is_named_as_its_backend(sought, workload)
}

fn is_tls(port: &ContainerPort) -> bool {
    TLS_PORTS.contains(&port.number) && !port.name.contains("metrics")
}

/// Those to which none of the Services sends traffic.
fn unclaimed_ports<'a>(workload: &'a Workload, services: &Services) -> impl Iterator<Item = &'a ContainerPort> {
    let selecting = services.values().filter(|service| workload.is_selected_by(&service.selector));
    let claimed: Vec<_> = selecting.flat_map(|it| &it.ports).filter_map(|it| workload.port(&it.target)).collect();
    workload.ports.iter().filter(move |port| !claimed.contains(&port.number))
}

/// Whether one of the Services selects it. An operator has a Service for its metrics as well as one for its webhook,
/// so that one does not count.
fn is_exposed(workload: &Workload, services: &Services) -> bool {
    services.iter().any(|(name, service)| {
        let is_for_metrics =
            name.name.contains("metrics") || matches!(&service.ports[..], [only] if only.name.contains("metrics"));
        workload.is_selected_by(&service.selector) && !is_for_metrics
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    fn labelled(name: &str, pairs: &str, port: u16) -> Workload {
        Workload { labels: labels(pairs), ..workload(name, port) }
    }

    #[test]
    fn a_selector_is_near_by_a_typo_by_all_but_one_label_or_by_name() {
        for (selector, workload, is_near) in [
            ("app=ledgre", labelled("a", "app=ledger", 1), true),
            ("aap.io/name=ledger", labelled("a", "app.io/name=ledger", 1), true),
            ("app=shop,role=gate", labelled("a", "app=shop,role=check", 9443), true),
            ("app=mq,release=one", labelled("a", "k8s/name=mq,k8s/instance=one", 1), true),
            ("app=x", labelled("hook", "", 1), true),
            ("app=shop,role=gate", labelled("a", "app=shop,role=database", 5432), false),
            ("app=ledger", labelled("a", "app=database", 9443), false),
        ] {
            let service = Service { selector: labels(selector), ..service() };
            let found = nearly_selected(
                &Sought { name: &ServiceName::new("shop", "hook"), beside: &Services::new(), installers: Vec::new() },
                &service,
                &[&workload],
            );
            assert_eq!(found.is_some(), is_near, "{selector}");
        }
    }

    #[test]
    fn a_workload_elsewhere_needs_more_than_a_common_selector_or_name() {
        let common = "control-plane=controller-manager";
        for (name, selector, workload, expected) in [
            ("hook", Some("app=ledger"), labelled("a", "app=ledger", 1), true),
            ("hook", Some("app=ledger"), labelled("hook", "app=shop", 1), false),
            ("ledger-webhook-service", Some(common), labelled("ledger-controller-manager", common, 1), true),
            ("ledger-webhook-service", Some(common), labelled("shop-controller-manager", common, 1), false),
            ("ledger-webhook", None, labelled("ledger-webhook", "", 1), true),
            ("webhook", None, labelled("webhook", "", 1), false),
        ] {
            let service = selector.map(|selector| Service { selector: labels(selector), ..service() });
            let found = may_be_misplaced(&ServiceName::new("bank", name), service.as_ref(), &workload);
            assert_eq!(found, expected, "{name} and {workload}");
        }
    }

    #[test]
    fn a_workload_is_left_behind_if_its_name_or_a_port_that_no_service_uses_says_so() {
        for (namespace, name, workload, others, expected) in [
            ("kube-system", "kueue-webhook-service", labelled("kueue-controller-manager", "", 1), vec![], true),
            ("shop", "webhook-service", labelled("controller-manager", "", 9443), vec![], true),
            ("shop", "webhook-service", labelled("other", "app=hook", 9443), vec![service()], false),
            ("shop", "ledger-webhook", labelled("web", "", 8080), vec![], false),
            ("shop", "admission-controller", labelled("opa", "", 8080), vec![], true),
            ("shop", "webhook-service", labelled("controller-manager", "app=hook", 8080), vec![service()], true),
            ("kube-system", "gate", labelled("rules", "app.kubernetes.io/instance=prod", 8080), vec![], true),
            ("kube-system", "gate", labelled("products", "", 8080), vec![], false),
            ("kube-system", "kueue-webhook-service", labelled("kube-controller-manager", "", 10250), vec![], false),
        ] {
            let others = others.into_iter().map(|other| (ServiceName::new(namespace, "other"), other)).collect();
            let release = InstalledBy::Helm { namespace: namespace.into(), release: "prod".into() };
            let sought =
                Sought { name: &ServiceName::new(namespace, name), beside: &others, installers: vec![&release] };
            let found = left_behind(&sought, &[&workload]);
            assert_eq!(found.is_some(), expected, "{name} and {workload}");
        }
    }
}
