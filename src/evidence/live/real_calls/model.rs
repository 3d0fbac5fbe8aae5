//! Choosing the object for a dry run.
//!
//! An existing object is used only if the webhook matches it as it is. So no webhook sees an object that was not meant
//! for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use kube::api::ListParams;
use tokio::sync::OnceCell;

use super::made_up;
use crate::cluster::{Api, Collection, Page, Resource};
use crate::evidence::live::Loader;
use crate::evidence::objects::{AnyMeta, AnyObject};
use crate::judge::{Labels, Match, NAME_LABEL, Operation, Request, Scope, can_be_new, is_dns_label, text};

/// For a rule that matches many resources. Every cluster has objects of these, and handlers expect them.
const PREFERRED: [&str; 4] = ["configmaps", "pods", "deployments.apps", "services"];
/// A dry run shows its object to webhooks, and may be logged. Objects of these groups also decide who may do what.
const UNSAFE_GROUPS: [&str; 3] = ["rbac.authorization.k8s.io", "authorization.openshift.io", "apiregistration.k8s.io"];
/// How many resources, and how many namespaces, are searched for an object that one webhook matches.
const MOST_RESOURCES: usize = 5;
const MOST_NAMESPACES: usize = 3;
const PAGE: u32 = 500;
/// The list of a kind whose conversion hangs must not use up the time of the call.
const LIST_TIME: Duration = Duration::from_secs(5);

/// A write to try.
#[derive(Clone)]
pub struct Model {
    /// In a version that the webhook's rules name.
    pub resource: Resource,
    pub operation: Operation,
    pub namespace: Option<String>,
    /// `None` for an object that is made up.
    pub name: Option<String>,
    pub labels: Labels,
    namespace_labels: Option<Labels>,
}

impl Model {
    pub fn request(&self) -> Request<'_> {
        let Resource { group, version, other_versions, plural, .. } = &self.resource;
        let (namespace, namespace_labels) = match self.resource.is("", "namespaces") {
            true => (Some(self.name.as_deref().unwrap_or_default()), Some(&self.labels)),
            false => (self.namespace.as_deref(), self.namespace_labels.as_ref()),
        };
        let (operation, labels) = (self.operation, Some(&self.labels));
        Request { operation, group, version, other_versions, resource: plural, namespace, namespace_labels, labels }
    }

    pub fn describe(&self) -> String {
        let (resource, namespace) = (&self.resource, self.namespace.as_deref());
        match (&self.name, self.operation) {
            (Some(name), Operation::Update) => format!("a dry-run update of {}", resource.title(namespace, name)),
            (Some(name), _) => format!("a dry-run creation of a copy of {}", resource.title(namespace, name)),
            (None, _) => format!("a dry-run creation of a made-up {}", text::name(&resource.kind)),
        }
    }
}

/// The first page of a list. A list that failed is empty, and not complete.
#[derive(Default)]
struct Listed {
    objects: Vec<AnyMeta>,
    is_complete: bool,
}

/// A resource, a namespace and a label selector.
type ListKey = (String, Option<String>, String);

/// Shares its lists among all webhooks.
pub struct Models<'a> {
    loader: &'a Loader,
    api: Api,
    lists: RefCell<HashMap<ListKey, Rc<OnceCell<Rc<Listed>>>>>,
    namespaces: OnceCell<BTreeMap<String, AnyMeta>>,
}

impl<'a> Models<'a> {
    pub fn new(loader: &'a Loader, api: &Api) -> Self {
        Self { loader, api: api.with_timeout(LIST_TIME), lists: RefCell::default(), namespaces: OnceCell::new() }
    }

