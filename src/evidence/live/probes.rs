//! Calling each backend that the other evidence does not rule out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};

use super::calls::Progress;
use super::{Calls, FailedRead, Loader, each};
use crate::cluster::{Api, Error, ProbeKind, Server};
use crate::evidence::objects::WorkloadObject;
use crate::judge::*;

/// How long a backend is given: as long as the API server gives a webhook by default.
pub(super) const PROBE_TIME: Duration = Duration::from_secs(10);

/// The probes of one backend, each with the references that share it.
pub(super) struct Probed {
    service: ServiceName,
    callers: Vec<Vec<Subject>>,
    probes: Result<Vec<Probe>, Error>,
}

/// References that share one are called once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    Proxied(Option<String>, ProbeKind),
    Aggregated { name: String, verifies: bool },
    Impossible,
}

impl Loader {
    pub(super) async fn probe(
        &self,
        api: &Api,
        references: &[(&Referrer, &Reference)],
        longest: Duration,
        progress: &Progress<'_>,
    ) -> Vec<Probed> {
        let (api, mut calls) = (&api.with_timeout(longest.min(PROBE_TIME)), BTreeMap::<_, BTreeMap<_, Vec<_>>>::new());
        for (referrer, reference) in references {
            if let Some(call) = self.call_for(referrer, reference) {
                let of_backend = calls.entry(&reference.backend).or_default();
                of_backend.entry(call).or_default().push(referrer.subject(reference));
            }
        }
        let probes = progress.each(Vec::from_iter(calls), async |(backend, calls)| {
            self.probe_all_pods(api, backend, calls.keys().collect()).await
        });
        let probes = probes.await.into_iter().map(|((backend, calls), probes)| Probed {
            service: backend.service.clone(),
            callers: calls.into_values().collect(),
            probes,
        });
        probes.collect()
    }

    pub(super) fn add_probes(&mut self, probed: Vec<Probed>, calls: Calls) {
        for Probed { service, callers, probes } in probed {
            let request = || format!("call Service {service} through the API server");
            match probes {
                Ok(probes) => {
                    for (subjects, probe) in callers.into_iter().zip(probes) {
                        subjects.into_iter().for_each(|subject| self.add_probe(subject, probe.clone()));
                    }
                }
                Err(error) => {
                    let why =
                        if error.is_forbidden() { NotProbed::Forbidden } else { NotProbed::Failed(error.to_string()) };
                    self.evidence
                        .not_probed
                        .extend(callers.into_iter().flatten().map(|subject| (subject, why.clone())));
                    if calls == Calls::Required {
                        self.failed.push(FailedRead { request: request(), error });
                    }
                }
            }
        }
    }

    fn add_probe(&mut self, subject: Subject, probe: Probe) {
        // The first request to an aggregated API takes the way of every other.
        if subject.kind == Kind::ApiService && probe.replies[0].1 == Reply::Answered {
            self.evidence.real_calls.insert(subject.clone(), RealCall::Answered);
        }
        self.evidence.probes.insert(subject, probe);
    }

    /// `None` if its Service could not be read.
    fn call_for(&self, referrer: &Referrer, reference: &Reference) -> Option<Call> {
        let Reference { backend, path, url, trust, .. } = reference;
        if url.is_some() || backend.is_api_server() {
            return Some(Call::Impossible);
        }
        let service = self.evidence.service(&backend.service).present()?;
        Some(match referrer.kind {
            Kind::ApiService => Call::Aggregated { name: referrer.name.clone(), verifies: *trust != Trust::Unchecked },
            _ if service.external => Call::Impossible,
            _ => {
                let reported = self.evidence.reported.get(&referrer.subject(reference));
                let got_a_status = matches!(reported, Some(Failure::Path | Failure::Status | Failure::Other));
                Call::Proxied(path.clone(), if got_a_status { ProbeKind::FailingWebhook } else { ProbeKind::Webhook })
            }
        })
    }

    /// The pods to which the API server sends its calls.
    fn servers(&self, backend: &Backend) -> Vec<Server> {
        let port = self.evidence.service(&backend.service).present().and_then(|service| service.port(backend.port));
        let endpoints = self.endpoints_of(backend).unwrap_or_default();
        endpoints.iter().filter_map(|endpoint| endpoint.server(&port?.name)).collect()
    }

    /// One probe for each call.
    async fn probe_all_pods(&self, api: &Api, backend: &Backend, calls: Vec<&Call>) -> Result<Vec<Probe>, Error> {
        let servers = self.servers(backend);
        let probes = each(calls, async |call| call.make(api, backend, &servers).await).await;
        let mut certificates = BTreeMap::new();
        let mut all = Vec::new();
        for (call, probe) in probes {
            let mut probe = probe?;
            let reached = |pod: Option<&str>| {
                let mut replies = probe.replies.iter().filter(|(_, reply)| reply.reached_the_pod());
                replies.any(|(to, _)| match (call, to) {
                    (Call::Proxied(..) | Call::Aggregated { verifies: true, .. }, Some(to)) => Some(&*to.pod) == pod,
                    (call, _) => matches!(call, Call::Proxied(..)),
                })
            };
            let shown: Vec<_> = servers.iter().take(Probe::MAX_PODS).filter(|it| reached(Some(&it.pod))).collect();
            let is_podless = servers.is_empty() && reached(None);
            let new = shown.iter().filter(|server| !certificates.contains_key(&server.pod));
            let new =
                join_all(new.map(async |it| (it.pod.clone(), api.certificates(&backend.service, it).await))).await;
            certificates.extend(new);
            probe.certificates = shown.iter().map(|server| certificates[&server.pod].clone()).collect();
            probe.certificates.extend(is_podless.then_some(Err(NoCertificate::NoReadyPod)));
            all.push(probe);
        }
        Ok(all)
    }

