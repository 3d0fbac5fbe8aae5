//! Finding what `impact` is asked about. A target that does not exist is an error: nothing can be said of it.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, ensure};

use crate::cluster::{Api, Collection, Discovery, Plain};
use crate::evidence::objects::NodeObject;
use crate::judge::{InstalledBy, Kind, WorkloadKind, text};

#[derive(Clone, Debug)]
pub enum Target {
    /// `kind` is spelt in any way that kubectl takes.
    Object {
        kind: String,
        name: String,
    },
    /// A label selector.
    Nodes(String),
    Release(String),
}

/// All the targets together.
#[derive(Debug, Default)]
pub struct Targets {
    /// Such as "Deployment shop/hook".
    pub titles: Vec<String>,
    pub nodes: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub releases: BTreeSet<InstalledBy>,
    /// Where the Services and workloads among them are.
    pub(super) namespace: String,
    /// Of those Services and workloads.
    pub(super) uids: HashSet<String>,
    /// The releases of which no object has been found yet, each with the error to give if it stays so.
    pub(super) unseen: Vec<(InstalledBy, String)>,
}

impl Targets {
    pub async fn find(api: &Api, discovery: &Discovery, all: &[Target], namespace: &str) -> anyhow::Result<Self> {
        let mut found = Self { namespace: namespace.into(), ..Self::default() };
        for target in all {
            match target {
                Target::Object { kind, name } => found.add_object(api, discovery, kind, name).await?,
                Target::Nodes(selector) => found.add_nodes(api, selector).await?,
                Target::Release(name) => found.add_release(api, name).await?,
            }
        }
        let mut seen = HashSet::new();
        found.titles.retain(|title| seen.insert(title.clone()));
        Ok(found)
    }

    async fn add_object(&mut self, api: &Api, discovery: &Discovery, kind: &str, name: &str) -> anyhow::Result<()> {
        let resource = discovery.find(kind).filter(|it| match WorkloadKind::named(&it.kind) {
            Some(workload) => workload.group() == it.group,
            None => it.group.is_empty() && matches!(it.kind.as_str(), "Node" | "Namespace" | "Service"),
        });
        let resource = resource.with_context(|| {
            let kinds = "node, namespace, service, deployment, statefulset, daemonset, replicaset and pod";
            format!("a target cannot be of kind {}; the kinds are {kinds}", text::name(kind))
        })?;
        let namespace = resource.namespaced.then_some(self.namespace.as_str());
        let title = resource.title(namespace, name);
        let object = api.get::<Plain>(&resource.collection(namespace), name).await;
        let object = object.with_context(|| format!("cannot get {title}"))?;
        let Plain { metadata } = object.with_context(|| {
            let hint = match (resource.kind.as_str(), discovery.find(name)) {
                ("Node", Some(_)) => format!("; write other targets as KIND/NAME, such as {name}/NAME"),
                ("Node", None) => format!("; write other targets as KIND/NAME, such as namespace/{name}"),
                _ => String::new(),
            };
            format!("{title} does not exist{}", text::printable(&hint))
        })?;
        match resource.kind.as_str() {
            "Node" => self.nodes.insert(metadata.name),
            "Namespace" => self.namespaces.insert(metadata.name),
            _ => self.uids.insert(metadata.uid),
        };
        self.titles.push(title);
        Ok(())
    }

    async fn add_nodes(&mut self, api: &Api, selector: &str) -> anyhow::Result<()> {
        let nodes = api.list::<NodeObject>(&nodes(), Some(selector)).await.context("cannot list nodes")?;
        ensure!(!nodes.is_empty(), "no node matches the selector {}", text::name(selector));
        self.titles.extend(nodes.iter().map(|node| format!("Node {}", text::name(&node.metadata.name))));
        self.nodes.extend(nodes.into_iter().map(|node| node.metadata.name));
        Ok(())
    }

    /// By the annotations on its objects, because Helm's own record of a release is a Secret.
    async fn add_release(&mut self, api: &Api, name: &str) -> anyhow::Result<()> {
        let release = InstalledBy::Helm { namespace: self.namespace.clone(), release: name.into() };
        let workloads = super::workloads::CONTROLLERS.map(|(_, plural)| Collection::new("apps/v1", plural));
        self.titles.push(release.to_string());
        self.releases.insert(release.clone());
        let mut elsewhere = BTreeSet::new();
        for from in [Collection::services()].into_iter().chain(workloads).chain(Kind::ALL.map(Collection::of)) {
            let objects = api.list::<Plain>(&from, Some("app.kubernetes.io/managed-by=Helm")).await;
            let objects = objects.with_context(|| format!("cannot list {from}, to find {release}"))?;
            let notes = objects.into_iter().map(|object| object.metadata.annotations);
            let named = notes.filter(|notes| notes.helm_release_name.as_deref() == Some(name));
            elsewhere.extend(named.filter_map(|notes| notes.helm_release_namespace));
            if elsewhere.contains(&self.namespace) {
                return Ok(());
            }
        }
        let kinds = "Service, workload, webhook configuration, CRD, APIService, or namespace or owner of a backend";
        let message = match elsewhere.first().map(|other| text::name(other)) {
            Some(other) => format!("found no {release}; a release of that name is in {other}, so pass -n {other}"),
            None => format!("found no object of {release} that is a {kinds}"),
        };
        self.unseen.push((release.clone(), message));
        Ok(())
    }
}

pub(super) fn nodes() -> Collection {
    Collection::new("v1", "nodes")
}
