use super::*;
use crate::judge::sample::{self, clock, days_from_now, labels, port, reference, referrer, scope, service, workload};

/// A webhook whose Deployment is in a namespace of the same name, and has no ready pod.
struct Down {
    name: &'static str,
    kind: Kind,
    scope: Scope,
    trouble: Option<Trouble>,
}

fn down(name: &'static str, scope: Scope) -> Down {
    Down { name, kind: Kind::Validating, scope, trouble: Some(Trouble::NoPods) }
}

fn pods_in(namespaces: &[&str]) -> Scope {
    let values = Some(namespaces.iter().map(|&name| name.into()).collect());
    let namespace_selector = vec![Requirement { key: NAME_LABEL.into(), values, negated: false }];
    Scope { namespace_selector, ..scope("", "pods") }
}

fn pod(trouble: PodTrouble) -> Option<Trouble> {
    Some(Trouble::Pod { name: "hook-1".into(), trouble })
}

/// "a spares b", for each webhook and each backend that it has to let through.
fn spared(all: Vec<Down>) -> Vec<String> {
    let mut evidence = Evidence::default();
    for Down { name, kind, scope, trouble } in all {
        let backend = Backend { service: ServiceName::new(name, "hook"), port: 443 };
        let endpoints = Endpoints::NoneReady { since: days_from_now(-1), has_unready: false };
        let own = Workload { namespace: name.into(), ..workload("hook", 9443) };
        let service = Service { ports: vec![Port { endpoints, ..port() }], ..service() };
        evidence.services.insert(backend.service.clone(), Known::Present(service));
        evidence
            .workload_statuses
            .insert(backend.service.clone(), WorkloadStatus::Exists { workload: (&own).into(), trouble });
        evidence.workloads.insert(name.into(), [own].into_iter().collect());
        let (references, scopes) = (vec![Reference { backend, ..reference() }], sample::scoped(&scope).scopes);
        evidence.referrers.push(Referrer { kind, name: name.into(), references, scopes, ..referrer() });
    }
    let to_spare = find_all(&evidence, clock().now).to_spare;
    let pairs = to_spare.iter().flat_map(|(webhook, all)| all.iter().map(move |own| (webhook, own)));
    pairs.map(|(webhook, own)| format!("{} spares {}", webhook.name, own.namespace)).collect()
}

#[test]
fn a_backend_that_only_waits_for_a_deadlocked_one_is_not_spared() {
    assert_eq!(spared(vec![down("a", scope("", "pods")), down("b", scope("", "secrets"))]), ["a spares a"]);
}

#[test]
fn of_two_that_block_each_other_one_is_let_through() {
    assert_eq!(spared(vec![down("a", pods_in(&["b"])), down("b", pods_in(&["a"]))]), ["b spares a"]);
}

#[test]
fn the_mutating_backend_starts_first_so_that_the_other_gets_its_changes() {
    let mutating = Down { kind: Kind::Mutating, ..down("b", scope("", "pods")) };
    assert_eq!(spared(vec![down("a", scope("", "pods")), mutating]), ["a spares a", "a spares b", "b spares b"]);
}

#[test]
fn only_a_step_that_the_backend_still_needs_makes_a_deadlock() {
    let unschedulable = |message: &str| pod(PodTrouble::Unschedulable { message: message.into() });
    for (resource, trouble, is_a_deadlock) in [
        ("pods", pod(PodTrouble::NotReady), false),
        ("pods", pod(PodTrouble::CrashLoop { container: "main".into() }), false),
        ("pods", Some(Trouble::ScaledToZero), false),
        ("pods/binding", pod(PodTrouble::Unbound), true),
        ("pods/binding", unschedulable("0/3 nodes are available: 3 Insufficient cpu"), false),
        ("pods/status", pod(PodTrouble::Pending), true),
        ("nodes", Some(Trouble::NoPods), false),
        ("nodes", unschedulable("no nodes available to schedule pods"), true),
        ("endpointslices", None, true),
    ] {
        let found = spared(vec![Down { trouble: trouble.clone(), ..down("a", scope("*", resource)) }]);
        assert_eq!(!found.is_empty(), is_a_deadlock, "{resource}, {trouble:?}");
    }
}

#[test]
fn behind_a_match_condition_only_the_controllers_error_proves_it() {
    let conditions = vec![Condition { name: "some".into(), expression: "request.namespace != 'x'".into() }];
    let scope = Scope { conditions, ..scope("", "pods") };
    assert!(spared(vec![down("a", scope.clone())]).is_empty());
    let trouble = Some(Trouble::CreationRefused { message: r#"failed calling webhook "check.example.com": x"#.into() });
    assert_eq!(spared(vec![Down { trouble, ..down("a", scope) }]), ["a spares a"]);
}

#[test]
fn a_webhook_that_has_the_condition_makes_no_deadlock() {
    let own = OwnWorkload { namespace: "a".into(), labels: labels("app=hook"), ..sample::own_workload() };
    let own_pods = Some(OwnPods::new(&[own].into(), None, clock().now));
    assert!(spared(vec![down("a", Scope { own_pods, ..scope("", "pods") })]).is_empty());
}
