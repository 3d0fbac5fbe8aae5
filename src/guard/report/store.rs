//! The ConfigMap that holds the record. The manifests ship it empty, so it causes no drift and outlasts an upgrade.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use kube::api::Patch;
use serde::Deserialize;
use serde_json::json;

use super::Record;
use crate::cluster::{Api, Error, Meta, Plain, Writing, nullable};
use crate::guard::Install;
use crate::judge::text;

const FORMAT: &str = "1";
const KEY: &str = "record.json";

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    data: BTreeMap<String, String>,
}

pub(super) struct Stored {
    version: String,
    /// `None` until a server has written it.
    pub record: Option<Record>,
}

impl Stored {
    pub async fn read(api: &Api, install: &Install) -> anyhow::Result<Self> {
        let name = format!("ConfigMap {}/{}", text::name(&install.namespace), text::name(&install.report()));
        let found = api.get(&install.config_maps(), &install.report()).await;
        let ConfigMap { metadata, data } = found.with_context(|| format!("cannot read {name}"))?.with_context(|| {
            format!(
                "{name} does not exist. Apply undangle's current manifests, with the chart value report.enabled on. \
                 If you installed undangle under another name or namespace, pass --name and --namespace."
            )
        })?;
        let format = text::name(metadata.annotations.format.as_deref().unwrap_or("none"));
        let parse = |json: &String| {
            ensure!(format == FORMAT, "{name} has format {format}, and this release reads only {FORMAT}");
            serde_json::from_str(json).map_err(|error| {
                let error = text::printable(&error.to_string());
                anyhow::anyhow!("{name} is damaged ({error}). To start a new record, remove its key {KEY}.")
            })
        };
        Ok(Self { record: data.get(KEY).map(parse).transpose()?, version: metadata.resource_version })
    }

    /// Fails with a conflict if the ConfigMap has changed since it was read.
    pub async fn replace(&self, api: &Api, install: &Install, record: &Record) -> Result<(), Error> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": self.version, "annotations": {"undangle.dev/format": FORMAT}},
            "data": {KEY: serde_json::to_string(record)?},
        }));
        api.patch::<Plain>(&install.config_maps(), &install.report(), &patch, Writing::default()).await.map(drop)
    }
}
