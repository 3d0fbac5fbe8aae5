//! From the clues in an error to suspects.

use std::collections::BTreeSet;

use anyhow::ensure;

use super::clue::{PastedCall, flatten, is_placeholder};
use super::{Clue, Search, Step, Suspect, Symptom, Target, policies};
use crate::cluster::Resource;
use crate::judge::*;

impl Search<'_> {
    pub(super) async fn error(&mut self, clues: &[Clue]) -> anyhow::Result<Vec<Symptom>> {
        let mut symptoms = Vec::new();
        for clue in clues {
            let mut symptom = self.clue(clue);
            let is_of_control_plane = clue.call().is_some_and(|call| call.failure == Failure::ControlPlane);
            if is_of_control_plane && symptom.suspects.is_empty() {
                symptom.suspects = self.with_failure(Failure::ControlPlane, "which backend was called");
            }
            ensure!(
                !(matches!(clue, Clue::Fragment { .. } | Clue::Condition(_)) && symptom.suspects.is_empty())
                    || is_of_control_plane,
                "the text holds no error of a webhook, a conversion or an aggregated API, and no name of a webhook or \
                 its Service; try `undangle why KIND/NAME`, or `undangle scan`"
            );
            symptom.cause = clue.call().and_then(|call| call.cause);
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
        let (text, suspects) = match clue {
            Clue::Webhook { name, call, failed_open } => {
                let is_it = |it: &Reference| match is_placeholder(name) {
                    true => it.webhook.is_some() && call.url.as_ref().is_some_and(|url| url.backend == it.backend),
                    false => it.webhook.as_ref() == Some(name),
                };
                let named = self.loader.evidence.references().filter(|(_, it)| is_it(it));
                let mut suspects = self.called(named.collect(), call, "that is");
                suspects.iter_mut().for_each(|suspect| suspect.is_named = *failed_open);
                (format!("Calling webhook {} failed", text::name(name)), suspects)
            }
            Clue::Placeholder(crd) => return placeholder(crd.as_deref()),
            Clue::Handshake { is_refused: true, .. } => {
                let suspects = self.with_failure(Failure::Certificate, "which backend wrote that line");
                ("A backend's log says that a caller refused its certificate (tls-mismatch)".into(), suspects)
            }
            Clue::Handshake { is_refused: false, .. } => {
                ("A backend's log says that a TLS handshake was not finished".into(), Vec::new())
            }
            Clue::SlowRead { group, name } => {
                let is_it = |it: &&Resource| {
                    group.as_ref().is_none_or(|group| it.group == *group) && [&it.plural, &it.kind].contains(&name)
                };
                let serving = self.discovery.all().filter(is_it).flat_map(|resource| self.serving(resource));
                let suspects = serving.map(|it| Suspect { failure: Some(Failure::Timeout), ..it });
                (format!("Reading {} timed out", text::name(name)), suspects.collect())
            }
            Clue::Condition(expression) => ("A matchCondition failed".into(), self.with_condition(expression)),
            Clue::Policy { kind, name, binding } => return self.broken_policy(*kind, name, binding.as_deref()),
            Clue::PolicyError(kind, name) => return policies::with_an_error(*kind, name),
            Clue::Denied { name } => {
                let notes = vec!["so it is working, and its message says what to change in the request".into()];
                return Symptom { notes, ..Symptom::new(format!("{} answered, and refused", text::name(name))) };
            }
            Clue::Unknown => {
                let unplaced = Some("undangle does not know that error".into());
                return Symptom { unplaced, ..Symptom::new("The text holds another error too") };
            }
            Clue::Guarded(check) => {
                let text = format!("undangle refused a write that would have left a reference dangling ({check})");
                let notes = vec!["so nothing was changed: do as its message says, and try again".into()];
                return Symptom { notes, ..Symptom::new(text) };
            }
            Clue::Fenced(crd) => {
                let suspects = self.own(Kind::Crd, crd, "storing it would need the conversion webhook of");
                ("undangle refused a custom resource".into(), suspects)
            }
            Clue::Conversion { group, kind, call } => {
                let is_it = |own: &str| own == kind || kind.strip_suffix("List") == Some(own);
                let resource = self.discovery.all().find(|resource| resource.group == *group && is_it(&resource.kind));
                let crd = resource.map(|resource| ReferrerName { kind: Kind::Crd, name: resource.full_name() });
                let own = self.loader.evidence.references().filter(|(of, _)| crd == Some((*of).into()));
                let text = format!("Converting a {} of {} failed", text::name(kind), text::name(group));
                (text, self.called(own.collect(), call, "that calls the conversion webhook of"))
            }
            Clue::Api { group, version, call } => {
                let failure = call.as_ref().map(|call| call.failure);
                let suspects = self.apis(group, version.as_deref()).into_iter().map(|it| Suspect { failure, ..it });
                (format!("The API {} was unavailable", text::name(group)), suspects.collect())
            }
            Clue::NoKind { group, kind } => return self.no_kind(group, kind),
            Clue::SomeApi => {
                let suspects = self.of_kind(Kind::ApiService, unavailable, |_| true);
                ("An API was unavailable".into(), maybe(suspects, "which API was asked"))
            }
            Clue::SomeConversion(Some(call @ PastedCall { url: Some(url), .. })) => {
                let own = self
                    .loader
                    .evidence
                    .references()
                    .filter(|(of, it)| of.kind == Kind::Crd && it.backend == url.backend);
                ("A conversion failed".into(), self.called(own.collect(), call, "its URL is that of"))
            }
            Clue::SomeConversion(call) => {
                let text = match call {
                    Some(_) => "A conversion failed",
                    None => "The API server could not fill its cache for some kind of object",
                };
                (text.into(), maybe(self.conversions(unavailable), "which kind was asked for"))
            }
            Clue::SlowRequest => {
                let webhooks = self.loader.evidence.references().filter(|(_, it)| it.webhook.is_some());
                let suspects = webhooks.map(|(referrer, own)| Suspect::new(referrer, own, "it may have waited for"));
                let suspects = suspects.chain(self.conversions("it may have waited for the conversion webhook of"));
                ("A request timed out".into(), maybe(suspects.collect(), "what was asked for"))
            }
            Clue::Fragment { words, call } => {
                let suspects = self.named_in(words, Some(call.failure).filter(|it| *it != Failure::Other));
                ("The text is only a part of an error".into(), suspects)
            }
            Clue::TerminatingNamespace(_) | Clue::TerminatingCrd => {
                let notes = vec!["no CRD is being deleted now: try again".into()];
                return Symptom { notes, ..Symptom::new("The request failed because a deletion had not finished") };
            }
        };
        Symptom { unplaced: unplaced(clue, &suspects), ..self.if_sound(text, suspects) }
    }

    fn conversions(&self, lead: &str) -> Vec<Suspect> {
        let crds = self.loader.evidence.referrers.iter().filter(|referrer| referrer.kind == Kind::Crd);
        crds.flat_map(|referrer| self.conversion(&referrer.name, lead)).collect()
    }

    /// For an error that names no backend: each one is to blame that has a fault of this kind.
    fn with_failure(&self, failure: Failure, depends_on: &str) -> Vec<Suspect> {
        let suspect = |(referrer, reference)| Suspect {
            failure: Some(failure),
            needs_that_failure: true,
            is_named: true,
            ..Suspect::new(referrer, reference, "that fits")
        };
        maybe(self.loader.evidence.references().map(suspect).collect(), depends_on)
    }

    /// Names are unique only within one configuration, so the error's URL decides among the `named`.
    fn called(&self, mut named: Vec<(&Referrer, &Reference)>, call: &PastedCall, lead: &str) -> Vec<Suspect> {
        let same_host = |it: &Reference| call.url.as_ref().is_none_or(|url| url.backend == it.backend);
        let same_path = |it: &Reference| {
            let path = it.path.as_deref().unwrap_or_default().trim_end_matches('/');
            call.url.as_ref().is_none_or(|url| url.path == path)
        };
        for fits in [&same_host as &dyn Fn(&Reference) -> bool, &same_path, &|it| !it.fails_open] {
            if named.iter().any(|(_, it)| fits(it)) {
                named.retain(|(_, it)| fits(it));
            }
        }
        // An error about another URL is from before the reference changed, and proves nothing now.
        let suspect = |(referrer, it): (&Referrer, &Reference)| Suspect {
            failure: (same_host(it) && same_path(it)).then_some(call.failure),
            ..self.webhook(referrer, it, lead)
        };
        named.into_iter().map(suspect).collect()
    }

    fn with_condition(&self, expression: &str) -> Vec<Suspect> {
        let suspect = |(referrer, reference): (&Referrer, &Reference)| {
            let mut conditions = referrer.scope(reference)?.conditions.iter();
            let name = text::name(&conditions.find(|it| flatten(&it.expression).trim() == expression.trim())?.name);
            let subject = referrer.subject(reference);
            let unknown = format!("it is the matchCondition {name} of {subject}, and undangle does not evaluate CEL");
            Some(Suspect::of(Target::Unknown(unknown), ""))
        };
        self.loader.evidence.references().filter_map(suspect).collect()
    }

    fn apis(&self, group: &str, version: Option<&str>) -> Vec<Suspect> {
        let serves = |name: &str| {
            let (its_version, its_group) = name.split_once('.').unwrap_or_default();
            its_group == group && version.is_none_or(|version| version == its_version)
        };
        self.of_kind(Kind::ApiService, "it is served by", serves)
    }

    fn no_kind(&self, group: &str, kind: &str) -> Symptom {
        let note = match self.discovery.all().find(|resource| resource.group == group && resource.kind == kind) {
            Some(found) => {
                let versions =
                    text::name(&[std::slice::from_ref(&found.version), &found.other_versions].concat().join(", "));
                format!("it is served now, in {versions}: check the apiVersion, and try again")
            }
            None => "no CRD or working APIService serves it: install what defines it first".into(),
        };
        let text = format!("The client found no kind {} in the group \"{}\"", text::name(kind), text::name(group));
        Symptom { suspects: self.apis(group, None), notes: vec![note], claims_recovery: true, ..Symptom::new(text) }
    }

    /// The webhooks that are named, or else the references to a Service that is.
    fn named_in(&self, words: &BTreeSet<String>, failure: Option<Failure>) -> Vec<Suspect> {
        let find = |lead, is_named: &dyn Fn(&Reference) -> bool| {
            let named = self.loader.evidence.references().filter(|(_, it)| is_named(it));
            let suspect = |(referrer, it)| Suspect { failure, ..self.webhook(referrer, it, lead) };
            Some(Vec::from_iter(named.map(suspect))).filter(|suspects| !suspects.is_empty())
        };
        let lead = "it names the Service of";
        let api_services = self.of_kind(Kind::ApiService, "it names", |name| words.contains(name));
        find("it names", &|it| it.webhook.as_ref().is_some_and(|name| words.contains(name)))
            .or(Some(api_services).filter(|suspects| !suspects.is_empty()))
            .or_else(|| {
                find(lead, &|it| {
                    words.contains(&it.backend.service.key()) || words.contains(&it.backend.service.host())
                })
            })
            .or_else(|| find(lead, &|it| words.contains(&it.backend.service.name)))
            .unwrap_or_default()
    }

    /// With the words for the case that the suspects turn out to work, as they do after an error that has passed.
    fn if_sound(&self, text: String, suspects: Vec<Suspect>) -> Symptom {
        let Some(first) = suspects.first().filter(|first| first.unsure.is_none()) else {
            return Symptom { suspects, ..Symptom::new(text) };
        };
        let reference =
            |subject: &Subject| self.loader.referrer(&subject.into())?.reference(subject.webhook.as_deref());
        let note = match first.failure {
            _ if first.subject().and_then(reference).is_some_and(|it| it.fails_open) => {
                "its failurePolicy is Ignore now, and it does not hang, so it does not block or delay requests"
            }
            Some(Failure::NotReady) => "nothing is found wrong with its backend now; it was not ready then: try again",
            Some(Failure::Refused) => {
                "nothing is found wrong with its backend now; it was not ready then, or its cluster IP was not routed \
                 yet: try again"
            }
            Some(Failure::DialTimeout) => {
                "no connection could be made, as when a firewall drops the packets or the cluster IP is not routed; \
                 this API server's calls work now, so the error is old, or is from another API server"
            }
            Some(Failure::ControlPlane | Failure::Connection) => {
                "this API server's calls to it work now, so the error is old, or is from another API server"
            }
            Some(Failure::Certificate) => {
                "nothing is found wrong with its backend now; its certificate was not trusted then, as while a CA is \
                 being injected or renewed"
            }
            Some(Failure::Timeout | Failure::HangUp | Failure::Status | Failure::Other) => {
                "this API server's calls to it work now, so the error is old, or is from another API server, or only \
                 that request fails: try again, and read the backend's logs if it does"
            }
            _ => "nothing is found wrong with its backend now; try again",
        };
        let wait = |subject: &Subject| Step {
            purpose: "To have a script wait until it answers",
            command: Program::Undangle.with(&["wait", &ReferrerName::from(subject).argument()]),
        };
        let steps = Vec::from_iter(
            first.subject().filter(|_| matches!(first.failure, Some(Failure::NotReady | Failure::Refused))).map(wait),
        );
        Symptom { suspects, notes: vec![note.into()], steps, claims_recovery: true, ..Symptom::new(text) }
    }
}

