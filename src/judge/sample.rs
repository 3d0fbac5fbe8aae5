//! A healthy webhook and its surroundings, for unit tests to spoil.

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};

use super::*;

pub fn clock() -> Clock {
    Clock { now: "2030-01-01T00:00:00Z".parse().unwrap(), grace: SignedDuration::from_mins(5) }
}

pub fn days_from_now(days: i64) -> Timestamp {
    clock().now + SignedDuration::from_hours(24 * days)
}

pub fn reference() -> Reference {
    let backend = Backend { service: ServiceName::new("shop", "hook"), port: 443 };
    Reference {
        webhook: Some("check.example.com".into()),
        backend,
        path: None,
        fails_open: false,
        trust: Trust::Empty,
        intercepts: Some(intercepts()),
        sites: None,
        url: None,
        unblocked: None,
        spares_own_pods: false,
    }
}

/// The creation of every Pod.
pub fn intercepts() -> Intercepts {
    Intercepts {
        operations: vec!["CREATE".into()],
        resources: vec!["pods".into()],
        every_group: false,
        namespaced: None,
        selects_namespaces: false,
        most_namespaces: true,
        selects_objects: false,
        more: false,
    }
}

/// As a file has it.
pub fn referrer() -> Referrer {
    Referrer {
        kind: Kind::Validating,
        name: "shop".into(),
        uid: String::new(),
        references: vec![reference()],
        ignore: Ignore::default(),
        written: None,
        deleting: false,
        defines: None,
        installation: Installation::default(),
        scopes: Scopes::new(),
        self_repair: SelfRepairState::default(),
        live: Live::default(),
    }
}

pub fn scoped(scope: &Scope) -> Referrer {
    Referrer { scopes: [("check.example.com".into(), scope.clone())].into(), ..referrer() }
}

pub fn port() -> Port {
    Port { number: 443, name: String::new(), target: TargetPort::Number(9443), endpoints: Endpoints::Unknown }
}

pub fn service() -> Service {
    Service { selector: labels("app=hook"), ports: vec![port()], ..Service::default() }
}

pub fn workload(name: &str, port: u16) -> Workload {
    Workload {
        kind: "Deployment".into(),
        namespace: "shop".into(),
        name: name.into(),
        labels: labels("app=hook"),
        ports: vec![ContainerPort { name: "https".into(), number: port }],
        ..Workload::default()
    }
}

pub fn own_workload() -> OwnWorkload {
    let [namespace, service, kind, name, service_account] =
        ["shop", "hook", "Deployment", "hook", "default"].map(String::from);
    OwnWorkload { namespace, service, kind, name, labels: labels("app=hook"), service_account }
}

/// From `a=b,c=d`.
pub fn labels(pairs: &str) -> Labels {
    pairs.split(',').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
}

/// Every operation on one resource.
pub fn scope(group: &str, resource: &str) -> Scope {
    let (operations, versions) = (vec!["*".into()], vec!["*".into()]);
    let rule =
        Rule { operations, versions, groups: vec![group.into()], resources: vec![resource.into()], namespaced: None };
    Scope { rules: vec![rule], ..Scope::default() }
}

/// PEM, valid between these days from now.
pub fn certificate(from: i64, until: i64) -> String {
    let time = |days| time::OffsetDateTime::from_unix_timestamp(days_from_now(days).as_second()).unwrap();
    let mut params = rcgen::CertificateParams::default();
    (params.not_before, params.not_after) = (time(from), time(until));
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

/// A reference whose `caBundle` is `content` in base64.
pub fn trusting(content: impl AsRef<[u8]>) -> Reference {
    Reference { trust: Trust::Bundle(BASE64_STANDARD.encode(content)), ..reference() }
}

pub fn evidence(service: &Service, workloads: &[Workload]) -> Evidence {
    let services = [(reference().backend.service, Known::Present(service.clone()))].into();
    Evidence {
        services,
        workloads: [("shop".into(), workloads.iter().cloned().collect())].into(),
        ..Default::default()
    }
}

/// The result for a Service whose namespace is being deleted, which needs no list.
pub fn complete_search() -> search::SearchResult {
    let (name, service) = (&reference().backend.service, Some(&service()));
    let wanted = search::Wanted { name, service, ports: vec![443], service_installer: None, installers: Vec::new() };
    search::conclude(&wanted, &Listed::default(), &search::Namespace::Deleting).result
}

pub fn run(check: Check, referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> Option<Finding> {
    check.test(&Route::new(referrer, reference, evidence, clock().now))
}

/// Runs a test on the route through `service` to these workloads.
pub fn on_route<T>(service: &Service, workloads: &[Workload], test: impl FnOnce(&Route) -> T) -> T {
    test(&Route::new(&referrer(), &reference(), &evidence(service, workloads), clock().now))
}
