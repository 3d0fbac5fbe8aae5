//! Facts read from the API server at this moment, past every cache.

use serde::de::DeserializeOwned;

use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::{ReferrerObject, ServiceObject, SliceObject};
use crate::judge::{Kind, Referrer, Service, ServiceName};

impl Api {
    /// A Service with its endpoints, or `None` if it is missing.
    pub async fn service(&self, name: &ServiceName) -> Result<Option<Service>, Error> {
        let Some(service) = self.service_object(name).await? else {
            return Ok(None);
        };
        let slices: Vec<SliceObject> = self.slices(name).await?;
        Ok(Some(service.served_by(&slices.iter().map(SliceObject::slice).collect::<Vec<_>>())))
    }

    pub async fn service_object(&self, name: &ServiceName) -> Result<Option<ServiceObject>, Error> {
        if !name.is_possible() {
            return Ok(None);
        }
        self.get(&Collection::services().within(&name.namespace), &name.name).await
    }

    /// The pods that a Service of that namespace selects. It must have a selector.
    pub async fn pods<T: DeserializeOwned>(&self, namespace: &str, service: &Service) -> Result<Vec<T>, Error> {
        self.list(&Collection::new("v1", "pods").within(namespace), Some(&service.selector_text())).await
    }

    pub async fn referrer(&self, kind: Kind, name: &str) -> Result<Option<Referrer>, Error> {
        let object: Option<ReferrerObject> = self.get(&Collection::of(kind), name).await?;
        Ok(object.map(|object| object.referrer(kind)))
    }
}
