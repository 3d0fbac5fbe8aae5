//! Reading what runs behind the referenced Services, and the labels of their namespaces.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::api::ListParams;
use serde::de::DeserializeOwned;

use super::pod_state::StatusObject;
use super::wire::Both;
use super::{Loader, each};
use crate::cluster::{Api, Collection, Error, Page};
use crate::evidence::objects::{Condition, Labelled, WorkloadObject};
use crate::judge::checks::{SYSTEM_NAMESPACES, tls_mismatch};
use crate::judge::{
    Endpoints, History, Service, ServiceName, Trouble, Workload, WorkloadName, WorkloadStatus, Workloads, text,
};

pub(super) const CONTROLLERS: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("StatefulSet", "statefulsets"), ("DaemonSet", "daemonsets")];

type Object = Both<WorkloadObject, StatusObject>;

/// The Deployments, StatefulSets and DaemonSets of one namespace.
#[derive(Default)]
pub(super) struct Controllers {
    pub workloads: Workloads,
    states: HashMap<(String, String), StatusObject>,
}

impl Api {
    /// The pods that a Service of that namespace selects. It must have a selector.
    pub(super) async fn pods<T: DeserializeOwned>(&self, namespace: &str, service: &Service) -> Result<Vec<T>, Error> {
        self.list(&Collection::new("v1", "pods").within(namespace), Some(&service.selector_text())).await
    }
}

impl Loader {
    /// Needs [`Self::read_services`] first.
    pub(super) async fn read_workloads(&mut self, api: &Api) {
        let mut selecting = Vec::new();
        for name in self.services() {
            match self.evidence.service(&name).present().cloned() {
                // Its selector, if it has one, has no effect.
                Some(service) if service.external => {}
                Some(service) if service.selector.is_empty() => {
                    drop(self.evidence.workload_statuses.insert(name, WorkloadStatus::NoSelector))
                }
                Some(service) => selecting.push((name, service)),
                None => {}
            }
        }
        let controllers = self.read_controllers(api, selecting.iter().map(|(name, _)| &name.namespace).collect()).await;
        selecting.retain(|(name, _)| controllers.contains_key(&name.namespace));
        let examined =
            each(selecting, async |(name, service)| examine(api, name, service, &controllers[&name.namespace]).await);
        let mut alone = BTreeMap::new();
        for ((name, _), found) in examined.await {
            if let Some(Behind { workload_status, uncontrolled, history }) =
                self.note(|| format!("look for the pods of Service {name}"), found)
            {
                alone.extend(uncontrolled.into_iter().map(|pod| ((pod.namespace.clone(), pod.name.clone()), pod)));
                let known = self.evidence.histories.entry(name.clone()).or_default();
                *known = History { installed: known.installed.max(history.installed), ..history };
                self.evidence.workload_statuses.insert(name, workload_status);
            }
        }
        self.evidence.workloads = controllers.into_iter().map(|(namespace, own)| (namespace, own.workloads)).collect();
        for ((namespace, _), pod) in alone {
            self.evidence.workloads.entry(namespace).or_default().add(pod);
        }
    }

    /// Leaves out a namespace in which any list failed.
    pub(super) async fn read_controllers(
        &mut self,
        api: &Api,
        namespaces: BTreeSet<&String>,
    ) -> HashMap<String, Controllers> {
        let mut found: HashMap<_, _> = namespaces.iter().map(|&name| (name.clone(), Controllers::default())).collect();
        let lists = namespaces.into_iter().flat_map(|namespace| {
            CONTROLLERS.map(|(kind, plural)| (namespace, kind, Collection::new("apps/v1", plural).within(namespace)))
        });
        for ((namespace, kind, from), list) in
            each(lists, async |(.., from)| api.list::<Object>(from, None).await).await
        {
            let Some(objects) = self.note(|| format!("list {from}"), list) else {
                found.remove(namespace);
                continue;
            };
            let Some(controllers) = found.get_mut(namespace) else { continue };
            for (workload, state) in objects.into_iter().filter_map(|Both(o, state)| Some((o.workload(kind)?, state))) {
                controllers.states.insert((workload.kind.clone(), workload.name.clone()), state);
                controllers.workloads.add(workload);
            }
        }
        found
    }

    /// Only the checks of what a webhook matches need them.
    pub(super) async fn read_selected_namespaces(&mut self, api: &Api) {
        let webhooks: Vec<_> = self.evidence.references().map(|(_, it)| it).filter(|it| it.webhook.is_some()).collect();
        let own = webhooks.iter().filter(|it| !it.fails_open).map(|reference| &reference.backend.service.namespace);
        let mut names: BTreeSet<_> = own.filter(|&name| self.evidence.workloads.contains_key(name)).cloned().collect();
        if !webhooks.is_empty() {
            names.extend(SYSTEM_NAMESPACES.map(String::from));
        }
        self.read_namespace_labels(api, names).await;
    }

    /// Those of the pods on a node, whose labels it reads too.
    pub async fn read_namespaces_on_node(&mut self, api: &Api, node: &str) -> BTreeSet<String> {
        let (params, mut names) = (ListParams::default().fields(&format!("spec.nodeName={node}")), BTreeSet::new());
        let keep = |pod: Labelled| _ = names.insert(pod.metadata.namespace);
        let listed = api.pages(&Collection::new("v1", "pods"), params, keep).await;
        self.note(|| format!("list the pods on Node {}", text::name(node)), listed);
        self.read_namespace_labels(api, names.clone()).await;
        names
    }

