//! All that `impact` reads. Pods, owners and budgets are read only for the backends that a target could touch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Context;

use super::owners::{Link, Owner, OwnerReader};
use super::targets::{self, Target, Targets};
use super::{Loader, Pods, each};
use crate::cluster::{Api, Collection, Discovery, Plain};
use crate::evidence::objects::{Budget, NodeObject};
use crate::judge::ServiceName;

pub struct Maintenance {
    pub loader: Loader,
    pub targets: Targets,
    pub pods: Pods,
    /// Each Service itself, and then its owners.
    pub service_owners: HashMap<ServiceName, Vec<Owner>>,
    /// By namespace. They are read only if nodes are among the targets.
    pub budgets: HashMap<String, Vec<Budget>>,
    /// The nodes that stay. `None` if no node goes, or if they could not be read.
    pub other_nodes: Option<Vec<NodeObject>>,
}

impl Maintenance {
    /// `namespace` is that of the Services, workloads and releases among the targets.
    pub async fn read(api: &Api, targets: &[Target], namespace: &str) -> anyhow::Result<Self> {
        let discovery = Discovery::read(api).await.context("cannot read the cluster's kinds")?;
        let mut targets = Targets::find(api, &discovery, targets, namespace).await?;
        let mut loader = Loader::of_referrers(api, &[]).await;
        loader.read_services(api).await;

        let touched: BTreeSet<_> = loader.services().into_iter().filter(|it| loader.may_touch(&targets, it)).collect();
        let namespaces: BTreeSet<_> = touched.iter().map(|service| service.namespace.clone()).collect();
        if !targets.releases.is_empty() {
            loader.add_namespaces_of_releases(api, &namespaces, &mut targets).await;
        }
        loader.read_namespace_labels(api, namespaces).await;
        let mut pods = loader.read_pods(api, touched.clone()).await;
        let reader = OwnerReader { api, discovery: &discovery, reads_any_kind: !targets.releases.is_empty() };
        let service_owners = loader.read_owners(&reader, touched, &mut pods).await;

        let (mut budgets, mut other_nodes) = (HashMap::new(), None);
        if !targets.nodes.is_empty() && !pods.is_empty() {
            budgets = loader.read_budgets(api, pods.keys().map(|(namespace, _)| namespace.clone()).collect()).await;
            other_nodes = loader.note(|| "list nodes".into(), api.list::<NodeObject>(&targets::nodes(), None).await);
            other_nodes.iter_mut().for_each(|all| all.retain(|node| !targets.nodes.contains(&node.metadata.name)));
        }
        Ok(Self { loader, targets, pods, service_owners, budgets, other_nodes })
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

    /// A chart may hold a Namespace, whose deletion takes everything in it.
    async fn add_namespaces_of_releases(&mut self, api: &Api, names: &BTreeSet<String>, targets: &mut Targets) {
        for (name, found) in each(names, async |name| api.get::<Plain>(&Collection::namespaces(), name).await).await {
            let found = self.note(|| format!("get Namespace {name}"), found).flatten();
            if found.is_some_and(|it| targets.include(&Owner::new("Namespace", &it.metadata, None))) {
                targets.namespaces.insert(name.clone());
            }
        }
    }

    /// Adds their owners to the pods, and gives those of the Services. A pod whose owners are unknown is dropped.
    async fn read_owners(
        &mut self,
        reader: &OwnerReader<'_>,
        services: BTreeSet<ServiceName>,
        pods: &mut Pods,
    ) -> HashMap<ServiceName, Vec<Owner>> {
        let of_service = |name: &ServiceName| (name.namespace.clone(), Link::service(&name.name));
        let of_pods = pods.iter().filter_map(|((namespace, _), pod)| Some((namespace.clone(), pod.links.main()?)));
        let links: BTreeSet<_> = of_pods.chain(services.iter().map(of_service)).collect();
        let mut chains = BTreeMap::new();
        for (key, chain) in each(links, async |(namespace, link)| reader.chain(namespace, link).await).await {
            let chain = self.note(|| format!("get {} and its owners", key.1.title(&key.0)), chain);
            chains.extend(chain.map(|chain| (key, chain)));
        }
        pods.retain(|(namespace, _), pod| {
            let Some(link) = pod.links.main() else { return true };
            chains.get(&(namespace.clone(), link)).map(|chain| pod.owners.extend_from_slice(chain)).is_some()
        });
        services.into_iter().filter_map(|name| Some((name.clone(), chains.remove(&of_service(&name))?))).collect()
    }
}
