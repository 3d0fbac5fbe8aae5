//! Reading the referenced Services and their endpoints.

use std::collections::HashMap;

use futures::future::{try_join, try_join_all};
use jiff::Timestamp;

use super::{Loader, each};
use crate::cluster::{Api, Collection, Error, Plain, Server};
use crate::evidence::live::BTreeSet;
use crate::evidence::objects::{Endpoint, ServiceObject, Slice, SliceObject};
use crate::judge::{Evidence, Known, Service, ServiceName, is_dns_label};

/// How many Services one list of EndpointSlices asks for, which keeps its URL within what proxies take.
const NAMES_IN_A_SELECTOR: usize = 50;

impl Api {
    /// A Service with its endpoints, or `None` if it is missing.
    pub async fn service(&self, name: &ServiceName) -> Result<Option<Service>, Error> {
        let Some(service) = self.service_object(name).await? else {
            return Ok(None);
        };
        let slices: Vec<SliceObject> = self.slices(name).await?;
        Ok(Some(service.served_by(&slices.iter().map(SliceObject::slice).collect::<Vec<_>>())))
    }

    /// Each pod once, though it may be in a slice of each address family.
    pub async fn servers(&self, service: &ServiceName, port_name: &str) -> Result<Vec<Server>, Error> {
        let slices: Vec<SliceObject> = self.slices(service).await?;
        let mut servers =
            Vec::from_iter(slices.iter().flat_map(SliceObject::endpoints).filter_map(|it| it.server(port_name)));
        servers.sort_by(|a, b| (&a.pod, a.address).cmp(&(&b.pod, b.address)));
        servers.dedup_by(|a, b| a.pod == b.pod);
        Ok(servers)
    }

    pub async fn service_object(&self, name: &ServiceName) -> Result<Option<ServiceObject>, Error> {
        if !name.is_possible() {
            return Ok(None);
        }
        self.get(&Collection::services().within(&name.namespace), &name.name).await
    }

    /// `None` if it does not exist.
    pub async fn namespace_created(&self, name: &str) -> Result<Option<Timestamp>, Error> {
        let found: Option<Plain> =
            if is_dns_label(name) { self.get(&Collection::namespaces(), name).await? } else { None };
        Ok(found.and_then(|namespace| namespace.metadata.creation_timestamp))
    }
}

/// Reads these Services and their namespaces anew, all or none. A gate cannot wait for a whole [`Loader`].
pub async fn refresh(api: &Api, evidence: &mut Evidence, names: &BTreeSet<ServiceName>) -> Result<(), Error> {
    let reads = names.iter().map(|name| try_join(api.service(name), api.namespace_created(&name.namespace)));
    for (name, (service, created)) in names.iter().zip(try_join_all(reads).await?) {
        evidence.services.insert(name.clone(), service.into());
        evidence.namespaces_created.insert(name.namespace.clone(), created);
    }
    Ok(())
}

impl Loader {
    pub(super) async fn read_services(&mut self, api: &Api) {
        self.read_named_services(api, self.services()).await;
        self.read_namespaces_of_urls(api).await;
    }

    /// Of each `url` that names a missing Service. If the read fails, the Service counts as this cluster's.
    pub(super) async fn read_namespaces_of_urls(&mut self, api: &Api) {
        let named = self.evidence.references().filter(|(_, it)| it.url.is_some()).map(|(_, it)| &it.backend.service);
        let missing = named.filter(|name| *self.evidence.service(name) == Known::Missing);
        let mut names = BTreeSet::from_iter(missing.map(|name| name.namespace.clone()));
        // The files are about to create it.
        names.retain(|name| !self.evidence.namespace_labels.contains_key(name));
        for (name, found) in each(names, async |name| api.namespace_created(name).await).await {
            self.evidence.namespaces_created.extend(found.ok().map(|created| (name, created)));
        }
    }

    pub(super) async fn read_named_services(&mut self, api: &Api, names: BTreeSet<ServiceName>) {
        let mut present = Vec::new();
        for (name, found) in each(names, async |name| api.service_object(name).await).await {
            match self.note(|| format!("get Service {name}"), found) {
                Some(Some(object)) => present.push(object),
                Some(None) => _ = self.evidence.services.insert(name, Known::Missing),
                None => {}
            }
        }
        self.read_endpoints(api, &present).await;
    }

    /// `services` are in order of their namespaces.
    pub(super) async fn read_endpoints(&mut self, api: &Api, services: &[ServiceObject]) {
        let namespaces = services.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace);
        let batches = namespaces.flat_map(|services| services.chunks(NAMES_IN_A_SELECTOR));
        let collection = |batch: &[ServiceObject]| Collection::slices().within(&batch[0].metadata.namespace);
        let lists = each(batches, async |batch| {
            let names: Vec<_> = batch.iter().map(|service| service.metadata.name.as_str()).collect();
            let labels = format!("kubernetes.io/service-name in ({})", names.join(","));
            api.list::<SliceObject>(&collection(batch), Some(&labels)).await
        });
        for (batch, list) in lists.await {
            let mut slices = self.note(|| format!("list {}", collection(batch)), list).map(by_service);
            for object in batch {
                let name = object.name();
                let service = match slices.as_mut().map(|all| all.remove(&name).unwrap_or_default()) {
                    Some((slices, endpoints)) => {
                        self.endpoints.insert(name.clone(), endpoints);
                        object.served_by(&slices)
                    }
                    None => object.service(),
                };
                self.evidence
                    .service_installers
                    .extend(object.metadata.installed_by(|_| false).map(|by| (name.clone(), by)));
                self.evidence.histories.entry(name.clone()).or_default().installed = object.metadata.written();
                self.evidence.services.insert(name, Known::Present(service));
            }
        }
    }
}

fn by_service(objects: Vec<SliceObject>) -> HashMap<ServiceName, (Vec<Slice>, Vec<Endpoint>)> {
    let mut slices = HashMap::<_, (Vec<_>, Vec<_>)>::new();
    for object in objects {
        if let Some(owner) = object.owner() {
            let (own, endpoints) = slices.entry(owner).or_default();
            own.push(object.slice());
            endpoints.extend(object.endpoints());
        }
    }
    slices
}
