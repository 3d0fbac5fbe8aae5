//! The places in a pod's spec that name a ConfigMap or a Secret.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::settings::Settings;
use crate::judge::{InputKind, PodInput};

/// One shape for a volume, a source of a projected one, an `envFrom` and a `valueFrom`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Source {
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named>,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Named>,
    service_account_token: Option<IgnoredAny>,
    /// Where a variable and a projected volume keep theirs.
    #[serde(alias = "valueFrom")]
    projected: Option<Box<Source>>,
    sources: Option<Vec<Source>>,
    #[serde(default)]
    pub name: Settings,
    /// Of a variable.
    #[serde(default)]
    pub value: Settings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    name: Option<String>,
    secret_name: Option<String>,
    optional: Option<serde_json::Value>,
}

impl Source {
    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.projected.as_deref().into_iter().chain(self.sources.iter().flatten())
    }

    /// Less the optional ones.
    pub fn inputs(&self) -> Vec<PodInput> {
        let own = [(InputKind::ConfigMap, &self.config_map), (InputKind::Secret, &self.secret)];
        let required = own.into_iter().filter_map(|(kind, named)| {
            let named = named.as_ref().filter(|it| it.optional.as_ref().is_none_or(|optional| *optional == false))?;
            Some(PodInput { kind, name: named.secret_name.clone().or(named.name.clone())? })
        });
        required.chain(self.inner().flat_map(Self::inputs)).collect()
    }

    pub fn has_a_token(&self) -> bool {
        self.service_account_token.is_some() || self.inner().any(Self::has_a_token)
    }
}

#[test]
fn every_required_name_of_a_pod_is_an_input() {
    let spec = serde_json::json!({"spec": {
        "automountServiceAccountToken": false,
        "volumes": [
            {"secret": {"secretName": "a"}},
            {"configMap": {"name": "spare", "optional": true}},
            {"projected": {"sources": [{"configMap": {"name": "b"}}, {"configMap": {"name": "kube-root-ca.crt"}}]}},
        ],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}],
        "containers": [{"env": [{"value": "x"}, {"valueFrom": {"secretKeyRef": {"name": "d", "key": "k"}}}]}],
    }});
    let pod = super::WorkloadObject::deserialize(spec).unwrap().workload("Pod").unwrap();
    let inputs = Vec::from_iter(pod.inputs.iter().map(ToString::to_string));
    assert_eq!(inputs, ["ConfigMap b", "ConfigMap c", "Secret a", "Secret d"]);
    assert!(!pod.mounts_a_token);
}
