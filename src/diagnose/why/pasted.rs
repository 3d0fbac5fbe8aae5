//! From the clues in an error to suspects.

use super::clue::Failure;
use super::suspect::{Step, Suspect, Symptom, api_behind};
use super::{Clue, Search};
use crate::judge::{Kind, Program, ReferrerName, text};

impl Search<'_> {
    pub(super) async fn error(&mut self, clues: &[Clue]) -> anyhow::Result<Vec<Symptom>> {
        let mut symptoms = Vec::new();
        for clue in clues {
            let mut symptom = self.clue(clue);
            let stuck: Vec<_> = match clue {
                Clue::TerminatingNamespace(name) => vec![("namespaces", name.clone())],
                Clue::TerminatingCrd => {
                    let referrers = self.loader.evidence.referrers.iter();
                    let deleting = referrers.filter(|referrer| referrer.kind == Kind::Crd && referrer.deleting);
                    deleting.map(|referrer| ("crd", referrer.name.clone())).collect()
                }
                _ => Vec::new(),
            };
            for (kind, name) in stuck {
                symptom.notes.clear();
                symptom.parts.push(self.object(kind, &name, None).await?);
            }
            symptoms.push(symptom);
        }
        Ok(symptoms)
    }

    /// All that can be said of a clue without a request.
    pub(super) fn clue(&self, clue: &Clue) -> Symptom {
        let unavailable = "the request needs";
        let (text, suspects, failure) = match clue {
            Clue::Webhook { name, failure } => return self.failed_webhook(name, *failure),
            Clue::Denied { name } => {
                let notes = vec!["so it works: its message says what it wants changed".into()];
                return Symptom { notes, ..Symptom::new(format!("{} answered, and refused", text::name(name))) };
            }
            Clue::Guarded(check) => {
                let text = format!("undangle refused a write that would have left a reference dangling ({check})");
                let notes = vec!["so nothing was changed: do as its message says, and try again".into()];
                return Symptom { notes, ..Symptom::new(text) };
            }
            Clue::Fenced(crd) => {
                let suspects = self.own(Kind::Crd, crd, "storing it would need the conversion webhook of");
                ("undangle refused a custom resource".into(), suspects, Failure::NotReady)
            }
            Clue::Conversion { group, kind, failure } => {
                let resource = self.discovery.all().find(|resource| resource.group == *group && resource.kind == *kind);
                let lead = "that calls the conversion webhook of";
                let suspects = resource.map(|resource| self.own(Kind::Crd, &resource.full_name(), lead));
                let text = format!("Converting a {} of {} failed", text::name(kind), text::name(group));
                (text, suspects.unwrap_or_default(), *failure)
            }
            Clue::Api { group, version } => {
                let serves = |name: &str| {
                    let (its_version, its_group) = name.split_once('.').unwrap_or_default();
                    its_group == group && version.as_deref().is_none_or(|version| version == its_version)
                };
                let suspects = self.of_kind(Kind::ApiService, "it is served by", serves);
                (format!("The API {} was unavailable", text::name(group)), suspects, Failure::NotReady)
            }
            Clue::SomeApi => {
                let suspects = maybe(self.of_kind(Kind::ApiService, unavailable, |_| true), "which API was asked");
                ("An API was unavailable".into(), suspects, Failure::Other)
            }
            Clue::SomeConversion => {
                let crds = self.loader.evidence.referrers.iter().filter(|referrer| referrer.kind == Kind::Crd);
                let suspects = crds.flat_map(|referrer| self.conversion(&referrer.name, unavailable)).collect();
                (
                    "The API server could not fill a cache".into(),
                    maybe(suspects, "which kind was asked for"),
                    Failure::Other,
                )
            }
            Clue::Service(name) => {
                let naming =
                    self.loader.evidence.references().filter(|(_, reference)| reference.backend.service.name == *name);
                let suspects = naming.map(|(referrer, own)| Suspect::new(referrer, own, "it is called by")).collect();
                (format!("A Service {} had no endpoints", text::name(name)), suspects, Failure::NotReady)
            }
            Clue::TerminatingNamespace(_) | Clue::TerminatingCrd => {
                let notes = vec!["no CRD is being deleted now: try again".into()];
                return Symptom { notes, ..Symptom::new("The request met a deletion that had not finished") };
            }
        };
        now_working(text, suspects, failure)
    }

    fn failed_webhook(&self, name: &str, failure: Failure) -> Symptom {
        let text = format!("Calling webhook {} failed", text::name(name));
        let named =
            self.loader.evidence.references().filter(|(_, reference)| reference.webhook.as_deref() == Some(name));
        let (open, closed): (Vec<_>, Vec<_>) = named.partition(|(_, reference)| reference.fails_open);
        for (referrer, reference) in &closed {
            let api = api_behind(reference).map(|name| ReferrerName { kind: Kind::ApiService, name });
            if let Some(api) = api.filter(|api| self.loader.referrer(api).is_none()) {
                let notes = vec![format!("it calls the API server itself, for the API of {api}, which is gone")];
                let command = Program::Kubectl.with(&["edit", &ReferrerName::from(*referrer).argument()]);
                let steps = vec![Step { purpose: "To remove the webhook, unless that API is to come back", command }];
                return Symptom { notes, steps, ..Symptom::new(text) };
            }
        }
        let suspects: Vec<_> =
            closed.into_iter().map(|(referrer, own)| self.webhook(referrer, own, "that is")).collect();
        let by_url = self.loader.evidence.referrers.iter().find(|referrer| referrer.scopes.contains_key(name));
        match (&suspects[..], &open[..], by_url) {
            ([], [_, ..], _) => {
                let notes = vec!["its failurePolicy is Ignore now, so it fails no request".into()];
                Symptom { notes, ..Symptom::new(text) }
            }
            ([], [], Some(referrer)) => {
                let referrer = ReferrerName::from(referrer);
                let notes = vec![format!("it belongs to {referrer} and calls a URL, which undangle does not judge")];
                let command = Program::Kubectl.with(&["get", &referrer.argument(), "-o", "yaml"]);
                Symptom { notes, steps: vec![Step { purpose: "To see the URL", command }], ..Symptom::new(text) }
            }
            _ => now_working(text, suspects, failure),
        }
    }
}

