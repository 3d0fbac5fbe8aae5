//! The kinds that a cluster serves. Aggregated discovery calls no backend, so a dead one cannot break it.

use serde::Deserialize;

use crate::cluster::{Api, Collection, Error, nullable};
use crate::judge::text;

const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                      application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// A kind of object, in the version that clients and controllers prefer.
#[derive(Clone, Debug)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub other_versions: Vec<String>,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
    /// Whether deleting a namespace deletes these.
    pub deletable: bool,
    short_names: Vec<String>,
}

impl Resource {
    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        let api_version = format!("{}/{}", self.group, self.version);
        let all = Collection::new(api_version.trim_start_matches('/'), &self.plural);
        match namespace {
            Some(namespace) if self.namespaced => all.within(namespace),
            _ => all,
        }
    }

    /// As kubectl takes it. It is also the name of its CRD, if it has one.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').into()
    }

    /// How a message names one of its objects.
    pub fn title(&self, namespace: Option<&str>, name: &str) -> String {
        let namespace = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        text::printable(&format!("{} {namespace}{name}", self.kind))
    }

    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }
}

/// The core group comes first, and then the others by priority.
pub struct Discovery(Vec<Resource>);

impl Discovery {
    pub async fn read(api: &Api) -> Result<Self, Error> {
        let (core, others) = futures::future::try_join(groups(api, "/api"), groups(api, "/apis")).await?;
        let mut resources: Vec<Resource> = Vec::new();
        for group in core.into_iter().chain(others) {
            let first = resources.len();
            for version in group.versions {
                for entry in version.resources {
                    if let Some(preferred) = resources[first..].iter_mut().find(|known| known.plural == entry.resource)
                    {
                        preferred.other_versions.push(version.version.clone());
                        continue;
                    }
                    resources.push(Resource {
                        group: group.metadata.name.clone(),
                        version: version.version.clone(),
                        other_versions: Vec::new(),
                        plural: entry.resource,
                        kind: entry.response_kind.kind,
                        namespaced: entry.scope == "Namespaced",
                        deletable: ["list", "delete"].iter().all(|verb| entry.verbs.iter().any(|has| has == verb)),
                        short_names: entry.short_names,
                    });
                }
            }
        }
        Ok(Self(resources))
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.0.iter()
    }

    /// By what kubectl takes: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub fn find(&self, typed: &str) -> Option<&Resource> {
        let typed = typed.to_ascii_lowercase();
        let (name, rest) = typed.split_once('.').unwrap_or((&typed, ""));
        let in_group = |resource: &&Resource| {
            let past_version = rest.split_once('.').filter(|(version, _)| version.starts_with('v'));
            rest.is_empty() || rest == resource.group || past_version.is_some_and(|(_, group)| group == resource.group)
        };
        let by_name = |resource: &&Resource| resource.plural == name || resource.kind.eq_ignore_ascii_case(name);
        let by_short_name = |resource: &&Resource| resource.short_names.iter().any(|short| short == name);
        self.all().filter(in_group).find(by_name).or_else(|| self.all().filter(in_group).find(by_short_name))
    }
}

async fn groups(api: &Api, path: &str) -> Result<Vec<Group>, Error> {
    let request = http::Request::get(path).header(http::header::ACCEPT, ACCEPT).body(Vec::new());
    let list: GroupList = api.send(request.expect("the path and the header are constants")).await?;
    if list.kind != "APIGroupDiscoveryList" {
        return Err(Error::Failed("`why` needs Kubernetes 1.27 or later".into()));
    }
    Ok(list.items)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupList {
    kind: String,
    #[serde(deserialize_with = "nullable")]
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    /// The preferred one first.
    #[serde(deserialize_with = "nullable")]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    #[serde(deserialize_with = "nullable")]
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    #[serde(deserialize_with = "nullable")]
    response_kind: ResponseKind,
    scope: String,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    short_names: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}
