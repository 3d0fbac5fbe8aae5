//! Calling each backend that the other evidence does not rule out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::{Loader, each};
use crate::cluster::{Api, Error};
use crate::judge::*;

/// How long a backend is given: as long as the API server gives a webhook by default.
pub const PROBE_TIME: Duration = Duration::from_secs(10);
/// How many pods of a Service show their certificate. After a renewal, one of them may still serve the old.
const PODS: usize = 3;

/// References that share one are called once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    Proxied(Option<String>),
    Aggregated(String),
    ExternalName,
}

impl Loader {
    /// Leaves out what the annotation `undangle.dev/ignore` makes needless. Each call has the time that `api` gives.
    pub async fn probe(&mut self, api: &Api) {
        self.probe_only(api, |referrer, _| Check::of(Stage::Probe).any(|check| !referrer.ignore.covers(check))).await;
    }

    pub async fn probe_only(&mut self, api: &Api, wanted: impl Fn(&Referrer, &Reference) -> bool) {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        for (referrer, reference) in self.evidence.references().filter(|(referrer, own)| wanted(referrer, own)) {
            if let Some(call) = self.call_for(referrer, reference) {
                calls.entry((reference.backend.clone(), call)).or_default().push(referrer.subject(reference));
            }
        }
        let mut replies = Vec::new();
        for (((backend, call), callers), reply) in each(calls, async |((to, call), _)| call.make(api, to).await).await {
            if let Some(reply) = self.note(|| format!("call Service {} through the API server", backend.service), reply)
            {
                let needs_handshake = matches!((call, &reply), (Call::Proxied(_), Reply::Answered | Reply::NotFound));
                replies.push((callers, reply, needs_handshake.then_some(backend)));
            }
        }
        let backends: BTreeSet<_> = replies.iter().filter_map(|(.., backend)| backend.clone()).collect();
        let shown = HashMap::<_, _>::from_iter(each(backends, async |to| self.certificates(api, to).await).await);
        for (callers, reply, backend) in replies {
            let probe = Probe { reply, certificates: backend.map(|backend| shown[&backend].clone()) };
            self.evidence.probes.extend(callers.into_iter().map(|subject| (subject, probe.clone())));
        }
    }

    fn call_for(&self, referrer: &Referrer, Reference { backend, path, .. }: &Reference) -> Option<Call> {
        let service = self.evidence.service(&backend.service).present().filter(|_| !backend.is_api_server())?;
        let ready = service.port(backend.port).is_some_and(|port| port.endpoints == Endpoints::Ready);
        match referrer.kind {
            _ if !(ready || service.external) => None,
            Kind::ApiService => referrer.live.not_served.is_none().then(|| Call::Aggregated(referrer.name.clone())),
            _ if service.external => Some(Call::ExternalName),
            _ => Some(Call::Proxied(path.clone())),
        }
    }

    async fn certificates(&self, api: &Api, backend: &Backend) -> Result<Vec<Presented>, NoCertificate> {
        let port = self.evidence.service(&backend.service).present().and_then(|service| service.port(backend.port));
        let servers = api.servers(&backend.service, port.map_or("", |port| &port.name)).await;
        let servers = servers.map_err(|error| NoCertificate::EndpointsUnread(error.to_string()))?;
        let asked = servers.iter().take(PODS).map(|server| api.certificates(&backend.service, server));
        let asked = futures::future::join_all(asked).await;
        let shown: Vec<_> = asked.iter().flatten().cloned().collect();
        if shown.is_empty() {
            return Err(asked.into_iter().find_map(Result::err).unwrap_or(NoCertificate::NoReadyPod));
        }
        Ok(shown)
    }
}

impl Call {
    async fn make(&self, api: &Api, backend: &Backend) -> Result<Reply, Error> {
        match self {
            Self::Proxied(path) => api.probe_service(backend, path.as_deref()).await,
            Self::Aggregated(name) => api.probe_api_service(name).await,
            Self::ExternalName => Ok(Reply::ExternalName),
        }
    }
}
