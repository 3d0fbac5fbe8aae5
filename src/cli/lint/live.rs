//! `--cluster`: what the files do not hold is looked up. What they do hold counts, since it is about to be applied.

use std::collections::BTreeSet;

use crate::cluster::{Api, Collection, Error};
use crate::evidence::files::{Inventory, Problem};
use crate::evidence::objects::{Labelled, ServiceObject, WorkloadObject};
use crate::judge::checks::SYSTEM_NAMESPACES;
use crate::judge::{Endpoints, Known, Service, ServiceName};

/// Returns the cluster's Services if one is missing, so that a near miss can be named.
pub async fn complete(api: &Api, inventory: &mut Inventory) -> Vec<(ServiceName, Service)> {
    let references = inventory.referrers.iter().flat_map(|filed| &filed.referrer.references);
    let names: BTreeSet<_> = references.map(|reference| reference.backend.service.clone()).collect();
    for name in &names {
        let read = service(api, inventory, name).await;
        if !note(inventory, read, format_args!("look up Service {name}")) {
            return Vec::new();
        }
    }
    for name in selected_namespaces(inventory) {
        let read = api.get::<Labelled>(&Collection::namespaces(), &name).await;
        let known = &mut inventory.evidence.namespaces;
        let read = read.map(|found| known.extend(found.map(|namespace| (name.clone(), namespace.metadata.labels))));
        if !note(inventory, read, format_args!("get Namespace {name}")) {
            return Vec::new();
        }
    }
    if names.iter().all(|name| *inventory.evidence.facts.service(name) != Known::Missing) {
        return Vec::new();
    }
    // Only a hint depends on this list, so a user who may not read it loses no finding.
    let all = api.list::<ServiceObject>(&Collection::services(), None).await.unwrap_or_default();
    all.iter().map(|object| (object.name(), object.service())).collect()
}

/// Records a read that failed, and tells whether the next is worth trying.
fn note(inventory: &mut Inventory, read: Result<(), Error>, request: std::fmt::Arguments) -> bool {
    let Err(error) = read else { return true };
    inventory.problems.push(Problem { message: format!("cannot {request}: {error}"), location: None });
    matches!(error, Error::Refused(_))
}

async fn service(api: &Api, inventory: &mut Inventory, name: &ServiceName) -> Result<(), Error> {
    let evidence = &mut inventory.evidence;
    let workloads = evidence.workloads.get(&name.namespace);
    let is_backed = |service: &Service| workloads.is_some_and(|all| !all.selected_by(&service.selector).is_empty());
    if inventory.absent.contains(name) {
        let mut found = api.service(name).await?;
        // The files bring its pods.
        for port in found.iter_mut().filter(|service| is_backed(service)).flat_map(|service| &mut service.ports) {
            port.endpoints = Endpoints::Unknown;
        }
        evidence.facts.set_service(name.clone(), found.into());
        return Ok(());
    }
    let unbacked = evidence.facts.service(name).present().filter(|service| !service.external && !is_backed(service));
    let Some(mut service) = unbacked.filter(|_| name.is_possible()).cloned() else { return Ok(()) };
    if service.selector.is_empty() {
        let live = api.service(name).await?;
        for port in &mut service.ports {
            if live
                .iter()
                .flat_map(|live| &live.ports)
                .any(|it| it.name == port.name && it.endpoints == Endpoints::Ready)
            {
                port.endpoints = Endpoints::Ready;
            }
        }
        evidence.facts.set_service(name.clone(), Known::Present(service));
    } else {
        let pods: Vec<WorkloadObject> = api.pods(&name.namespace, &service).await?;
        if let Some(workloads) = evidence.workloads.get_mut(&name.namespace) {
            pods.iter().filter_map(|pod| pod.workload("Pod")).for_each(|pod| workloads.add(pod));
        }
    }
    Ok(())
}

/// Those whose labels decide a check, and are not in the files.
fn selected_namespaces(inventory: &Inventory) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for filed in &inventory.referrers {
        for reference in
            filed.referrer.references.iter().filter(|it| !it.fails_open && it.backend.service.is_possible())
        {
            let scope = reference.webhook.as_ref().and_then(|webhook| filed.scopes.get(webhook));
            if scope.is_some_and(|scope| !scope.namespace_selector.is_empty()) {
                names.extend(SYSTEM_NAMESPACES.map(String::from));
                names.insert(reference.backend.service.namespace.clone());
            }
        }
    }
    names.retain(|name| !inventory.evidence.namespaces.contains_key(name));
    names
}
