//! What each kind of object tells about references and their backends.

use super::de;
use super::documents::{Failure, Fault};
use super::location::{Problem, Source};
use super::tree::Node;
use crate::evidence::objects::{
    Labelled, NetworkPolicyObject, ReferrerObject, ScopesObject, ServiceObject, Slice, SliceObject, WorkloadObject,
};
use crate::judge::{FiledService, Kind, Labels, NetworkPolicy, Referrer, ServiceName, Sites, Trust, Workload};

pub enum Object {
    Referrer(Box<Referrer>),
    /// One that cannot be read is a problem only if something refers to it.
    Service(ServiceName, Result<FiledService, Problem>),
    Workload(Workload),
    /// A problem only if something refers to a Service in this namespace.
    UnreadableWorkload(String, Problem),
    Endpoints(ServiceName, Slice),
    Namespace(String, Labels),
    /// With its namespace.
    NetworkPolicy(String, NetworkPolicy),
    /// A policy for this namespace, or for all, that may open any port: it cannot be read, or is of another kind.
    UnknownPolicy(Option<String>),
    /// A Service that a controller will make.
    Promised(ServiceName),
    /// The namespace and name of a workload whose replicas a controller sets.
    Scaled(String, String),
    /// The name of a CRD whose conversion OLM will point at a Service of its own making.
    Rewritten(String),
    Kustomization,
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Object>,
    /// How many Kubernetes objects it holds, of any kind.
    pub count: usize,
    pub problems: Vec<Problem>,
    /// What shows that it is a template.
    pub template: Option<Problem>,
}

impl From<Problem> for Contents {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }
}

pub struct Reader<'a> {
    pub source: Source<'a>,
    pub namespace: &'a str,
    pub contents: Contents,
}

