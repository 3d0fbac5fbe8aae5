//! The search for a backend that seems gone. It reads the lists from which [`crate::judge::search`] concludes.

mod custom_kinds;
mod helm;
mod namespace;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use custom_kinds::CustomKinds;
use namespace::{Identity, NamespacePhase};
use tokio::sync::{Mutex, OnceCell};

use super::workloads::CONTROLLERS;
use super::{FailedRead, Loader};
use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::ServiceObject;
use crate::judge::search::{self, Conclusion, Inside, Namespace, Outside, Wanted};
use crate::judge::{Known, Listed, ServiceName, Services, Workload, WorkloadStatus, is_dns_label};

/// Keeps the costly lists, so that one run of a command reads each of them once however often it looks at a backend.
/// A later look reads anew only the backend's own namespace, without its custom kinds, and the Helm releases.
#[derive(Debug, Default)]
pub struct BackendSearch {
    /// Only a workload that the Service selects counts.
    ignores_near_misses: bool,
    services: OnceCell<Listed<Services>>,
    workloads: OnceCell<Listed<Vec<Workload>>>,
    custom_kinds: OnceCell<Listed<CustomKinds>>,
    custom_workloads: Mutex<HashMap<Identity, Listed<Vec<Workload>>>>,
}

/// By name.
type Namespaces = BTreeMap<String, NamespacePhase>;

impl BackendSearch {
    pub fn ignoring_near_misses(ignores_near_misses: bool) -> Self {
        Self { ignores_near_misses, ..Self::default() }
    }

