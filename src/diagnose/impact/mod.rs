//! The result of `impact`: the backends that would lose their last ready pod, and what follows from that.

mod evictions;
mod loss;
mod restart;
mod scheduling;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub use evictions::BlockedPods;
pub use loss::Protection;
pub use restart::{Answer, Restart};
use serde::Serialize;

use self::loss::Lost;
use super::{Examination, State};
use crate::cluster::Api;
use crate::evidence::live::{Gathering, Loader, Maintenance};
use crate::evidence::objects::Endpoint;
use crate::judge::checks::{self, breaks_reference, service_in_use};
use crate::judge::{Backend, InstalledBy, Reference, Referrer, ReferrerName, Severity, Subject};

#[derive(Debug, Default)]
pub struct Impact {
    pub targets: Vec<String>,
    /// Those that break a reference come first.
    pub backends: Vec<LostBackend>,
    pub blocked_pods: Vec<BlockedPods>,
    /// The `unchecked` webhooks that the evicted pods have to pass, and that are not shown to work.
    pub unverified: Vec<Subject>,
    /// How many references were checked.
    pub references: usize,
    /// References that do not resolve even now.
    pub already_broken: Vec<Subject>,
    /// References whose backend is no set of pods, or has an owner that could not be read.
    pub unchecked: Vec<Subject>,
    /// The objects that count as deleted, because Helm did not write their `helm.sh/resource-policy: keep`.
    pub not_kept: Vec<String>,
    /// The namespaces in which it is not known whether the API server would admit an evicted pod's replacement.
    pub pod_creation_unchecked: BTreeSet<String>,
    /// The reads that failed.
    pub problems: Vec<String>,
}

#[derive(Debug)]
pub struct LostBackend {
    pub backend: Backend,
    /// A clause.
    pub cause: String,
    /// Those that are ready now.
    pub pods: Vec<Endpoint>,
    /// The worst come first.
    pub references: Vec<Affected>,
    pub protection: Protection,
    pub restart: Restart,
    /// A controller tries to bring it back.
    is_replaced: bool,
}

#[derive(Debug)]
pub struct Affected {
    pub subject: Subject,
    pub installed_by: Option<InstalledBy>,
    pub outcome: Consequence,
    /// A clause.
    pub effect: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Consequence {
    Breaks,
    /// A webhook that fails open.
    Skipped,
    /// Nothing calls the backend through it.
    Unused,
    /// Its referring object is deleted too.
    Removed,
}

/// What an examination shows of the webhooks that the evicted pods have to pass.
#[derive(Default)]
struct Gates {
    working: BTreeSet<Subject>,
    /// Each with the cause.
    broken: BTreeMap<Subject, String>,
}

impl Gates {
    /// A ready pod is no working webhook, so these are called, as far as the user may.
    async fn examine(api: &Api, maintenance: &Maintenance) -> Self {
        let gating = maintenance
            .loader
            .evidence
            .references()
            .filter(|(of, it)| !evictions::gated(maintenance, of, it).is_empty());
        let names = Vec::from_iter(BTreeSet::from_iter(gating.map(|(referrer, _)| ReferrerName::from(referrer))));
        let mut gates = Self::default();
        if names.is_empty() {
            return gates;
        }
        let wanted = Gathering { overrides_annotation: true, ..Gathering::default() };
        for diagnosis in Examination::of(api, Loader::of_referrers(api, &names).await, &wanted).await.diagnoses {
            match diagnosis.state() {
                State::Works(_) => _ = gates.working.insert(diagnosis.subject.clone()),
                State::Broken(cause) if cause.severity() == Severity::Error => {
                    gates.broken.insert(diagnosis.subject.clone(), cause.explained_cause());
                }
                State::Broken(_) | State::Unverified(_) => {}
            }
        }
        gates
    }
}

impl Impact {
    pub async fn read(api: &Api, maintenance: &Maintenance) -> Self {
        Self::new(maintenance, Gates::examine(api, maintenance).await)
    }

    fn new(maintenance: &Maintenance, mut gates: Gates) -> Self {
        let Maintenance { loader, targets, .. } = maintenance;
        let problems = loader.failed.iter().map(ToString::to_string).collect();
        let mut impact = Self {
            targets: targets.titles.clone(),
            not_kept: maintenance.not_kept.clone(),
            pod_creation_unchecked: evictions::not_tried(maintenance),
            problems,
            ..Self::default()
        };
        let mut by_backend = BTreeMap::<_, Vec<_>>::new();
        for (referrer, reference) in loader.evidence.references().filter(|(_, it)| !it.backend.is_api_server()) {
            by_backend.entry(&reference.backend).or_default().push((referrer, reference));
        }

        // `down` has the webhooks that reject requests once the targets are gone.
        let (mut lost, mut down) = (Vec::new(), Vec::new());
        for (backend, references) in by_backend {
            let subjects = references.iter().map(|(referrer, reference)| referrer.subject(reference));
            let unresolved = checks::resolve(references[0].0, references[0].1, &loader.evidence);
            let is_broken = unresolved.is_some();
            if let Some(finding) = &unresolved {
                subjects.clone().for_each(|subject| _ = gates.broken.entry(subject).or_insert(finding.cause.clone()));
            }
            let found = Lost::find(maintenance, backend);
            let endpoints = loader.endpoints_of(&maintenance.serving(backend));
            let works = endpoints.is_some_and(|all| all.iter().any(|endpoint| endpoint.ready));
            if found.is_none() && !(maintenance.is_located(backend) && (works || is_broken)) {
                impact.unchecked.extend(subjects);
                continue;
            }
            impact.references += references.len();
            let is_down = |(of, it): &&(&Referrer, &Reference)| {
                (found.is_some() || gates.broken.contains_key(&of.subject(it)))
                    && outcome(maintenance, of, it) == Consequence::Breaks
            };
            down.extend(references.iter().filter(is_down));
            match found {
                Some(found) => lost.push((found, references)),
                None => impact.already_broken.extend(subjects.filter(|it| gates.broken.contains_key(it))),
            }
        }

        let restarts = restart::all(maintenance, &Vec::from_iter(lost.iter().map(|(lost, _)| lost)), &down);
        for ((lost, mut references), restart) in lost.into_iter().zip(restarts) {
            references.sort_by_key(|(_, it)| Reverse(it.breadth()));
            let mut references: Vec<_> = references.iter().map(|(of, it)| affected(maintenance, of, it)).collect();
            references.sort_by_key(|affected| affected.outcome);
            impact.backends.push(LostBackend {
                is_replaced: lost.is_replaced(),
                backend: lost.backend.clone(),
                cause: lost.cause(),
                protection: lost.protection(maintenance),
                pods: lost.ready.into_iter().cloned().collect(),
                references,
                restart,
            });
        }
        impact.backends.sort_by_key(LostBackend::outcome);
        impact.add_evicted_pods(maintenance, &gates);
        impact
    }

