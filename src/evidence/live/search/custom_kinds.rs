//! Looking for workloads, such as an Argo Rollout, among the objects of every custom kind.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use kube::api::ListParams;
use serde::de::IgnoredAny;

use super::workloads::workload;
use crate::cluster::{Api, Collection, Error, Page, Resource, UNREACHED};
use crate::evidence::live::referrers::aggregated_apis;
use crate::evidence::live::{FailedRead, Loader, each};
use crate::evidence::objects::Labelled;
use crate::judge::{Kind, Listed, MissingRead, Referrer, Workload, text};

/// A list that needs a dead conversion webhook may hang.
const LIST_TIME: Duration = Duration::from_secs(10);
/// After so many failed lists the API server is taken for overloaded, and the others are not sent.
const MOST_FAILURES: usize = 12;

#[derive(Debug, Default)]
pub(super) struct CustomKinds(Vec<CustomKind>);

#[derive(Debug)]
struct CustomKind {
    resource: Resource,
    /// Those that are served. The stored one comes first, because reading it calls no conversion webhook.
    versions: Vec<String>,
    is_aggregated: bool,
}

/// Where a kind has objects, as far as one request for the whole cluster shows.
enum Spread {
    Only(HashSet<String>),
    Unknown,
    Forbidden(MissingRead),
}

/// Sends the lists of one search.
struct Lister {
    api: Api,
    failures: Cell<usize>,
}

impl CustomKinds {
    /// It leaves out a kind whose APIService is not Available, since the kind's controller cannot list it either.
    pub async fn discover(api: &Api, loader: &Loader) -> Listed<Self> {
        let discovery = match loader.discovery(api).await {
            Ok(discovery) => discovery,
            Err(error) => {
                return Listed::failed(FailedRead { request: "list the API's kinds".into(), error }.missing());
            }
        };
        let resources: Vec<_> = discovery.all().filter(|resource| is_custom(resource)).collect();
        // The CRDs and APIServices only spare lists that would fail, so the search goes on if they cannot be read.
        let has_versions = resources.iter().any(|resource| !resource.other_versions.is_empty());
        let stored = if has_versions { stored_versions(api, loader).await } else { HashMap::new() };
        let aggregated = match loader.around.get(&Kind::ApiService) {
            Some(all) => aggregated_apis(all),
            None => aggregated_apis(&api.referrers(Kind::ApiService).await.unwrap_or_default()),
        };

        let kinds = resources.into_iter().filter_map(|resource| {
            let is_available =
                |version: &str| aggregated.get(&*format!("{version}.{}", resource.group)).map(Option::is_none);
            let mut versions: Vec<_> = resource.versions().cloned().collect();
            versions.retain(|version| is_available(version) != Some(false));
            versions.sort_by_key(|version| stored.get(&resource.full_name()) != Some(version));
            let is_aggregated = is_available(versions.first()?).is_some();
            Some(CustomKind { resource: resource.clone(), versions, is_aggregated })
        });
        Listed::complete(Self(kinds.collect()))
    }

    /// One list for each namespace, in their order.
    ///
    /// Most kinds have no object in most namespaces. So with several namespaces, one request for each kind first
    /// shows where it has to be listed.
    pub async fn workloads_in(&self, api: &Api, namespaces: &[&str]) -> Vec<Listed<Vec<Workload>>> {
        let lister = Lister { api: api.with_timeout(LIST_TIME), failures: Cell::new(0) };
        let spreads = match namespaces {
            [_] => self.0.iter().map(|kind| (kind, Spread::Unknown)).collect(),
            _ => each(&self.0, async |kind| lister.spread(kind).await).await,
        };
        // A RoleBinding may allow what is forbidden across the cluster. One kind shows whether it is worth trying all.
        let forbidden = spreads.iter().find(|(_, spread)| matches!(spread, Spread::Forbidden(_)));
        let allowed = each(namespaces, async |namespace| match forbidden {
            Some((kind, _)) => lister.may_list(kind, namespace).await,
            None => true,
        });

        let (mut all, mut wanted) = (vec![Listed::default(); namespaces.len()], Vec::new());
        for (place, (namespace, is_allowed)) in allowed.await.into_iter().enumerate() {
            for (kind, spread) in &spreads {
                match spread {
                    Spread::Only(with_objects) if !with_objects.contains(*namespace) => {}
                    Spread::Forbidden(read) if !is_allowed => all[place].missing.push(read.clone()),
                    _ => wanted.push((place, *kind)),
                }
            }
        }
        let mut unsent = vec![0; namespaces.len()];
        for ((place, _), listed) in
            each(wanted, async |&(place, kind)| lister.list(kind, namespaces[place]).await).await
        {
            match listed {
                Some(listed) => all[place].append(listed),
                None => unsent[place] += 1,
            }
        }
        for (place, count) in unsent.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            let namespace = namespaces[place];
            let message = format!("did not list {count} of the custom kinds in {namespace}: too many lists had failed");
            all[place].missing.push(MissingRead { message: message.into(), lacks: None });
        }
        all
    }
}

