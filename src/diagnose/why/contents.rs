//! What a deletion is waiting for: finalizers, and the objects in a namespace or of a CRD.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::json;

use super::Search;
use super::suspect::{Place, Step, Suspect, Symptom};
use crate::cluster::{Api, Error, Page, Resource, nullable};
use crate::evidence::live::FailedRead;
use crate::judge::{Command, Kind, Labels, Operation, Program, Referrer, ReferrerName, Request, text};

/// Of each kind, this many objects are looked at, and a command is printed for this many.
const MOST_READ: u32 = 500;
const MOST_COMMANDS: usize = 5;
const CONCURRENCY: usize = 12;
/// A list that needs a backend may hang.
const LIST_TIME: Duration = Duration::from_secs(10);

/// Any object.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    pub metadata: MemberMeta,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberMeta {
    name: String,
    namespace: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    #[serde(deserialize_with = "nullable")]
    finalizers: Vec<String>,
    deletion_timestamp: Option<Timestamp>,
}

impl Member {
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn kubectl(&self, verb: &str, resource: &Resource, flags: &[&str]) -> Command {
        let namespace = Vec::from_iter(self.metadata.namespace.iter().flat_map(|namespace| ["-n", namespace]));
        let object = format!("{}/{}", resource.full_name(), self.metadata.name);
        Program::Kubectl.with(&[&namespace, &[verb, &object][..], flags].concat())
    }

    /// Removes the finalizers of operators and no others, and fails if the list has changed.
    fn release(&self, resource: &Resource, custom: bool) -> Command {
        let finalizers =
            self.metadata.finalizers.iter().enumerate().rev().filter(|(_, name)| !is_built_in(name, custom));
        let operations = finalizers.flat_map(|(place, name)| {
            let path = format!("/metadata/finalizers/{place}");
            [json!({"op": "test", "path": path, "value": name}), json!({"op": "remove", "path": path})]
        });
        let patch = json!(operations.collect::<Vec<_>>()).to_string();
        self.kubectl("patch", resource, &["--type=json", "-p", &patch])
    }
}