fn maybe(suspects: Vec<Suspect>, depends_on: &str) -> Vec<Suspect> {
    suspects.into_iter().map(|suspect| Suspect { unsure: Some(depends_on.into()), ..suspect }).collect()
}

/// With the words for the case that the suspects turn out to work, as they do after an error that has passed.
fn now_working(text: String, suspects: Vec<Suspect>, failure: Failure) -> Symptom {
    let Some(first) = suspects.first() else {
        let gone =
            "no reference in this cluster fits it: it has been removed since, or the error is of another cluster";
        return Symptom { notes: vec![gone.into()], ..Symptom::new(text) };
    };
    let then = match failure {
        Failure::NotReady => "it was not ready then: try again",
        Failure::Certificate => "its certificate was not trusted then, as while a CA is being injected or renewed",
        Failure::Timeout => "it timed out then: it may be overloaded, or a firewall may cut off some of its pods",
        Failure::Path => "it answered 404 then: compare the path in the reference with those that it serves",
        Failure::Headless => "but this API server cannot call a headless Service: give the Service a cluster IP",
        Failure::ExternalName => "but this API server cannot call an ExternalName Service: use a `url` in its place",
        Failure::Other => "try again",
    };
    let command = Program::Undangle.with(&["wait", &ReferrerName::from(&first.subject).argument()]);
    let step =
        (failure == Failure::NotReady).then_some(Step { purpose: "To have a script wait until it answers", command });
    let notes = vec![format!("nothing is found wrong with its backend now; {then}")];
    let of_certificate = failure == Failure::Certificate;
    Symptom {
        suspects,
        notes,
        steps: step.into_iter().collect(),
        of_certificate,
        claims_recovery: true,
        ..Symptom::new(text)
    }
}
