//! Calling each backend that its facts do not rule out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use super::{Held, Survey, each};
use crate::cluster::{Api, Error, Presented, Reply};
use crate::judge::checks::tls_mismatch::{self, Fault};
use crate::judge::checks::unreachable::{self, Answer};
use crate::judge::{Backend, Check, Endpoints, Finding, Kind, Known, Reference, Referrer, Subject, text};

/// How long a backend is given: as long as the API server gives a webhook by default.
pub const PROBE_TIME: Duration = Duration::from_secs(10);
/// How many pods of a Service show their certificate. After a renewal, one of them may still serve the old.
const PODS: usize = 3;

/// A check that a probe could not make.
#[derive(Clone, Debug)]
pub struct Unchecked {
    pub subject: Subject,
    pub backend: Backend,
    pub check: Check,
    /// A printable clause.
    pub reason: String,
    /// Whether another try would end the same way.
    pub lasting: bool,
}

/// References that share one are called once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    Proxied(Backend, Option<String>),
    Aggregated(String),
}

type Shown = Vec<(String, Presented)>;

#[derive(Default)]
struct Results {
    findings: Vec<Finding>,
    unchecked: Vec<Unchecked>,
}

impl Results {
    fn skip(&mut self, referrer: &Referrer, reference: &Reference, check: Check, reason: &str, lasting: bool) {
        if !referrer.ignore.covers(check) {
            let (subject, backend) = (referrer.subject(reference), reference.backend.clone());
            self.unchecked.push(Unchecked { subject, backend, check, reason: reason.into(), lasting });
        }
    }
}

impl Survey {
    /// Adds `unreachable` and `tls-mismatch` to the findings. Each call has the time that `api` gives a request.
    pub async fn probe(&mut self, api: &Api, now: Timestamp) {
        let referrers = std::mem::take(&mut self.referrers);
        let mut results = Results::default();
        let answered = self.call(api, &referrers, &mut results).await;
        let backends: BTreeSet<_> = answered.iter().map(|(_, reference)| &reference.backend).collect();
        let shown = each(backends, async |backend| self.certificates(api, backend).await).await;
        let shown = HashMap::<_, _>::from_iter(shown);
        for (referrer, reference) in answered {
            let shown = shown[&reference.backend].as_ref().map_err(String::clone);
            match shown.and_then(|shown| mismatch(referrer, reference, shown, now)) {
                Ok(finding) => results.findings.extend(finding),
                Err(reason) => results.skip(referrer, reference, Check::TlsMismatch, &reason, true),
            }
        }
        self.referrers = referrers;
        self.unchecked = results.unchecked;
        self.probed.clear();
        for finding in results.findings {
            self.probed.entry((&finding.subject).into()).or_default().push(finding);
        }
    }

