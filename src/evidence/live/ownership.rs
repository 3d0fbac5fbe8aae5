//! What an object's metadata says of its owners and its Helm release.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::judge::{InstalledBy, Labels};

const RELEASE: &str = "meta.helm.sh/release-name";
const POLICY: &str = "helm.sh/resource-policy";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Ownership {
    metadata: Metadata,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    annotations: Labels,
    owner_references: Vec<Link>,
    managed_fields: Vec<Written>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    manager: String,
    fields_v1: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Link {
    api_version: String,
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

/// An object's place in a Helm release.
pub(super) struct Claim {
    pub release: InstalledBy,
    pub says_keep: bool,
    /// `helm uninstall` reads the resource policy from the release's manifest, and not from the live object.
    helm_wrote_policy: bool,
}

impl Ownership {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// The controller comes first.
    pub fn links(&self) -> Vec<&Link> {
        let mut links = Vec::from_iter(&self.metadata.owner_references);
        links.sort_by_key(|link| !link.controller);
        links
    }

    /// A hook is no part of its release.
    pub fn claim(&self) -> Option<Claim> {
        let note = |key: &str| self.metadata.annotations.get(key);
        let (namespace, release) = (note("meta.helm.sh/release-namespace")?.clone(), note(RELEASE)?.clone());
        // Each program that embeds Helm has a field manager of its own, which also writes the release's name.
        let by_helm = |Written { manager, fields_v1 }: &Written| {
            let wrote = |key| fields_v1.iter().any(|fields| fields.get().contains(&format!("\"f:{key}\"")));
            wrote(POLICY) && (manager == "helm" || (wrote(RELEASE) && !manager.starts_with("kubectl")))
        };
        note("helm.sh/hook").is_none().then(|| Claim {
            release: InstalledBy::Helm { namespace, release },
            says_keep: note(POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")),
            helm_wrote_policy: self.metadata.managed_fields.iter().any(by_helm),
        })
    }
}

impl Claim {
    pub fn is_deleted(&self) -> bool {
        !(self.says_keep && self.helm_wrote_policy)
    }
}

impl Link {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}