    /// A selector on labels that stay unknown gives an unsure match.
    pub(super) async fn read_namespace_labels_if_permitted(&mut self, api: &Api, names: BTreeSet<String>) {
        let required = self.failed.len();
        self.read_namespace_labels(api, names).await;
        self.failed.truncate(required);
    }

    /// Of the backends whose certificate is at fault, for which a restart may be the advice.
    pub(super) async fn read_pod_starts(&mut self, api: &Api) {
        let faulty = tls_mismatch::services_to_restart(&self.evidence, api.now());
        for ((name, _), pods) in
            each(faulty, async |(name, it)| api.pods::<StatusObject>(&name.namespace, it).await).await
        {
            let starts =
                pods.into_iter().flatten().filter_map(|pod| Some((pod.metadata.name.clone(), pod.pod_start()?)));
            self.evidence.histories.entry(name).or_default().pod_starts = starts.collect();
        }
    }

    pub async fn read_namespace_labels(&mut self, api: &Api, mut names: BTreeSet<String>) {
        names.retain(|name| !self.evidence.namespace_labels.contains_key(name));
        for (name, found) in each(names, async |name| api.get::<Labelled>(&Collection::namespaces(), name).await).await
        {
            if let Some(Some(namespace)) = self.note(|| format!("get Namespace {}", text::name(&name)), found) {
                self.evidence.namespace_labels.insert(name, namespace.metadata.labels);
            }
        }
    }
}

/// What is behind a Service.
struct Behind {
    workload_status: WorkloadStatus,
    /// Those of its pods for which no controller stands.
    uncontrolled: Vec<Workload>,
    history: History,
}

async fn examine(api: &Api, name: &ServiceName, service: &Service, controllers: &Controllers) -> Result<Behind, Error> {
    let named =
        |kind: &str, own: &str| WorkloadName { kind: kind.into(), namespace: name.namespace.clone(), name: own.into() };
    let selected = controllers.workloads.selected_by(&service.selector);
    let running = selected.iter().filter(|workload| !workload.is_scaled_to_zero());
    let first = running.clone().next().or(selected.first());
    if let Some(first) = first
        && service.ports.iter().all(|port| port.endpoints == Endpoints::Ready)
    {
        let workload_status = WorkloadStatus::Exists { workload: named(&first.kind, &first.name), trouble: None };
        return Ok(Behind { workload_status, uncontrolled: Vec::new(), history: History::default() });
    }
    let pods: Vec<Object> = api.pods(&name.namespace, service).await?;
    // `None`, a pod that is ready, comes first.
    let telling = pods.iter().map(|Both(_, state)| (state.pod_trouble(), &state.metadata.name)).min();
    let was_ready = pods.iter().filter_map(|Both(_, state)| state.pod_was_ready()).max();
    let of_pod =
        |(trouble, pod): (Option<_>, &String)| trouble.map(|trouble| Trouble::Pod { name: pod.clone(), trouble });
    let Some(first) = first else {
        let exists = |telling: (_, &String)| WorkloadStatus::Exists {
            workload: named("Pod", telling.1),
            trouble: of_pod(telling),
        };
        let alone = pods.iter().filter_map(|Both(pod, _)| pod.workload("Pod"));
        let (workload_status, history) =
            (telling.map_or(WorkloadStatus::SelectsNothing, exists), History { was_ready, ..History::default() });
        return Ok(Behind { workload_status, uncontrolled: alone.collect(), history });
    };
    let state = |workload: &Workload| &controllers.states[&(workload.kind.clone(), workload.name.clone())];
    let refused = running.clone().find_map(|workload| Some((workload, state(workload).creation_refused()?)));
    let (workload, trouble) = match (telling, refused) {
        (Some((None, _)), _) => (first, None),
        _ if first.is_scaled_to_zero() => (first, Some(Trouble::ScaledToZero)),
        (_, Some((workload, message))) => (workload, Some(Trouble::CreationRefused { message })),
        (Some(telling), None) => (first, of_pod(telling)),
        (None, None) if first.kind == "Deployment" => (first, Some(Trouble::NoPods)),
        (None, None) => {
            let refusal = last_refusal(api, &name.namespace, &state(first).metadata.uid).await?;
            (first, Some(refusal.map_or(Trouble::NoPods, |message| Trouble::CreationRefused { message })))
        }
    };
    let history = History {
        installed: state(workload).metadata.creation_timestamp,
        // With a ready pod, it is this port that has no endpoint, and the pods' past says nothing of that.
        was_ready: trouble.as_ref().and(state(workload).deployment_was_available().or(was_ready)),
        upgrade: state(workload).upgrade(),
        ..History::default()
    };
    let workload_status = WorkloadStatus::Exists { workload: named(&workload.kind, &workload.name), trouble };
    Ok(Behind { workload_status, uncontrolled: Vec::new(), history })
}

/// A StatefulSet or a DaemonSet tells only in an Event why it has no pod.
async fn last_refusal(api: &Api, namespace: &str, uid: &str) -> Result<Option<String>, Error> {
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
    let events: Page<Condition> =
        api.send(Collection::new("v1", "events").within(namespace).requests().list(&params)?).await?;
    // An Event's name ends in the time of its creation.
    Ok(events.items.last().map(Condition::words))
}
