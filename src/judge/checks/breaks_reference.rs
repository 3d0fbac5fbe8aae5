//! `breaks-reference`: a change to a Service, a workload or a pod takes the last backend from a reference that works.

use jiff::Timestamp;

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "A change takes the last backend away from a reference that works",
    runs_in: &[Stage::Admission, Stage::Lint],
    severity: None,
    part: Part::OtherWrite,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |_| Program::Undangle.with(&["scan"]),
    }),
};

/// A change after which `backend` has no ready pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub backend: Backend,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    PortRemoved,
    SelectorRemoved,
    /// The referring object's `caBundle` holds no certificate any more.
    BundleEmptied,
    /// It no longer holds the CA of the certificate that a pod serves.
    OtherAuthority,
    /// The Service's new selector, which matches no ready pod.
    Selector(Labels),
    /// The port's target, which no pod declares any more.
    TargetPort(TargetPort),
    /// Only `impact` asks about these two. At admission they are `service-in-use`.
    ServiceDeleted,
    NamespaceDeleted,
    Deleted(Workload),
    ScaledToZero(Workload),
    /// The workload as it was, while the Service still selected its pods.
    Relabelled(Workload),
    /// All its pods stop before new ones start. That is a finding only if the new ones cannot.
    Restarted(Workload),
    Evicted(Workload),
    /// The evicted pod shares this cordoned node with all other ready pods.
    Drained(Workload, String),
}

/// A webhook without a backend that intercepts a request which the lost backend needs in order to come back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub webhook: Subject,
    /// "the creation of its own pods".
    pub request: &'static str,
    /// False if it depends on a `matchCondition` or on labels that are not known.
    pub is_certain: bool,
}

/// Whether requests fail when this reference has no backend.
pub fn needs_its_backend(referrer: &Referrer, reference: &Reference) -> bool {
    let is_called = match &referrer.defines {
        Some(defined) => defined.converts,
        None => referrer.kind == Kind::ApiService || reference.intercepts.is_some(),
    };
    is_called && !reference.fails_open && !referrer.deleting && !reference.backend.is_api_server()
}

/// `evidence` is the cluster before the change. Only with the scopes of the webhooks in `evidence.referrers` does a
/// finding say whether the backend can come back.
pub fn check(referrer: &Referrer, loss: &Loss, evidence: &Evidence) -> Vec<Finding> {
    let found = referrer.references.iter().filter_map(|reference| check_one(referrer, reference, loss, evidence));
    found.filter(|finding| !finding.silenced).collect()
}

/// The same for one reference, also if an annotation silences it.
pub fn check_one(referrer: &Referrer, reference: &Reference, loss: &Loss, evidence: &Evidence) -> Option<Finding> {
    Check::BreaksReference
        .test(&Route { loss: Some(loss), ..Route::new(referrer, reference, evidence, Timestamp::MIN) })
}

/// A clause on what happens to requests once this reference has no backend.
pub fn effect(referrer: &Referrer, reference: &Reference) -> String {
    let none = Evidence::default();
    let finding = Route::new(referrer, reference, &none, Timestamp::MIN).finding(Check::BreaksReference, "", "");
    if finding.unused { finding.effect } else { with_failing_requests(finding, referrer, reference).effect }
}

fn find(route: &Route) -> Option<Finding> {
    let loss = route.loss.filter(|loss| loss.backend == route.reference.backend)?;
    if route.port?.endpoints != Endpoints::Ready || !needs_its_backend(route.referrer, route.reference) {
        return None;
    }
    let advice = match loss.change {
        Change::Restarted(_) if !loss.is_permanent(route.evidence) => return None,
        Change::SelectorRemoved => "Calls begin to fail when its pods are next replaced. Keep the selector.",
        Change::BundleEmptied => "Put the backend's CA in the caBundle.",
        Change::OtherAuthority => {
            "Keep the old CA in the caBundle until every pod serves a certificate of the new one."
        }
        Change::Restarted(_) => {
            "Use a rolling update that starts a new pod first, or exclude the backend's namespace from that webhook."
        }
        Change::Evicted(_) | Change::Drained(..) => "Start a replica on another node first.",
        Change::TargetPort(_) => "If you are moving both the Service and its pods to a new port, this is expected.",
        _ => "If you mean to retire the backend, change or remove the reference first.",
    };
    let finding = route.finding(Check::BreaksReference, loss.cause(), advice);
    let is_plain_to_undo =
        matches!(loss.change, Change::BundleEmptied | Change::OtherAuthority | Change::SelectorRemoved);
    Some(Finding { hint: loss.recovery(route.evidence).filter(|_| !is_plain_to_undo), ..finding })
}

