//! All that `impact` reads. Pods, owners and budgets are read only for the backends that a target could touch.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, bail};
use serde_json::Value;

use super::owners::{Deleted, Key, Owner, Owners};
use super::ownership::Ownership;
use super::targets::{Target, Targets};
use super::{Drain, Loader, Pods, each};
use crate::cluster::{Api, Collection, Discovery};
use crate::evidence::objects::Budget;
use crate::judge::{Backend, Kind, Known, ServiceName, Url};

pub struct Maintenance {
    pub loader: Loader,
    pub targets: Targets,
    pub pods: Pods,
    /// Each Service itself, and then its owners.
    pub service_owners: HashMap<ServiceName, Vec<Owner>>,
    /// The UIDs of the referring objects that are deleted too.
    pub removed: HashSet<String>,
    /// The titles of the objects whose `helm.sh/resource-policy: keep` Helm did not write.
    pub not_kept: Vec<String>,
    /// By namespace. They are read only if nodes are among the targets.
    pub budgets: HashMap<String, Vec<Budget>>,
    /// `None` if no node goes, or if the nodes or their pods could not be read.
    pub drain: Option<Drain>,
    /// The Service of this cluster that an ExternalName Service names.
    aliases: HashMap<ServiceName, ServiceName>,
}

impl Maintenance {
    /// `namespace` is that of the Services, workloads and releases among the targets.
    pub async fn read(api: &Api, targets: &[Target], namespace: &str) -> anyhow::Result<Self> {
        let discovery = Discovery::read(api).await.context("cannot read the cluster's kinds")?;
        let mut targets = Targets::find(api, &discovery, targets, namespace).await?;
        let mut loader = Loader::of_referrers(api, &[]).await;
        loader.read_services(api).await;
        let aliases = loader.read_aliases(api).await;

        let services = loader.services().into_iter().chain(aliases.values().cloned());
        let touched: BTreeSet<_> = services.filter(|it| loader.may_touch(&targets, it)).collect();
        let mut namespaces: BTreeSet<_> = touched.iter().map(|service| service.namespace.clone()).collect();
        loader.read_namespace_labels(api, namespaces.clone()).await;
        let mut pods = loader.read_pods(api, touched.clone()).await;

        let mut owners = Owners::new(&discovery, &targets);
        let of_service = |name: &ServiceName| Key::new("", "Service", &name.namespace, &name.name);
        let of_pod = |(namespace, name): &(String, String)| Key::new("", "Pod", namespace, name);
        pods.iter().for_each(|(name, pod)| owners.add(of_pod(name), &pod.ownership));
        let mut first: BTreeSet<_> = touched.iter().map(of_service).chain(pods.keys().map(of_pod)).collect();
        // Other targets are in a namespace, and so cannot own an object that is outside one.
        if !targets.releases.is_empty() || !targets.namespaces.is_empty() {
            first.extend(namespaces.iter().map(|name| Key::namespace(name)));
            first.extend(loader.add_referrers(api, &mut owners).await);
        }
        loader.failed.extend(owners.read(api, first).await);
        if let Some((_, message)) = targets.unseen.iter().find(|(release, _)| !owners.has_part_of(release))
            && loader.failed.is_empty()
        {
            bail!("{message}");
        }
        pods.iter_mut().for_each(|(name, pod)| pod.owners = owners.chain(of_pod(name)));
        let service_owners = touched.iter().map(|name| (name.clone(), owners.chain(of_service(name)))).collect();
        let referrers = loader.evidence.referrers.iter();
        let removed = referrers.filter(|it| owners.is_surely_deleted(&Key::referrer(it.kind, &it.name)));
        let (removed, not_kept) = (removed.map(|it| it.uid.clone()).collect(), owners.not_kept());
        namespaces.retain(|name| owners.deleted(&Key::namespace(name)) == Deleted::Yes);
        targets.namespaces.extend(namespaces);

        let (mut budgets, mut drain) = (HashMap::new(), None);
        if !targets.nodes.is_empty() {
            budgets = loader.read_budgets(api, pods.keys().map(|(namespace, _)| namespace.clone()).collect()).await;
            drain = loader.read_drain(api, &targets.nodes).await;
        }
        if let Some(drain) = &drain {
            loader.read_namespace_labels(api, drain.evicted.iter().map(|pod| pod.namespace.clone()).collect()).await;
        }
        Ok(Self { loader, targets, pods, service_owners, removed, not_kept, budgets, drain, aliases })
    }

