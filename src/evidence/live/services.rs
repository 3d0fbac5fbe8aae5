//! Reading the referenced Services and their endpoints.

use std::collections::HashMap;

use super::{Survey, each};
use crate::cluster::{Api, Collection};
use crate::evidence::objects::{ServiceObject, Slice, SliceObject};
use crate::judge::{Known, ServiceName};

/// How many Services one list of EndpointSlices asks for, which keeps its URL within what proxies take.
const NAMES_IN_A_SELECTOR: usize = 50;

impl Survey {
    pub async fn read_services(&mut self, api: &Api) {
        let mut present = Vec::new();
        for (name, found) in each(self.services(), async |name| api.service_object(name).await).await {
            match self.note(|| format!("get Service {name}"), found) {
                Some(Some(object)) => present.push(object),
                Some(None) => self.known.facts.set_service(name, Known::Missing),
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
            let slices = self.note(|| format!("list {}", collection(batch)), list).map(by_service);
            for object in batch {
                let name = object.name();
                let service = match &slices {
                    Some(slices) => object.served_by(slices.get(&name).map_or(&[], Vec::as_slice)),
                    None => object.service(),
                };
                self.known.facts.set_service(name, Known::Present(service));
            }
        }
    }
}

fn by_service(objects: Vec<SliceObject>) -> HashMap<ServiceName, Vec<Slice>> {
    let mut slices = HashMap::<_, Vec<_>>::new();
    for object in objects {
        if let Some(owner) = object.owner() {
            slices.entry(owner).or_default().push(object.slice());
        }
    }
    slices
}