impl Loss {
    fn cause(&self) -> String {
        let Backend { service, port } = &self.backend;
        let last = |workload: &Workload| format!("{workload}, the last workload behind Service {service}");
        match &self.change {
            Change::PortRemoved => format!("this change removes port {port} from Service {service}"),
            Change::SelectorRemoved => {
                format!("this removes the selector of Service {service}, which leaves its endpoints stale")
            }
            Change::BundleEmptied => "this change leaves no certificate in its caBundle".into(),
            Change::OtherAuthority => {
                format!("the certificate of Service {service} does not chain to its new caBundle")
            }
            Change::TargetPort(target) => {
                let target = match target {
                    TargetPort::Number(number) => number.to_string(),
                    TargetPort::Name(name) => text::name(name),
                };
                format!("after this change no pod behind Service {service} declares its targetPort {target}")
            }
            Change::Selector(selector) => {
                let selector = text::printable(&selector_text(selector));
                format!("the new selector of Service {service} ({selector}) matches no ready pod")
            }
            Change::ServiceDeleted => format!("this deletes Service {service}"),
            Change::NamespaceDeleted => format!("this deletes the namespace of Service {service}"),
            Change::Deleted(workload) => format!("this deletes {}", last(workload)),
            Change::ScaledToZero(workload) => format!("this scales {}, to zero", last(workload)),
            Change::Relabelled(workload) => {
                format!("the new pod labels of {}, do not match that Service's selector", last(workload))
            }
            Change::Restarted(_) => {
                format!("this stops the last ready pod of Service {service} before a new one starts")
            }
            Change::Evicted(pod) => format!("{pod} is the last ready pod of Service {service}, and is being evicted"),
            Change::Drained(_, node) => {
                format!("all ready pods of Service {service} are on node {}, which is being drained", text::name(node))
            }
        }
    }

    /// Whether the backend's own webhook is certain to keep it from coming back.
    pub fn is_permanent(&self, evidence: &Evidence) -> bool {
        self.obstacle(evidence).is_some_and(|obstacle| obstacle.is_certain)
    }

    /// Whether the backend can come back. `None` if the webhooks on it have not all been read.
    fn recovery(&self, evidence: &Evidence) -> Option<String> {
        if let Some(Obstacle { webhook, request, is_certain }) = self.obstacle(evidence) {
            let (can, does) = if is_certain { ("cannot", "intercepts") } else { ("may not", "may intercept") };
            let name = text::printable(webhook.webhook.as_deref().unwrap_or_default());
            return Some(format!("The backend {can} come back, because webhook {name} {does} {request}."));
        }
        let are_read = !evidence.referrers.is_empty() && self.webhooks(evidence).all(|(of, it)| of.scope(it).is_some());
        are_read.then(|| match &self.change {
            Change::Evicted(pod) | Change::Drained(pod, _) if !pod.derived => {
                "No Deployment, StatefulSet or DaemonSet will replace this pod.".into()
            }
            Change::Evicted(_) | Change::Drained(..) => {
                "The backend comes back when a new pod is ready, if one can start: `undangle impact` checks that."
                    .into()
            }
            Change::TargetPort(_) => "The backend comes back when a ready pod has the Service's targetPort.".into(),
            _ => "The backend comes back if you undo this change.".into(),
        })
    }

    /// Among the webhooks on the lost backend itself.
    pub fn obstacle(&self, evidence: &Evidence) -> Option<Obstacle> {
        let obstacles = self.webhooks(evidence).filter_map(|(of, it)| self.obstacle_from(of, it, evidence));
        obstacles.min_by_key(|obstacle| !obstacle.is_certain)
    }

