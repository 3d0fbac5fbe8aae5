//! Which backends are gone, and not only down.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::is_ready;
use crate::judge::near_miss::workloads::{Sought, left_behind};
use crate::judge::*;

/// How long a deleted workload has to be replaced, as by `kubectl replace --force` or by its operator.
const TIME_TO_REPLACE: SignedDuration = SignedDuration::from_secs(60);

/// Any other group that ends in `.k8s.io` is taken to be built in.
const CRD_GROUPS_OF_KUBERNETES: [&str; 5] = [
    "autoscaling.k8s.io",
    "gateway.networking.k8s.io",
    "groupsnapshot.storage.k8s.io",
    "policy.networking.k8s.io",
    "snapshot.storage.k8s.io",
];

/// How a backend has gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrphanCause {
    WithItsNamespace { is_being_deleted: bool },
    WorkloadDeleted { workload: WorkloadName, since: Timestamp },
}

/// A clause about the backend's Service.
impl fmt::Display for OrphanCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WithItsNamespace { is_being_deleted: true } => f.write_str("its namespace is being deleted"),
            Self::WithItsNamespace { is_being_deleted: false } => f.write_str("its namespace does not exist"),
            Self::WorkloadDeleted { workload, .. } => write!(f, "{workload} was deleted, and nothing has replaced it"),
        }
    }
}

/// What this replica has seen, and a single look at the cluster cannot show.
#[derive(Default)]
pub(super) struct Orphans {
    served: HashMap<Backend, Served>,
    /// When a reference came to name its present backend, if that was after its object was created.
    pointed: HashMap<Subject, Timestamp>,
}

/// What was behind a Service when it last had a ready endpoint.
struct Served {
    selector: Labels,
    workloads: BTreeSet<WorkloadName>,
    /// All workloads of the namespace when these began to serve it.
    neighbours: BTreeSet<WorkloadName>,
    deleted: Option<Timestamp>,
}

impl Served {
    /// One of these workloads, any other that the Service selects or selected, or a new one that `fix` would take for
    /// the backend. True if that is unknown.
    fn has_a_workload(&self, name: &ServiceName, evidence: &Evidence) -> bool {
        let Some(all) = evidence.workloads.get(&name.namespace) else { return true };
        let selectors = || evidence.service(name).present().map(|it| &it.selector).into_iter().chain([&self.selector]);
        let is_it =
            |one: &Workload| self.workloads.contains(&one.into()) || selectors().any(|it| one.is_selected_by(it));
        let new = Vec::from_iter(all.all().iter().filter(|one| !self.neighbours.contains(&(*one).into())));
        let sought = Sought { name, beside: &Services::default(), installers: Vec::new() };
        all.all().iter().any(is_it) || left_behind(&sought, &new).is_some()
    }
}

impl Orphans {
    pub fn note_write(&mut self, before: &Referrer, after: &Referrer, now: Timestamp) {
        for new in &after.references {
            if before.reference(new.webhook.as_deref()).is_none_or(|old| old.backend != new.backend) {
                self.pointed.insert(after.subject(new), now);
            }
        }
    }

    pub fn observe(&mut self, evidence: &Evidence, clock: Clock) {
        self.pointed.retain(|_, since| clock.within_grace(*since));
        let backends = HashSet::<_>::from_iter(evidence.references().map(|(_, reference)| &reference.backend));
        self.served.retain(|backend, _| backends.contains(backend));
        for backend in backends {
            let (name, is_ready) = (&backend.service, is_ready(evidence, backend));
            let selector = evidence.service(name).present().map(|service| &service.selector);
            let all = evidence.workloads.get(&name.namespace);
            let selected = selector.zip(all).map(|(selector, all)| all.selected_by(selector)).unwrap_or_default();
            if let Some(selector) = selector.filter(|_| is_ready && !selected.is_empty()) {
                let (selector, workloads) = (selector.clone(), selected.into_iter().map(Into::into).collect());
                let neighbours = match self.served.remove(backend).filter(|old| old.workloads == workloads) {
                    Some(old) => old.neighbours,
                    None => all.into_iter().flat_map(|all| all.all()).map(Into::into).collect(),
                };
                self.served.insert(backend.clone(), Served { selector, workloads, neighbours, deleted: None });
            }
            let Some(served) = self.served.get_mut(backend) else { continue };
            served.deleted = served.deleted.or(Some(clock.now)).filter(|_| !served.has_a_workload(name, evidence));
            // Something else serves it now, and that must not count as deleted when its pods stop.
            if is_ready && served.deleted.is_some_and(|since| clock.now >= since + TIME_TO_REPLACE) {
                self.served.remove(backend);
            }
        }
    }

