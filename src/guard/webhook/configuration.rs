//! One of undangle's own ValidatingWebhookConfigurations.

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{Meta, Object, nullable};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Configuration {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub webhooks: Vec<Value>,
}

impl Object for Configuration {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