/// Why the answer is incomplete if none of the `suspects` is broken. `None` if that shows that the error has passed.
fn unplaced(clue: &Clue, suspects: &[Suspect]) -> Option<String> {
    let reason = match clue {
        Clue::Webhook { name, .. } if suspects.is_empty() && is_placeholder(name) => {
            "neither the webhook's name nor its URL is one of this cluster; paste the error with one of them as it was"
        }
        Clue::Webhook { name, .. } if suspects.is_empty() && name.ends_with(".static.k8s.io") => {
            "that webhook is in no API object; by its name it is a static one, from the API server's own files"
        }
        Clue::Webhook { .. } if suspects.is_empty() => {
            "that webhook is in no API object of this cluster: it has been removed since, or the error is of another \
             cluster, or it is perhaps a static webhook in the API server's own files, or the provider's own"
        }
        Clue::Handshake { is_refused: true, .. } => {
            "no tls-mismatch was found now: the line is old, or the caller was not the API server"
        }
        Clue::Handshake { call, .. } if call.cause.is_some() => {
            "the line does not say who called, or which backend wrote it"
        }
        Clue::Handshake { .. } => {
            "the line does not say who called; TCP probes and the API server's spare connections leave such lines, and \
             do no harm"
        }
        Clue::Fragment { .. } if suspects.is_empty() => "the text names no backend, and none fails in that way now",
        Clue::SlowRead { .. } if suspects.is_empty() => {
            "no conversion webhook or APIService serves that kind here, so undangle cannot tell why it timed out"
        }
        _ if suspects.is_empty() => {
            "no reference in this cluster fits the error: it has been removed since, or the error is of another cluster"
        }
        _ if suspects.iter().all(|it| it.unsure.is_some()) => {
            "the error does not say what failed, and none of the references that could cause it is broken now"
        }
        Clue::Webhook { call, .. } | Clue::Conversion { call, .. } if call.failure == Failure::Other => {
            "undangle does not know how the error ends, and finds no fault that would explain it"
        }
        _ => return None,
    };
    Some(reason.into())
}

fn placeholder(crd: Option<&str>) -> Symptom {
    let crd = crd.map_or("a CRD".into(), |name| format!("{} {}", Kind::Crd, text::name(name)));
    let notes = vec![
        "the manifest has a placeholder there, which may no longer be written once the CRD is Established".into(),
        "Remove the line with the caBundle, usually `caBundle: Cg==`, from the manifest's spec.conversion, and apply it \
         again. A CA injector needs no placeholder, and `undangle lint` finds any others."
            .into(),
    ];
    let text = format!("Kubernetes refused {crd}, because the caBundle of its conversion is no certificate");
    Symptom { notes, blames_the_request: true, ..Symptom::new(text) }
}

fn maybe(suspects: Vec<Suspect>, depends_on: &str) -> Vec<Suspect> {
    suspects.into_iter().map(|suspect| Suspect { unsure: Some(depends_on.into()), ..suspect }).collect()
}
