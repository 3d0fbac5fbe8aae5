//! Facts read from the API server at this moment, past every cache.

use super::{Api, Collection, Error};
use crate::judge::{Holder, Kind, Service, ServiceName};
use crate::objects::{HolderObject, ServiceObject, SliceObject};

impl Api {
    /// A Service with its endpoints, or `None` if it is missing.
    pub async fn service(&self, name: &ServiceName) -> Result<Option<Service>, Error> {
        let Some(service) = self.service_object(name).await? else {
            return Ok(None);
        };
        let labels = format!("kubernetes.io/service-name={}", name.name);
        let slices: Vec<SliceObject> = self.list(&Collection::slices().within(&name.namespace), Some(&labels)).await?;
        Ok(Some(service.served_by(&slices.iter().map(SliceObject::slice).collect::<Vec<_>>())))
    }

    pub async fn service_object(&self, name: &ServiceName) -> Result<Option<ServiceObject>, Error> {
        if !name.is_possible() {
            return Ok(None);
        }
        self.get(&Collection::services().within(&name.namespace), &name.name).await
    }

    pub async fn holder(&self, kind: Kind, name: &str) -> Result<Option<Holder>, Error> {
        let object: Option<HolderObject> = self.get(&Collection::of(kind), name).await?;
        Ok(object.map(|object| object.holder(kind)))
    }
}
