//! What stands for other objects, and has to be rendered before those can be checked.

use std::collections::BTreeMap;

use strum::{EnumCount, VariantArray};

use super::problem::Problem;
use crate::judge::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, VariantArray)]
pub enum Renderable {
    Kustomization,
    Chart,
    FluxKustomization,
    HelmRelease,
    Application,
    ApplicationSet,
    ResourceSet,
    /// Of k3s and RKE2.
    HelmChart,
    OlmBundle,
}

impl Renderable {
    pub(super) fn of_object(group: &str, kind: &str) -> Option<Self> {
        Some(match (group, kind) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::FluxKustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::HelmRelease,
            ("argoproj.io", "Application") => Self::Application,
            ("argoproj.io", "ApplicationSet") => Self::ApplicationSet,
            ("fluxcd.controlplane.io", "ResourceSet") => Self::ResourceSet,
            ("helm.cattle.io", "HelmChart") => Self::HelmChart,
            ("operators.coreos.com", "ClusterServiceVersion") => Self::OlmBundle,
            _ => return None,
        })
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Kustomization => "kustomization",
            Self::Chart => "Helm chart",
            Self::FluxKustomization => "Flux Kustomization",
            Self::HelmRelease => "HelmRelease",
            Self::Application => "Application",
            Self::ApplicationSet => "ApplicationSet",
            Self::ResourceSet => "ResourceSet",
            Self::HelmChart => "HelmChart",
            Self::OlmBundle => "OLM bundle",
        }
    }

    /// The `kind` of such an object.
    pub(super) fn object_kind(self) -> &'static str {
        match self {
            Self::FluxKustomization => "Kustomization",
            Self::OlmBundle => "ClusterServiceVersion",
            _ => self.noun(),
        }
    }

    pub(super) fn is_object_kind(kind: &str) -> bool {
        Self::VARIANTS.iter().any(|it| !it.is_folder() && it.object_kind() == kind)
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Kustomization | Self::Chart)
    }

    /// Why not even `--build` renders it.
    pub(super) fn limit(self) -> Option<&'static str> {
        match self {
            Self::ApplicationSet => Some(
                "lint does not run generators. To check the Applications, pipe `argocd appset generate -o yaml` to \
                 `undangle lint --build -`",
            ),
            Self::ResourceSet => Some("only the Flux Operator can fill in the templates"),
            Self::HelmChart => Some("lint does not follow the Helm controller of k3s"),
            Self::OlmBundle => {
                Some("OLM creates the webhooks, APIServices and Services only in a cluster, so they were not checked")
            }
            _ => None,
        }
    }
}

/// A number for each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally([usize; Renderable::COUNT]);

impl Tally {
    pub(super) fn add(&mut self, kind: Renderable, count: usize) {
        self.0[kind as usize] += count;
    }

    pub fn of(self, kind: Renderable) -> usize {
        self.0[kind as usize]
    }

    pub fn total(self) -> usize {
        self.0.iter().sum()
    }
}

/// Something that was not rendered.
pub struct Unrendered {
    pub kind: Renderable,
    pub name: String,
    /// A clause.
    pub reason: String,
    pub location: Option<Location>,
    pub fails: Fails,
}

/// When something that was not rendered gives exit code 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fails {
    Always,
    IfNothingIsChecked,
    Never,
}

impl Unrendered {
    pub fn problem(&self) -> Problem {
        let message = format!("{} {} was not rendered: {}", self.kind.noun(), self.name, self.reason);
        Problem { location: self.location.clone(), ..Problem::new(&message) }
    }
}

/// One note for all of a kind that have the same reason.
pub fn notes(all: &[Unrendered]) -> Vec<Problem> {
    const NAMED: usize = 3;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    all.iter().for_each(|one| groups.entry((one.kind, &one.reason)).or_default().push(one));
    let note = |((kind, reason), group): ((Renderable, _), Vec<&Unrendered>)| {
        if let [only] = group[..] {
            return only.problem();
        }
        let names = Vec::from_iter(group.iter().take(NAMED).map(|one| one.name.as_str())).join(", ");
        let more = if group.len() > NAMED { format!(" and {} more", group.len() - NAMED) } else { String::new() };
        Problem::new(&format!("{} {}s were not rendered ({names}{more}): {reason}", group.len(), kind.noun()))
    };
    groups.into_iter().map(note).collect()
}
