//! Reading which pods and workloads serve one Service.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use kube::api::ListParams;
use serde::Deserialize;

use crate::cluster::{Api, Collection, Error, Meta, Owner, Plain, nullable};
use crate::evidence::objects::{Endpoint, SliceObject, WorkloadObject};
use crate::judge::*;

/// Of the ReplicaSets and workloads behind a Service, so many are read. With more, none of them is the last.
const OWNERS_READ: usize = 16;
/// Whole pods are large, so they are read in pages of this size too.
const PODS_KEPT: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: PodMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMeta {
    name: String,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<Owner>,
}

/// A workload or a Node.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Specified {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<u32>,
    unschedulable: bool,
}

fn workloads(kind: WorkloadKind, namespace: &str) -> Collection {
    Collection::new(if kind == WorkloadKind::Pod { "v1" } else { "apps/v1" }, kind.plural()).within(namespace)
}

impl ServingPods {
    /// `None` if the Service is missing.
    pub async fn read(api: &Api, name: &ServiceName) -> Result<Option<Self>, Error> {
        let (object, slices) = tokio::try_join!(api.service_object(name), api.slices::<SliceObject>(name))?;
        let Some(object) = object else { return Ok(None) };
        let service = object.served_by(&Vec::from_iter(slices.iter().map(SliceObject::slice)));
        let endpoints = Vec::from_iter(slices.iter().flat_map(SliceObject::endpoints));
        let mut ready = Vec::from_iter(endpoints.iter().filter_map(Endpoint::ready_pod));
        if !service.selector.is_empty() && !ready.is_empty() {
            let owners = owners(api, &name.namespace, &service.selector).await?;
            // A pod that is being deleted leaves the EndpointSlice a moment later.
            ready.retain_mut(|pod| {
                pod.workload = owners.get(&pod.name).cloned();
                pod.workload.is_some() || endpoints.iter().any(|it| !it.is_pod && it.name == pod.name)
            });
        }
        Ok(Some(Self::new(name.clone(), service, ready)))
    }

    /// The same, with what else it takes to judge this write.
    pub async fn read_for(api: &Api, name: &ServiceName, write: &BackendWrite) -> Result<Option<Self>, Error> {
        let Some(mut serving) = Self::read(api, name).await? else { return Ok(None) };
        match write {
            BackendWrite::Service { new, .. } if serving.is_rerouted_by(new) => {
                serving.selected_next = Some(ready_pods(api, &name.namespace, new).await?);
            }
            BackendWrite::Service { .. } | BackendWrite::NewWorkload(_) => {}
            BackendWrite::Workload { kind, name, .. } => serving.drop_leaving_workloads(api, *kind, name).await?,
            BackendWrite::Eviction { pod } => {
                let node = serving.ready.iter().find(|ready| ready.name == *pod).map(|ready| ready.node.clone());
                if let Some(node) = node.filter(|node| is_object_name(node) && serving.ready.len() > 1) {
                    let found: Option<Specified> = api.get(&Collection::new("v1", "nodes"), &node).await?;
                    serving.cordoned_node = found.filter(|found| found.spec.unschedulable).map(|_| node);
                }
            }
        }
        Ok(Some(serving))
    }

    /// One command can delete or scale down several workloads before the first has lost a pod.
    async fn drop_leaving_workloads(&mut self, api: &Api, kind: WorkloadKind, name: &str) -> Result<(), Error> {
        let others =
            self.ready.iter().filter(|pod| !pod.belongs_to(kind, name)).filter_map(|pod| pod.workload.as_ref());
        let others = others.filter_map(|other| Some((WorkloadKind::named(&other.kind)?, other.name.clone())));
        let others: BTreeSet<_> = others.filter(|(kind, _)| *kind != WorkloadKind::Pod).collect();
        let namespace = self.name.namespace.clone();
        let read = async |(kind, name): &(_, String)| api.get::<Specified>(&workloads(*kind, &namespace), name).await;
        let found = try_join_all(others.iter().take(OWNERS_READ).map(read)).await?;
        for ((kind, name), found) in others.iter().zip(found) {
            if found.is_none_or(|it| it.metadata.deletion_timestamp.is_some() || it.spec.replicas == Some(0)) {
                self.ready.retain(|pod| !pod.belongs_to(*kind, name));
            }
        }
        Ok(())
    }
}

/// The first few that the Service selects.
async fn ready_pods(api: &Api, namespace: &str, service: &Service) -> Result<Vec<ReadyPod>, Error> {
    let params = ListParams::default().labels(&service.selector_text()).limit(PODS_KEPT as u32);
    let mut ready = Vec::<Workload>::new();
    let add =
        |pod: WorkloadObject| ready.extend(pod.workload("Pod").filter(|_| pod.is_ready() && ready.len() < PODS_KEPT));
    api.pages(&workloads(WorkloadKind::Pod, namespace), params, add).await?;
    Ok(ready
        .into_iter()
        .map(|pod| ReadyPod { name: pod.name.clone(), workload: Some(pod.into()), ..ReadyPod::default() })
        .collect())
}

/// The outermost owner of each selected pod that is not being deleted, by the pod's name.
async fn owners(api: &Api, namespace: &str, selector: &Labels) -> Result<HashMap<String, Arc<Workload>>, Error> {
    let mut groups = HashMap::<(String, String), (Labels, Vec<String>)>::new();
    let add = |Pod { metadata: pod }: Pod| {
        if pod.deletion_timestamp.is_none() {
            let owner = pod.owner_references.into_iter().next();
            let owner = owner.map_or((WorkloadKind::Pod.name().into(), pod.name.clone()), |it| (it.kind, it.name));
            groups.entry(owner).or_insert((pod.labels, Vec::new())).1.push(pod.name);
        }
    };
    api.each_metadata(&workloads(WorkloadKind::Pod, namespace), &selector_text(selector), add).await?;

    let sets = groups.keys().filter(|(kind, name)| kind == WorkloadKind::ReplicaSet.name() && is_object_name(name));
    let collection = workloads(WorkloadKind::ReplicaSet, namespace);
    let sets = try_join_all(sets.take(OWNERS_READ).map(|(_, name)| api.get::<Plain>(&collection, name))).await?;
    let above = |set: Plain| Some((set.metadata.name, set.metadata.owner_references.into_iter().next()?));
    let above: HashMap<_, _> = sets.into_iter().flatten().filter_map(above).collect();

    let by_pod = groups.into_iter().flat_map(|((kind, name), (labels, pods))| {
        let outer = above.get(&name).filter(|_| kind == WorkloadKind::ReplicaSet.name());
        let (kind, name) = outer.map_or((kind, name), |outer| (outer.kind.clone(), outer.name.clone()));
        let workload = Arc::new(Workload { kind, name, namespace: namespace.into(), labels, ..Workload::default() });
        pods.into_iter().map(move |pod| (pod, workload.clone()))
    });
    Ok(by_pod.collect())
}
