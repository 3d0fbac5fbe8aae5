//! One of undangle's own ValidatingWebhookConfigurations.

use kube::api::Patch;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Api, Collection, Error, Meta, Object, Plain, Writing, nullable};
use crate::judge::Kind;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Configuration {
    metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub webhooks: Vec<Value>,
}

impl Object for Configuration {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Configuration {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Writes `webhooks` with that sort of patch. Fails with a conflict if the object has changed since it was read.
    pub async fn write(&self, api: &Api, sort: fn(Value) -> Patch<Value>, webhooks: Vec<Value>) -> Result<(), Error> {
        let Meta { name, resource_version, .. } = &self.metadata;
        let patch = sort(json!({"metadata": {"resourceVersion": resource_version}, "webhooks": webhooks}));
        api.patch::<Plain>(&Collection::of(Kind::Validating), name, &patch, Writing::default()).await.map(drop)
    }
}
