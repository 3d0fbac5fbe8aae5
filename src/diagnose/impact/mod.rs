//! The result of `impact`: the backends that would lose their last ready pod, and what follows from that.

mod loss;
mod restart;

use std::collections::BTreeMap;

pub use loss::Protection;
pub use restart::{Answer, Restart};
use serde::Serialize;

use self::loss::Lost;
use crate::evidence::live::Maintenance;
use crate::evidence::objects::Endpoint;
use crate::judge::checks::{self, breaks_reference};
use crate::judge::{Backend, InstalledBy, Reference, Referrer, Subject};

#[derive(Debug, Default)]
pub struct Impact {
    pub targets: Vec<String>,
    /// Those that break a reference come first.
    pub backends: Vec<LostBackend>,
    /// How many references were checked.
    pub references: usize,
    /// References that do not resolve even now.
    pub already_broken: Vec<Subject>,
    /// References whose backend is no set of pods, or has an owner that could not be read.
    pub unchecked: Vec<Subject>,
    /// The objects that count as deleted, because Helm did not write their `helm.sh/resource-policy: keep`.
    pub not_kept: Vec<String>,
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

impl Impact {
    pub fn new(maintenance: &Maintenance) -> Self {
        let Maintenance { loader, targets, .. } = maintenance;
        let problems = loader.failed.iter().map(ToString::to_string).collect();
        let mut impact = Self {
            targets: targets.titles.clone(),
            not_kept: maintenance.not_kept.clone(),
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
            let is_broken = checks::resolve(references[0].0, references[0].1, &loader.evidence).is_some();
            let found = Lost::find(maintenance, backend);
            let endpoints = loader.endpoints_of(&maintenance.serving(backend));
            let works = endpoints.is_some_and(|all| all.iter().any(|endpoint| endpoint.ready));
            if found.is_none() && !(maintenance.is_located(backend) && (works || is_broken)) {
                impact.unchecked.extend(subjects);
                continue;
            }
            impact.references += references.len();
            if found.is_some() || is_broken {
                down.extend(references.iter().filter(|(of, it)| outcome(maintenance, of, it) == Consequence::Breaks));
            }
            match found {
                Some(found) => lost.push((found, references)),
                None if is_broken => impact.already_broken.extend(subjects),
                None => {}
            }
        }

        let restarts = restart::all(maintenance, &Vec::from_iter(lost.iter().map(|(lost, _)| lost)), &down);
        for ((lost, references), restart) in lost.into_iter().zip(restarts) {
            let mut references: Vec<_> = references.iter().map(|(of, it)| affected(maintenance, of, it)).collect();
            references.sort_by_key(|affected| affected.outcome);
            impact.backends.push(LostBackend {
                backend: lost.backend.clone(),
                cause: lost.cause(),
                protection: lost.protection(maintenance),
                pods: lost.ready.into_iter().cloned().collect(),
                references,
                restart,
            });
        }
        impact.backends.sort_by_key(LostBackend::outcome);
        impact
    }

    pub fn count(&self, outcome: Consequence) -> usize {
        self.backends.iter().flat_map(|lost| &lost.references).filter(|it| it.outcome == outcome).count()
    }
}

impl LostBackend {
    /// The worst of its references'.
    pub fn outcome(&self) -> Consequence {
        self.references[0].outcome
    }
}

fn outcome(maintenance: &Maintenance, referrer: &Referrer, reference: &Reference) -> Consequence {
    if referrer.deleting || maintenance.removed.contains(&referrer.uid) {
        Consequence::Removed
    } else if breaks_reference::needs_its_backend(referrer, reference) {
        Consequence::Breaks
    } else if reference.fails_open && reference.intercepts.is_some() {
        Consequence::Skipped
    } else {
        Consequence::Unused
    }
}

fn affected(maintenance: &Maintenance, referrer: &Referrer, reference: &Reference) -> Affected {
    let outcome = outcome(maintenance, referrer, reference);
    let effect = match outcome {
        Consequence::Removed if referrer.deleting => "none, because this object is being deleted".into(),
        Consequence::Removed => "none, because this object would be deleted too".into(),
        _ => breaks_reference::effect(referrer, reference),
    };
    Affected { subject: referrer.subject(reference), installed_by: referrer.live.installed_by.clone(), outcome, effect }
}
