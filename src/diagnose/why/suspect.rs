//! Symptoms, and the references that could be behind them.

use super::Search;
use super::discovery::Resource;
use crate::judge::{Command, Kind, Labels, Match, Operation, Reference, Referrer, ReferrerName, Request, Subject};

/// Something that is stuck or failing. All its texts are printable.
#[derive(Clone, Debug, Default)]
pub struct Symptom {
    pub text: String,
    pub suspects: Vec<Suspect>,
    pub parts: Vec<Symptom>,
    /// What explains it if no suspect does.
    pub notes: Vec<String>,
    /// What to do in that case.
    pub steps: Vec<Step>,
    /// Only a look at the backend's certificate can clear its suspects.
    pub of_certificate: bool,
    /// The notes say that its suspects work, which any broken one belies.
    pub claims_recovery: bool,
}

impl Symptom {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Its own, and those of its parts.
    pub fn all_suspects(&self) -> Vec<&Suspect> {
        self.suspects.iter().chain(self.parts.iter().flat_map(Self::all_suspects)).collect()
    }

    pub fn is_sure_of(&self, subject: &Subject) -> bool {
        self.all_suspects().iter().any(|suspect| suspect.subject == *subject && suspect.unsure.is_none())
    }
}

/// A reference that a request reaches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    pub subject: Subject,
    /// Words that lead up to the subject: "deleting it calls".
    pub lead: String,
    /// A noun for what decides whether the request reaches it, where that is not known.
    pub unsure: Option<String>,
}

impl Suspect {
    pub fn new(referrer: &Referrer, reference: &Reference, lead: &str) -> Self {
        Self { subject: referrer.subject(reference), lead: lead.into(), unsure: None }
    }

    /// For a conversion that one version of an object was read without, and that another would need.
    pub fn of_some_version(self) -> Self {
        Self { unsure: (self.subject.kind == Kind::Crd).then(|| "the version that is asked for".into()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub purpose: &'static str,
    pub command: Command,
}

/// An object as the selectors of webhooks see it. `None` labels are unknown.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub resource: &'a Resource,
    pub namespace: Option<&'a str>,
    pub namespace_labels: Option<&'a Labels>,
    pub labels: Option<&'a Labels>,
}

impl<'a> Place<'a> {
    pub fn request(&self, operation: Operation) -> Request<'a> {
        let Self { resource, namespace, namespace_labels, labels } = *self;
        let (group, version, other_versions) = (&resource.group, &resource.version, &resource.other_versions);
        let resource = &resource.plural;
        Request { operation, group, version, other_versions, resource, namespace, namespace_labels, labels }
    }
}

impl Search<'_> {
    /// The webhooks whose failure would fail the request.
    pub(super) fn webhooks(&self, request: &Request, lead: &str) -> Vec<Suspect> {
        let suspect = |(referrer, reference): (&Referrer, &Reference)| {
            let scope = referrer.scopes.get(reference.webhook.as_ref().filter(|_| !reference.fails_open)?)?;
            let unsure = match scope.matches(request) {
                Match::No => return None,
                Match::Unsure(what) => Some(what),
                Match::Yes => None,
            };
            Some(Suspect { unsure, ..self.webhook(referrer, reference, lead) })
        };
        self.loader.evidence.references().filter_map(suspect).collect()
    }

    /// A webhook that points back at the API server is served by an aggregated API, so that is the suspect.
    pub(super) fn webhook(&self, referrer: &Referrer, reference: &Reference, lead: &str) -> Suspect {
        let direct = Suspect::new(referrer, reference, lead);
        let Some(api) = api_behind(reference) else { return direct };
        let lead = format!("{lead} {}, which is served by", direct.subject);
        self.own(Kind::ApiService, &api, &lead).pop().unwrap_or(direct)
    }

    /// The references of one referring object.
    pub(super) fn own(&self, kind: Kind, name: &str, lead: &str) -> Vec<Suspect> {
        let referrer = self.loader.referrer(&ReferrerName { kind, name: name.into() });
        referrer
            .iter()
            .flat_map(|referrer| referrer.references.iter().map(|own| Suspect::new(referrer, own, lead)))
            .collect()
    }

    /// What serves a resource besides the API server: its conversion webhook, or its aggregated API.
    pub(super) fn serving(&self, resource: &Resource) -> Vec<Suspect> {
        let mut suspects = self.conversion(&resource.full_name(), "reading it needs the conversion webhook of");
        let api = format!("{}.{}", resource.version, resource.group);
        suspects.extend(self.own(Kind::ApiService, &api, "it is served by"));
        suspects
    }

    /// With one version, a CRD's conversion webhook is never called.
    pub(super) fn conversion(&self, crd: &str, lead: &str) -> Vec<Suspect> {
        let referrer = self.loader.referrer(&ReferrerName { kind: Kind::Crd, name: crd.into() });
        let converts = referrer.and_then(|referrer| referrer.defines.as_ref()).is_some_and(|defined| defined.converts);
        if converts { self.own(Kind::Crd, crd, lead) } else { Vec::new() }
    }

    /// The references of every referring object of a kind whose name passes.
    pub(super) fn of_kind(&self, kind: Kind, lead: &str, passes: impl Fn(&str) -> bool) -> Vec<Suspect> {
        let wanted = |(referrer, _): &(&Referrer, &Reference)| referrer.kind == kind && passes(&referrer.name);
        self.loader
            .evidence
            .references()
            .filter(wanted)
            .map(|(referrer, reference)| Suspect::new(referrer, reference, lead))
            .collect()
    }
}

/// The name of the APIService that serves a webhook which points back at the API server.
pub fn api_behind(reference: &Reference) -> Option<String> {
    let path = reference.path.as_deref().filter(|_| reference.backend.is_api_server())?;
    let ["", "apis", group, version, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(format!("{version}.{group}"))
}