    /// The backend itself, or the one that its ExternalName Service leads to.
    pub fn serving(&self, backend: &Backend) -> Backend {
        Backend { service: self.aliases.get(&backend.service).unwrap_or(&backend.service).clone(), port: backend.port }
    }

    /// Whether each endpoint is a pod, and it is known which objects are deleted.
    pub fn is_located(&self, backend: &Backend) -> bool {
        let serving = self.serving(backend);
        let Some(endpoints) = self.loader.endpoints_of(&serving) else { return false };
        let pods =
            endpoints.iter().filter_map(|it| self.pods.get(&(serving.service.namespace.clone(), it.name.clone())));
        let services = [backend, &serving].into_iter().filter_map(|it| self.service_owners.get(&it.service));
        endpoints.iter().all(|endpoint| endpoint.is_pod)
            && pods.map(|pod| &pod.owners).chain(services).all(|owners| owners[0].deleted != Deleted::Unknown)
    }
}

impl Loader {
    fn may_touch(&self, targets: &Targets, service: &ServiceName) -> bool {
        let mut nodes = self.endpoints.get(service).into_iter().flatten().filter_map(|it| it.node.as_ref());
        self.evidence.service(service).present().is_some()
            && (!targets.releases.is_empty()
                || targets.namespaces.contains(&service.namespace)
                || (!targets.uids.is_empty() && targets.namespace == service.namespace)
                || nodes.any(|node| targets.nodes.contains(node)))
    }

    /// Also reads the Services that they name.
    async fn read_aliases(&mut self, api: &Api) -> HashMap<ServiceName, ServiceName> {
        let mut services = self.services();
        services.retain(|name| matches!(self.evidence.service(name), Known::Present(service) if service.external));
        let named = async |name: &ServiceName| {
            let object: Option<Value> = api.get(&Collection::services().within(&name.namespace), &name.name).await?;
            let host = object.as_ref().and_then(|it| it["spec"]["externalName"].as_str());
            match host.and_then(|host| Url::parse(&format!("https://{}/", host.trim_end_matches('.')))) {
                Some(url) => api.service_object(&url.backend.service).await,
                None => Ok(None),
            }
        };
        let (mut aliases, mut objects) = (HashMap::new(), Vec::new());
        for (name, found) in each(services, named).await {
            if let Some(object) = self.note(|| format!("get the Service that {name} names"), found).flatten() {
                aliases.insert(name, object.name());
                objects.push(object);
            }
        }
        objects.sort_by_key(|object| object.name());
        objects.dedup_by_key(|object| object.name());
        self.read_endpoints(api, &objects).await;
        aliases
    }

    /// Adds every webhook configuration, CRD and APIService, and gives those that hold a reference.
    async fn add_referrers(&mut self, api: &Api, owners: &mut Owners<'_>) -> Vec<Key> {
        for kind in Kind::ALL {
            let add = |object: Ownership| owners.add(Key::referrer(kind, object.name()), &object);
            let listed = api.each_metadata(&Collection::of(kind), "", add).await;
            self.note(|| format!("list the owners of {}", kind.plural()), listed);
        }
        let referrers = self.evidence.referrers.iter().filter(|it| !it.references.is_empty());
        referrers.map(|it| Key::referrer(it.kind, &it.name)).filter(|key| owners.has(key)).collect()
    }
}
