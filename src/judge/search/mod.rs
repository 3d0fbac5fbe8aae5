//! Decides whether a backend is gone, from the lists that a search of the cluster has read.
//!
//! Only [`conclude`] can make the proof [`Gone`]. It does so only if no read is missing, and nothing was found that
//! looks like the backend or could bring it back.

#[cfg(test)]
mod tests;

use crate::judge::model::{Backend, InstalledBy, Service, ServiceName, Services, Workload, can_be_new};
use crate::judge::near_miss::names::shares_a_word;
use crate::judge::near_miss::workloads::{
    Sought, has_its_own_service, is_neighbour, left_behind, may_be_misplaced, nearly_selected,
};
use crate::judge::near_miss::{Likeness, NearMisses};
use crate::judge::observed::{Listed, MissingRead, PendingRelease, Trouble, WorkloadName, WorkloadStatus};

/// The proof that a backend is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone(());

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchResult {
    proof: Option<Gone>,
    has_near_miss: bool,
    missing: Vec<MissingRead>,
    caveats: Vec<Caveat>,
}

/// It does not stop a removal, but the person who confirms one should know it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// It shares a word with the Service, and has a Service of its own.
    Neighbour(WorkloadName),
    /// The user may not list the Secrets or ConfigMaps that would show whether this release is pending.
    HiddenRelease(InstalledBy),
    /// `--ignore-near-misses` was passed.
    SelectorOnly,
}

impl SearchResult {
    pub fn proof(&self) -> Option<Gone> {
        self.proof
    }

    /// Whether something looks like the backend, or could bring it back.
    pub fn has_near_miss(&self) -> bool {
        self.has_near_miss
    }

    pub fn missing_reads(&self) -> &[MissingRead] {
        &self.missing
    }

    pub fn caveats(&self) -> &[Caveat] {
        &self.caveats
    }
}

/// A referenced Service that is missing, or that selects nothing.
pub struct Wanted<'a> {
    pub name: &'a ServiceName,
    /// `None` if it is missing.
    pub service: Option<&'a Service>,
    /// The ports that references name.
    pub ports: Vec<u16>,
    pub service_installer: Option<&'a InstalledBy>,
    /// What installed the references to it.
    pub installers: Vec<&'a InstalledBy>,
}

/// The namespace of the Service, with the lists that the search needs in that state.
pub enum Namespace<'a> {
    /// Nothing can be created in it any more.
    Deleting,
    Missing(Outside<'a>),
    Active(&'a Inside, Outside<'a>),
}

#[derive(Debug)]
pub struct Inside {
    /// The Velero restore that has just made the namespace.
    pub restore: Listed<Option<String>>,
    pub services: Listed<Services>,
    /// Of every kind. Those that make others come first, and pods last.
    pub workloads: Listed<Vec<Workload>>,
}

pub struct Outside<'a> {
    /// The Deployments, StatefulSets and DaemonSets of the whole cluster.
    pub workloads: &'a Listed<Vec<Workload>>,
    /// From the namespaces in which Helm may keep the release of this backend.
    pub releases: Vec<&'a Releases>,
}

/// The Helm releases of one namespace.
#[derive(Debug, Default)]
pub struct Releases {
    pub namespace: String,
    pub pending: Listed<Vec<PendingRelease>>,
    /// The user may not list its Secrets or its ConfigMaps, which is no missing read.
    pub are_hidden: bool,
}

pub struct Conclusion {
    pub result: SearchResult,
    /// `None` if the search has nothing to add.
    pub workload_status: Option<WorkloadStatus>,
    pub near_misses: Vec<(Backend, NearMisses)>,
}

