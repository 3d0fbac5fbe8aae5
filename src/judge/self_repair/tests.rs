use jiff::SignedDuration;

use super::*;
use crate::judge::sample::{self, labels, own_workload, scope, scoped, workload};

/// A cluster with one webhook for custom resources, and a replica that carries out what it plans.
struct World {
    referrer: Referrer,
    namespace: Namespace,
    has_its_service: bool,
    workloads: Vec<Workload>,
    /// What only a live read shows.
    bare_pods: Vec<Workload>,
    pods_are_ready: bool,
    clock: Clock,
    planner: Planner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Namespace {
    Exists,
    BeingDeleted,
    OrphanCause,
}

fn planner() -> Planner {
    Planner::new([SelfRepairKind::Orphans, SelfRepairKind::Deadlocks].into())
}

impl World {
    fn new(group: &str, resource: &str) -> Self {
        let mut referrer = scoped(&scope(group, resource));
        referrer.live.created = Some(sample::days_from_now(-1));
        Self {
            referrer,
            namespace: Namespace::Exists,
            has_its_service: true,
            workloads: vec![workload("hook", 9443)],
            bare_pods: Vec::new(),
            pods_are_ready: true,
            clock: sample::clock(),
            planner: planner(),
        }
    }

    /// After the replica has seen it work.
    fn healthy() -> Self {
        let mut world = Self::new("example.com", "widgets");
        assert_eq!(world.wait(5), []);
        world
    }

    fn answers(&self) -> bool {
        self.has_its_service && self.pods_are_ready && !(self.workloads.is_empty() && self.bare_pods.is_empty())
    }

    fn is_open(&self) -> bool {
        self.referrer.references[0].fails_open
    }

    fn evidence(&self, is_live: bool) -> Evidence {
        let mut service = sample::service();
        let none_ready = Endpoints::NoneReady { since: self.clock.now, has_unready: false };
        service.ports[0].endpoints = if self.answers() { Endpoints::Ready } else { none_ready };
        let workloads = self.workloads.iter().chain(self.bare_pods.iter().filter(|_| is_live));
        let mut evidence = sample::evidence(&service, &Vec::from_iter(workloads.cloned()));
        if !self.has_its_service {
            evidence.services.insert(ServiceName::new("shop", "hook"), Known::Missing);
        }
        let created = (self.namespace != Namespace::OrphanCause).then(|| sample::days_from_now(-1));
        evidence.namespaces_created.insert("shop".into(), created);
        if self.namespace == Namespace::BeingDeleted {
            evidence.namespaces_being_deleted.insert("shop".into());
        }
        Evidence { referrers: vec![self.referrer.clone()], ..evidence }
    }

    /// Gives what the replica has done in that time.
    fn wait(&mut self, seconds: i64) -> Vec<StepAction> {
        Vec::from_iter((0..seconds / 5).flat_map(|_| self.pass(&self.evidence(false))))
    }

    /// The watches of Services, namespaces and workloads may be behind, and show `cached`.
    fn pass(&mut self, cached: &Evidence) -> Vec<StepAction> {
        self.clock.now += SignedDuration::from_secs(5);
        let (cached, live) =
            (Evidence { referrers: vec![self.referrer.clone()], ..cached.clone() }, self.evidence(true));
        let mut steps = Vec::from_iter(self.planner.plan(&cached, self.clock).into_values().flatten());
        steps.retain(|step| step.action.gone().is_none_or(|gone| self.planner.confirms(&step.backend, gone, &live)));
        for step in &steps {
            let now = self.clock.now;
            self.write(|referrer| apply(referrer, &step.action, now));
        }
        steps.into_iter().map(|step| step.action).collect()
    }

    fn write(&mut self, change: impl FnOnce(&mut Referrer)) {
        let before = self.referrer.clone();
        change(&mut self.referrer);
        self.planner.note_write(Some(&before), Some(&self.referrer), self.clock.now);
    }

    fn delete_namespace(&mut self) {
        (self.namespace, self.has_its_service) = (Namespace::OrphanCause, false);
        self.workloads.clear();
        self.bare_pods.clear();
    }

    fn install(&mut self) {
        (self.namespace, self.has_its_service, self.workloads) =
            (Namespace::Exists, true, vec![workload("hook", 9443)]);
    }