    /// A mesh's sidecar is injected, so only the pods show it. It only explains a finding, so the read may fail.
    pub(super) async fn read_containers(&mut self, api: &Api) {
        let was_hung_up_on = |(referrer, reference): &(&Referrer, &Reference)| {
            let subject = referrer.subject(reference);
            let replies = self.evidence.probes.get(&subject).into_iter().flat_map(|probe| &probe.replies);
            let errors =
                replies.filter_map(|(_, reply)| if let Reply::Failed(error) = reply { Some(error) } else { None });
            let condition = referrer.live.not_served.iter().flat_map(|not_served| &not_served.message);
            let real = self.evidence.real_calls.get(&subject).and_then(RealCall::failed).map(|call| &call.error);
            errors.chain(condition).chain(real).any(|error| Failure::of(error) == Failure::HangUp)
                || self.evidence.reported.get(&subject) == Some(&Failure::HangUp)
        };
        let names = self.evidence.references().filter(was_hung_up_on).map(|(_, it)| it.backend.service.clone());
        for name in BTreeSet::from_iter(names) {
            let Some(service) = self.evidence.service(&name).present().filter(|it| !it.selector.is_empty()) else {
                continue;
            };
            let pods: Vec<WorkloadObject> = api.pods(&name.namespace, service).await.unwrap_or_default();
            let containers = pods.iter().filter_map(|pod| pod.workload("Pod")).flat_map(|pod| pod.containers);
            self.evidence.containers.insert(name, containers.collect());
        }
    }

    /// They only support a suggestion, so these handshakes may fail.
    pub(super) async fn read_near_miss_certificates(&mut self, api: &Api) {
        let strong = self.evidence.near_misses.iter().filter(|(_, near)| near.likeness != Likeness::Scaffold);
        let backends = strong.flat_map(|(wanted, near)| {
            near.services.iter().take(3).map(|service| Backend { service: service.clone(), port: wanted.port })
        });
        let shown = each(BTreeSet::from_iter(backends), async |backend| {
            api.certificates(&backend.service, self.servers(backend).first()?).await.ok()
        });
        let shown: Vec<_> = shown.await.into_iter().filter_map(|(to, shown)| Some((to.service, shown?))).collect();
        self.evidence.near_miss_certificates.extend(shown);
    }
}

impl Call {
    async fn make(&self, api: &Api, backend: &Backend, servers: &[Server]) -> Result<Probe, Error> {
        let mut probe = Probe::default();
        let (path, kind) = match self {
            Self::Impossible => return Ok(Probe { replies: vec![(None, Reply::NotCallable)], ..probe }),
            Self::Proxied(path, kind) => (path.clone(), *kind),
            Self::Aggregated { name, .. } => {
                probe.replies.push((None, api.probe_api_service(name).await?));
                (name.split_once('.').map(|(version, group)| format!("apis/{group}/{version}")), ProbeKind::Discovery)
            }
        };
        // The Service's own proxy reaches a single pod too, and needs one permission less.
        if servers.len() > 1 {
            let pods = servers.iter().take(Probe::MAX_PODS).map(Server::pod_port);
            let call = async |pod| timed(api, backend, Some(&pod), path.as_deref(), kind).await.map(|it| (pod, it));
            probe.not_called = match try_join_all(pods.map(call)).await {
                Err(error) if error.is_forbidden() => Some(NotCalled::Forbidden(servers.len())),
                replies => {
                    replies?.into_iter().for_each(|(pod, reply)| add(&mut probe, Some(pod), reply));
                    (servers.len() > Probe::MAX_PODS).then_some(NotCalled::OverLimit(servers.len()))
                }
            };
        }
        if probe.replies.is_empty() {
            let only = servers.first().filter(|_| servers.len() == 1).map(Server::pod_port);
            add(&mut probe, only, timed(api, backend, None, path.as_deref(), kind).await?);
        }
        Ok(probe)
    }
}

fn add(probe: &mut Probe, pod: Option<PodPort>, (reply, time): (Reply, Duration)) {
    probe.slowest = probe.slowest.max(time);
    probe.replies.push((pod, reply));
}

/// One slow answer may be the fault of the network or the API server, so that call is repeated.
async fn timed(
    api: &Api,
    backend: &Backend,
    pod: Option<&PodPort>,
    path: Option<&str>,
    kind: ProbeKind,
) -> Result<(Reply, Duration), Error> {
    let call = async || {
        let start = Instant::now();
        let reply = api.probe_backend(backend, pod, path, kind).await?;
        let time = if reply.is_answer() { start.elapsed() } else { Duration::ZERO };
        Ok::<_, Error>((reply, time))
    };
    match call().await? {
        (_, first) if first > SHORT_TIMEOUT => call().await.map(|(reply, second)| (reply, first.min(second))),
        quick => Ok(quick),
    }
}
