//! The kinds that a cluster serves. Aggregated discovery calls no backend, so a dead one cannot break it.

use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIGroupDiscoveryList};

use super::{Api, Collection, Error};
use crate::judge::text;

/// A kind of object, in the version that clients and controllers prefer.
#[derive(Clone, Debug)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub other_versions: Vec<String>,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
    verbs: Vec<String>,
    short_names: Vec<String>,
}

impl Resource {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').into()
    }

    pub fn has_verbs(&self, verbs: &[&str]) -> bool {
        verbs.iter().all(|verb| self.verbs.iter().any(|has| has == verb))
    }

    /// Whether deleting a namespace deletes these.
    pub fn is_deletable(&self) -> bool {
        self.has_verbs(&["list", "delete"])
    }

    pub fn versions(&self) -> impl Iterator<Item = &String> {
        [&self.version].into_iter().chain(&self.other_versions)
    }

    pub fn in_version(&self, version: &str) -> Self {
        let other_versions = self.versions().filter(|other| *other != version).cloned().collect();
        Self { version: version.into(), other_versions, ..self.clone() }
    }

    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        let all = Collection::new(&self.api_version(), &self.plural);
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
#[derive(Debug)]
pub struct Discovery(Vec<Resource>);

impl Discovery {
    pub async fn read(api: &Api) -> Result<Self, Error> {
        let (core, others) = futures::future::try_join(groups(api, "/api"), groups(api, "/apis")).await?;
        let mut resources: Vec<Resource> = Vec::new();
        for group in core.into_iter().chain(others) {
            let (first, name) = (resources.len(), group.metadata.and_then(|meta| meta.name).unwrap_or_default());
            for listed in group.versions {
                let version = listed.version.unwrap_or_default();
                for entry in listed.resources {
                    let plural = entry.resource.unwrap_or_default();
                    if let Some(preferred) = resources[first..].iter_mut().find(|known| known.plural == plural) {
                        preferred.other_versions.push(version.clone());
                        continue;
                    }
                    resources.push(Resource {
                        group: name.clone(),
                        version: version.clone(),
                        other_versions: Vec::new(),
                        plural,
                        kind: entry.response_kind.and_then(|response| response.kind).unwrap_or_default(),
                        namespaced: entry.scope.as_deref() == Some("Namespaced"),
                        verbs: entry.verbs,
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

    pub fn served(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let has_version =
            |it: &Resource| it.version == version || it.other_versions.iter().any(|other| other == version);
        self.all().find(|resource| resource.group == group && resource.kind == kind && has_version(resource))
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

/// Through [`Api::send`] and not kube's own method, for the retries and the time limit.
async fn groups(api: &Api, path: &str) -> Result<Vec<APIGroupDiscovery>, Error> {
    let request = http::Request::get(path).header(http::header::ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
    let list: APIGroupDiscoveryList = api.send(request.body(Vec::new()).expect("it is made of constants")).await?;
    // An older API server answers with another kind, which has no items.
    if list.items.is_empty() {
        Err(Error::Failed("this needs Kubernetes 1.27 or later".into()))
    } else {
        Ok(list.items)
    }
}
