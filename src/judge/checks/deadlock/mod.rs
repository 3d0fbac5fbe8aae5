//! Which webhooks keep a backend from starting now, and the least that must be let through to end a deadlock.

use std::collections::{BTreeMap, BTreeSet};

use crate::judge::Operation::{Create, Update};
use crate::judge::*;

/// Each backend is compared with at most this many webhooks, which keeps the time in proportion to the input.
const COMPARED: usize = 2000;
const STEPS: [StartStep; 7] = [
    StartStep::ReplicaSet,
    StartStep::Pod,
    StartStep::Node,
    StartStep::Binding,
    StartStep::Token,
    StartStep::Status,
    StartStep::Endpoints,
];
/// What the scheduler says when the cluster has no node that is ready.
const NO_READY_NODE: [&str; 3] =
    ["no nodes available", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// A backend whose controller wants a pod, and which has no ready endpoint.
struct Start<'a> {
    route: &'a Route<'a>,
    workload: &'a Workload,
    /// `None` if a pod is ready, and only its endpoint is lacking.
    trouble: Option<&'a Trouble>,
}

impl<'a> Start<'a> {
    fn of(route: &'a Route<'a>) -> Option<Self> {
        let WorkloadStatus::Exists { trouble, .. } = route.workload_status else { return None };
        let is_down = matches!(route.port?.endpoints, Endpoints::NoneReady { .. });
        is_down.then_some(Self { route, workload: controller(route)?, trouble: trouble.as_ref() })
    }

    /// `Some(true)` if it is sure to need that step, `None` if it is past it or will not get there.
    fn needs(&self, step: StartStep) -> Option<bool> {
        let from = |first| (step >= first).then_some(step != StartStep::Node);
        match self.trouble {
            None => from(StartStep::Endpoints),
            Some(Trouble::ScaledToZero | Trouble::Suspended) => None,
            Some(Trouble::NoPods) => from(StartStep::ReplicaSet),
            Some(Trouble::CreationRefused { .. } | Trouble::BackingOff) => from(StartStep::Pod).or(Some(false)),
            Some(Trouble::Pod { trouble, .. }) => match trouble {
                PodTrouble::Terminating | PodTrouble::Ended => from(StartStep::Pod),
                PodTrouble::Unschedulable { message } if failed_webhook(message).is_none() => {
                    let lacks_a_node = NO_READY_NODE.iter().any(|words| message.contains(words));
                    from(StartStep::Node).map(|_| lacks_a_node)
                }
                PodTrouble::Unschedulable { .. } | PodTrouble::Unbound => from(StartStep::Node),
                PodTrouble::Pending => from(StartStep::Token),
                PodTrouble::NotReady => from(StartStep::Status),
                PodTrouble::CrashLoop { .. } | PodTrouble::ImagePull { .. } | PodTrouble::CannotStart { .. } => None,
            },
        }
    }

    fn blocker(&self, referrer: &Referrer, reference: &Reference) -> Option<Blocker> {
        let scope = referrer.scope(reference).filter(|_| !reference.fails_open)?;
        let own = own_workload(self.route, self.workload);
        if scope.own_pods.as_ref().is_some_and(|spared| spared.workloads.contains(&own)) {
            return None;
        }
        // The controller's own error settles what a selector or a matchCondition leaves open.
        let is_named = self.trouble.and_then(Trouble::failed_webhook) == reference.webhook.as_deref();
        let at = |step| {
            let (is_needed, matches) = (self.needs(step)?, intercepts(scope, step, self.route, self.workload));
            let is_certain = is_named || (is_needed && matches == Match::Yes);
            (matches != Match::No).then_some((step, is_certain, is_needed))
        };
        let steps = STEPS.into_iter().filter_map(at);
        let (step, is_certain, _) = steps.min_by_key(|(_, is_certain, is_needed)| (!is_certain, !is_needed))?;
        let service = reference.backend.service.clone();
        Some(Blocker { webhook: referrer.subject(reference), service, step, is_certain })
    }
}

/// The Deployment, StatefulSet or DaemonSet that is to serve the port.
fn controller<'a>(route: &Route<'a>) -> Option<&'a Workload> {
    let has_a_controller = |it: &&Workload| matches!(&*it.kind, "Deployment" | "StatefulSet" | "DaemonSet");
    route.servers().into_iter().filter(has_a_controller).min_by_key(|workload| workload.is_scaled_to_zero())
}

