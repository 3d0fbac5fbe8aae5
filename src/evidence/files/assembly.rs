//! Puts objects together into the evidence for the checks.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::notes::{Skip, Skipped};
use super::object::Object;
use super::patch::{key, patch_service, patch_workload, redefine_service, redefine_workload};
use super::{Inventory, Problem};
use crate::evidence::objects::Slice;
use crate::judge::*;

/// The objects so far.
#[derive(Default)]
struct Assembly {
    inventory: Inventory,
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
    /// The objects of the files that a kustomization lists as patches.
    patches: Vec<Object>,
    temporary_services: Vec<(ServiceName, FiledService)>,
    /// The Services that an object refers to which stays after an install.
    always_needed: HashSet<ServiceName>,
}

pub fn assemble(objects: impl Iterator<Item = Object>, skipped: &mut Skipped) -> Inventory {
    let mut assembly = Assembly::default();
    objects.for_each(|object| assembly.add(object));
    assembly.add_temporary_services(skipped);
    assembly.apply_patches();
    assembly.into_inventory()
}

impl Assembly {
    fn add(&mut self, object: Object) {
        match object {
            Object::Referrer(referrer) => {
                self.always_needed.extend(referrer.references.iter().map(|it| it.backend.service.clone()));
                self.inventory.evidence.referrers.push(*referrer)
            }
            Object::Temporary(object) => match *object {
                Object::Referrer(referrer) => self.inventory.evidence.referrers.push(*referrer),
                Object::Service(name, Ok(service)) => self.temporary_services.push((name, service)),
                _ => {}
            },
            Object::Service(name, Ok(service)) => {
                let earlier = self.inventory.services.remove(&name);
                self.inventory.services.insert(name, redefine_service(earlier, service));
            }
            Object::Service(name, Err(problem)) => _ = self.unreadable_services.insert(name, problem),
            Object::Workload(workload) => {
                let key = key(&workload);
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
            Object::Patch(patch) => self.patches.push(*patch),
            Object::Incomplete(namespace, reason) => _ = self.inventory.incomplete.insert(namespace, reason),
            // These tell a check nothing.
            Object::Kustomization
            | Object::Defined(..)
            | Object::Partial(_)
            | Object::Deployer(_)
            | Object::Referent(_) => {}
        }
    }

    fn namespace(&mut self, name: String) -> &mut Labels {
        self.inventory.evidence.namespace_labels.entry(name).or_default()
    }

    /// A patch adds to a Service or workload that the files define, and is nothing on its own.
    fn apply_patches(&mut self) {
        for patch in std::mem::take(&mut self.patches) {
            match patch {
                Object::Service(name, Ok(patch)) if let Some(whole) = self.inventory.services.get_mut(&name) => {
                    patch_service(whole, patch)
                }
                Object::Workload(patch) if let Some(whole) = self.workloads.get_mut(&key(&patch)) => {
                    patch_workload(whole, patch)
                }
                _ => {}
            }
        }
    }

    /// The Service of a test or delete hook serves only other such hooks.
    fn add_temporary_services(&mut self, skipped: &mut Skipped) {
        for (name, service) in std::mem::take(&mut self.temporary_services) {
            match self.inventory.services.entry(name) {
                Entry::Occupied(_) => {}
                Entry::Vacant(new) if self.always_needed.contains(new.key()) => {
                    skipped.add(Skip::HookService, format!("{} at {}", new.key(), service.location))
                }
                Entry::Vacant(new) => _ = new.insert(service),
            }
        }
    }

    fn into_inventory(mut self) -> Inventory {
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

        for ((namespace, _), policy) in self.policies {
            self.inventory.evidence.network_policies.entry(namespace).or_default().push(policy);
        }
        self.inventory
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
        for ((namespace, name, kind), mut workload) in std::mem::take(&mut self.workloads) {
            workload.replicas = workload.replicas.filter(|_| !self.scaled.contains(&(namespace.clone(), name.clone())));
            if let Some(workloads) = known.get_mut(&namespace) {
                workloads.add(workload.clone());
            }
            self.inventory.changes.workloads.insert((namespace, kind, name), workload);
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