    /// Gives the references that answered, and whose certificate is yet to be checked.
    async fn call<'a>(
        &mut self,
        api: &Api,
        referrers: &'a [Held],
        results: &mut Results,
    ) -> Vec<(&'a Referrer, &'a Reference)> {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        for held in referrers {
            for reference in &held.referrer.references {
                match self.call_for(held, reference) {
                    Ok(Some(call)) => calls.entry(call).or_default().push((&held.referrer, reference)),
                    Ok(None) => {}
                    Err(reason) => results.skip(&held.referrer, reference, Check::Unreachable, reason, true),
                }
            }
        }
        let mut answered = Vec::new();
        for ((call, callers), reply) in each(calls, async |(call, _)| call.make(api).await).await {
            let service = &callers[0].1.backend.service;
            let Some(reply) = self.note(|| format!("call Service {service} through the API server"), reply) else {
                continue;
            };
            let by_hand = self.facts().service(service).present().is_some_and(|service| service.selector.is_empty());
            for (referrer, reference) in callers {
                match &reply {
                    Reply::NoRoute(_) if by_hand => {
                        let reason = "its endpoints are no pods, and the API server's proxy calls only those";
                        results.skip(referrer, reference, Check::Unreachable, reason, true);
                    }
                    Reply::NoRoute(reason) => {
                        let reason = format!("the API server's proxy finds no pod yet ({reason})");
                        results.skip(referrer, reference, Check::Unreachable, &reason, false);
                    }
                    Reply::Backend(Answer::None(reason)) if reason.contains("x509: ") => {
                        results.findings.push(tls_mismatch::refused(referrer, reference, reason));
                    }
                    // Available a moment ago, and not yet among the API server's routes.
                    Reply::Backend(Answer::NotFound) if referrer.kind == Kind::ApiService => {
                        results.skip(referrer, reference, Check::Unreachable, "its API is not served yet", false);
                    }
                    Reply::Backend(answer) => {
                        results.findings.extend(unreachable::check(referrer, reference, answer));
                        let verified = matches!(call, Call::Aggregated(_));
                        if !matches!(answer, Answer::None(_))
                            && !verified
                            && !referrer.ignore.covers(Check::TlsMismatch)
                        {
                            answered.push((referrer, reference));
                        }
                    }
                }
            }
        }
        answered
    }

    /// `None` where another check has the word, and an error where no call is possible.
    fn call_for(&self, held: &Held, reference: &Reference) -> Result<Option<Call>, &'static str> {
        let (referrer, backend) = (&held.referrer, &reference.backend);
        let Known::Present(service) = self.facts().service(&backend.service) else {
            return Ok(None);
        };
        let ready = service.port(backend.port).is_some_and(|port| port.endpoints == Endpoints::Ready);
        let silenced = referrer.ignore.covers(Check::Unreachable) && referrer.ignore.covers(Check::TlsMismatch);
        match referrer.kind {
            _ if silenced || backend.is_api_server() || !(ready || service.external) => Ok(None),
            Kind::ApiService => Ok(held.not_served.is_none().then(|| Call::Aggregated(referrer.name.clone()))),
            _ if service.external => Err("it is an ExternalName, and the API server's proxy calls only pods"),
            _ => Ok(Some(Call::Proxied(backend.clone(), reference.path.clone()))),
        }
    }

    /// The error is a printable clause.
    async fn certificates(&self, api: &Api, backend: &Backend) -> Result<Shown, String> {
        let port = self.facts().service(&backend.service).present().and_then(|service| service.port(backend.port));
        let servers =
            api.servers(&backend.service, port.map_or("", |port| &port.name)).await.map_err(|e| e.to_string())?;
        let asked = servers.into_iter().take(PODS).map(async |server| {
            api.certificates(&backend.service, &server).await.map(|presented| (server.pod, presented))
        });
        let asked = futures::future::join_all(asked).await;
        let shown: Shown = asked.iter().flatten().cloned().collect();
        if shown.is_empty() {
            return Err(asked.into_iter().find_map(Result::err).unwrap_or("it has no ready pod".into()));
        }
        Ok(shown)
    }
}

impl Call {
    async fn make(&self, api: &Api) -> Result<Reply, Error> {
        match self {
            Self::Proxied(backend, path) => api.probe_service(backend, path.as_deref()).await,
            Self::Aggregated(name) => api.probe_api_service(name).await,
        }
    }
}

fn mismatch(
    referrer: &Referrer,
    reference: &Reference,
    shown: &Shown,
    now: Timestamp,
) -> Result<Option<Finding>, String> {
    for (pod, presented) in shown {
        let faults = tls_mismatch::faults(reference, &presented.chain, now);
        let Some(first) = faults.first() else { continue };
        if presented.direct && matches!(first, Fault::OtherNames(_)) && faults.contains(&Fault::OtherAuthority) {
            return Err(format!(
                "no port-forward works, and the address of Pod {} shows a certificate with another name and another \
                 CA, which may be another machine's",
                text::name(pod)
            ));
        }
        return Ok(Some(tls_mismatch::finding(referrer, reference, pod, first)));
    }
    Ok(None)
}