/// Kubernetes' own groups have no dot or end in `.k8s.io`. A kind that cannot be deleted, like a metric, stores nothing.
fn is_custom(resource: &Resource) -> bool {
    resource.namespaced
        && resource.is_deletable()
        && resource.group.contains('.')
        && !resource.group.ends_with(".k8s.io")
}

/// By the name of the CRD.
async fn stored_versions(api: &Api, loader: &Loader) -> HashMap<String, String> {
    let stored = |crd: &Referrer| Some((crd.name.clone(), crd.defines.as_ref()?.stored_version.clone()?));
    if loader.has_every_referrer {
        loader.evidence.referrers.iter().filter_map(stored).collect()
    } else {
        api.referrers(Kind::Crd).await.unwrap_or_default().iter().filter_map(stored).collect()
    }
}

impl CustomKind {
    fn collection(&self, version: &str) -> Collection {
        Collection::new(&format!("{}/{version}", self.resource.group), &self.resource.plural)
    }

    fn missing(&self, place: &str, error: Error) -> MissingRead {
        FailedRead { request: format!("list {} {place}", text::printable(&self.resource.full_name())), error }.missing()
    }
}

impl Lister {
    fn is_overloaded(&self) -> bool {
        self.failures.get() >= MOST_FAILURES
    }

    /// A refusal or a dead conversion says nothing of how the other lists will go.
    fn count_failure(&self, error: &Error) {
        if !error.is_forbidden() && !error.to_string().contains("conversion webhook") {
            self.failures.update(|count| count + 1);
        }
    }

    /// Reads one page of metadata. A failure may come from another namespace's object, and so decides nothing.
    async fn spread(&self, kind: &CustomKind) -> Spread {
        if self.is_overloaded() {
            return Spread::Unknown;
        }
        let from = kind.collection(&kind.versions[0]);
        match self.first_metadata(&from, from.page_size()).await {
            Ok(page) if page.continue_token().is_none() => {
                Spread::Only(page.items.into_iter().map(|object| object.metadata.namespace).collect())
            }
            Ok(_) => Spread::Unknown,
            Err(error) if error.is_forbidden() => Spread::Forbidden(kind.missing("in all namespaces", error)),
            Err(error) if self.is_no_longer_served(kind, &error).await => Spread::Only(HashSet::new()),
            Err(error) => {
                self.count_failure(&error);
                Spread::Unknown
            }
        }
    }

    async fn may_list(&self, kind: &CustomKind, namespace: &str) -> bool {
        let page = self.first_metadata(&kind.collection(&kind.versions[0]).within(namespace), 1).await;
        !page.is_err_and(|error| error.is_forbidden())
    }

    async fn first_metadata(&self, from: &Collection, limit: u32) -> Result<Page<Labelled>, Error> {
        self.api.send(from.requests().list_metadata(&ListParams::default().limit(limit))?).await
    }

    /// `None` if it was not sent.
    async fn list(&self, kind: &CustomKind, namespace: &str) -> Option<Listed<Vec<Workload>>> {
        if self.is_overloaded() {
            return None;
        }
        let versions: Vec<_> = kind.versions.iter().map(|version| kind.collection(version).within(namespace)).collect();
        let mut found = Vec::new();
        let take = |object| found.extend(workload(&kind.resource.kind, &object));
        let listed = match &versions[..] {
            [only] => self.api.pages(only, ListParams::default().limit(only.page_size()), take).await.map(drop),
            _ => self.api.pages_in_any_version(versions, take).await,
        };
        let mut listed_so_far = Listed::complete(found);
        if let Err(error) = listed
            && !self.is_no_longer_served(kind, &error).await
        {
            self.count_failure(&error);
            listed_so_far.missing.push(kind.missing(&format!("in {namespace}"), error));
        }
        Some(listed_so_far)
    }

    /// Its CRD was deleted after discovery, or the API server cannot reach its aggregated API. With a wrong
    /// `caBundle`, such an APIService still says that it is Available.
    async fn is_no_longer_served(&self, kind: &CustomKind, error: &Error) -> bool {
        if kind.is_aggregated {
            return error.code() == Some(503) && error.to_string().starts_with(UNREACHED);
        }
        let (crds, name) = (Collection::of(Kind::Crd), kind.resource.full_name());
        error.is_not_found() && matches!(self.api.get::<IgnoredAny>(&crds, &name).await, Ok(None))
    }
}
