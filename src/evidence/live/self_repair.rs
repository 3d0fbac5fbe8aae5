//! The reads that confirm a self-repair, and those that show what self-repair has changed.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cluster::{Api, Collection, Error, Meta, Plain, nullable};
use crate::evidence::objects::WorkloadObject;
use crate::judge::*;

const CONTROLLERS: [WorkloadKind; 4] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet, WorkloadKind::ReplicaSet];
/// Whole workloads are large.
const PAGE: u32 = 50;

impl Evidence {
    /// A Service and its namespace.
    pub async fn of_service(api: &Api, name: &ServiceName) -> Result<Self, Error> {
        let mut evidence = Self::default();
        evidence.services.insert(name.clone(), api.service(name).await?.into());
        let namespace: Option<Plain> = match is_dns_label(&name.namespace) {
            true => api.get(&Collection::namespaces(), &name.namespace).await?,
            false => None,
        };
        let meta = namespace.map(|it| it.metadata);
        if meta.as_ref().is_some_and(|it| it.deletion_timestamp.is_some()) {
            evidence.namespaces_being_deleted.insert(name.namespace.clone());
        }
        evidence.namespaces_created.insert(name.namespace.clone(), meta.and_then(|it| it.creation_timestamp));
        Ok(evidence)
    }

    /// The same, with the controllers of its namespace, and the pods that it selects or selected and that are not leaving.
    pub async fn of_backend(api: &Api, name: &ServiceName, last_selector: &Labels) -> Result<Self, Error> {
        let mut evidence = Self::of_service(api, name).await?;
        let mut all = Workloads::default();
        for kind in CONTROLLERS {
            let collection = Collection::new("apps/v1", kind.plural()).within(&name.namespace);
            let add = |object: WorkloadObject| object.workload(kind.name()).into_iter().for_each(|it| all.add(it));
            api.pages(&collection, ListParams::default().limit(PAGE), add).await?;
        }
        let selectors = evidence.service(name).present().map(|it| &it.selector).into_iter().chain([last_selector]);
        for selector in selectors.filter(|selector| !selector.is_empty()) {
            let add = |Plain { metadata: pod }: Plain| {
                if pod.deletion_timestamp.is_none() {
                    let (kind, labels) = (WorkloadKind::Pod.name().into(), selector.clone());
                    all.add(Workload { kind, namespace: pod.namespace, name: pod.name, labels, ..Workload::default() });
                }
            };
            api.each_metadata(&Collection::new("v1", "pods").within(&name.namespace), &selector_text(selector), add)
                .await?;
        }
        evidence.workloads.insert(name.namespace.clone(), all);
        Ok(evidence)
    }
}

/// The ConfigMap in which self-repair keeps a backup of each APIService that it has deleted, under that one's name.
#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct BackupsObject<T> {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub data: BTreeMap<String, T>,
}

impl<T: serde::de::DeserializeOwned> BackupsObject<T> {
    /// The ConfigMap's collection and name, for the undangle that has this Service.
    pub fn place(undangle: &ServiceName) -> (Collection, String) {
        (Collection::new("v1", "configmaps").within(&undangle.namespace), format!("{}-self-repair", undangle.name))
    }

    pub async fn read(api: &Api, undangle: &ServiceName) -> Result<Option<Self>, Error> {
        let (collection, name) = Self::place(undangle);
        if undangle.is_possible() { api.get(&collection, &name).await } else { Ok(None) }
    }
}

/// What self-repair has changed in these objects. With undangle's own Service, which its webhooks name too, and the
/// permission to read its backups, also the APIServices that it has deleted.
pub async fn self_repaired(api: &Api, referrers: &[Referrer], undangle: Option<&ServiceName>) -> Vec<SelfRepaired> {
    let mut all = Vec::from_iter(referrers.iter().flat_map(Referrer::self_repaired));
    let own_webhook = referrers.iter().flat_map(|it| &it.references).find(|it| it.is_undangles_own());
    if let Some(undangle) = undangle.or(own_webhook.map(|it| &it.backend.service))
        && let Ok(Some(backups)) = BackupsObject::<IgnoredAny>::read(api, undangle).await
    {
        for name in backups.data.keys().filter(|name| can_be_name(name)) {
            if matches!(api.get::<Plain>(&Collection::of(Kind::ApiService), name).await, Ok(None)) {
                all.push(SelfRepaired::deleted(name));
            }
        }
    }
    all
}
