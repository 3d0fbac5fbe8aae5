//! What stands in the way of one named object.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::contents::Member;
use super::suspect::{Place, Suspect, Symptom, Target};
use super::{Search, clues};
use crate::cluster::Resource;
use crate::evidence::objects::WorkloadObject;
use crate::judge::{
    Failure, Kind, Labels, Operation, ReferenceName, ReferrerName, Request, ServiceName, WorkloadName, failed_webhook,
    text,
};

/// The conditions that tell of trouble, when they are `True` and when they are `False`.
const BAD_IF_TRUE: [&str; 5] = ["Failure", "Failed", "Error", "Stalled", "Terminating"];
const BAD_IF_FALSE: [&str; 5] = ["Ready", "Available", "Progressing", "PodScheduled", "Established"];

impl Search<'_> {
    pub(super) async fn object(&mut self, kind: &str, name: &str, namespace: Option<&str>) -> anyhow::Result<Symptom> {
        let typed = ReferrerName::kind(kind).map_or(kind.into(), |kind| format!("{}.{}", kind.plural(), kind.group()));
        let Some(resource) = self.discovery.find(&typed).cloned() else {
            return self.unknown_kind(kind);
        };
        let own = resource.is("", "namespaces").then_some(name);
        let namespace = match namespace {
            Some(given) => given.into(),
            None if resource.is("", "services") => self.namespace_of_service(name)?,
            None => self.api.client().default_namespace().to_owned(),
        };
        let within = resource.namespaced.then_some(namespace.as_str());
        let title = resource.title(within, name);
        let object: Option<Value> = match self.api.get(&resource.collection(within), name).await {
            Ok(object) => object,
            Err(error) => {
                let suspects = self.serving(&resource);
                if suspects.is_empty() || matches!(error.code(), Some(401 | 403)) {
                    return Err(error).with_context(|| format!("cannot get {title}"));
                }
                let (notes, failure) = (vec![error.to_string()], Some(Failure::of(&error.to_string())));
                let suspects = suspects.into_iter().map(|it| Suspect { failure, ..it }).collect();
                return Ok(Symptom { suspects, notes, ..Symptom::new(format!("{title} cannot be read")) });
            }
        };
        let member = object.as_ref().map(Member::deserialize).transpose()?;
        let labels = member.as_ref().map(|member| &member.metadata.labels);
        let around = match within {
            Some(namespace) => self.namespace_labels(namespace).await,
            None => labels.filter(|_| own.is_some()).cloned(),
        };
        let place = Place { resource: &resource, namespace: within.or(own), namespace_labels: around.as_ref(), labels };

        let mut symptom = match &member {
            None => {
                let suspects = self.admission(&place.request(Operation::Create), "creating it calls");
                Symptom { suspects, ..Symptom::new(format!("{title} does not exist")) }
            }
            Some(member) if member.is_deleting() => self.left_over(place, &[member]),
            Some(_) => {
                let mut suspects = self.admission(&place.request(Operation::Update), "changing it calls");
                suspects.extend(self.admission(&place.request(Operation::Delete), "deleting it calls"));
                Symptom { suspects, ..Symptom::new(format!("{title} exists, and is not being deleted")) }
            }
        };
        let to_convert = self.serving(&resource).into_iter();
        symptom.suspects.extend(to_convert.map(Suspect::of_some_version));
        if let (true, Some(namespace)) = (resource.is("", "services"), within) {
            let service = ServiceName::new(namespace, name);
            let callers =
                self.loader.evidence.references().filter(|(_, reference)| reference.backend.service == service);
            let suspect =
                |(referrer, own)| Suspect { is_named: true, ..Suspect::new(referrer, own, "it is called by") };
            symptom.suspects.extend(callers.map(suspect));
        }
        let (Some(object), Some(member)) = (&object, &member) else {
            if Kind::find(&resource.group, &resource.kind).is_some() {
                symptom.suspects.push(Suspect::of(Target::Unknown(format!("{title} does not exist")), ""));
            }
            return Ok(symptom);
        };
        match Kind::find(&resource.group, &resource.kind) {
            Some(Kind::Crd) if member.is_deleting() => self.crd_contents(name, &mut symptom).await,
            Some(kind) => {
                let own = self.own(kind, name, "the API server calls the backend of");
                symptom.suspects.extend(own.into_iter().map(|suspect| Suspect { is_named: true, ..suspect }));
            }
            None if own.is_some() && member.is_deleting() => self.namespace_contents(place, &mut symptom).await,
            None if own.is_some() => {
                symptom.suspects.extend(self.of_kind(Kind::ApiService, "deleting it needs", |_| true))
            }
            None if resource.group == "admissionregistration.k8s.io" => {
                symptom.suspects.extend(self.of_policy_object(&resource.kind, name))
            }
            None if resource.is("", "nodes") => symptom.suspects.extend(self.of_draining(name).await),
            None if !member.is_deleting() => {
                symptom.suspects.extend(self.of_pods(place, object));
                symptom.suspects.extend(self.as_backend(place, object).await);
                if let Some(namespace) = within.filter(|_| object["spec"]["template"].is_object()) {
                    let (kind, namespace, name) = (resource.kind.clone(), namespace.into(), name.into());
                    symptom.workload = Some(WorkloadName { kind, namespace, name });
                    symptom.text = with_its_pods(&title, object).unwrap_or(symptom.text);
                }
            }
            None => {}
        }
        let finalizers = object["spec"]["finalizers"].as_array().filter(|_| own.is_some() && member.is_deleting());
        for name in finalizers.into_iter().flatten().filter_map(Value::as_str).filter(|name| *name != "kubernetes") {
            symptom.notes.push(format!("it waits for a controller to take {} from spec.finalizers", text::name(name)));
        }
        self.add_conditions(object, &mut symptom);
        Ok(symptom)
    }

    /// A dead aggregated API takes its kinds out of discovery.
    fn unknown_kind(&self, kind: &str) -> anyhow::Result<Symptom> {
        let is_down = |name: &str| {
            let referrer = self.loader.referrer(&ReferrerName { kind: Kind::ApiService, name: name.into() });
            referrer.is_some_and(|referrer| referrer.live.not_served.is_some())
        };
        let mut suspects = self.of_kind(Kind::ApiService, "it may be served by", is_down);
        if let Some((_, group)) = kind.split_once('.') {
            suspects.retain(|suspect| suspect.subject().is_some_and(|subject| subject.name.ends_with(group)));
        }
        let text = format!("cluster lists no kind \"{}\"", text::name(kind));
        if suspects.is_empty() {
            bail!("the {text}");
        }
        Ok(Symptom { suspects, ..Symptom::new(format!("The {text}")) })
    }

    /// `None` if they are unknown, which leaves a selector open.
    pub(super) async fn namespace_labels(&mut self, name: &str) -> Option<Labels> {
        self.loader.read_namespace_labels(self.api, [name.into()].into()).await;
        self.loader.evidence.namespace_labels.get(name).cloned()
    }

    /// The references whose Service selects this workload.
    async fn as_backend(&self, place: Place<'_>, object: &Value) -> Vec<Suspect> {
        let workload = WorkloadObject::deserialize(object).ok().and_then(|it| it.workload(&place.resource.kind));
        let Some(workload) = workload else { return Vec::new() };
        let references = || self.loader.evidence.references().filter(|(_, it)| it.url.is_none());
        let names = references().map(|(_, it)| &it.backend.service).filter(|name| name.namespace == workload.namespace);
        let mut selecting = BTreeSet::new();
        for name in BTreeSet::from_iter(names) {
            // A role that may not read it would learn nothing of the reference either.
            let service = self.api.service_object(name).await.ok().flatten();
            if service.is_some_and(|it| workload.is_selected_by(&it.service().selector)) {
                selecting.insert(name);
            }
        }
        let served = references().filter(|(_, it)| selecting.contains(&it.backend.service));
        served
            .map(|(of, it)| Suspect { is_named: true, ..Suspect::new(of, it, "it is itself the backend of") })
            .collect()
    }

    /// A workload is admitted, and then stalls because what its controller creates is not.
    fn of_pods(&self, place: Place, object: &Value) -> Vec<Suspect> {
        let Resource { kind, group, plural, .. } = place.resource;
        let workload = WorkloadObject::deserialize(object).ok().and_then(|object| object.workload(kind));
        let (Some(workload), Place { namespace: Some(namespace), namespace_labels, .. }) = (workload, place) else {
            return Vec::new();
        };
        let calls = |resource, lead| {
            self.admission(&Request::for_pod(resource, namespace, &workload.labels, namespace_labels), lead)
        };
        if kind == "Pod" {
            let scheduling = calls("pods/binding", "scheduling it calls").into_iter();
            let scheduling = scheduling.filter(|_| object["spec"]["nodeName"].is_null());
            return scheduling.chain(calls("pods/eviction", "evicting it calls")).collect();
        }
        let create = |group, resource, labels| Request {
            namespace: Some(namespace),
            namespace_labels,
            labels,
            ..Request::new(Operation::Create, group, resource)
        };
        let mut suspects = calls("pods", "creating its pods calls");
        if !workload.names_its_node {
            suspects.extend(calls("pods/binding", "scheduling its pods calls"));
        }
        suspects.extend(match (group.as_str(), plural.as_str()) {
            ("apps", "deployments") => {
                self.admission(&create("apps", "replicasets", Some(&workload.labels)), "creating its ReplicaSet calls")
            }
            ("batch", "cronjobs") => self.admission(&create("batch", "jobs", None), "creating its Jobs calls"),
            _ => Vec::new(),
        });
        suspects
    }

    async fn of_draining(&mut self, node: &str) -> Vec<Suspect> {
        let namespaces = self.loader.read_namespaces_on_node(self.api, node).await;
        let of_namespace = |name: &String| {
            let around = self.loader.evidence.namespace_labels.get(name);
            self.admission(&Request::for_pod("pods/eviction", name, &Labels::new(), around), "draining it calls")
        };
        BTreeSet::from_iter(namespaces.iter().flat_map(of_namespace)).into_iter().collect()
    }

    /// Controllers copy the errors that they meet into the status. Those are evidence, where the rest is inference.
    fn add_conditions(&self, object: &Value, symptom: &mut Symptom) {
        for condition in object["status"]["conditions"].as_array().into_iter().flatten() {
            let field = |name: &str| condition[name].as_str().unwrap_or_default();
            let (kind, message) = (field("type"), field("message"));
            let bad = match field("status") {
                "False" => BAD_IF_FALSE.contains(&kind),
                _ => BAD_IF_TRUE.iter().any(|ending| kind.ends_with(ending)),
            };
            if !bad || message.is_empty() {
                continue;
            }
            for named in clues(message).iter().flat_map(|clue| self.clue(clue).suspects) {
                symptom.add_reported(Suspect { lead: "its status reports a failure of".into(), ..named });
            }
            // It stays as it is until the controller's next try, so it is no cause unless that webhook is broken now.
            symptom.notes.push(text::printable(&match failed_webhook(message) {
                Some(webhook) => {
                    format!("its condition {kind} is from an earlier try, when webhook {webhook} could not be called")
                }
                None => format!("its condition {kind} says: {message}"),
            }));
        }
    }

    /// The references that have this name.
    pub(super) fn references(&self, name: &ReferenceName) -> anyhow::Result<Symptom> {
        let named = self.loader.evidence.references().filter(|(referrer, reference)| name.names(referrer, reference));
        let suspect =
            |(of, it)| Suspect { is_named: true, ..Suspect::new(of, it, "the API server calls the backend of") };
        let suspects = Vec::from_iter(named.map(suspect));
        ensure!(!suspects.is_empty(), "{name} does not exist");
        Ok(Symptom { suspects, ..Symptom::new(format!("You asked about {name}")) })
    }

    /// For a Service that was given without a namespace: that of the context, unless only another's is referenced.
    fn namespace_of_service(&self, name: &str) -> anyhow::Result<String> {
        let (usual, services) = (self.api.client().default_namespace(), self.loader.evidence.references());
        let named = services.map(|(_, reference)| &reference.backend.service).filter(|service| service.name == name);
        let namespaces = BTreeSet::from_iter(named.filter(|it| it.is_possible()).map(|it| it.namespace.as_str()));
        match Vec::from_iter(namespaces)[..] {
            [only] => Ok(only.into()),
            ref several if several.is_empty() || several.contains(&usual) => Ok(usual.into()),
            ref several => {
                bail!("a Service of that name is referenced in {}: choose one with -n", several.join(" and in "))
            }
        }
    }
}

/// "Deployment shop/web has 0 of 3 pods".
fn with_its_pods(title: &str, object: &Value) -> Option<String> {
    let (has, wants) = (object["status"]["replicas"].as_u64().unwrap_or(0), object["spec"]["replicas"].as_u64()?);
    (has < wants).then(|| format!("{title} has {has} of {wants} pod{}", if wants == 1 { "" } else { "s" }))
}