    /// `None` also if self-repair must leave this reference alone.
    pub fn gone(&self, referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> Option<OrphanCause> {
        let consent = referrer.self_repair.consent;
        let is_silenced = referrer.ignore.covers(Check::ServiceMissing) || referrer.ignore.covers(Check::NoEndpoints);
        let blocks_something = referrer.kind == Kind::ApiService || reference.intercepts.is_some();
        if consent == Consent::Off || is_silenced || !blocks_something {
            return None;
        }
        let may_open = || {
            let only_custom = referrer.scope(reference).map(|scope| matches_only_custom_resources(scope, evidence));
            only_custom.is_some_and(|only_custom| only_custom || consent == Consent::On)
        };
        let backend = &reference.backend;
        with_its_namespace(backend, evidence)
            .or_else(|| self.workload_deleted(backend, evidence).filter(|_| may_open()))
    }

    /// Until then an install or an upgrade may be under way.
    pub fn has_waited(&self, referrer: &Referrer, reference: &Reference, gone: &OrphanCause, clock: Clock) -> bool {
        let is_old = referrer.live.created.is_some_and(|created| !clock.within_grace(created))
            && !self.was_retargeted(&referrer.subject(reference));
        match gone {
            OrphanCause::WithItsNamespace { .. } => is_old,
            OrphanCause::WorkloadDeleted { since, .. } => is_old && clock.now >= *since + TIME_TO_REPLACE,
        }
    }

    /// Within the grace period.
    pub fn was_retargeted(&self, subject: &Subject) -> bool {
        self.pointed.contains_key(subject)
    }

    pub fn confirms(&mut self, backend: &Backend, gone: &OrphanCause, live: &Evidence) -> bool {
        match gone {
            OrphanCause::WithItsNamespace { .. } => with_its_namespace(backend, live).is_some(),
            OrphanCause::WorkloadDeleted { .. } => {
                let is_confirmed = self.workload_deleted(backend, live).is_some();
                // What has replaced it is of a kind that no watch shows, so its deletion could not be told from a stop.
                if !is_confirmed {
                    self.served.remove(backend);
                }
                is_confirmed
            }
        }
    }

    pub fn last_selector(&self, service: &ServiceName) -> Option<&Labels> {
        self.served.iter().find(|(backend, _)| backend.service == *service).map(|(_, served)| &served.selector)
    }

    fn workload_deleted(&self, backend: &Backend, evidence: &Evidence) -> Option<OrphanCause> {
        let served = self.served.get(backend).filter(|_| is_down(backend, evidence))?;
        let gone = OrphanCause::WorkloadDeleted { workload: served.workloads.first()?.clone(), since: served.deleted? };
        (!served.has_a_workload(&backend.service, evidence)).then_some(gone)
    }
}

fn is_down(backend: &Backend, evidence: &Evidence) -> bool {
    *evidence.service(&backend.service) != Known::Unknown && !is_ready(evidence, backend)
}

/// No pod can be created in a namespace that is being deleted, so a Service that is still there will not work again.
fn with_its_namespace(backend: &Backend, evidence: &Evidence) -> Option<OrphanCause> {
    let namespace = &backend.service.namespace;
    let workload_status = evidence.workload_statuses.get(&backend.service);
    let is_being_deleted = evidence.namespaces_being_deleted.contains(namespace)
        || workload_status == Some(&WorkloadStatus::DeletedWithNamespace);
    let is_missing = evidence.namespaces_created.get(namespace) == Some(&None)
        || matches!(workload_status, Some(WorkloadStatus::NoNamespace(_)));
    ((is_being_deleted || is_missing) && is_down(backend, evidence))
        .then_some(OrphanCause::WithItsNamespace { is_being_deleted })
}

fn matches_only_custom_resources(scope: &Scope, evidence: &Evidence) -> bool {
    let is_aggregated = |group: &str| {
        let mut api_services = evidence.referrers.iter().filter(|it| it.kind == Kind::ApiService);
        api_services.any(|it| it.name.split_once('.').is_some_and(|(_, own)| own == group))
    };
    let is_built_in =
        |group: &str| !group.contains('.') || group.ends_with(".k8s.io") && !CRD_GROUPS_OF_KUBERNETES.contains(&group);
    scope.rules.iter().flat_map(|rule| &rule.groups).all(|group| !is_built_in(group) && !is_aggregated(group))
}
