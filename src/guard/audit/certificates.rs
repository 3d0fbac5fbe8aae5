//! The leader's TLS handshakes with the backends' pods, and the certificates that they showed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::{Audit, Observation};
use crate::guard::metrics::CertificateSummary;
use crate::judge::{Backend, Presented, Probe};

/// Handshakes are made one at a time, with this pause after each.
const PAUSE: Duration = Duration::from_secs(1);
/// A backend that looks sound is visited once in so many intervals, and any other in each.
const INTERVALS_IF_SOUND: u32 = 3;
/// A backend chooses how long its chain is. One that is longer, or does not fit, leaves its pod unchecked.
const CHAIN_BYTES: usize = 16 << 10;
const TOTAL_BYTES: usize = 4 << 20;

/// The backends to visit.
pub type Plan = BTreeMap<Backend, Visit>;

#[derive(Default)]
pub struct Visit {
    pub port_name: String,
    /// Its calls fail, or its certificate has a finding.
    pub is_suspect: bool,
}

/// What the ready pods of one backend showed.
#[derive(Default)]
pub struct Seen {
    /// Each chain once, with the first pod that serves it.
    chains: Arc<Vec<Presented>>,
    checked: usize,
    unchecked: usize,
    /// The pods that were tried in vain.
    unreached: Vec<String>,
    /// One of those served a chain that the visit before this one kept.
    lost_a_pod: bool,
    /// Every pod that was tried refused the connection.
    refuses: bool,
    /// At this visit or an earlier one.
    has_connected: bool,
}

impl Seen {
    /// For a backend that an earlier replica has connected to.
    pub fn having_connected(self) -> Self {
        Self { has_connected: true, ..self }
    }

    fn bytes(&self) -> usize {
        self.chains.iter().map(bytes).sum()
    }
}

fn bytes(presented: &Presented) -> usize {
    presented.chain.iter().map(|der| der.len() + size_of::<Vec<u8>>()).sum()
}

#[derive(Default)]
pub struct Certificates(HashMap<Backend, Seen>);

impl Certificates {
    pub fn add(&mut self, backend: Backend, mut seen: Seen) {
        let before = self.0.remove(&backend).unwrap_or_default();
        let lost = Vec::from_iter(before.chains.iter().filter(|it| seen.unreached.contains(&it.pod)));
        seen.lost_a_pod = !lost.is_empty();
        // One handshake that is cut off, as by a restart, must not end a finding. A refusal is a finding of its own.
        for presented in lost.into_iter().filter(|it| !seen.refuses && !before.unreached.contains(&it.pod)) {
            if seen.chains.iter().all(|known| known.chain != presented.chain) {
                Arc::make_mut(&mut seen.chains).push(presented.clone());
            }
        }
        seen.has_connected |= before.has_connected;
        if self.0.values().chain([&seen]).map(Seen::bytes).sum::<usize>() > TOTAL_BYTES {
            seen = Seen { chains: Arc::default(), checked: 0, unchecked: seen.checked + seen.unchecked, ..seen };
        }
        self.0.insert(backend, seen);
    }

    /// A backend that has lost its pods keeps its certificates until the next visit, so that a restart is no repair.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&Backend) -> bool) {
        self.0.retain(|backend, _| is_wanted(backend));
    }

    pub fn has_visited(&self, backend: &Backend) -> bool {
        self.0.contains_key(backend)
    }

    pub fn has_lost_a_pod(&self, backend: &Backend) -> bool {
        self.0.get(backend).is_some_and(|seen| seen.lost_a_pod)
    }

    /// A backend that never took a connection may be behind a NetworkPolicy that admits only the control plane.
    pub fn newly_refusing(&self) -> HashSet<Backend> {
        self.0.iter().filter(|(_, seen)| seen.refuses && seen.has_connected).map(|(it, _)| it.clone()).collect()
    }

    pub fn chains(&self) -> HashMap<Backend, Arc<Vec<Presented>>> {
        self.0.iter().map(|(backend, seen)| (backend.clone(), seen.chains.clone())).collect()
    }

    pub fn summary(&self, plan: &Plan) -> CertificateSummary {
        let all = || plan.keys().filter_map(|backend| self.0.get(backend));
        CertificateSummary {
            checked_pods: all().map(|seen| seen.checked).sum(),
            unchecked_pods: all().map(|seen| seen.unchecked).sum(),
            first_expiry: all().flat_map(|seen| seen.chains.iter()).filter_map(|it| Some(it.validity()?.until)).min(),
        }
    }
}

