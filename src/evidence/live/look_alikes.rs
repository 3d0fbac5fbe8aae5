//! Before a backend is taken for gone: everything in its namespace that looks like it, or could bring it back.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use super::{Candidates, Loader, each};
use crate::cluster::{Api, Collection, Discovery, Meta, Page, Plain};
use crate::evidence::objects::{ServiceObject, WorkloadObject};
use crate::judge::*;

/// Besides the Deployments, StatefulSets and DaemonSets that are always read.
const BUILT_IN: [(&str, &str, &str); 3] = [
    ("ReplicaSet", "apps/v1", "replicasets"),
    ("ReplicationController", "v1", "replicationcontrollers"),
    ("Pod", "v1", "pods"),
];
/// Of each kind, so many objects are looked at.
const MOST_READ: u32 = 500;
/// A list that needs a dead conversion webhook may hang.
const CUSTOM_LIST_TIME: Duration = Duration::from_secs(3);
/// A restore can take far longer than the grace, and its label stays for good.
const RESTORE_TIME: SignedDuration = SignedDuration::from_hours(1);

/// Lists that the user may not read.
#[derive(Default)]
struct Unlisted {
    pods: Option<String>,
    controllers: Option<String>,
}

impl Loader {
    pub(super) async fn read_look_alikes(&mut self, api: &Api, candidates: Candidates<'_>) {
        let mut seem_gone = BTreeMap::<_, Vec<_>>::new();
        for name in self.services().into_iter().filter(|name| is_dns_label(&name.namespace)) {
            if *self.evidence.service(&name) == Known::Missing
                || self.evidence.backings.get(&name) == Some(&Backing::Gone)
            {
                seem_gone.entry(name.namespace.clone()).or_default().push(name);
            }
        }
        let namespaces =
            each(seem_gone, async |(name, _)| api.get::<Plain>(&Collection::namespaces(), name).await).await;
        let mut discovery = None;
        for ((namespace, services), found) in namespaces {
            match self.note(|| format!("get Namespace {namespace}"), found) {
                Some(None) => self
                    .evidence
                    .backings
                    .extend(services.into_iter().map(|it| (it, Backing::NoNamespace(namespace.clone())))),
                // Nothing can come back in a namespace that is being deleted.
                Some(Some(Plain { metadata })) if metadata.deletion_timestamp.is_none() => {
                    if discovery.is_none() && candidates.only.is_none() {
                        discovery = Discovery::read(api).await.ok();
                    }
                    let (workloads, mut unlisted) = self.read_all_workloads(api, &namespace, discovery.as_ref()).await;
                    let lacks_discovery = discovery.is_none() && candidates.only.is_none();
                    unlisted.controllers = unlisted.controllers.or(lacks_discovery.then(|| "the custom kinds".into()));
                    for name in &services {
                        // With the Service missing too, only a workload that has pods speaks for the backend.
                        let controllers = self.evidence.service(name).present().and(unlisted.controllers.clone());
                        self.evidence
                            .not_searched
                            .entry(name.clone())
                            .or_default()
                            .extend(unlisted.controllers.clone());
                        self.evidence
                            .unlisted
                            .extend(unlisted.pods.clone().or(controllers).map(|it| (name.clone(), it)));
                    }
                    self.explain(api, &metadata, services, &workloads, candidates.near_misses).await;
                }
                _ => {}
            }
        }
    }

    async fn explain(
        &mut self,
        api: &Api,
        namespace: &Meta,
        services: Vec<ServiceName>,
        all: &[Workload],
        near_misses: bool,
    ) {
        let (collection, created) = (Collection::services().within(&namespace.name), namespace.creation_timestamp);
        self.evidence.namespaces_created.insert(namespace.name.clone(), created);
        let is_young = created.is_some_and(|created| Timestamp::now().duration_since(created) < RESTORE_TIME);
        let restore = namespace.labels.velero_restore.clone().filter(|_| is_young).map(Backing::Restoring);
        let others = if all.is_empty() { Ok(Vec::new()) } else { api.list::<ServiceObject>(&collection, None).await };
        let others = self.note(|| format!("list {collection}"), others).unwrap_or_default();
        let others: Vec<_> = others.iter().map(ServiceObject::service).collect();
        for name in services {
            let service = self.evidence.service(&name).present();
            let selected = service.and_then(|service| all.iter().find(|one| one.is_selected_by(&service.selector)));
            let owner = self.evidence.service_installers.get(&name);
            let owner = owner.filter(|by| matches!(by, InstalledBy::Owner { .. } | InstalledBy::Olm { .. }));
            let backing = match (selected, service) {
                (Some(workload), _) => {
                    let trouble = if workload.is_scaled_to_zero() { Trouble::ScaledToZero } else { Trouble::NoPods };
                    Some(Backing::Exists { workload: workload.into(), trouble: Some(trouble) })
                }
                _ if !near_misses => None,
                _ if restore.is_some() => restore.clone(),
                (_, Some(service)) => nearly_selected(&name, service, all).or(owner.cloned().map(Backing::Owned)),
                // The workload of a near miss in the same namespace would only resemble it too.
                (_, None) if self.has_similar_service(&name) => None,
                (_, None) => left_behind(&name, &others, all, &self.releases_that_call(&name)).map(Backing::LeftBehind),
            };
            self.evidence.backings.extend(backing.map(|backing| (name, backing)));
        }
    }

