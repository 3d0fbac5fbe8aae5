//! Symptoms, and the references that could be behind them.

use super::Search;
use crate::cluster::Resource;
use crate::judge::*;

/// Something that is stuck or failing. All its texts are printable.
#[derive(Clone, Debug, Default)]
pub struct Symptom {
    pub text: String,
    /// The cause that a pasted error gives away. It is shown whatever the cluster is like now.
    pub cause: Option<&'static Cause>,
    /// The request itself is at fault, as its notes say.
    pub blames_the_request: bool,
    /// A clause on why the answer is incomplete, if no suspect explains it.
    pub unplaced: Option<String>,
    pub suspects: Vec<Suspect>,
    pub parts: Vec<Symptom>,
    /// What explains it if no suspect does.
    pub notes: Vec<String>,
    /// What to do in that case.
    pub steps: Vec<Step>,
    /// The notes say that its suspects work, which any broken one belies.
    pub claims_recovery: bool,
    /// Set if the user asked about an object that makes pods.
    pub workload: Option<WorkloadName>,
}

impl Symptom {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// For a suspect that an error names. If the request surely reaches it anyway, only the error is new.
    pub(super) fn add_reported(&mut self, named: Suspect) {
        if !self.mark(&named) {
            self.suspects.push(named);
        }
    }

    fn mark(&mut self, named: &Suspect) -> bool {
        let known = self.suspects.iter_mut().find(|it| it.target == named.target && it.unsure.is_none());
        let marked = known.map(|it| it.failure = it.failure.or(named.failure));
        marked.is_some() || self.parts.iter_mut().any(|part| part.mark(named))
    }

    /// Its own, and those of its parts.
    pub fn all_suspects(&self) -> Vec<&Suspect> {
        self.suspects.iter().chain(self.parts.iter().flat_map(Self::all_suspects)).collect()
    }
}

/// Something that a request reaches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    pub target: Target,
    /// Words that lead up to the target: "deleting it calls".
    pub lead: String,
    /// A noun for what decides whether the request reaches it, where that is not known.
    pub unsure: Option<String>,
    /// The user asked about this very reference, and not about a request that reaches it.
    pub is_named: bool,
    /// How an error says that calling it failed.
    pub failure: Option<Failure>,
    /// The error names no backend, so only a fault of the kind in `failure` can explain it.
    pub needs_that_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Reference(Subject),
    /// A clause on what cannot be checked.
    Unknown(String),
}

impl Suspect {
    pub fn of(target: Target, lead: &str) -> Self {
        Self { target, lead: lead.into(), unsure: None, is_named: false, failure: None, needs_that_failure: false }
    }

    pub fn new(referrer: &Referrer, reference: &Reference, lead: &str) -> Self {
        Self::of(Target::Reference(referrer.subject(reference)), lead)
    }

    pub fn subject(&self) -> Option<&Subject> {
        if let Target::Reference(subject) = &self.target { Some(subject) } else { None }
    }

    pub(super) fn is_explained_by(&self, cause: &Finding) -> bool {
        match self.failure.filter(|_| self.needs_that_failure) {
            Some(Failure::Certificate) => cause.part == Part::Certificate,
            Some(_) => cause.is_of_control_plane,
            None => true,
        }
    }

    pub(super) fn if_it(self, matches: Match) -> Option<Self> {
        match matches {
            Match::No => None,
            Match::Unsure(what) => Some(Self { unsure: Some(what), ..self }),
            Match::Yes => Some(self),
        }
    }

    /// For a conversion that one version of an object was read without, and that another would need.
    pub fn of_some_version(self) -> Self {
        let is_crd = self.subject().is_some_and(|subject| subject.kind == Kind::Crd);
        Self { unsure: is_crd.then(|| "the version that is asked for".into()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// The webhooks and policies that could fail the request, or hold it up.
    pub(super) fn admission(&self, request: &Request, lead: &str) -> Vec<Suspect> {
        let suspect = |(referrer, reference): (&Referrer, &Reference)| {
            self.webhook(referrer, reference, lead).if_it(referrer.scope(reference)?.matches(request))
        };
        self.loader.evidence.references().filter_map(suspect).chain(self.policies(request, lead)).collect()
    }

    /// A webhook that points back at the API server is served by an aggregated API. If that is down, it is the suspect.
    pub(super) fn webhook(&self, referrer: &Referrer, reference: &Reference, lead: &str) -> Suspect {
        let api = reference.aggregated_api().filter(|_| !reference.fails_open);
        let api = api.and_then(|name| self.loader.referrer(&ReferrerName { kind: Kind::ApiService, name }));
        match api.filter(|api| api.live.not_served.is_some()).and_then(|api| Some((api, api.references.first()?))) {
            Some((api, own)) => {
                Suspect::new(api, own, &format!("{lead} {}, which is served by", referrer.subject(reference)))
            }
            None => Suspect::new(referrer, reference, lead),
        }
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
