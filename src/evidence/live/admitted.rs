//! Finding the objects that were created while a webhook was not applied to them.

use std::collections::HashMap;

use jiff::Timestamp;

use super::each;
use crate::cluster::{Api, Collection, Discovery, Resource};
use crate::evidence::objects::{AnyMeta, AnyObject};
use crate::judge::{Labels, Match, Operation, OwnPods, Request, Scope};

/// A webhook that `fix` had opened.
#[derive(Clone, Debug)]
pub struct Opening {
    pub scope: Scope,
    pub since: Timestamp,
    /// Set if it was open only for what this condition spares. Of that, only the pods are worth a look.
    pub only: Option<OwnPods>,
}

#[derive(Debug, Default)]
pub struct Admitted {
    /// Oldest first.
    pub objects: Vec<AdmittedObject>,
    /// Printable clauses on the lists that failed.
    pub unread: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AdmittedObject {
    pub created: Timestamp,
    /// "Pod shop/web".
    pub title: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Admitted {
    /// It lists only metadata. A `matchCondition` is taken to match.
    pub async fn find(api: &Api, openings: &[Opening]) -> Self {
        if openings.is_empty() {
            return Self::default();
        }
        let discovery = match Discovery::read(api).await {
            Ok(discovery) => discovery,
            Err(error) => return Self { unread: vec![format!("cannot list the kinds: {error}")], ..Self::default() },
        };
        let mut namespaces = HashMap::new();
        if openings.iter().any(|opening| !opening.scope.namespace_selector.is_empty()) {
            // Without their labels, every namespace is taken to match.
            let keep = |AnyObject { metadata }| _ = namespaces.insert(metadata.name, metadata.labels);
            api.each_metadata(&Collection::namespaces(), "", keep).await.ok();
        }
        let is_matched = |resource: &&Resource| {
            let request = creation(resource, resource.namespaced.then_some(""));
            let is_kept = resource.has_verbs(&["create", "list"]) && resource.plural != "events";
            is_kept
                && openings
                    .iter()
                    .any(|it| it.scope.has_a_rule_for(&request) && (it.only.is_none() || resource.is("", "pods")))
        };
        let list = async |resource: &&Resource| {
            let mut found = Vec::new();
            let keep = |AnyObject { metadata }| found.extend(admitted(resource, metadata, openings, &namespaces));
            api.each_metadata(&resource.collection(None), "", keep).await.map(|()| found)
        };
        let mut all = Self::default();
        for (resource, found) in each(discovery.all().filter(is_matched), list).await {
            match found {
                Ok(found) => all.objects.extend(found),
                Err(error) => all.unread.push(format!("cannot list {}: {error}", resource.collection(None))),
            }
        }
        all.objects.sort();
        all
    }
}

fn creation<'a>(resource: &'a Resource, namespace: Option<&'a str>) -> Request<'a> {
    let Resource { group, version, other_versions, plural, .. } = resource;
    Request { version, other_versions, namespace, ..Request::new(Operation::Create, group, plural) }
}

fn admitted(
    resource: &Resource,
    AnyMeta { name, namespace, creation_timestamp, labels, .. }: AnyMeta,
    openings: &[Opening],
    namespaces: &HashMap<String, Labels>,
) -> Option<AdmittedObject> {
    let within = if resource.is("", "namespaces") { Some(&name) } else { namespace.as_ref() };
    let request = Request {
        namespace_labels: within.and_then(|name| namespaces.get(name)),
        labels: Some(&labels),
        ..creation(resource, within.map(String::as_str))
    };
    let created = creation_timestamp?;
    let was_open = |Opening { scope, since, only, .. }: &Opening| {
        let is_spared = |own: &OwnPods| own.may_spare(request.resource, request.namespace, request.labels);
        created >= *since && scope.matches_unrepaired(&request) != Match::No && only.as_ref().is_none_or(is_spared)
    };
    let title = resource.title(namespace.as_deref(), &name);
    openings.iter().any(was_open).then(|| AdmittedObject {
        created,
        title,
        kind: resource.kind.clone(),
        namespace,
        name,
    })
}