    fn releases_that_call(&self, name: &ServiceName) -> Vec<&str> {
        let callers = self.evidence.references().filter(|(_, reference)| reference.backend.service == *name);
        callers.filter_map(|(referrer, _)| referrer.live.installed_by.as_ref()?.release()).collect()
    }

    fn has_similar_service(&self, name: &ServiceName) -> bool {
        self.evidence.near_misses.iter().any(|(to, near)| to.service == *name && near.likeness == Likeness::Similar)
    }

    /// The outermost kinds first. One that is made from another counts only if that other may be unlisted.
    async fn read_all_workloads(
        &mut self,
        api: &Api,
        namespace: &String,
        discovery: Option<&Discovery>,
    ) -> (Vec<Workload>, Unlisted) {
        let controllers = self.read_controllers(api, [namespace].into()).await.remove(namespace).unwrap_or_default();
        let mut workloads = controllers.workloads.all().to_vec();
        let custom = discovery.iter().flat_map(|discovery| discovery.all()).filter(|resource| {
            resource.namespaced
                && resource.deletable
                && resource.group.contains('.')
                && !resource.group.ends_with(".k8s.io")
        });
        let quick = &api.with_timeout(CUSTOM_LIST_TIME);
        let custom = custom.map(|resource| (resource.kind.as_str(), resource.collection(Some(namespace)), Some(quick)));
        let built_in =
            BUILT_IN.map(|(kind, version, plural)| (kind, Collection::new(version, plural).within(namespace), None));
        let lists = each(custom.chain(built_in), async |(_, from, quick)| {
            quick
                .unwrap_or(api)
                .send::<Page<Value>>(from.requests().list(&ListParams::default().limit(MOST_READ))?)
                .await
        });
        let mut unlisted = Unlisted::default();
        for ((kind, from, quick), list) in lists.await {
            match list {
                Ok(page) => workloads.extend(page.items.iter().filter_map(|object| workload(kind, object))),
                Err(error) if error.code() == Some(403) && kind == "Pod" => unlisted.pods = Some(from.to_string()),
                Err(error) if error.code() == Some(403) => unlisted.controllers = Some(from.to_string()),
                // A kind whose own backend is dead cannot be listed by its controller either.
                Err(_) if quick.is_some() => {}
                failed => _ = self.note(|| format!("list {from}"), failed),
            }
        }
        workloads.retain(|workload| !workload.derived || unlisted.controllers.is_some());
        (workloads, unlisted)
    }
}

/// A custom kind may have a whole pod template, only its labels, or a selector for pods that it keeps running.
fn workload(kind: &str, object: &Value) -> Option<Workload> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    if !metadata["deletionTimestamp"].is_null() {
        return None;
    }
    let whole = WorkloadObject::deserialize(object).ok().and_then(|object| object.workload(kind));
    whole.or_else(|| {
        let runs_pods = !(spec["replicas"].is_null() && spec["workloadRef"].is_null());
        let templates = ["template", "podTemplate"].map(|field| &spec[field]["metadata"]["labels"]);
        let mut places = templates
            .into_iter()
            .chain([&spec["podLabels"]])
            .chain(runs_pods.then(|| &spec["selector"]["matchLabels"]));
        Some(Workload {
            kind: kind.into(),
            namespace: metadata["namespace"].as_str()?.into(),
            name: metadata["name"].as_str()?.into(),
            labels: places.find_map(|labels| Labels::deserialize(labels).ok())?,
            replicas: Deserialize::deserialize(&spec["replicas"]).unwrap_or_default(),
            ..Workload::default()
        })
    })
}