    /// As a GitOps tool does, which leaves the annotation.
    fn revert(&mut self) {
        self.write(|it| (it.references[0].fails_open, it.references[0].unblocked) = (false, None));
    }
}

fn apply(referrer: &mut Referrer, action: &StepAction, now: Timestamp) {
    let (reference, recorded) = (&mut referrer.references[0], &mut referrer.self_repair.recorded);
    let own_pods = &mut referrer.scopes.values_mut().next().unwrap().own_pods;
    match action {
        StepAction::SetIgnore(_) => {
            let (check, failure_policy) = (String::new(), Some("Fail".into()));
            let record = Unblocked { time: now, check, failure_policy, timeout_seconds: None, self_repair: true };
            (reference.fails_open, reference.unblocked) = (true, Some(record.into()));
            recorded.extend(reference.webhook.clone());
        }
        StepAction::SetFail(_) | StepAction::DropRecord => {
            (reference.fails_open, reference.unblocked) = (false, None);
            recorded.clear();
        }
        StepAction::SpareOwnPods(workloads) => *own_pods = Some(OwnPods::for_self_repair(workloads, None, now)),
        StepAction::RemoveCondition => *own_pods = None,
        StepAction::DeleteApiService(_) => unreachable!("it has a webhook"),
    }
}

type Change = fn(&mut World);

fn bare_pod() -> Workload {
    Workload { kind: "Pod".into(), ..workload("by-hand", 9443) }
}

#[test]
fn a_deleted_namespace_opens_at_once_and_a_ready_endpoint_closes() {
    let mut world = World::new("", "configmaps");
    world.delete_namespace();
    assert_eq!(world.wait(5), [StepAction::SetIgnore(OrphanCause::WithItsNamespace { is_being_deleted: false })]);
    world.install();
    world.pods_are_ready = false;
    assert_eq!(world.wait(600), []);
    world.pods_are_ready = true;
    assert_eq!(world.wait(5), [StepAction::SetFail(Closing::Ready)]);
}

#[test]
fn a_webhook_that_names_another_backend_closes() {
    let mut world = World::healthy();
    world.delete_namespace();
    world.wait(5);
    world.write(|it| it.references[0].backend.service = ServiceName::new("next", "hook"));
    assert_eq!(world.wait(5), [StepAction::SetFail(Closing::Retargeted)]);
}

#[test]
fn a_namespace_that_is_being_deleted_opens_once_no_endpoint_is_ready() {
    let mut world = World::healthy();
    world.namespace = Namespace::BeingDeleted;
    assert_eq!(world.wait(60), []);
    world.pods_are_ready = false;
    assert_eq!(world.wait(5), [StepAction::SetIgnore(OrphanCause::WithItsNamespace { is_being_deleted: true })]);
}

#[test]
fn a_deleted_workload_opens_after_a_minute_whether_or_not_its_service_stays() {
    for has_its_service in [true, false] {
        let mut world = World::healthy();
        (world.workloads, world.has_its_service) = (Vec::new(), has_its_service);
        assert_eq!(world.wait(60), []);
        assert!(matches!(&world.wait(5)[..], [StepAction::SetIgnore(OrphanCause::WorkloadDeleted { .. })]));
    }
}

#[test]
fn a_deleted_workload_opens_a_webhook_for_other_kinds_only_with_consent() {
    for (group, is_custom) in [
        ("", false),
        ("*", false),
        ("apps", false),
        ("networking.k8s.io", false),
        ("gateway.networking.k8s.io", true),
        ("cluster.x-k8s.io", true),
    ] {
        for consent in [Consent::Unstated, Consent::On] {
            let mut world = World::new(group, "things");
            world.referrer.self_repair.consent = consent;
            world.wait(5);
            world.workloads.clear();
            world.wait(90);
            assert_eq!(world.is_open(), is_custom || consent == Consent::On, "{group:?} with {consent:?}");
        }
    }
}

#[test]
fn a_backend_that_is_only_down_stays_closed() {
    let cases: [(&str, Change); 10] = [
        ("succeeded by a near miss", |it| {
            it.workloads.push(Workload { labels: labels("app=hook2"), ..workload("hook2", 9443) });
            it.wait(5);
            it.workloads.remove(0);
            it.has_its_service = false;
        }),
        ("not ready", |it| it.pods_are_ready = false),
        ("scaled to zero", |it| (it.workloads[0].replicas, it.pods_are_ready) = (Some(0), false)),
        ("only its Service is missing", |it| it.has_its_service = false),
        ("relabelled", |it| (it.workloads[0].labels, it.pods_are_ready) = (labels("app=other"), false)),
        ("replaced", |it| (it.workloads, it.pods_are_ready) = (vec![workload("next", 9443)], false)),
        ("a pod is left", |it| (it.workloads, it.bare_pods, it.pods_are_ready) = (vec![], vec![bare_pod()], false)),
        ("never seen serving", |it| (it.workloads, it.planner) = (Vec::new(), planner())),
        ("opted out", |it| {
            it.referrer.self_repair.consent = Consent::parse(Some("false"));
            it.delete_namespace();
        }),
        ("replaced by bare pods, which are stopped later", |it| {
            (it.workloads, it.bare_pods) = (Vec::new(), vec![bare_pod()]);
            it.wait(70);
            it.bare_pods.clear();
        }),
    ];
    for (name, change) in cases {
        let mut world = World::healthy();
        change(&mut world);
        assert_eq!(world.wait(900), [], "{name}");
    }
}

#[test]
fn a_new_configuration_or_a_new_target_gets_the_grace() {
    let cases: [Change; 2] = [
        |it| it.referrer.live.created = Some(it.clock.now),
        |it| {
            it.referrer.references[0].backend.port = 8443;
            it.write(|referrer| referrer.references[0].backend.port = 443);
        },
    ];
    for change in cases {
        let mut world = World::healthy();
        change(&mut world);
        world.delete_namespace();
        assert_eq!(world.wait(295), []);
        assert_eq!(world.wait(5).len(), 1);
    }
}

#[test]
fn two_reverts_end_the_repairs_and_reinstalls_do_not() {
    let mut world = World::healthy();
    for _ in 0..3 {
        world.delete_namespace();
        world.wait(5);
        assert!(world.is_open());
        world.install();
        world.revert();
        assert_eq!(world.wait(5), [StepAction::DropRecord]);
    }
    world.delete_namespace();
    for _ in 0..2 {
        world.wait(5);
        assert!(world.is_open());
        world.revert();
    }
    assert_eq!(world.wait(7200), []);
    assert_eq!(world.planner.left_alone().len(), 1);
}

#[test]
fn a_webhook_that_its_owner_or_fix_set_to_ignore_is_never_closed() {
    let mut world = World::healthy();
    world.referrer.references[0].fails_open = true;
    assert_eq!(world.wait(60), []);
}

#[test]
fn the_condition_comes_once_the_backend_has_worked_and_goes_with_the_need() {
    let mut world = World::new("", "pods");
    world.pods_are_ready = false;
    assert_eq!(world.wait(60), []);
    world.pods_are_ready = true;
    assert_eq!(world.wait(60), [StepAction::SpareOwnPods([own_workload()].into())]);
    (world.workloads[0].replicas, world.pods_are_ready) = (Some(0), false);
    assert_eq!(world.wait(60), []);
    world.write(|referrer| referrer.scopes.values_mut().for_each(|it| it.rules[0].resources = vec!["secrets".into()]));
    assert_eq!(world.wait(60), [StepAction::RemoveCondition]);
}

#[test]
fn a_namespace_that_holds_another_product_needs_consent() {
    for (name, own, other, is_one_product) in [
        ("hook-audit", "app=hook", "app=audit", true),
        ("controller", "app=hook,app.kubernetes.io/part-of=a", "app.kubernetes.io/part-of=a", true),
        ("hook-audit", "app=hook,app.kubernetes.io/instance=a", "app.kubernetes.io/instance=b", false),
        ("database", "app=hook", "app=database", false),
    ] {
        for consent in [Consent::Unstated, Consent::On] {
            let mut world = World::new("", "pods");
            world.referrer.self_repair.consent = consent;
            world.workloads[0].labels = labels(own);
            world.workloads.push(Workload { labels: labels(other), ..workload(name, 80) });
            assert_eq!(world.wait(5).len(), usize::from(is_one_product || consent == Consent::On), "{name}, {other}");
        }
    }
}

#[test]
fn no_order_of_events_opens_a_webhook_whose_workload_exists_or_leaves_one_open_whose_backend_answers() {
    let events: [Change; 12] = [
        World::delete_namespace,
        World::install,
        World::revert,
        |it| {
            it.namespace =
                if it.namespace == Namespace::OrphanCause { Namespace::OrphanCause } else { Namespace::BeingDeleted }
        },
        |it| it.workloads.clear(),
        |it| it.workloads.extend((it.namespace == Namespace::Exists).then(|| workload("next", 9443))),
        |it| {
            it.bare_pods = Vec::from_iter((it.namespace == Namespace::Exists && it.bare_pods.is_empty()).then(bare_pod))
        },
        |it| it.has_its_service = !it.has_its_service && it.namespace == Namespace::Exists,
        |it| it.pods_are_ready = false,
        |it| it.pods_are_ready = true,
        |it| it.planner = planner(),
        |it| it.clock.now += SignedDuration::from_secs(60),
    ];
    let mut opened = [0, 0];
    for seed in 0..150 {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::healthy());
        let mut cached = world.evidence(false);
        for _ in 0..60 {
            events[random.usize(..events.len())](&mut world);
            let is_current = random.bool();
            if is_current {
                cached = world.evidence(false);
            }
            for gone in world.pass(&cached).iter().filter_map(StepAction::gone) {
                let has_a_workload = !world.workloads.is_empty() || !world.bare_pods.is_empty();
                assert!(!world.answers() && (!has_a_workload || world.namespace != Namespace::Exists), "seed {seed}");
                opened[usize::from(matches!(gone, OrphanCause::WorkloadDeleted { .. }))] += 1;
            }
            assert!(!(is_current && world.answers() && world.is_open()), "seed {seed}");
        }
    }
    assert!(opened.iter().all(|count| *count > 5), "both triggers must come about: {opened:?}");
}