fn own_workload(route: &Route, workload: &Workload) -> OwnWorkload {
    let mut labels = route.service.map(|service| service.selector.clone()).unwrap_or_default();
    labels.retain(|key, _| workload.labels.contains_key(key));
    OwnWorkload {
        namespace: route.name.namespace.clone(),
        service: route.name.name.clone(),
        kind: workload.kind.clone(),
        name: workload.name.clone(),
        labels,
        service_account: workload.service_account.clone().unwrap_or("default".into()),
    }
}

/// Whether the webhook matches one of that step's writes, as if it had no condition of undangle's.
fn intercepts(scope: &Scope, step: StartStep, route: &Route, workload: &Workload) -> Match {
    let (namespaces, none) = (&route.evidence.namespace_labels, Labels::new());
    let write = |operation, group, resource, namespace: Option<&str>, labels: Option<&Labels>| {
        let namespace_labels = namespace.and_then(|name| namespaces.get(name));
        scope.matches_unrepaired(&Request {
            namespace,
            namespace_labels,
            labels,
            ..Request::new(operation, group, resource)
        })
    };
    let (own, system, of_pods) = (Some(&*route.name.namespace), Some("kube-system"), Some(&workload.labels));
    let writes = match step {
        StartStep::ReplicaSet if workload.kind != "Deployment" => Vec::new(),
        StartStep::ReplicaSet => [Create, Update].map(|it| write(it, "apps", "replicasets", own, of_pods)).into(),
        StartStep::Pod => vec![write(Create, "", "pods", own, of_pods)],
        StartStep::Node => vec![
            write(Create, "", "nodes", None, None),
            write(Update, "", "nodes", None, None),
            write(Update, "", "nodes/status", None, None),
            write(Update, "coordination.k8s.io", "leases", Some("kube-node-lease"), Some(&none)),
            write(Create, "", "pods", system, None),
        ],
        StartStep::Binding if workload.names_its_node => Vec::new(),
        StartStep::Binding => vec![write(Create, "", "pods/binding", own, Some(&none))],
        StartStep::Token if !workload.mounts_a_token => Vec::new(),
        StartStep::Token => vec![write(Create, "", "serviceaccounts/token", own, Some(&none))],
        StartStep::Status => vec![write(Update, "", "pods/status", own, of_pods)],
        StartStep::Endpoints => vec![write(Update, "discovery.k8s.io", "endpointslices", own, None)],
    };
    writes.into_iter().fold(Match::No, Match::or)
}

/// The webhooks of the evidence that the backend has to pass before it can start, whether they work or not.
pub fn blockers(route: &Route) -> Vec<Blocker> {
    let Some(start) = Start::of(route) else { return Vec::new() };
    route.evidence.references().take(COMPARED).filter_map(|(of, it)| start.blocker(of, it)).collect()
}

/// Whether some backend lacks a step that a webhook can block.
pub fn any_is_starting(evidence: &Evidence, now: jiff::Timestamp) -> bool {
    let is_starting = |route: Route| Start::of(&route).is_some_and(|start| start.needs(StartStep::Endpoints).is_some());
    evidence.references().map(|(of, it)| Route::new(of, it, evidence, now)).any(is_starting)
}

pub fn find_all(evidence: &Evidence, now: jiff::Timestamp) -> Deadlocks {
    let routes = Vec::from_iter(evidence.references().map(|(of, it)| Route::new(of, it, evidence, now)));
    let has_no_endpoint = |route: &&Route| match route.port {
        Some(port) => matches!(port.endpoints, Endpoints::NoneReady { .. }),
        None => route.service.is_some_and(|it| !it.external) || *evidence.service(route.name) == Known::Missing,
    };
    let down = routes.iter().filter(|route| route.reference.url.is_none()).filter(has_no_endpoint);
    let down = Vec::from_iter(down.take(COMPARED));
    let starts = BTreeMap::from_iter(down.iter().filter_map(|route| Some((route.name, Start::of(route)?))));

    let mut found = Deadlocks::default();
    for (&name, start) in &starts {
        let blockers = down.iter().filter_map(|other| start.blocker(other.referrer, other.reference));
        found.blockers.insert(name.clone(), blockers.collect());
    }
    let awaited = BTreeMap::from_iter(starts.keys().map(|&name| (name, awaited_by(name, &found.blockers))));
    for (&name, others) in &awaited {
        let waits_back = |other: &&ServiceName| awaited.get(other).is_some_and(|all| all.contains(name));
        let circle = BTreeSet::from_iter(others.iter().filter(waits_back));
        if circle.first() == Some(&name) {
            let own = |name: &ServiceName| own_workload(starts[name].route, starts[name].workload);
            spare(circle, own, &mut found);
        }
    }
    found
}

