//! A whole webhook configuration, CRD or APIService, with every field kept.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::cluster::{Api, Collection, Error, Meta};
use crate::evidence::objects::ReferrerObject;
use crate::judge::{Kind, Referrer, bundle};

/// The metadata that the API server owns.
const SERVER_OWNED: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// It has no `status`, which is the API server's to write.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Snapshot {
    kind: Kind,
    json: Value,
    parsed: ReferrerObject,
}

impl TryFrom<Value> for Snapshot {
    type Error = String;

    fn try_from(mut json: Value) -> Result<Self, String> {
        let group = json["apiVersion"].as_str().and_then(|version| version.strip_suffix("/v1"));
        let kind = group.zip(json["kind"].as_str()).and_then(|(group, kind)| Kind::find(group, kind));
        let kind = kind.ok_or("an object is not a webhook configuration, CRD or APIService of version v1")?;
        let parsed = ReferrerObject::deserialize(&json).map_err(|error| format!("a {kind} is malformed: {error}"))?;
        if json["metadata"]["name"].as_str().is_none_or(str::is_empty) {
            return Err(format!("a {kind} has no name"));
        }
        if let Some(fields) = json.as_object_mut() {
            fields.remove("status");
        }
        Ok(Self { kind, json, parsed })
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(output)
    }
}

impl Snapshot {
    pub async fn read(api: &Api, kind: Kind, name: &str) -> Result<Option<Self>, Error> {
        api.get(&Collection::of(kind), name).await
    }

    /// The object as it is now.
    pub async fn reread(&self, api: &Api) -> Result<Option<Self>, Error> {
        Self::read(api, self.kind, self.name()).await
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn collection(&self) -> Collection {
        Collection::of(self.kind)
    }

    pub fn meta(&self) -> &Meta {
        &self.parsed.metadata
    }

    pub fn name(&self) -> &str {
        &self.meta().name
    }

    pub fn referrer(&self) -> Referrer {
        self.parsed.referrer_with_urls(self.kind)
    }

    pub fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.metadata_list("finalizers").iter().filter_map(Value::as_str).collect()
    }

    pub fn managed_fields(&self) -> &[Value] {
        self.metadata_list("managedFields")
    }

    fn metadata_list(&self, key: &str) -> &[Value] {
        self.json["metadata"][key].as_array().map_or(&[], Vec::as_slice)
    }

    /// What writers have put into it: all but what the API server owns.
    pub fn content(&self) -> Value {
        let mut content = self.json.clone();
        if let Some(metadata) = content["metadata"].as_object_mut() {
            metadata.retain(|key, _| !SERVER_OWNED.contains(&key.as_str()));
        }
        content
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.content() == other.content()
    }

    /// For a CRD whose `caBundle` holds no certificate: the same without it. From Kubernetes 1.31 on, such a bundle
    /// may stay where it is, but cannot be written to an established CRD again.
    pub fn without_false_bundle(&self) -> Option<Self> {
        let mut json = self.json.clone();
        let config = json.pointer_mut("/spec/conversion/webhook/clientConfig")?.as_object_mut()?;
        bundle::certificates(config.remove("caBundle")?.as_str()?).err()?;
        json.try_into().ok()
    }

    /// The body of an update that gives `live` this content, unless another writer comes first.
    pub fn over(&self, live: &Self) -> Value {
        let mut body = self.content();
        body["metadata"]["resourceVersion"] = json!(live.meta().resource_version);
        if live.is_deleting() {
            // The deletion is waiting for these.
            body["metadata"]["finalizers"] = json!(live.finalizers());
        }
        body
    }
}
