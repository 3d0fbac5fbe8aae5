//! `lint --cluster`: the cluster's references as they are before the files are applied, and their backends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::wire::Both;
use super::{FailedRead, Loader, each};
use crate::cluster::{Api, Error, Plain};
use crate::evidence::files::{Before, FiledChanges};
use crate::evidence::objects::{Endpoint, WorkloadObject};
use crate::judge::*;

impl FiledChanges {
    /// `services` and `referrers` are those of the files. Gives the reads that failed.
    pub async fn read_before(
        &mut self,
        api: &Api,
        services: &BTreeMap<ServiceName, FiledService>,
        referrers: &[Referrer],
    ) -> Vec<FailedRead> {
        if services.is_empty() && self.locations.is_empty() && referrers.is_empty() {
            return Vec::new();
        }
        let with_workloads: HashSet<_> = self.locations.keys().map(|(namespace, ..)| namespace).collect();
        let may_change = |name: &ServiceName| services.contains_key(name) || with_workloads.contains(&name.namespace);
        let mut loader = Loader::of_referrers(api, &[]).await;
        let is_in_the_files = |referrer: &mut Referrer| self.referrers.contains(&ReferrerName::from(&*referrer));
        let redefined = Vec::from_iter(loader.evidence.referrers.extract_if(.., is_in_the_files));
        for referrer in &mut loader.evidence.referrers {
            referrer.references.retain(|it| it.names_a_service() && may_change(&it.backend.service));
        }
        let filed = referrers.iter().flat_map(|it| &it.references).filter(|it| it.url.is_none());
        let names = loader.services().into_iter().chain(filed.map(|it| it.backend.service.clone()));
        let names = BTreeSet::from_iter(names.filter(ServiceName::is_possible));
        loader.read_named_services(api, names).await;

        let serving = loader.read_serving_pods(api, services, may_change).await;
        let namespaces: BTreeSet<_> = serving.keys().map(|name| name.namespace.clone()).collect();
        let controllers = loader.read_controllers(api, namespaces.iter().collect()).await;
        loader.evidence.workloads = controllers.into_iter().map(|(name, own)| (name, own.workloads)).collect();
        loader.read_namespace_labels(api, namespaces).await;
        let certificates = self.read_certificates(api, &loader, &redefined, referrers).await;
        self.before = Before { evidence: loader.evidence, redefined, serving, certificates };
        loader.failed
    }

    /// As far as the user may connect to the pods.
    async fn read_certificates(
        &self,
        api: &Api,
        loader: &Loader,
        live: &[Referrer],
        filed: &[Referrer],
    ) -> HashMap<Backend, Presented> {
        let live_one = |after: &Referrer| live.iter().find(|it| it.kind == after.kind && it.name == after.name);
        let pairs = filed.iter().filter_map(|after| Some(what_if::replaced_bundles(live_one(after)?, after))).flatten();
        let new = pairs.map(|[_, new]| new).filter(|new| what_if::has_a_certificate(new));
        let server = |new: &Reference| {
            let port = loader.evidence.verified_port(new)?;
            Some((new.backend.clone(), loader.endpoints_of(&new.backend)?.iter().find_map(|it| it.server(&port.name))?))
        };
        let new = new.filter(|new| !self.with_secrets.contains(&new.backend.service.namespace));
        let servers = BTreeMap::from_iter(new.filter_map(server));
        let shown = each(servers, async |(backend, server)| api.certificates(&backend.service, server).await).await;
        shown.into_iter().filter_map(|((backend, _), shown)| Some((backend, shown.ok()?))).collect()
    }
}

impl Loader {
    async fn read_serving_pods(
        &mut self,
        api: &Api,
        filed: &BTreeMap<ServiceName, FiledService>,
        may_change: impl Fn(&ServiceName) -> bool,
    ) -> HashMap<ServiceName, ServingPods> {
        let present =
            self.evidence.services.iter().filter(|(name, _)| may_change(name)).filter_map(|(name, service)| {
                let ready = self.endpoints.get(name)?.iter().filter_map(Endpoint::ready_pod).collect();
                Some(ServingPods::new(name.clone(), service.present()?.clone(), ready))
            });
        let read = async |unread: &ServingPods| {
            let mut serving = unread.clone();
            let pods = selected(api, &serving.name.namespace, &serving.service).await?;
            for ready in &mut serving.ready {
                ready.workload =
                    pods.iter().find(|(pod, _)| pod.name == ready.name).and_then(|(it, _)| it.workload.clone());
            }
            if let Some(new) = filed.get(&serving.name).filter(|new| serving.is_rerouted_by(&new.service)) {
                let next = selected(api, &serving.name.namespace, &new.service).await?.into_iter();
                serving.selected_next = Some(next.filter(|(_, is_ready)| *is_ready).map(|(pod, _)| pod).collect());
            }
            Ok(serving)
        };
        let mut found = HashMap::new();
        for (ServingPods { name, .. }, serving) in each(Vec::from_iter(present), read).await {
            found.extend(self.note(|| format!("list the pods of Service {name}"), serving).map(|it| (name, it)));
        }
        found
    }
}

/// Each with whether it is ready.
async fn selected(api: &Api, namespace: &str, service: &Service) -> Result<Vec<(ReadyPod, bool)>, Error> {
    if service.selector.is_empty() {
        return Ok(Vec::new());
    }
    let pods = api.pods::<Both<WorkloadObject, Plain>>(namespace, service).await?;
    Ok(pods
        .iter()
        .filter_map(|Both(object, plain)| Some((with_its_owner(object, plain)?, object.is_ready())))
        .collect())
}

fn with_its_owner(object: &WorkloadObject, Plain { metadata }: &Plain) -> Option<ReadyPod> {
    let pod = object.workload("Pod").filter(|_| metadata.deletion_timestamp.is_none())?;
    // A Deployment names its ReplicaSets after itself and this label, which saves reading them.
    let deployment =
        |set: &str| Some(set.strip_suffix(pod.labels.get("pod-template-hash")?)?.strip_suffix('-')?.into());
    let (kind, name) = match metadata.owner_references.first() {
        Some(owner)
            if owner.kind == "ReplicaSet"
                && let Some(name) = deployment(&owner.name) =>
        {
            ("Deployment".into(), name)
        }
        Some(owner) => (owner.kind.clone(), owner.name.clone()),
        None => (pod.kind.clone(), pod.name.clone()),
    };
    Some(ReadyPod {
        name: pod.name.clone(),
        workload: Some(Workload { kind, name, ..pod }.into()),
        ..ReadyPod::default()
    })
}