/// `services` are those of the whole cluster.
pub fn conclude(wanted: &Wanted, services: &Listed<Services>, namespace: &Namespace) -> Conclusion {
    let (inside, outside) = match namespace {
        Namespace::Deleting => (None, None),
        Namespace::Missing(outside) => (None, Some(outside)),
        Namespace::Active(inside, outside) => (Some(*inside), Some(outside)),
    };
    let near_misses = wanted.near_misses(&services.found, inside);
    let has_a_service_like_it = near_misses.iter().any(|(_, near)| near.speak_against_removal(wanted.name));
    let has_similar_service = near_misses.iter().any(|(_, near)| near.likeness == Likeness::Similar);

    let mut found = inside.and_then(|inside| wanted.found_inside(inside, has_similar_service));
    if let (None, Some(outside)) = (&found, outside) {
        found = wanted.pending_release(outside);
        // Without the list of Services, the workload of another installation would pass for a misplaced one.
        if found.is_none() && !has_a_service_like_it && services.missing.is_empty() {
            found = wanted.misplaced(&outside.workloads.found, &services.found);
        }
    }
    // The lists are newer than the read that found the Service missing.
    let is_back = wanted.service.is_none() && inside.is_some_and(|it| it.services.found.contains_key(wanted.name));
    let has_near_miss = found.is_some() || has_a_service_like_it || is_back;

    let mut missing = inside.map(Inside::missing_reads).unwrap_or_default();
    if wanted.service.is_none() || outside.is_some() {
        missing.extend_from_slice(&services.missing);
    }
    if let Some(Outside { workloads, releases }) = outside {
        missing.extend(releases.iter().flat_map(|it| &it.pending.missing).chain(&workloads.missing).cloned());
    }

    let proof = (missing.is_empty() && !has_near_miss).then_some(Gone(()));
    if matches!(namespace, Namespace::Missing(_)) {
        found.get_or_insert_with(|| WorkloadStatus::NoNamespace(wanted.name.namespace.clone()));
    }
    let mut caveats = inside.map(|inside| wanted.neighbours(inside)).unwrap_or_default();
    caveats.extend(outside.and_then(|outside| wanted.hidden_release(outside)));
    Conclusion { result: SearchResult { proof, has_near_miss, missing, caveats }, workload_status: found, near_misses }
}

/// For `--ignore-near-misses`: only a workload that the Service selects counts, so this is never a proof.
pub fn conclude_by_selector(wanted: &Wanted, inside: Option<&Inside>) -> Conclusion {
    let missing = inside.map(Inside::missing_reads).unwrap_or_default();
    Conclusion {
        result: SearchResult { proof: None, has_near_miss: false, missing, caveats: vec![Caveat::SelectorOnly] },
        workload_status: inside.and_then(|inside| wanted.selected(&inside.workloads.found)),
        near_misses: Vec::new(),
    }
}

impl Inside {
    fn missing_reads(&self) -> Vec<MissingRead> {
        [&self.restore.missing[..], &self.services.missing, &self.workloads.missing].concat()
    }

    /// A CronJob, such as a product's backup, has no Service of its own and so would always pass for its backend.
    fn possible_backends(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.found.iter().filter(|workload| workload.kind != "CronJob")
    }
}