/// The Services that must be up before this one can start, directly or through others.
fn awaited_by(name: &ServiceName, all: &BTreeMap<ServiceName, Vec<Blocker>>) -> BTreeSet<ServiceName> {
    let (mut seen, mut queue) = (BTreeSet::new(), vec![name]);
    while let Some(next) = queue.pop() {
        let certain = all.get(next).into_iter().flatten().filter(|blocker| blocker.is_certain);
        queue.extend(certain.map(|blocker| &blocker.service).filter(|service| seen.insert((*service).clone())));
    }
    seen
}

/// Starts the backends of a circle one after another, so that each skips only the webhooks that are not up yet. The
/// one that would miss the fewest mutating webhooks goes first.
fn spare(circle: BTreeSet<&ServiceName>, own: impl Fn(&ServiceName) -> OwnWorkload, found: &mut Deadlocks) {
    let (mut waiting, mut configurations) = (circle.clone(), BTreeSet::new());
    loop {
        let skipped =
            |name: &ServiceName| found.blockers[name].iter().filter(|blocker| waiting.contains(&blocker.service));
        let cost = |name: &ServiceName| {
            let is_missed = |it: &&Blocker| it.webhook.kind == Kind::Mutating && it.service != *name;
            (skipped(name).filter(is_missed).count(), skipped(name).count())
        };
        let Some(&next) = waiting.iter().min_by_key(|name| cost(name)) else { break };
        for blocker in skipped(next) {
            found.to_spare.entry(blocker.webhook.clone()).or_default().insert(own(next));
            configurations.insert(ReferrerName::from(&blocker.webhook));
        }
        waiting.remove(next);
    }
    found.configurations.extend(circle.into_iter().map(|name| (name.clone(), configurations.clone())));
}

/// What the webhook has to let through, so that no deadlock can form once it fails closed again.
pub fn to_spare_when_closed(route: &Route) -> BTreeSet<OwnWorkload> {
    let mut all = route.evidence.deadlocks.to_spare.get(&route.subject()).cloned().unwrap_or_default();
    if let Some((scope, workload)) = route.scope.zip(controller(route)) {
        let mut own_steps = STEPS.into_iter().filter(|step| *step != StartStep::Node);
        if own_steps.any(|step| intercepts(scope, step, route, workload) != Match::No) {
            all.insert(own_workload(route, workload));
        }
    }
    all
}

/// What the backend or a rollback may need, and the webhook goes on refusing in spite of the condition. Each is words
/// such as "updating a Secret in shop".
#[derive(Clone, Debug, Default)]
pub struct StillRefused {
    pub rollback: Option<String>,
    pub others: Vec<String>,
}

pub fn still_refused(route: &Route) -> StillRefused {
    let Some((scope, workload)) = route.scope.zip(controller(route)) else { return StillRefused::default() };
    let (namespace, shown) = (Some(route.name.namespace.as_str()), text::name(&route.name.namespace));
    let namespace_labels = route.evidence.namespace_labels.get(&route.name.namespace);
    let refuses = |operation, group, resource: &str| {
        let request = Request { namespace, namespace_labels, ..Request::new(operation, group, resource) };
        scope.matches_unrepaired(&request) != Match::No
    };
    let others = [
        (refuses(Update, "", "secrets"), "updating a Secret"),
        (refuses(Update, "", "configmaps"), "updating a ConfigMap"),
        (
            workload.kind == "StatefulSet" && refuses(Create, "", "persistentvolumeclaims"),
            "creating a PersistentVolumeClaim",
        ),
    ];
    StillRefused {
        rollback: refuses(Update, "apps", &format!("{}s", workload.kind.to_lowercase()))
            .then(|| format!("changing or rolling back {}", WorkloadName::from(workload))),
        others: others
            .iter()
            .filter(|(is_refused, _)| *is_refused)
            .map(|(_, write)| format!("{write} in {shown}"))
            .chain(super::self_deadlock::missing_input(route).map(|input| format!("creating the missing {input}")))
            .collect(),
    }
}

#[cfg(test)]
mod tests;