impl Reader<'_> {
    /// Passes over a document that is no Kubernetes object, such as a chart's values.
    pub fn document(&mut self, node: &Node) -> Result<(), Failure> {
        // A JSON array of objects.
        node.items().iter().chain([node]).try_for_each(|node| self.object(node, None, None))
    }

    /// The items of a `ServiceList` take their version and kind from the list.
    fn object(&mut self, node: &Node, version: Option<&str>, kind: Option<&str>) -> Result<(), Failure> {
        let Some(kind) = node.text_at("kind").or(kind) else { return Ok(()) };
        let version = node.text_at("apiVersion").or(version);
        if let (Some(item), Some(items)) = (kind.strip_suffix("List"), node.get("items")) {
            let item = Some(item).filter(|item| !item.is_empty());
            return items.items().iter().try_for_each(|node| self.object(node, item.and(version), item));
        }
        let group = version.map(|version| version.split_once('/').map_or("", |(group, _)| group));
        if group == Some("kustomize.config.k8s.io") {
            self.add(Object::Kustomization);
            return Ok(());
        }
        if node.get("metadata").is_none() {
            return Ok(());
        }
        refuse_template(node.get("metadata"))?;
        // To pass over a misspelt referring object would be to call its references sound.
        let referrer = Kind::ALL.into_iter().find(|referrer| referrer.name() == kind);
        if let Some(referrer) = referrer.filter(|referrer| *referrer != Kind::ApiService || group.is_none())
            && group != Some(referrer.group())
        {
            let message = format!("a {kind} needs `apiVersion: {}/v1`", referrer.group());
            self.contents.problems.push(self.source.problem(node.get("apiVersion").unwrap_or(node).mark, &message));
        }
        let Some(group) = group else { return Ok(()) };
        self.contents.count += 1;
        match Kind::find(group, kind) {
            Some(kind) => return self.referrer(node, kind),
            None => self.backend(node, group, kind),
        }
        Ok(())
    }

    fn add(&mut self, object: Object) {
        self.contents.objects.push(object);
    }

    fn problem(&self, node: &Node, kind: &str, error: &de::Error) -> Problem {
        self.source.problem(error.mark.unwrap_or(node.mark), &format!("cannot read this {kind}: {error}"))
    }

    fn referrer(&mut self, node: &Node, kind: Kind) -> Result<(), Failure> {
        let (object, scopes) = match node.read::<ReferrerObject>().and_then(|it| Ok((it, node.read::<ScopesObject>()?)))
        {
            Ok(read) => read,
            Err(error) => {
                self.contents.problems.push(self.problem(node, kind.name(), &error));
                return Ok(());
            }
        };
        // A file is judged as a file, even if it was dumped from a cluster.
        let mut referrer = Referrer { written: None, scopes: scopes.scopes(), ..object.referrer_with_urls(kind) };
        let annotations = node.get("metadata.annotations").map_or(&[][..], Node::entries);
        // cert-manager's and OpenShift's injectors replace whatever the bundle holds.
        let injected = annotations.iter().any(|(key, _)| key.contains(".io/inject-"));
        for (reference, (owner, config)) in referrer.references.iter_mut().zip(client_configs(node, kind)) {
            refuse_template(config.get("service"))?;
            if reference.backend.service.namespace.is_empty() && reference.url.is_none() {
                reference.backend.service.namespace = self.namespace.into();
            }
            if injected {
                reference.trust = Trust::Empty;
            }
            let name = config.get("service.name").or(config.get("url")).unwrap_or(config);
            let site = |part: Option<&Node>| self.source.locate(part.unwrap_or(name).mark);
            let (port, bundle) = (site(config.get("service.port")), site(config.get("caBundle")));
            reference.sites =
                Some(Box::new(Sites { service: site(None), port, bundle, webhook: site(owner.get("name")) }));
        }
        if !referrer.references.is_empty() {
            self.add(Object::Referrer(referrer.into()));
        }
        Ok(())
    }

    fn backend(&mut self, node: &Node, group: &str, kind: &str) {
        let written = node.text_at("metadata.namespace").filter(|namespace| !namespace.is_empty());
        let namespace = written.unwrap_or(self.namespace);
        let name = ServiceName::new(namespace, node.text_at("metadata.name").unwrap_or_default());
        match (group, kind) {
            ("", "Service") => {
                let filed = |object: ServiceObject| FiledService {
                    service: object.service(),
                    location: self.source.locate(node.get("metadata.name").unwrap_or(node).mark),
                    names_namespace: written.is_some(),
                };
                let read = node.read().map(filed).map_err(|error| self.problem(node, kind, &error));
                self.add(Object::Service(name, read));
            }
            ("", "Namespace") => {
                let read = node.read().map(|object: Labelled| Object::Namespace(name.name, object.metadata.labels));
                self.contents.objects.extend(read);
            }
            ("", "Endpoints") => {
                let ready = node.items_at("subsets").iter().filter(|subset| !subset.items_at("addresses").is_empty());
                let ports = ready.flat_map(|subset| subset.items_at("ports"));
                let slice = Slice::ready_on(ports.map(|port| port.text_at("name").unwrap_or_default()));
                self.add(Object::Endpoints(name, slice));
            }
            ("discovery.k8s.io", "EndpointSlice") => {
                if let Ok(slice) = node.read::<SliceObject>()
                    && let Some(owner) = slice.owner()
                {
                    self.add(Object::Endpoints(ServiceName::new(namespace, owner.name), slice.slice()));
                }
            }
            ("networking.k8s.io", "NetworkPolicy") => match node.read().map(NetworkPolicyObject::policy) {
                Ok(policy) => self.contents.objects.extend(policy.map(|it| Object::NetworkPolicy(name.namespace, it))),
                Err(_) => self.add(Object::UnknownPolicy(Some(name.namespace))),
            },
            (_, "NetworkPolicy" | "CiliumNetworkPolicy") => self.add(Object::UnknownPolicy(Some(name.namespace))),
            (
                _,
                "AdminNetworkPolicy"
                | "ClusterNetworkPolicy"
                | "CiliumClusterwideNetworkPolicy"
                | "GlobalNetworkPolicy",
            ) => self.add(Object::UnknownPolicy(None)),
            ("serving.knative.dev", "Service" | "Route") => self.add(Object::Promised(name)),
            ("operators.coreos.com", "ClusterServiceVersion") => {
                for deployment in node.items_at("spec.install.spec.deployments") {
                    let name = ServiceName::new(namespace, deployment.text_at("name").unwrap_or_default());
                    self.workload(deployment, "Deployment", name, true);
                }
                let crds = node.items_at("spec.webhookdefinitions").iter().flat_map(|it| it.items_at("conversionCRDs"));
                self.contents.objects.extend(crds.filter_map(|crd| Some(Object::Rewritten(crd.text()?.into()))));
            }
            _ => {
                // An Argo Rollout that borrows a Deployment's template, and KEDA.
                let scaled = node.text_at("spec.workloadRef.name");
                let scaled = scaled.or(node.text_at("spec.scaleTargetRef.name").filter(|_| group == "keda.sh"));
                self.contents.objects.extend(scaled.map(|name| Object::Scaled(namespace.into(), name.into())));
                let built_in = matches!(group, "" | "apps" | "batch" | "extensions");
                let has_pods = node.get("spec.template").or(node.get("spec.jobTemplate")).is_some();
                if (has_pods || (group, kind) == ("", "Pod")) && !is_helm_test(node) {
                    self.workload(node, kind, name, built_in);
                }
            }
        }
    }

    /// A custom kind's `template` may be anything, so only a `known` kind's can be wrong.
    fn workload(&mut self, node: &Node, kind: &str, ServiceName { namespace, name }: ServiceName, known: bool) {
        match node.read::<WorkloadObject>().map(|object| object.workload(kind)) {
            Ok(Some(workload)) => self.add(Object::Workload(Workload { namespace, name, ..workload })),
            Err(error) if known => self.add(Object::UnreadableWorkload(namespace, self.problem(node, kind, &error))),
            _ => {}
        }
    }
}

/// Each map that has a `service` or a `url`, with the webhook that it belongs to, in the order of the referring object's references.
fn client_configs<'n, 'a>(node: &'n Node<'a>, kind: Kind) -> Vec<(&'n Node<'a>, &'n Node<'a>)> {
    let paths: &[_] = match kind {
        Kind::Validating | Kind::Mutating => &["clientConfig"],
        Kind::Crd => &["spec.conversion.webhook.clientConfig", "spec.conversion.webhookClientConfig"],
        Kind::ApiService => &["spec"],
    };
    let owners = if kind.has_webhooks() { node.items_at("webhooks") } else { std::slice::from_ref(node) };
    let configs = owners.iter().filter_map(|owner| Some((owner, paths.iter().find_map(|path| owner.get(path))?)));
    configs.filter(|(_, config)| config.get("service").or(config.get("url")).is_some()).collect()
}

/// A template that quotes its actions is valid YAML, but no name has braces.
fn refuse_template(named: Option<&Node>) -> Result<(), Failure> {
    let mut names = ["name", "namespace"].into_iter().filter_map(|key| named?.get(key));
    let action = names.find(|name| name.text().is_some_and(|name| name.contains("{{")));
    action.map_or(Ok(()), |name| Err((name.mark, Fault::Template)))
}

/// `helm template` prints the pods of `helm test`, but an install does not make them.
fn is_helm_test(node: &Node) -> bool {
    let annotations = node.get("metadata.annotations").map_or(&[][..], Node::entries);
    annotations.iter().any(|(key, hook)| key == "helm.sh/hook" && hook.text().is_some_and(|it| it.starts_with("test")))
}