    /// The writes that a webhook may match, the best first. `home` is the namespace of its backend.
    pub async fn find(&self, scope: &Scope, home: &str) -> Result<Vec<Model>, String> {
        let kinds = self.kinds(scope).await?;
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let (namespaces, mut models) = (self.selected_namespaces(scope, home).await, Vec::new());
        for kind in &kinds {
            models = self.existing(scope, kind, &namespaces).await;
            if !models.is_empty() {
                break;
            }
        }
        let labels = made_up::labels(&scope.object_selector);
        let made_up = kinds.iter().flatten().filter(|blank| blank.operation == Operation::Create).flat_map(|blank| {
            let places = if blank.resource.namespaced { namespaces.iter().map(Some).collect() } else { vec![None] };
            places.into_iter().map(|place| self.placed(blank, place.cloned(), None, &labels))
        });
        models.extend(made_up.filter(|model| scope.matches(&model.request()) != Match::No).take(MOST_NAMESPACES));
        Ok(models)
    }

    /// For each resource that the rules match, a blank model for each operation that they match.
    async fn kinds(&self, scope: &Scope) -> Result<Vec<Vec<Model>>, String> {
        let no_dry_run = |reason: &str| format!("no dry run was made, because {reason}");
        let aggregated = self.loader.evidence.aggregated_apis.as_ref();
        let aggregated = aggregated.ok_or_else(|| no_dry_run("the APIServices could not be listed"))?;
        let discovery = self.loader.discovery(&self.api).await;
        let discovery =
            discovery.map_err(|error| no_dry_run(&format!("the API's kinds could not be read ({error})")))?;

        let is_safe = |resource: &&Resource| {
            !resource.is("", "secrets")
                && !UNSAFE_GROUPS.contains(&resource.group.as_str())
                && !resource.versions().any(|version| aggregated.contains_key(&format!("{version}.{}", resource.group)))
                // This leaves out reviews and bindings, which are actions and no objects.
                && resource.has_verbs(&["create", "patch", "list"])
        };
        let blank = |resource: &Resource, operation| {
            let Resource { group, plural, namespaced, .. } = resource;
            let request = Request { namespace: namespaced.then_some(""), ..Request::new(operation, group, plural) };
            let version = resource.versions().find(|version| scope.has_a_rule_for(&Request { version, ..request }))?;
            let (resource, labels) = (resource.in_version(version), Labels::new());
            Some(Model { resource, operation, namespace: None, name: None, labels, namespace_labels: None })
        };
        let blanks =
            |resource| [Operation::Update, Operation::Create].into_iter().flat_map(move |it| blank(resource, it));
        let mut kinds: Vec<Vec<_>> = discovery.all().filter(is_safe).map(|it| blanks(it).collect()).collect();
        kinds.retain(|blanks| !blanks.is_empty());
        let rank = |name: String| PREFERRED.iter().position(|it| *it == name).unwrap_or(PREFERRED.len());
        kinds.sort_by_cached_key(|blanks| rank(blanks[0].resource.full_name()));
        kinds.truncate(MOST_RESOURCES);
        Ok(kinds)
    }

    /// A few of those that the webhook may select, beginning with the ones in which the user most likely may write.
    async fn selected_namespaces(&self, scope: &Scope, home: &str) -> Vec<String> {
        let (selector, none) = (&scope.namespace_selector, BTreeMap::new());
        let named =
            selector.iter().filter(|it| it.key == NAME_LABEL && !it.negated).flat_map(|it| it.values.iter().flatten());
        let likely =
            [self.api.client().default_namespace(), home, "default"].into_iter().chain(named.map(String::as_str));
        let all =
            if selector.is_empty() { &none } else { self.namespaces.get_or_init(|| self.list_namespaces()).await };

        let mut selected = Vec::new();
        for name in likely.chain(all.keys().map(String::as_str)).filter(|name| is_dns_label(name)) {
            let is_selected = match self.labels_of(name) {
                Some(labels) => selector.iter().all(|it| it.holds_for(labels)),
                None => all.is_empty(),
            };
            let is_deleting = all.get(name).is_some_and(|it| it.deletion_timestamp.is_some());
            if is_selected && !is_deleting && !selected.iter().any(|known| known == name) {
                selected.push(name.to_owned());
            }
            if selected.len() == MOST_NAMESPACES {
                break;
            }
        }
        selected
    }