    fn add_evicted_pods(&mut self, maintenance: &Maintenance, gates: &Gates) {
        for (referrer, reference) in maintenance.loader.evidence.references() {
            let (subject, mut pods) = (referrer.subject(reference), evictions::gated(maintenance, referrer, reference));
            if pods.is_empty() || outcome(maintenance, referrer, reference) != Consequence::Breaks {
                continue;
            }
            let lost = self.backends.iter().find(|lost| lost.backend == reference.backend);
            let cause = match (gates.broken.get(&subject), lost) {
                (Some(cause), _) => format!("it is broken already: {cause}"),
                (None, Some(lost)) if !lost.comes_back() => {
                    // The backend's own entry has its own pods.
                    let namespace = &lost.backend.service.namespace;
                    pods.retain(|(pod, _)| {
                        pod.namespace != *namespace || lost.pods.iter().all(|own| own.name != pod.name)
                    });
                    format!("Service {} would have no ready pod, and is not sure to get one", lost.backend.service)
                }
                _ => {
                    if self.unchecked.contains(&subject) && !gates.working.contains(&subject) {
                        self.unverified.push(subject);
                    }
                    continue;
                }
            };
            self.blocked_pods.extend(BlockedPods::new(Some(subject), cause, &pods));
        }
        self.blocked_pods.extend(evictions::refused(maintenance));
    }

    pub fn breaks_something(&self) -> bool {
        self.count(Consequence::Breaks) > 0 || !self.blocked_pods.is_empty()
    }

    /// Whether something would break, and is not sure to come back by itself.
    pub fn lasts(&self) -> bool {
        self.backends.iter().any(LostBackend::lasts) || !self.blocked_pods.is_empty()
    }

    pub fn count(&self, outcome: Consequence) -> usize {
        self.backends.iter().flat_map(|lost| &lost.references).filter(|it| it.outcome == outcome).count()
    }
}

impl LostBackend {
    /// With nobody acting. A drain leaves DaemonSet pods running, and so takes no such backend down.
    pub fn comes_back(&self) -> bool {
        (self.is_replaced && self.restart.answer == Answer::Yes) || self.protection == Protection::NotDrained
    }

    /// Also if a drain would wait for ever.
    pub fn lasts(&self) -> bool {
        let holds_the_drain = matches!(self.protection, Protection::NeverAllows(_) | Protection::Overlap(_));
        self.outcome() == Consequence::Breaks && (!self.comes_back() || holds_the_drain)
    }

    /// The worst of its references'.
    pub fn outcome(&self) -> Consequence {
        self.references[0].outcome
    }
}

fn outcome(maintenance: &Maintenance, referrer: &Referrer, reference: &Reference) -> Consequence {
    if blocks_its_own_removal(maintenance, referrer, reference) {
        Consequence::Breaks
    } else if referrer.deleting || maintenance.removed.contains(&referrer.uid) {
        Consequence::Removed
    } else if breaks_reference::needs_its_backend(referrer, reference) {
        Consequence::Breaks
    } else if reference.fails_open && reference.intercepts.is_some() {
        Consequence::Skipped
    } else {
        Consequence::Unused
    }
}

/// What a namespace owns is deleted only once that namespace is gone. Helm deletes its objects by itself.
fn blocks_its_own_removal(Maintenance { targets, loader, .. }: &Maintenance, of: &Referrer, it: &Reference) -> bool {
    targets.releases.is_empty()
        && !of.deleting
        && targets.namespaces.contains(&it.backend.service.namespace)
        && service_in_use::blocks_its_namespace(of, it, &loader.evidence)
}

fn affected(maintenance: &Maintenance, referrer: &Referrer, reference: &Reference) -> Affected {
    let outcome = outcome(maintenance, referrer, reference);
    let effect = match outcome {
        Consequence::Removed if referrer.deleting => "none, because this object is being deleted".into(),
        Consequence::Removed => "none, because this object would be deleted too".into(),
        _ if blocks_its_own_removal(maintenance, referrer, reference) => format!(
            "{}. The namespace can then hang in Terminating, so delete this webhook first",
            breaks_reference::effect(referrer, reference)
        ),
        _ => breaks_reference::effect(referrer, reference),
    };
    Affected { subject: referrer.subject(reference), installed_by: referrer.live.installed_by.clone(), outcome, effect }
}