    async fn conclude(&self, api: &Api, loader: &Loader, all: &[Wanted<'_>], states: &Namespaces) -> Vec<Conclusion> {
        let state = |wanted: &Wanted| &states[&wanted.name.namespace];
        let inside = self.read_inside(api, loader, all.iter().map(|it| &it.name.namespace).collect(), states).await;
        let services = self.services.get_or_init(|| read_services(api, Collection::services())).await;
        let may_return = all.iter().filter(|wanted| !matches!(state(wanted), NamespacePhase::Deleting));
        let may_exist =
            |name: &&String| is_dns_label(name) && !matches!(states.get(*name), Some(NamespacePhase::Missing));
        let with_releases = may_return.flat_map(Wanted::release_namespaces).filter(may_exist);
        let releases = helm::read_releases(api, with_releases.collect()).await;

        let mut conclusions = Vec::new();
        for wanted in all {
            let outside = async || Outside {
                workloads: self.workloads.get_or_init(|| read_cluster_workloads(api)).await,
                releases: BTreeSet::from_iter(wanted.release_namespaces())
                    .into_iter()
                    .filter_map(|name| releases.get(name))
                    .collect(),
            };
            let namespace = match state(wanted) {
                NamespacePhase::Deleting => Namespace::Deleting,
                NamespacePhase::Missing => Namespace::Missing(outside().await),
                NamespacePhase::Active(_) => Namespace::Active(&inside[&wanted.name.namespace], outside().await),
            };
            conclusions.push(search::conclude(wanted, services, &namespace));
        }
        conclusions
    }

    async fn conclude_by_selector(
        &self,
        api: &Api,
        loader: &Loader,
        all: &[Wanted<'_>],
        states: &Namespaces,
    ) -> Vec<Conclusion> {
        let selecting = all.iter().filter(|wanted| wanted.service.is_some()).map(|wanted| &wanted.name.namespace);
        let inside = self.read_inside(api, loader, selecting.collect(), states).await;
        let inside = |wanted: &Wanted| wanted.service.and(inside.get(&wanted.name.namespace));
        all.iter().map(|wanted| search::conclude_by_selector(wanted, inside(wanted))).collect()
    }

    /// Of those of the namespaces that are active.
    async fn read_inside(
        &self,
        api: &Api,
        loader: &Loader,
        names: BTreeSet<&String>,
        states: &Namespaces,
    ) -> HashMap<String, Inside> {
        let active: Vec<_> = names.into_iter().filter_map(|name| states[name].active()).collect();
        let mut custom = self.custom_workloads.lock().await;
        let unread: Vec<_> = active.iter().map(|it| it.identity()).filter(|it| !custom.contains_key(it)).collect();
        if !unread.is_empty() {
            let kinds = self.custom_kinds.get_or_init(|| CustomKinds::discover(api, loader)).await;
            let names: Vec<_> = unread.iter().map(|namespace| namespace.name.as_str()).collect();
            let mut lists = kinds.found.workloads_in(api, &names).await;
            lists.iter_mut().for_each(|listed| listed.missing.extend_from_slice(&kinds.missing));
            custom.extend(unread.into_iter().zip(lists));
        }
        namespace::read_inside(api, &active, |namespace| custom[&namespace.identity()].clone()).await
    }
}

impl Loader {
    /// For each referenced Service that is missing or selects nothing. Needs [`Self::read_workloads`] first.
    ///
    /// A read that fails here is no failure of the loader. It leaves the backend without a proof that it is gone.
    pub(super) async fn search_for_backends(&mut self, api: &Api, search: &BackendSearch) {
        let mut names = self.services();
        names.retain(|name| self.seems_gone(name) || self.has_only_stopping_pods(name));
        let states = namespace::read_states(api, names.iter().map(|name| &name.namespace).collect()).await;
        for (name, state) in &states {
            if let Some(created) = state.active().and_then(|namespace| namespace.created()) {
                self.evidence.namespaces_created.insert(name.clone(), Some(created));
            }
        }
        for name in &names {
            if self.has_only_stopping_pods(name) && matches!(states[&name.namespace], NamespacePhase::Deleting) {
                self.evidence.workload_statuses.insert(name.clone(), WorkloadStatus::DeletedWithNamespace);
            }
        }
        names.retain(|name| self.seems_gone(name));
        if names.is_empty() {
            return;
        }

        let wanted = self.wanted(&names);
        let conclusions = match search.ignores_near_misses {
            false => search.conclude(api, self, &wanted, &states).await,
            true => search.conclude_by_selector(api, self, &wanted, &states).await,
        };
        let mut similar = BTreeSet::new();
        for (name, Conclusion { result, workload_status, near_misses }) in names.into_iter().zip(conclusions) {
            similar.extend(near_misses.iter().flat_map(|(_, near)| near.services.clone()));
            self.evidence.near_misses.extend(near_misses);
            self.evidence
                .workload_statuses
                .extend(workload_status.map(|workload_status| (name.clone(), workload_status)));
            self.evidence.searches.insert(name, result);
        }
        // `--retarget` needs to know whether they are ready.
        similar.retain(|name| *self.evidence.service(name) == Known::Unknown);
        self.read_named_services(api, similar).await;
    }

    fn seems_gone(&self, name: &ServiceName) -> bool {
        *self.evidence.service(name) == Known::Missing
            || self.evidence.workload_statuses.get(name).is_some_and(WorkloadStatus::has_no_workload)
    }

    fn has_only_stopping_pods(&self, name: &ServiceName) -> bool {
        self.evidence.workload_statuses.get(name).is_some_and(WorkloadStatus::has_only_stopping_pods)
    }

    /// In the order of the names.
    fn wanted<'a>(&'a self, names: &'a BTreeSet<ServiceName>) -> Vec<Wanted<'a>> {
        let unreferenced = |name| Wanted {
            name,
            service: self.evidence.service(name).present(),
            ports: Vec::new(),
            service_installer: self.evidence.service_installers.get(name),
            installers: Vec::new(),
        };
        let mut all: BTreeMap<_, _> = names.iter().map(|name| (name, unreferenced(name))).collect();
        for (referrer, reference) in self.evidence.references() {
            let Some(wanted) = all.get_mut(&reference.backend.service) else { continue };
            if !wanted.ports.contains(&reference.backend.port) {
                wanted.ports.push(reference.backend.port);
            }
            // Where Flux drives Helm, the first is the HelmRelease and the second is Helm's release.
            wanted.installers.extend(referrer.live.installed_by.iter().chain(&referrer.installation.release));
        }
        all.into_values().collect()
    }
}

async fn read_services(api: &Api, from: Collection) -> Listed<Services> {
    let listed = api.list_as(&from, None, |object: ServiceObject| Ok((object.name(), object.service()))).await;
    listed_or_missing(&from, listed.map(Services::from_iter))
}

async fn read_cluster_workloads(api: &Api) -> Listed<Vec<Workload>> {
    let mut all = Listed::default();
    for (kind, plural) in CONTROLLERS {
        all.append(workloads::read(api, kind, &Collection::new("apps/v1", plural)).await);
    }
    all
}

fn listed_or_missing<T: Default>(from: &Collection, answer: Result<T, Error>) -> Listed<T> {
    match answer {
        Ok(found) => Listed::complete(found),
        Err(error) => Listed::failed(FailedRead { request: format!("list {from}"), error }.missing()),
    }
}