impl Audit {
    pub(super) async fn shake_hands(&self, plan: watch::Receiver<Plan>, observations: mpsc::Sender<Observation>) {
        let mut visited = HashMap::<Backend, Instant>::new();
        loop {
            sleep(PAUSE).await;
            let next = {
                let plan = plan.borrow();
                visited.retain(|backend, _| plan.contains_key(backend));
                let due = plan.iter().map(|(backend, visit)| {
                    let wait = self.options.interval() * if visit.is_suspect { 1 } else { INTERVALS_IF_SOUND };
                    (visited.get(backend).map(|&last| last + wait), !visit.is_suspect, backend, &visit.port_name)
                });
                let first = due.min().filter(|(due, ..)| *due <= Some(Instant::now()));
                first.map(|(.., backend, port_name)| (backend.clone(), port_name.clone()))
            };
            let Some((backend, port_name)) = next else { continue };
            visited.insert(backend.clone(), Instant::now());
            if let Some(seen) = self.visit(&backend, &port_name).await {
                observations.send(Observation::Certificates(backend, seen)).await.ok();
            }
        }
    }

    /// `None` if its endpoints cannot be read.
    async fn visit(&self, Backend { service, .. }: &Backend, port_name: &str) -> Option<Seen> {
        let servers = self.api.servers(service, port_name).await;
        let servers = servers.inspect_err(|error| tracing::debug!(%service, %error, "cannot list endpoints")).ok()?;
        let (mut chains, mut checked, mut unreached) = (Vec::<Presented>::new(), 0, Vec::new());
        let mut refuses = !servers.is_empty();
        for (place, server) in servers.iter().take(Probe::MAX_PODS).enumerate() {
            if place > 0 {
                sleep(PAUSE).await;
            }
            let shown = server.certificates(service).await;
            refuses &= shown.as_ref().is_err_and(|error| error.to_ascii_lowercase().contains("connection refused"));
            match shown {
                Ok(shown) if bytes(&shown) <= CHAIN_BYTES => {
                    checked += 1;
                    chains.extend(chains.iter().all(|known| known.chain != shown.chain).then_some(shown));
                }
                failed => {
                    let error = failed.err().unwrap_or_else(|| "its certificate chain is too long".into());
                    tracing::debug!(%service, pod = server.pod, error, "a pod's certificate is unchecked");
                    unreached.push(server.pod.clone());
                }
            }
        }
        let (unchecked, has_connected) = (servers.len() - checked, checked > 0);
        Some(Seen { chains: chains.into(), checked, unchecked, unreached, lost_a_pod: false, refuses, has_connected })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample;

    #[test]
    fn a_pod_keeps_its_certificate_through_one_failed_handshake_but_not_two() {
        let (mut certificates, backend) = (Certificates::default(), sample::reference().backend);
        let shown = Presented { pod: "a".into(), chain: vec![vec![1]], direct: true };
        let shows = || Seen { chains: vec![shown.clone()].into(), checked: 1, ..Seen::default() };
        let fails = || Seen { unreached: vec!["a".into()], unchecked: 1, ..Seen::default() };
        let after = [shows(), fails(), shows(), fails(), fails()].map(|seen| {
            certificates.add(backend.clone(), seen);
            (certificates.chains()[&backend].len(), certificates.has_lost_a_pod(&backend))
        });
        assert_eq!(after, [(1, false), (1, true), (1, false), (1, true), (0, true)]);
    }
}