    /// Empty if the user may not.
    async fn list_namespaces(&self) -> BTreeMap<String, AnyMeta> {
        let mut all = BTreeMap::new();
        let keep = |AnyObject { metadata }| drop(all.insert(metadata.name.clone(), metadata));
        self.api.each_metadata(&Collection::namespaces(), "", keep).await.ok();
        all
    }

    fn labels_of(&self, namespace: &str) -> Option<&Labels> {
        let listed = self.namespaces.get().and_then(|all| Some(&all.get(namespace)?.labels));
        listed.or(self.loader.evidence.namespace_labels.get(namespace))
    }

    fn placed(&self, blank: &Model, namespace: Option<String>, name: Option<String>, labels: &Labels) -> Model {
        let namespace_labels = namespace.as_ref().and_then(|name| self.labels_of(name)).cloned();
        Model { namespace, name, labels: labels.clone(), namespace_labels, ..blank.clone() }
    }

    /// The writes of one existing object. In most clusters, the first page of the whole list settles that.
    async fn existing(&self, scope: &Scope, blanks: &[Model], namespaces: &[String]) -> Vec<Model> {
        let resource = &blanks[0].resource;
        let selector = Vec::from_iter(scope.object_selector.iter().map(ToString::to_string)).join(",");
        let across = [(None, ""), (None, selector.as_str())];
        let within = namespaces.iter().filter(|_| resource.namespaced).map(|name| (Some(name), selector.as_str()));
        // Only what the webhook's conditions decide may stay open.
        let unconditional = Scope { conditions: Vec::new(), ..scope.clone() };
        let is_matched = |object: &&AnyMeta| {
            let AnyMeta { name, namespace, labels, .. } = object;
            let namespace_labels = namespace.as_ref().and_then(|name| self.labels_of(name));
            let request = Request { labels: Some(labels), ..blanks[0].request() };
            let request = match resource.is("", "namespaces") {
                true => Request { namespace: Some(name), namespace_labels: Some(labels), ..request },
                false => Request { namespace: namespace.as_deref(), namespace_labels, ..request },
            };
            unconditional.matches(&request) == Match::Yes
        };
        for (namespace, selector) in across.into_iter().chain(within) {
            let listed = self.list(resource, namespace, selector).await;
            // Handlers often pass over what is being deleted, and over the system's namespaces.
            let is_unusual = |it: &&AnyMeta| {
                (it.deletion_timestamp.is_some(), it.namespace.as_deref().is_some_and(|it| !can_be_new(it)))
            };
            if let Some(AnyMeta { name, namespace, labels, .. }) =
                listed.objects.iter().filter(is_matched).min_by_key(is_unusual)
            {
                return blanks
                    .iter()
                    .map(|blank| self.placed(blank, namespace.clone(), Some(name.clone()), labels))
                    .collect();
            }
            if listed.is_complete && namespace.is_none() {
                break;
            }
        }
        Vec::new()
    }

    async fn list(&self, resource: &Resource, namespace: Option<&String>, selector: &str) -> Rc<Listed> {
        let key = (resource.full_name(), namespace.cloned(), selector.to_owned());
        let cell = self.lists.borrow_mut().entry(key).or_default().clone();
        let read = async || {
            let (from, params) =
                (resource.collection(namespace.map(String::as_str)), ListParams::default().labels(selector));
            let page =
                async { self.api.send::<Page<AnyObject>>(from.requests().list_metadata(&params.limit(PAGE))?).await };
            let listed = page.await.map(|page| Listed {
                is_complete: page.continue_token().is_none(),
                objects: page.items.into_iter().map(|object| object.metadata).collect(),
            });
            Rc::new(listed.unwrap_or_default())
        };
        cell.get_or_init(read).await.clone()
    }
}
