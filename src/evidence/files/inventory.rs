//! The objects of all the files together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Problem;
use super::changes::FiledChanges;
use super::renderable::Tally;
use super::secrets::Secrets;
use crate::judge::*;

/// What the files say, once each object's definitions are put together.
#[derive(Default)]
pub struct Inventory {
    pub(super) services: BTreeMap<ServiceName, FiledService>,
    /// Has every definition of a referring object, in the order of the files, and nothing yet of `absent` Services.
    pub evidence: Evidence,
    /// The referenced Services that the files neither hold nor promise.
    pub absent: BTreeSet<ServiceName>,
    pub problems: Vec<Problem>,
    pub notes: Vec<Problem>,
    pub(super) has_kustomization: bool,
    /// The namespaces in which NetworkPolicies do not tell the whole story. `None` stands for all.
    pub(super) unknown_policies: HashSet<Option<String>>,
    pub counts: Counts,
    /// For `lint --cluster`.
    pub changes: FiledChanges,
    /// For the referring objects that depend on an object which several sources define. They are not in `evidence`.
    pub apart: Vec<Inventory>,
    /// Of one that is `apart`: an earlier one has the same referring objects.
    pub is_repeat: bool,
    /// Of one that is `apart`: the whole has problems.
    pub(super) has_unreadable_input: bool,
    /// The namespaces in which a release may have more objects than were rendered, each with the reason.
    pub incomplete: HashMap<String, String>,
    /// What must not be printed.
    pub secrets: Secrets,
}

/// How much was read, and how much was passed over.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Objects that could not be read, perhaps only because a value was missing or encrypted.
    pub unreadable: usize,
    pub files: usize,
    pub rendered: Tally,
    pub objects: usize,
    pub unrendered: Tally,
    /// Those of them that may deploy objects which went unseen.
    pub unread: usize,
    /// Manifests and templates in the folder of a kustomization or a chart, and files that are no manifests.
    pub unchecked_files: usize,
    /// There was nothing to check. The first problem says so.
    pub is_empty: bool,
}

/// Each search for a near miss looks at every Service, so only this many missing ones get one.
const SEARCHES: usize = 100;

impl Inventory {
    /// What the files do not hold is taken for missing.
    pub fn complete_without_cluster(&mut self) {
        self.evidence.services.extend(self.absent.iter().map(|name| (name.clone(), Known::Missing)));
        self.finish(None);
        self.apart.iter_mut().for_each(Self::complete_without_cluster);
    }

    /// For Services that are created at run time.
    pub fn assume(&mut self, services: &[ServiceName]) {
        self.absent.retain(|name| !services.contains(name));
        self.apart.iter_mut().for_each(|inventory| inventory.assume(services));
    }

    /// Near misses are looked for in the files, and then among the `cluster`'s Services.
    pub(in crate::evidence) fn finish(&mut self, cluster: Option<&[(ServiceName, Service)]>) {
        let is_unknown =
            |namespace: &String| [None, Some(namespace.clone())].iter().any(|it| self.unknown_policies.contains(it));
        self.evidence.network_policies.retain(|namespace, _| !is_unknown(namespace));
        let (services, mut seen) = (std::mem::take(&mut self.services), HashSet::new());
        let backends = self.evidence.references().map(|(_, reference)| &reference.backend);
        let missing = backends.filter(|to| *self.evidence.service(&to.service) == Known::Missing && seen.insert(*to));
        let search = |wanted: &Backend| {
            let found = NearMisses::find(wanted, services.iter().map(|(name, filed)| (name, &filed.service)));
            let live = cluster.into_iter().flatten().map(|(name, service)| (name, service));
            Some((wanted.clone(), found.or_else(|| NearMisses::find(wanted, live))?))
        };
        self.evidence.near_misses = missing.take(SEARCHES).filter_map(search).collect();
        let (some_are_unreadable, with_cluster) =
            (self.has_unreadable_input || !self.problems.is_empty(), cluster.is_some());
        let has_kustomization = self.has_kustomization;
        self.evidence.files = Some(Files { services, some_are_unreadable, has_kustomization, with_cluster });
    }
}