impl Search<'_> {
    pub(super) async fn namespace_contents(&mut self, namespace: Place<'_>, symptom: &mut Symptom) {
        symptom.suspects.extend(self.of_kind(
            Kind::ApiService,
            "deleting its contents needs every API, including that of",
            |_| true,
        ));
        for resource in ["namespaces/status", "namespaces/finalize"] {
            let request = Request { resource, ..namespace.request(Operation::Update) };
            symptom.suspects.extend(self.admission(&request, "finishing its deletion calls"));
        }
        let (api, name) = (self.api, namespace.namespace);
        let resources = self.discovery.all().filter(|resource| resource.namespaced && resource.is_deletable()).cloned();
        let lists = resources.map(async |resource| (members(api, &resource, name).await, resource));
        let lists: Vec<_> = futures::stream::iter(lists).buffered(CONCURRENCY).collect().await;
        self.loader.read_namespace_labels(api, name.into_iter().map(Into::into).collect()).await;
        for (list, resource) in lists {
            symptom.parts.extend(self.listed(&resource, list));
        }
    }

    pub(super) async fn crd_contents(&mut self, crd: &str, symptom: &mut Symptom) {
        let Some(resource) = self.discovery.all().find(|resource| resource.full_name() == crd).cloned() else {
            return symptom
                .suspects
                .extend(self.conversion(crd, "deleting its objects needs the conversion webhook of"));
        };
        let list = members(self.api, &resource, None).await;
        let namespaces = list.iter().flatten().filter_map(|one| one.metadata.namespace.clone()).collect();
        self.loader.read_namespace_labels(self.api, namespaces).await;
        symptom.parts.extend(self.listed(&resource, list));
    }

    /// One symptom for all the objects that are stuck in the same way.
    fn listed(&mut self, resource: &Resource, list: Result<Vec<Member>, Error>) -> Vec<Symptom> {
        let (serving, kinds) = (self.serving(resource), text::name(&resource.full_name()));
        let members = match list {
            Ok(members) => members,
            Err(error) if serving.is_empty() || error.is_forbidden() => {
                self.loader.failed.push(FailedRead { request: format!("list {kinds}"), error });
                return Vec::new();
            }
            Err(error) => {
                let text = format!("its {kinds} cannot be listed");
                return vec![Symptom { suspects: serving, notes: vec![error.to_string()], ..Symptom::new(text) }];
            }
        };
        let mut alike = BTreeMap::<_, (Place, Vec<_>)>::new();
        for member in &members {
            let MemberMeta { namespace, labels, finalizers, .. } = &member.metadata;
            let namespace_labels = namespace.as_ref().and_then(|name| self.loader.evidence.namespace_labels.get(name));
            let place = Place { resource, namespace: namespace.as_deref(), namespace_labels, labels: Some(labels) };
            let key = (member.is_deleting(), finalizers, self.next_request(place, member));
            alike.entry(key).or_insert((place, Vec::new())).1.push(member);
        }
        let symptom = |(place, members): (Place, Vec<&Member>)| {
            let mut symptom = self.left_over(place, &members);
            symptom.suspects.extend(serving.iter().cloned().map(Suspect::of_some_version));
            symptom
        };
        alike.into_values().map(symptom).collect()
    }

    /// The webhooks of the request that would bring the object nearer to its end.
    fn next_request(&self, place: Place, member: &Member) -> Vec<Suspect> {
        match (member.is_deleting(), member.metadata.finalizers.is_empty()) {
            (true, false) => self.admission(&place.request(Operation::Update), "removing a finalizer calls"),
            // A namespace ends with an update, which is looked into with its contents.
            (true, true) if place.resource.is("", "namespaces") => Vec::new(),
            // The API server deletes the objects of a dying CRD straight from its storage.
            _ if self.crd_of(place.resource).is_some_and(|crd| crd.deleting) => Vec::new(),
            _ => self.admission(&place.request(Operation::Delete), "deleting it calls"),
        }
    }

    fn crd_of(&self, resource: &Resource) -> Option<&Referrer> {
        self.loader.referrer(&ReferrerName { kind: Kind::Crd, name: resource.full_name() })
    }

    /// Objects that should be gone. They are alike, and `place` is the first one's.
    pub(super) fn left_over(&self, place: Place, members: &[&Member]) -> Symptom {
        let (resource, first) = (place.resource, members[0]);
        let MemberMeta { name, namespace, finalizers, .. } = &first.metadata;
        let title = resource.title(namespace.as_deref(), name);
        let more = if members.len() > 1 { format!(" (like {} more)", members.len() - 1) } else { String::new() };
        let held_by = finalizers.iter().map(|name| text::name(name)).collect::<Vec<_>>().join(", ");
        let mut symptom = Symptom::new(match (first.is_deleting(), finalizers.len()) {
            (false, _) => format!("{title}{more} is not deleted yet"),
            (true, 0) => format!("{title}{more} is being deleted"),
            (true, 1) => format!("{title}{more} is being deleted, and waits for the finalizer {held_by}"),
            (true, _) => format!("{title}{more} is being deleted, and waits for the finalizers {held_by}"),
        });
        symptom.suspects = self.next_request(place, first);
        let some = members.iter().take(MOST_COMMANDS);
        let custom = self.crd_of(resource).is_some();
        if first.is_deleting() && !finalizers.iter().all(|name| is_built_in(name, custom)) {
            let reason =
                "only the operator that added a finalizer removes it; if the operator is gone, the finalizer stays";
            symptom.notes.push(reason.into());
            let purpose = "If the operator is gone for good, to remove its finalizer and skip its clean-up";
            symptom.steps.extend(some.map(|member| Step { purpose, command: member.release(resource, custom) }));
        } else if first.is_deleting() && resource.namespaced {
            let reason = if finalizers.is_empty() && resource.is("", "pods") {
                "it waits for its node's kubelet to stop it"
            } else {
                "it waits for a Kubernetes controller, usually because something still uses it or depends on it"
            };
            symptom.notes.push(reason.into());
            symptom
                .steps
                .push(Step { purpose: "To see what it waits for", command: first.kubectl("describe", resource, &[]) });
        }
        symptom
    }
}

/// Whether Kubernetes' own controllers remove this finalizer. They do not go missing, and have their reasons.
/// On a custom resource, such as a VolumeSnapshot, one under `kubernetes.io` is an add-on's.
fn is_built_in(finalizer: &str, custom: bool) -> bool {
    let domain = format!(".{}", finalizer.split('/').next().unwrap_or_default());
    matches!(finalizer, "foregroundDeletion" | "orphan" | "customresourcecleanup.apiextensions.k8s.io")
        || (domain.ends_with(".kubernetes.io") && !custom)
}

/// The first page, metadata only.
async fn members(api: &Api, resource: &Resource, namespace: Option<&str>) -> Result<Vec<Member>, Error> {
    let request = resource.collection(namespace).requests().list_metadata(&ListParams::default().limit(MOST_READ))?;
    match api.with_timeout(LIST_TIME).send::<Page<Member>>(request).await {
        // Its CRD went after discovery was read.
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        list => Ok(list?.items),
    }
}
