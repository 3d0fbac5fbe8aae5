use super::*;
use crate::judge::sample::{self, certificate, labels, trusting, workload};

fn pod(owner: &str, number: usize, node: &str) -> ReadyPod {
    let workload = Some(Arc::new(workload(owner, 9443)));
    ReadyPod { name: format!("{owner}-{number}"), node: node.into(), ports: [String::new()].into(), workload }
}

fn serving(pods: &[ReadyPod]) -> ServingPods {
    ServingPods::new(ServiceName::new("shop", "hook"), sample::service(), pods.into())
}

fn edit(name: &str, edit: WorkloadEdit) -> BackendWrite {
    BackendWrite::Workload { kind: WorkloadKind::Deployment, name: name.into(), edit }
}

fn update(name: &str, change: impl FnOnce(&mut Workload)) -> BackendWrite {
    let (old, mut new) = (workload(name, 9443), workload(name, 9443));
    change(&mut new);
    edit(name, WorkloadEdit::Template { old: old.into(), new: new.into(), replaces_pods: true })
}

fn service(change: impl FnOnce(&mut Service)) -> BackendWrite {
    let mut new = sample::service();
    change(&mut new);
    BackendWrite::Service { name: "hook".into(), new }
}

/// The kind of change, and the place of the write that makes it.
fn outcome(serving: &ServingPods, writes: &[BackendWrite]) -> Option<(String, usize)> {
    let (loss, place) = loss(serving, 443, writes)?;
    Some((format!("{:?}", loss.change).split('(').next()?.into(), place))
}

#[test]
fn only_the_writes_that_leave_no_pod_are_a_loss() {
    let two = serving(&[pod("a", 0, "one"), pod("b", 0, "two")]);
    let (stop, evict) =
        (|name| edit(name, WorkloadEdit::ScaleToZero), |pod: &str| BackendWrite::Eviction { pod: pod.into() });
    let relabel = |name| update(name, |it| it.labels = labels("app=other"));
    let renumber = |name| update(name, |it| it.ports[0].number = 1);
    for (writes, expected) in [
        (vec![stop("a")], None),
        (vec![stop("a"), edit("b", WorkloadEdit::Delete)], Some(("ScaledToZero", 0))),
        (vec![stop("a"), stop("b"), BackendWrite::NewWorkload(workload("c", 9443).into())], None),
        (vec![evict("b-0"), relabel("a")], Some(("Relabelled", 1))),
        (vec![evict("a-0")], None),
        (vec![renumber("a")], None),
        (vec![stop("a"), renumber("b")], Some(("TargetPort", 1))),
        (vec![stop("a"), service(|it| it.ports.clear())], Some(("PortRemoved", 1))),
        (vec![service(|it| it.selector.clear())], Some(("SelectorRemoved", 0))),
        (vec![service(|it| (it.external, it.selector) = (true, Labels::new()))], None),
    ] {
        assert_eq!(outcome(&two, &writes), expected.map(|(kind, place)| (kind.into(), place)), "{writes:?}");
    }
}

#[test]
fn a_new_selector_needs_a_ready_pod_or_a_workload_that_moves_with_it() {
    let reselect = || service(|it| it.selector = labels("app=next"));
    let with_next =
        |next: &[ReadyPod]| ServingPods { selected_next: Some(next.into()), ..serving(&[pod("a", 0, "one")]) };
    assert_eq!(outcome(&with_next(&[]), &[reselect()]), Some(("Selector".into(), 0)));
    assert_eq!(outcome(&with_next(&[pod("b", 0, "one")]), &[reselect()]), None);
    assert_eq!(outcome(&with_next(&[]), &[reselect(), update("a", |it| it.labels = labels("app=next"))]), None);
}

#[test]
fn an_eviction_from_a_cordoned_node_stands_for_all_its_pods() {
    let evict = [BackendWrite::Eviction { pod: "a-0".into() }];
    let on = |second| ServingPods {
        cordoned_node: Some("one".into()),
        ..serving(&[pod("a", 0, "one"), pod("a", 1, second)])
    };
    assert_eq!([outcome(&on("one"), &evict), outcome(&on("two"), &evict)], [Some(("Drained".into(), 0)), None]);
}

#[test]
fn an_update_is_a_restart_if_its_strategy_stops_every_pod_first() {
    use Amount::{Count, Percent};
    for (kind, replicas, max_unavailable, surges, stops) in [
        ("Deployment", 1, Percent(25), true, false),
        ("Deployment", 1, Count(1), true, true),
        ("Deployment", 1, Percent(25), false, true),
        ("Deployment", 2, Count(1), false, false),
        ("Deployment", 2, Percent(99), false, false),
        ("Deployment", 2, Percent(100), true, true),
        ("StatefulSet", 1, Count(1), false, true),
        ("DaemonSet", 2, Percent(51), false, true),
    ] {
        let pods = Vec::from_iter((0..replicas).map(|number| pod("a", number, "one")));
        let write = update("a", |it| (it.kind, it.rollout) = (kind.into(), Some(Rollout { max_unavailable, surges })));
        let expected = stops.then(|| ("Restarted".into(), 0));
        assert_eq!(outcome(&serving(&pods), &[write]), expected, "{kind} of {replicas}, {max_unavailable:?}");
    }
}

#[test]
fn a_bundle_that_goes_is_a_loss_unless_an_injector_writes_it() {
    let with = |reference| Referrer { references: vec![reference], ..sample::referrer() };
    let (working, renewed) = (with(trusting(certificate(-1, 1))), with(trusting(certificate(-1, 2))));
    let lost = |before: &Referrer, after: &Referrer| {
        let pair = *replaced_bundles(before, after).first()?;
        Some(bundle_loss(pair, &[], sample::clock().now)?.change)
    };
    for empty in [with(sample::reference()), with(trusting("\n"))] {
        assert_eq!([lost(&working, &empty), lost(&empty, &working)], [Some(Change::BundleEmptied), None]);
        let installation = Installation { has_an_injector: true, ..Installation::default() };
        assert_eq!(lost(&Referrer { installation, ..working.clone() }, &empty), None);
    }
    assert_eq!(lost(&working, &renewed), None, "with no certificate of the backend, nothing speaks against it");
}
