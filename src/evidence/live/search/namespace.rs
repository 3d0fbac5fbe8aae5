//! Reading the namespace of a backend that seems gone: its state, its Services and its built-in workloads.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::{Namespaces, read_services, workloads};
use crate::cluster::{Api, Collection, Meta, Plain};
use crate::evidence::live::workloads::CONTROLLERS;
use crate::evidence::live::{FailedRead, each};
use crate::judge::search::Inside;
use crate::judge::{Listed, MissingRead, Workload, is_dns_label};

/// A controller or a custom resource may have made these, so a message names them only if it finds no such owner.
const OTHER_KINDS: [(&str, &str, &str); 5] = [
    ("CronJob", "batch/v1", "cronjobs"),
    ("Job", "batch/v1", "jobs"),
    ("ReplicaSet", "apps/v1", "replicasets"),
    ("ReplicationController", "v1", "replicationcontrollers"),
    ("Pod", "v1", "pods"),
];
/// A restore can take far longer than the grace, and its label stays for good.
const RESTORE_TIME: SignedDuration = SignedDuration::from_hours(1);

pub(super) enum NamespacePhase {
    Missing,
    Deleting,
    Active(Box<Active>),
}

/// A namespace that could not be read counts as active, so that one run names every permission that it lacks.
pub(super) struct Active {
    name: String,
    metadata: Result<Meta, MissingRead>,
}

/// Tells a namespace from an earlier one of the same name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub name: String,
    uid: Option<String>,
}

impl NamespacePhase {
    pub fn active(&self) -> Option<&Active> {
        if let Self::Active(namespace) = self { Some(namespace) } else { None }
    }
}

impl Active {
    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), uid: self.metadata.as_ref().ok().map(|metadata| metadata.uid.clone()) }
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.as_ref().ok()?.creation_timestamp
    }

    fn restore(&self, now: Timestamp) -> Listed<Option<String>> {
        let is_young = self.created().is_some_and(|created| now.duration_since(created) < RESTORE_TIME);
        match &self.metadata {
            Ok(metadata) => Listed::complete(metadata.labels.velero_restore.clone().filter(|_| is_young)),
            Err(missing) => Listed::failed(missing.clone()),
        }
    }
}

pub(super) async fn read_states(api: &Api, names: BTreeSet<&String>) -> Namespaces {
    let state = async |name: &&String| {
        let found = if is_dns_label(name) { api.get::<Plain>(&Collection::namespaces(), name).await } else { Ok(None) };
        let metadata = match found {
            Ok(None) => return NamespacePhase::Missing,
            Ok(Some(Plain { metadata })) if metadata.deletion_timestamp.is_some() => return NamespacePhase::Deleting,
            Ok(Some(Plain { metadata })) => Ok(metadata),
            Err(error) => Err(FailedRead { request: format!("get Namespace {name}"), error }.missing()),
        };
        NamespacePhase::Active(Active { name: name.to_string(), metadata }.into())
    };
    each(names, state).await.into_iter().map(|(name, state)| (name.clone(), state)).collect()
}

/// By the namespace's name. `custom` gives its workloads of custom kinds.
pub(super) async fn read_inside(
    api: &Api,
    namespaces: &[&Active],
    custom: impl Fn(&Active) -> Listed<Vec<Workload>>,
) -> HashMap<String, Inside> {
    let controllers = CONTROLLERS.map(|(kind, plural)| (kind, "apps/v1", plural));
    let controllers = read_workloads(api, namespaces, &controllers).await;
    let others = read_workloads(api, namespaces, &OTHER_KINDS).await;
    // Last, so that it shows a Service that has been created meanwhile.
    let services = each(namespaces, async |it| read_services(api, Collection::services().within(&it.name)).await).await;

    let mut all = HashMap::new();
    for ((namespace, services), (mut workloads, others)) in
        services.into_iter().zip(controllers.into_iter().zip(others))
    {
        workloads.append(custom(namespace));
        workloads.append(others);
        all.insert(namespace.name.clone(), Inside { restore: namespace.restore(api.now()), services, workloads });
    }
    all
}

/// One list for each namespace, in their order.
async fn read_workloads(api: &Api, namespaces: &[&Active], kinds: &[(&str, &str, &str)]) -> Vec<Listed<Vec<Workload>>> {
    let pairs = (0..namespaces.len()).flat_map(|place| kinds.iter().map(move |kind| (place, kind)));
    let lists = each(pairs, async |&(place, &(kind, version, plural))| {
        workloads::read(api, kind, &Collection::new(version, plural).within(&namespaces[place].name)).await
    });
    let mut all = vec![Listed::default(); namespaces.len()];
    for ((place, _), listed) in lists.await {
        all[place].append(listed);
    }
    all
}
