//! The ConfigMap in which `undangle allow` keeps its exemptions. This is a stored format.
//!
//! No manifest has it, so it causes no drift. Each write by the command removes the annotation `applied`, and the
//! leader sets it again once both gates honour the content.

use kube::api::Patch;
use serde::Deserialize;
use serde_json::json;

use crate::cluster::{Api, Collection, Error, Meta, Object, Owner, Plain, Writing, nullable};
use crate::guard::Install;
use crate::judge::{Exemption, text};

const FORMAT: &str = "1";
const FORMAT_ANNOTATION: &str = "undangle.dev/format";
const APPLIED_ANNOTATION: &str = "undangle.dev/applied";
const KEY: &str = "exemptions.json";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct StoredExemptions {
    metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    data: std::collections::BTreeMap<String, String>,
}

impl Object for StoredExemptions {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl StoredExemptions {
    /// Those that have ended too. The error is a printable clause.
    pub fn read(&self) -> Result<Vec<Exemption>, String> {
        let Some(list) = self.data.get(KEY) else { return Ok(Vec::new()) };
        let format = self.metadata.annotations.format.as_deref().unwrap_or("none");
        if format != FORMAT {
            return Err(format!("its format is {}, and this release reads only {FORMAT}", text::name(format)));
        }
        let list: Vec<Exemption> = serde_json::from_str(list).map_err(|error| text::printable(&error.to_string()))?;
        match list.iter().find(|exemption| exemption.until.is_none()) {
            _ if list.len() > Exemption::MAX => Err(format!("it has more than {} exemptions", Exemption::MAX)),
            Some(endless) => Err(format!("the exemption of {} has no `until`", endless.service)),
            None => Ok(list),
        }
    }

    pub fn is_applied(&self) -> bool {
        self.metadata.annotations.applied.is_some()
    }
}

impl Install {
    pub fn config_maps(&self) -> Collection {
        Collection::new("v1", "configmaps").within(&self.namespace)
    }

    pub async fn stored_exemptions(&self, api: &Api) -> Result<Option<StoredExemptions>, Error> {
        api.get(&self.config_maps(), &self.exemptions()).await
    }

    /// Fails with a conflict if the ConfigMap is no longer as `before` has it.
    pub async fn store_exemptions(
        &self,
        api: &Api,
        before: Option<&StoredExemptions>,
        exemptions: &[Exemption],
    ) -> Result<(), Error> {
        let (name, how) = (self.exemptions(), Writing::default());
        let mut object = json!({
            "metadata": {
                "name": name,
                "labels": {"app.kubernetes.io/name": "undangle"},
                "annotations": {FORMAT_ANNOTATION: FORMAT},
            },
            "data": {KEY: serde_json::to_string_pretty(exemptions)?},
        });
        let Some(before) = before else {
            return api.create::<Plain>(&self.config_maps(), &object, how).await.map(drop);
        };
        object["metadata"]["resourceVersion"] = json!(before.metadata.resource_version);
        // Some clusters let only those change the owner who may delete the object.
        let owner = |it: &Owner| json!({"apiVersion": "v1", "kind": it.kind, "name": it.name, "uid": it.uid});
        object["metadata"]["ownerReferences"] = before.metadata.owner_references.iter().map(owner).collect();
        api.replace::<Plain>(&self.config_maps(), &name, &object, how).await.map(drop)
    }

    /// Also gives the ConfigMap to undangle's Service, so that an uninstall removes it.
    pub async fn mark_applied(&self, api: &Api, stored: &StoredExemptions, owner: Option<&str>) -> Result<(), Error> {
        let owner = owner.map(|uid| json!({"apiVersion": "v1", "kind": "Service", "name": self.name, "uid": uid}));
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": stored.metadata.resource_version,
            "annotations": {APPLIED_ANNOTATION: "true"},
            "ownerReferences": Vec::from_iter(owner),
        }}));
        api.patch::<Plain>(&self.config_maps(), &self.exemptions(), &patch, Writing::default()).await.map(drop)
    }
}