impl Wanted<'_> {
    /// The list of the Service's own namespace is the newer one, so it replaces that part of the cluster's.
    fn near_misses(&self, services: &Services, inside: Option<&Inside>) -> Vec<(Backend, NearMisses)> {
        if self.service.is_some() {
            return Vec::new();
        }
        let others = services.iter().filter(|(name, _)| inside.is_none() || name.namespace != self.name.namespace);
        let all = others.chain(inside.into_iter().flat_map(|inside| &inside.services.found));
        let backends = self.ports.iter().map(|&port| Backend { service: self.name.clone(), port });
        backends.filter_map(|backend| NearMisses::find(&backend, all.clone()).map(|near| (backend, near))).collect()
    }

    fn selected(&self, workloads: &[Workload]) -> Option<WorkloadStatus> {
        let selector = &self.service?.selector;
        let workload = workloads.iter().find(|workload| workload.is_selected_by(selector))?;
        let trouble = match workload {
            _ if workload.suspended => Trouble::Suspended,
            _ if workload.is_scaled_to_zero() => Trouble::ScaledToZero,
            _ => Trouble::NoPods,
        };
        Some(WorkloadStatus::Exists { workload: workload.into(), trouble: Some(trouble) })
    }

    fn found_inside(&self, inside: &Inside, has_similar_service: bool) -> Option<WorkloadStatus> {
        let certain = self
            .selected(&inside.workloads.found)
            .or_else(|| inside.restore.found.clone().map(WorkloadStatus::Restoring));
        // Without the namespace's Services, every neighbour would pass for a workload that has lost its own.
        if certain.is_some() || !inside.services.missing.is_empty() {
            return certain;
        }
        let (sought, workloads) = (&self.sought(inside), &Vec::from_iter(inside.possible_backends()));
        match self.service {
            Some(service) => {
                let is_owner = |by: &&InstalledBy| matches!(by, InstalledBy::Owner { .. } | InstalledBy::Olm { .. });
                let owner = self.service_installer.filter(is_owner).cloned();
                nearly_selected(sought, service, workloads).or(owner.map(WorkloadStatus::Owned))
            }
            // The workload of that similar Service would only resemble the backend too.
            None if has_similar_service => None,
            None => left_behind(sought, workloads).map(WorkloadStatus::LeftBehind),
        }
    }

    fn sought<'a>(&'a self, inside: &'a Inside) -> Sought<'a> {
        Sought { name: self.name, beside: &inside.services.found, installers: self.all_installers().collect() }
    }

    fn neighbours(&self, inside: &Inside) -> Vec<Caveat> {
        let sought = &self.sought(inside);
        let neighbours = inside.possible_backends().filter(|it| !it.derived && is_neighbour(sought, it));
        neighbours.map(|workload| Caveat::Neighbour(workload.into())).collect()
    }

    fn hidden_release(&self, outside: &Outside) -> Option<Caveat> {
        let is_hidden = |installer: &&InstalledBy| {
            let InstalledBy::Helm { namespace, .. } = installer else { return false };
            outside.releases.iter().any(|releases| releases.are_hidden && releases.namespace == *namespace)
        };
        self.all_installers().find(is_hidden).cloned().map(Caveat::HiddenRelease)
    }

    fn all_installers(&self) -> impl Iterator<Item = &InstalledBy> {
        self.installers.iter().copied().chain(self.service_installer)
    }

    /// The namespaces in which Helm may keep its release. Flux keeps one beside the HelmRelease.
    pub fn release_namespaces(&self) -> impl Iterator<Item = &String> {
        let of_installers = self.all_installers().filter_map(|installer| match installer {
            InstalledBy::Helm { namespace, .. } | InstalledBy::Flux { kind: "HelmRelease", namespace, .. } => {
                Some(namespace)
            }
            _ => None,
        });
        of_installers.chain([&self.name.namespace])
    }

    /// Helm does not name the release on a hook, on a CRD from `crds/`, or on what an operator registers. Then any
    /// release in the Service's namespace may be the one, unless many products share that namespace.
    fn pending_release(&self, outside: &Outside) -> Option<WorkloadStatus> {
        let named = Vec::from_iter(self.all_installers().filter_map(InstalledBy::release));
        let is_unnamed = !self.all_installers().any(|installer| matches!(installer, InstalledBy::Helm { .. }));
        let may_be_it = |release: &PendingRelease| {
            release.namespace == self.name.namespace
                && (can_be_new(&release.namespace) || shares_a_word(&release.name, &self.name.name))
        };
        let mut releases = outside.releases.iter().flat_map(|releases| &releases.pending.found);
        let release = releases.find(|release| named.contains(&&*release.name) || (is_unnamed && may_be_it(release)))?;
        Some(WorkloadStatus::PendingRelease(release.clone()))
    }

    /// A workload that was applied to the wrong namespace.
    fn misplaced(&self, workloads: &[Workload], services: &Services) -> Option<WorkloadStatus> {
        let lacks_a_service = |workload: &&Workload| {
            let from_there = services.range(ServiceName::new(&workload.namespace, "")..);
            let beside = from_there.take_while(|(name, _)| name.namespace == workload.namespace).map(|(_, it)| it);
            self.ports.iter().any(|&port| !has_its_own_service(workload, beside.clone(), port, self.service))
        };
        let others = workloads.iter().filter(|workload| workload.namespace != self.name.namespace);
        let workload = others.filter(|it| may_be_misplaced(self.name, self.service, it)).find(lacks_a_service)?.into();
        Some(if self.service.is_some() {
            WorkloadStatus::InOtherNamespace(workload)
        } else {
            WorkloadStatus::LeftBehind(workload)
        })
    }
}
