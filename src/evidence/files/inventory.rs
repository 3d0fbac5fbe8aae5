//! The objects of all the files together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::Problem;
use super::object::{Contents, Object};
use crate::evidence::objects::Slice;
use crate::judge::*;

/// What the files say, once each object's definitions are put together.
#[derive(Default)]
pub struct Inventory {
    services: BTreeMap<ServiceName, FiledService>,
    /// Has every definition of a referring object, in the order of the files, and nothing yet of `absent` Services.
    pub evidence: Evidence,
    /// The referenced Services that the files neither hold nor promise.
    pub absent: BTreeSet<ServiceName>,
    pub problems: Vec<Problem>,
    has_kustomization: bool,
    /// The namespaces in which NetworkPolicies do not tell the whole story. `None` stands for all.
    unknown_policies: HashSet<Option<String>>,
    pub counts: Counts,
}

/// How much was read, and how much was passed over.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub files: usize,
    pub objects: usize,
    pub unrendered_kustomizations: usize,
    pub unrendered_charts: usize,
}

/// Each search for a near miss looks at every Service, so only this many missing ones get one.
const SEARCHES: usize = 100;

impl Inventory {
    /// What the files do not hold is taken for missing.
    pub fn complete_without_cluster(&mut self) {
        self.evidence.services.extend(self.absent.iter().map(|name| (name.clone(), Known::Missing)));
        self.finish(None);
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
        let (some_are_unreadable, with_cluster) = (!self.problems.is_empty(), cluster.is_some());
        let has_kustomization = self.has_kustomization;
        self.evidence.files = Some(Files { services, some_are_unreadable, has_kustomization, with_cluster });
    }
}

/// The files so far.
#[derive(Default)]
pub(super) struct Pile {
    inventory: Inventory,
    templates: Vec<Problem>,
    unreadable_services: BTreeMap<ServiceName, Problem>,
    unreadable_workloads: BTreeMap<String, Problem>,
    /// By namespace, name and kind.
    workloads: BTreeMap<(String, String, String), Workload>,
    slices: HashMap<ServiceName, Vec<Slice>>,
    /// By namespace and name.
    policies: BTreeMap<(String, String), NetworkPolicy>,
    promised: HashSet<ServiceName>,
    scaled: HashSet<(String, String)>,
    rewritten: HashSet<String>,
}

impl Pile {
    pub fn new(problems: Vec<Problem>) -> Self {
        Self { inventory: Inventory { problems, ..Inventory::default() }, ..Self::default() }
    }

    pub fn add(&mut self, contents: Contents) {
        self.inventory.counts.files += 1;
        self.inventory.counts.objects += contents.count;
        self.inventory.problems.extend(contents.problems);
        self.templates.extend(contents.template);
        for object in contents.objects {
            match object {
                Object::Referrer(referrer) => self.inventory.evidence.referrers.push(*referrer),
                Object::Service(name, Ok(service)) => {
                    let earlier = self.inventory.services.remove(&name);
                    self.inventory.services.insert(name, redefine_service(earlier, service));
                }
                Object::Service(name, Err(problem)) => _ = self.unreadable_services.insert(name, problem),
                Object::Workload(workload) => {
                    let key = (workload.namespace.clone(), workload.name.clone(), workload.kind.clone());
                    let earlier = self.workloads.remove(&key);
                    self.workloads.insert(key, redefine_workload(earlier, workload));
                }
                Object::UnreadableWorkload(namespace, why) => _ = self.unreadable_workloads.insert(namespace, why),
                Object::Endpoints(service, slice) => self.slices.entry(service).or_default().push(slice),
                Object::Namespace(name, labels) => self.namespace(name).extend(labels),
                Object::NetworkPolicy(namespace, policy) => {
                    _ = self.policies.insert((namespace, policy.name.clone()), policy)
                }
                Object::UnknownPolicy(namespace) => _ = self.inventory.unknown_policies.insert(namespace),
                Object::Promised(service) => _ = self.promised.insert(service),
                Object::Scaled(namespace, name) => _ = self.scaled.insert((namespace, name)),
                Object::Rewritten(crd) => _ = self.rewritten.insert(crd),
                Object::Kustomization => self.inventory.has_kustomization = true,
            }
        }
    }

    fn namespace(&mut self, name: String) -> &mut Labels {
        self.inventory.evidence.namespace_labels.entry(name).or_default()
    }