    /// Whether this webhook, on any backend, intercepts a request that the lost backend needs.
    pub fn obstacle_from(&self, referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> Option<Obstacle> {
        let scope = referrer.scope(reference)?;
        let only_needs_a_new_pod =
            matches!(self.change, Change::Restarted(_) | Change::Evicted(_) | Change::Drained(..));
        let mut spared = scope.own_pods.iter().flat_map(|condition| &condition.workloads);
        if only_needs_a_new_pod && spared.any(|it| ServiceName::new(&it.namespace, &it.service) == self.backend.service)
        {
            return None;
        }
        let obstacles =
            self.needed(evidence, reference.backend == self.backend).into_iter().filter_map(|(it, request)| {
                let matches = Some(scope.matches(&it)).filter(|matches| *matches != Match::No)?;
                // Going back to its old labels reuses a Deployment's old ReplicaSet, if that has been kept.
                let may_reuse = it.resource == "replicasets" && matches!(self.change, Change::Relabelled(_));
                let is_certain = matches == Match::Yes && !may_reuse;
                Some(Obstacle { webhook: referrer.subject(reference), request, is_certain })
            });
        obstacles.min_by_key(|obstacle| !obstacle.is_certain)
    }

    /// The requests that bring the backend back, as they are named for one of its `own` webhooks or for another.
    fn needed<'a>(&'a self, evidence: &'a Evidence, own: bool) -> Vec<(Request<'a>, &'static str)> {
        let namespace = &self.backend.service.namespace;
        let around = evidence.namespace_labels.get(namespace);
        let write = |operation, group, resource| Request {
            namespace: Some(namespace),
            namespace_labels: around,
            ..Request::new(operation, group, resource)
        };
        let slices = |operation| {
            (write(operation, "discovery.k8s.io", "endpointslices"), "the writes to the Service's EndpointSlices")
        };
        match &self.change {
            // No webhook is called for a webhook configuration.
            Change::BundleEmptied | Change::OtherAuthority => Vec::new(),
            Change::PortRemoved | Change::SelectorRemoved | Change::Selector(_) | Change::TargetPort(_) => {
                let repair = (write(Operation::Update, "", "services"), "the update that would repair its Service");
                vec![repair, slices(Operation::Update)]
            }
            Change::ServiceDeleted => {
                vec![
                    (write(Operation::Create, "", "services"), "the creation of the Service"),
                    slices(Operation::Create),
                ]
            }
            Change::NamespaceDeleted => {
                vec![(write(Operation::Create, "", "namespaces"), "the creation of the namespace")]
            }
            Change::Deleted(workload)
            | Change::ScaledToZero(workload)
            | Change::Relabelled(workload)
            | Change::Restarted(workload)
            | Change::Evicted(workload)
            | Change::Drained(workload, _) => {
                let [creation, scheduling, restoring] = match own {
                    true => [
                        "the creation of its own pods",
                        "the scheduling of its own pods",
                        "the write that would restore its workload",
                    ],
                    false => [
                        "the creation of these pods",
                        "the scheduling of these pods",
                        "the write that would restore this workload",
                    ],
                };
                let pod = |resource| Request::for_pod(resource, namespace, &workload.labels, around);
                let mut needed = vec![(pod("pods"), creation)];
                if !workload.names_its_node {
                    needed.push((pod("pods/binding"), scheduling));
                }
                let operation = match self.change {
                    Change::Deleted(_) => Some(Operation::Create),
                    Change::Relabelled(_) => Some(Operation::Update),
                    _ => None,
                };
                let kind = WorkloadKind::named(&workload.kind).filter(|kind| *kind != WorkloadKind::Pod);
                let undo = operation.zip(kind).map(|(operation, kind)| write(operation, "apps", kind.plural()));
                needed.extend(undo.map(|undo| (undo, restoring)));
                let labelled = |request| Request { labels: Some(&workload.labels), ..request };
                if operation.is_some() && kind == Some(WorkloadKind::Deployment) {
                    let set = labelled(write(Operation::Create, "apps", "replicasets"));
                    needed.push((set, "the creation of the Deployment's ReplicaSet"));
                }
                let status = labelled(write(Operation::Update, "", "pods/status"));
                needed.extend([(status, "the status update that makes a new pod ready"), slices(Operation::Update)]);
                needed
            }
        }
    }

    /// Those that reject requests once the backend is gone.
    fn webhooks<'a>(&'a self, evidence: &'a Evidence) -> impl Iterator<Item = (&'a Referrer, &'a Reference)> {
        evidence.references().filter(|(_, it)| it.backend == self.backend && !it.fails_open && it.webhook.is_some())
    }
}
