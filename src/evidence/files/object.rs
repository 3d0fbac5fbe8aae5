//! From a document to its objects, and the references in them.

use super::gitops::{Deployer, Referent};
use super::hooks::is_temporary;
use super::input::Role;
use super::location::Text;
use super::notes::ObjectName;
use super::problem::Problem;
use super::renderable::{Renderable, Unrendered};
use super::yaml::de;
use super::yaml::documents::{Failure, YamlError};
use super::yaml::tree::Node;
use crate::evidence::objects::{ReferrerObject, Slice};
use crate::judge::{
    FiledService, Kind, Labels, Location, NetworkPolicy, Referrer, Service, ServiceName, Sites, Trust, Workload,
};

#[derive(Clone)]
pub enum Object {
    Referrer(Box<Referrer>),
    /// A referring object or a Service that is a hook, and is not there while the release is installed.
    Temporary(Box<Object>),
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
    /// Any whole object.
    Defined(ObjectName, Location),
    /// A referring object that looks like a patch, though no kustomization lists it as one.
    Partial(Location),
    /// An object of a file that a kustomization lists as a patch.
    Patch(Box<Object>),
    Deployer(Box<Deployer>),
    Referent(Box<Referent>),
    /// A release in this namespace may have more objects than were rendered, for this reason.
    Incomplete(String, String),
}

impl Object {
    pub fn referrer(&self) -> Option<&Referrer> {
        match self {
            Self::Referrer(referrer) => Some(referrer),
            Self::Temporary(inner) => inner.referrer(),
            _ => None,
        }
    }

    pub fn service(&self) -> Option<&Service> {
        match self {
            Self::Service(_, Ok(filed)) => Some(&filed.service),
            Self::Temporary(inner) | Self::Patch(inner) => inner.service(),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Workload(workload) => Some(workload),
            Self::Patch(inner) => inner.workload(),
            _ => None,
        }
    }

    /// The one namespace that it tells something about.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Service(name, _) | Self::Endpoints(name, _) | Self::Promised(name) => Some(&name.namespace),
            Self::Workload(workload) => Some(&workload.namespace),
            Self::UnreadableWorkload(namespace, _)
            | Self::Namespace(namespace, _)
            | Self::NetworkPolicy(namespace, _)
            | Self::Scaled(namespace, _)
            | Self::Incomplete(namespace, _) => Some(namespace),
            Self::UnknownPolicy(namespace) => namespace.as_deref(),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Object>,
    /// How many Kubernetes objects it holds, of any kind.
    pub count: usize,
    pub problems: Vec<Problem>,
    /// What shows that it is a template.
    pub template: Option<Problem>,
    /// Some problem is only a comment with no space before it.
    pub has_tight_comment: bool,
    pub role: Role,
    /// It cannot be parsed, and names no kind that is checked.
    pub is_no_manifest: bool,
    /// Set in place of the objects of a render that failed.
    pub unrendered: Option<Unrendered>,
}

impl Contents {
    pub fn append(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.problems.extend(other.problems);
        self.count += other.count;
    }
}

impl From<Unrendered> for Contents {
    fn from(unrendered: Unrendered) -> Self {
        Self { unrendered: Some(unrendered), ..Self::default() }
    }
}

impl From<Problem> for Contents {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// For objects that name none.
    pub namespace: &'a str,
    /// Keep what is needed to follow Flux and Argo CD.
    pub build: bool,
}

pub struct Reader<'a> {
    pub source: Text<'a>,
    pub namespace: &'a str,
    build: bool,
    pub contents: Contents,
}