    pub fn into_inventory(mut self) -> Inventory {
        let referrers = &mut self.inventory.evidence.referrers;
        referrers.retain(|filed| filed.kind != Kind::Crd || !self.rewritten.contains(&filed.name));
        let backends = referrers
            .iter()
            .flat_map(|filed| &filed.references)
            .filter(|it| it.names_a_service())
            .map(|reference| &reference.backend);
        let referenced: BTreeSet<_> = backends.filter(|it| !it.is_api_server()).map(|it| it.service.clone()).collect();
        self.place_workloads(&referenced);
        referenced.into_iter().for_each(|name| self.place_service(name));

        let Self { mut inventory, templates, policies, .. } = self;
        for ((namespace, _), policy) in policies {
            inventory.evidence.network_policies.entry(namespace).or_default().push(policy);
        }
        // A chart is dozens of templates, and they all need the same.
        let others = templates.len().saturating_sub(1);
        inventory.problems.extend(templates.into_iter().next().map(|mut first| {
            if others > 0 {
                first.message += &format!(" (the same holds for {others} more of the files)");
            }
            first
        }));
        if inventory.counts.objects == 0 && inventory.problems.is_empty() {
            let mut message = "the input holds no Kubernetes object".to_owned();
            if inventory.has_kustomization {
                message += "; lint what the kustomization builds: kubectl kustomize FOLDER | undangle lint -";
            }
            inventory.problems.push(Problem { message, location: None });
        }
        inventory
    }

    /// Only in the namespaces that matter, and not in one where a workload could not be read.
    fn place_workloads(&mut self, referenced: &BTreeSet<ServiceName>) {
        let known = &mut self.inventory.evidence.workloads;
        for namespace in referenced.iter().map(|service| &service.namespace).collect::<BTreeSet<_>>() {
            match self.unreadable_workloads.remove(namespace) {
                Some(problem) => self.inventory.problems.push(problem),
                None => _ = known.insert(namespace.clone(), Default::default()),
            }
        }
        for ((namespace, name, _), mut workload) in std::mem::take(&mut self.workloads) {
            if let Some(workloads) = known.get_mut(&namespace) {
                workload.replicas = workload.replicas.filter(|_| !self.scaled.contains(&(namespace, name)));
                workloads.add(workload);
            }
        }
    }

    fn place_service(&mut self, name: ServiceName) {
        let Inventory { services, evidence, absent, problems, .. } = &mut self.inventory;
        if let Some(problem) = self.unreadable_services.remove(&name) {
            return problems.push(problem);
        }
        let Some(mut service) = services.get(&name).map(|filed| filed.service.clone()) else {
            return absent.extend(Some(name).filter(|name| !self.promised.contains(name)));
        };
        let selected = evidence.workloads.get(&name.namespace).map(|known| known.selected_by(&service.selector));
        let stopped = selected.is_some_and(|all| !all.is_empty() && all.iter().all(|one| one.is_scaled_to_zero()));
        // With a selector, the endpoints in a file are only a record of the past.
        let slices = self.slices.get(&name).filter(|_| service.selector.is_empty());
        for port in &mut service.ports {
            if stopped {
                port.endpoints = Endpoints::NoneReady { since: Timestamp::UNIX_EPOCH, has_unready: false };
            } else if slices.into_iter().flatten().any(|slice| slice.serves(&port.name)) {
                port.endpoints = Endpoints::Ready;
            }
        }
        evidence.services.insert(name, Known::Present(service));
    }
}

/// A later definition replaces an earlier one, as `kubectl apply` has it. But one with no selector or no ports is
/// taken for a patch, and adds to the whole one whichever comes first.
fn redefine_service(earlier: Option<FiledService>, later: FiledService) -> FiledService {
    let is_patch =
        |FiledService { service, .. }: &FiledService| service.selector.is_empty() || service.ports.is_empty();
    let (mut whole, patch) = match earlier {
        Some(earlier) if is_patch(&later) && !later.service.external => (earlier, later),
        Some(earlier) if is_patch(&earlier) => (later, earlier),
        _ => return later,
    };
    whole.service.selector.extend(patch.service.selector);
    whole.service.ports.extend(patch.service.ports);
    whole
}

/// As for a Service. A patch is one whose pods have no labels.
fn redefine_workload(earlier: Option<Workload>, later: Workload) -> Workload {
    let (mut whole, patch) = match earlier {
        Some(earlier) if later.labels.is_empty() => (earlier, later),
        Some(earlier) if earlier.labels.is_empty() => (later, earlier),
        _ => return later,
    };
    whole.ports.extend(patch.ports);
    whole.replicas = patch.replicas.or(whole.replicas);
    whole
}
