//! Symptoms, and the references that could be behind them.

use super::Search;
use crate::cluster::Resource;
use crate::judge::*;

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
    /// The notes say that its suspects work, which any broken one belies.
    pub claims_recovery: bool,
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
        let marked = known
            .map(|it| (it.failure, it.is_remote) = (it.failure.or(named.failure), it.is_remote && named.is_remote));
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
    /// It has a `url` or a `matchCondition`, and no error names it. That it cannot be checked leaves no doubt.
    pub is_remote: bool,
    /// How an error says that calling it failed.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Reference(Subject),
    /// Known to be broken, with no Service to diagnose.
    Broken {
        kind: &'static str,
        name: String,
        cause: String,
        step: Step,
    },
    /// A clause on what cannot be checked.
    Unknown(String),
}

impl Suspect {
    pub fn of(target: Target, lead: &str) -> Self {
        Self { target, lead: lead.into(), unsure: None, is_remote: false, failure: None }
    }

    pub fn new(referrer: &Referrer, reference: &Reference, lead: &str) -> Self {
        Self { is_remote: reference.url.is_some(), ..Self::of(Target::Reference(referrer.subject(reference)), lead) }
    }

    pub fn subject(&self) -> Option<&Subject> {
        if let Target::Reference(subject) = &self.target { Some(subject) } else { None }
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
            let scope = referrer.scope(reference)?;
            let suspect = self.webhook(referrer, reference, lead).if_it(scope.matches(request))?;
            let is_conditional = suspect.unsure.is_some() && !scope.conditions.is_empty();
            Some(Suspect { is_remote: suspect.is_remote || is_conditional, ..suspect })
        };
        self.loader.evidence.references().filter_map(suspect).chain(self.policies(request, lead)).collect()
    }

    /// A webhook that points back at the API server is served by an aggregated API, so that is the suspect.
    pub(super) fn webhook(&self, referrer: &Referrer, reference: &Reference, lead: &str) -> Suspect {
        let direct = Suspect::new(referrer, reference, lead);
        let Some(name) = api_behind(reference).filter(|_| !reference.fails_open) else { return direct };
        let api = ReferrerName { kind: Kind::ApiService, name };
        if self.loader.referrer(&api).is_none() && self.loader.failed.is_empty() {
            let command = Program::Kubectl.with(&["edit", &ReferrerName::from(referrer).argument()]);
            let step = Step { purpose: "To remove the webhook, unless that API is to come back", command };
            let cause = format!("it calls the API server itself, for the API of {api}, which is gone");
            return Suspect::of(
                Target::Broken { kind: referrer.kind.name(), name: referrer.name.clone(), cause, step },
                lead,
            );
        }
        let lead = format!("{lead} {}, which is served by", referrer.subject(reference));
        self.own(Kind::ApiService, &api.name, &lead).pop().unwrap_or(direct)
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
fn api_behind(reference: &Reference) -> Option<String> {
    let path = reference.path.as_deref().filter(|_| reference.backend.is_api_server())?;
    let ["", "apis", group, version, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(format!("{version}.{group}"))
}