impl<'a> Reader<'a> {
    pub fn new(source: Text<'a>, Reading { namespace, build }: Reading<'a>, role: Role) -> Self {
        Self { source, namespace, build, contents: Contents { role, ..Contents::default() } }
    }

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
        let referrer = Kind::ALL.into_iter().find(|referrer| referrer.name() == kind);
        if self.contents.role == Role::Patch && referrer.is_some() {
            self.contents.count += 1;
            return Ok(());
        }
        // To pass over a misspelt referring object would be to call its references sound.
        if let Some(referrer) = referrer.filter(|referrer| *referrer != Kind::ApiService || group.is_none())
            && group != Some(referrer.group())
        {
            let message = format!("a {kind} needs `apiVersion: {}/v1`", referrer.group());
            self.contents.problems.push(self.source.problem(node.get("apiVersion").unwrap_or(node).mark, &message));
        }
        let Some(group) = group else { return Ok(()) };
        self.contents.count += 1;
        let referrer = Kind::find(group, kind);
        // What a command prints is about to be applied as it is.
        let is_unlisted = self.contents.role == Role::Unlisted;
        if let Some(service) =
            referrer.filter(|_| !self.source.rendered.piped).and_then(|it| partial_service(node, it, is_unlisted))
        {
            self.add(Object::Partial(self.source.locate(service.mark)));
            return Ok(());
        }
        self.define(node, group, kind);
        self.gitops(node, group, kind);
        match referrer {
            Some(kind) => return self.referrer(node, kind),
            None => self.backend(node, group, kind),
        }
        Ok(())
    }

    fn define(&mut self, node: &Node, group: &str, kind: &str) {
        let Some((at, name)) = node.get("metadata.name").and_then(|name| Some((name.mark, name.text()?))) else {
            return;
        };
        let namespace = node.text_at("metadata.namespace").unwrap_or(self.namespace).into();
        let name = ObjectName { group: group.into(), kind: kind.into(), namespace, name: name.into() };
        self.add(Object::Defined(name, self.source.locate(at)));
    }

    fn gitops(&mut self, node: &Node, group: &str, kind: &str) {
        let (renderable, is_referent) =
            (Renderable::of_object(group, kind), self.build && Referent::is_kind(group, kind));
        if renderable.is_none() && !is_referent {
            return;
        }
        let namespace = node.text_at("metadata.namespace").filter(|it| !it.is_empty()).unwrap_or(self.namespace).into();
        let name = node.text_at("metadata.name").unwrap_or_default().into();
        let has_references = || {
            ["spec.webhookdefinitions", "spec.apiservicedefinitions.owned"]
                .iter()
                .any(|it| !node.items_at(it).is_empty())
        };
        match renderable {
            Some(Renderable::OlmBundle) if !has_references() => {}
            Some(kind) => {
                let spec = node.get("spec").filter(|_| self.build).map(Node::to_json).unwrap_or_default();
                let location = self.source.locate(node.get("metadata.name").unwrap_or(node).mark);
                self.add(Object::Deployer(Deployer { kind, namespace, name, spec, location }.into()));
            }
            None => {
                let (object, caveat) = (node.to_json(), self.source.rendered.caveat.clone());
                self.add(Object::Referent(Referent { kind: kind.into(), namespace, name, object, caveat }.into()));
            }
        }
    }

    pub fn add(&mut self, object: Object) {
        self.contents.objects.push(object);
    }

    pub fn add_with_lifetime(&mut self, node: &Node, object: Object) {
        self.add(if is_temporary(node) { Object::Temporary(object.into()) } else { object });
    }

    pub fn problem(&self, node: &Node, kind: &str, error: &de::Error) -> Problem {
        self.source.problem(error.mark.unwrap_or(node.mark), &format!("cannot read this {kind}: {error}"))
    }

    fn referrer(&mut self, node: &Node, kind: Kind) -> Result<(), Failure> {
        let object = match node.read::<ReferrerObject>() {
            Ok(read) => read,
            Err(error) => {
                self.contents.problems.push(self.problem(node, kind.name(), &error));
                return Ok(());
            }
        };
        // A file is judged as a file, even if it was dumped from a cluster.
        let mut referrer = Referrer { written: None, ..object.referrer_with_urls(kind) };
        let annotations = node.get("metadata.annotations").map_or(&[][..], Node::entries);
        // cert-manager's and OpenShift's injectors replace whatever the bundle holds.
        let injected = annotations.iter().any(|(key, _)| key.contains(".io/inject-"));
        for (reference, (owner, config)) in referrer.references.iter_mut().zip(client_configs(node, kind)) {
            refuse_template(config.get("service"))?;
            if reference.backend.service.namespace.is_empty() && reference.url.is_none() {
                reference.backend.service.namespace = self.namespace.into();
            }
            if injected && !crate::judge::checks::ca_invalid::is_a_refused_placeholder(kind, reference) {
                reference.trust = Trust::Empty;
            }
            let name = config.get("service.name").or(config.get("url")).unwrap_or(config);
            let site = |part: Option<&Node>| self.source.locate(part.unwrap_or(name).mark);
            let (port, bundle) = (site(config.get("service.port")), site(config.get("caBundle")));
            reference.sites =
                Some(Box::new(Sites { service: site(None), port, bundle, webhook: site(owner.get("name")) }));
        }
        if !referrer.references.is_empty() {
            self.add_with_lifetime(node, Object::Referrer(referrer.into()));
        }
        Ok(())
    }
}

/// Each map that has a `service` or a `url`, with the webhook that it belongs to, in the order of the referring object's references.
fn client_configs<'n, 'a>(node: &'n Node<'a>, kind: Kind) -> Vec<(&'n Node<'a>, &'n Node<'a>)> {
    let paths: &[_] = match kind {
        Kind::Validating | Kind::Mutating | Kind::PolicyBinding | Kind::MutatingPolicyBinding => &["clientConfig"],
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
    action.map_or(Ok(()), |name| Err((name.mark, YamlError::Template)))
}

/// The `service` that shows an object to be a patch: it has no name, and no key that could be a mistyped one. In a
/// file that a kustomization could list and does not, it is enough that the object lacks what a whole one has.
fn partial_service<'n, 'a>(node: &'n Node<'a>, kind: Kind, is_unlisted: bool) -> Option<&'n Node<'a>> {
    let is_other = |key: &str| ["namespace", "port", "path", "$patch"].contains(&key);
    let is_nameless =
        |service: &Node| !service.entries().is_empty() && service.entries().iter().all(|(key, _)| is_other(key));
    let is_fragment = |owner: &Node| ["rules", "spec.group"].iter().all(|key| owner.get(key).is_none());
    // A whole webhook must have `sideEffects`.
    let mut configs = client_configs(node, kind).into_iter().filter(|(owner, _)| owner.get("sideEffects").is_none());
    configs.find_map(|(owner, config)| {
        config.get("service").filter(|service| is_nameless(service) || (is_unlisted && is_fragment(owner)))
    })
}
