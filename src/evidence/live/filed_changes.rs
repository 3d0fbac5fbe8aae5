//! `lint --cluster`: the references that are only in the cluster, and the backends of theirs that the files change.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::wire::Both;
use super::{FailedRead, Loader, each};
use crate::cluster::{Api, Plain};
use crate::evidence::files::{Before, FiledChanges, LivePod};
use crate::evidence::objects::WorkloadObject;
use crate::judge::*;

impl FiledChanges {
    /// Gives the reads that failed.
    pub async fn read_before(&mut self, api: &Api, services: &BTreeMap<ServiceName, FiledService>) -> Vec<FailedRead> {
        if services.is_empty() && self.locations.is_empty() {
            return Vec::new();
        }
        let with_workloads: HashSet<_> = self.locations.keys().map(|(namespace, ..)| namespace).collect();
        let may_change = |name: &ServiceName| services.contains_key(name) || with_workloads.contains(&name.namespace);
        let mut loader = Loader::of_referrers(api, &[]).await;
        loader.evidence.referrers.retain_mut(|referrer| {
            referrer.references.retain(|it| it.names_a_service() && may_change(&it.backend.service));
            !self.referrers.contains(&ReferrerName::from(&*referrer))
        });
        loader.read_services(api).await;
        let pods = loader.read_selected_pods(api, services).await;
        let namespaces: BTreeSet<_> = pods.keys().map(|name| name.namespace.clone()).collect();
        let controllers = loader.read_controllers(api, namespaces.iter().collect()).await;
        loader.evidence.workloads = controllers.into_iter().map(|(name, own)| (name, own.workloads)).collect();
        loader.read_namespace_labels(api, namespaces).await;
        self.before = Before { evidence: loader.evidence, pods };
        loader.failed
    }
}

impl Loader {
    async fn read_selected_pods(
        &mut self,
        api: &Api,
        filed: &BTreeMap<ServiceName, FiledService>,
    ) -> HashMap<ServiceName, Vec<LivePod>> {
        let selecting = self.services().into_iter().filter_map(|name| {
            let live = self.evidence.service(&name).present()?;
            let after = filed.get(&name).map(|it| &it.service).filter(|it| !it.selector.is_empty()).unwrap_or(live);
            (!after.selector.is_empty()).then(|| (name, after.clone(), after.selector != live.selector))
        });
        let lists = each(Vec::from_iter(selecting), async |(name, service, _)| {
            api.pods::<Both<WorkloadObject, Plain>>(&name.namespace, service).await
        });
        let mut found = HashMap::new();
        for ((name, _, is_new), list) in lists.await {
            let Some(list) = self.note(|| format!("list the pods of Service {name}"), list) else { continue };
            let ready = self.endpoints.get(&name).into_iter().flatten().filter(|endpoint| endpoint.ready);
            let ready: HashSet<_> = ready.map(|endpoint| &endpoint.name).collect();
            let counted = list.iter().filter(|Both(_, it)| is_new || ready.contains(&it.metadata.name));
            let pods = counted.filter_map(|Both(object, plain)| live_pod(object, plain)).collect();
            found.insert(name, pods);
        }
        found
    }
}

fn live_pod(object: &WorkloadObject, Plain { metadata }: &Plain) -> Option<LivePod> {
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
    Some(LivePod { owner: (pod.namespace.clone(), kind, name), pod })
}
