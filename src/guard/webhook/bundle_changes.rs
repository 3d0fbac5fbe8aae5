//! Judges an update that replaces the `caBundle` of a reference that works.

use std::collections::BTreeSet;
use std::time::Duration;

use super::gate::{Gate, SHORT_TIMEOUT, confirmed};
use crate::judge::checks::breaks_reference;
use crate::judge::*;

/// A NetworkPolicy may drop undangle's connection, and the write must not wait long for that.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(500);

impl Gate {
    pub(super) async fn bundle_change(&self, referrer: &Referrer, write: Write<'_>) -> Vec<Verdict> {
        let pairs = write.before.map(|before| what_if::replaced_bundles(before, referrer)).unwrap_or_default();
        let Some([_, first]) = pairs.first().filter(|_| self.is_on(Check::BreaksReference)) else { return Vec::new() };
        let mut evidence = Box::new(self.cache.view().evidence(referrer));
        let services = BTreeSet::from_iter(pairs.iter().map(|[_, new]| new.backend.service.clone()));
        let live = self.refresh(&mut evidence, &services, SHORT_TIMEOUT).await;
        // Many charts issue a new CA and a new certificate at each upgrade.
        let is_worth_a_handshake = what_if::has_a_certificate(first) && !is_unattended(write.manager);
        let presented = if is_worth_a_handshake { Box::pin(self.presented(first, &evidence)).await } else { None };

        // The policy gate cannot reject such a write, so this gate does not either.
        let write = Write { before: None, must_be_admitted: true, ..confirmed(write, &live) };
        let verdict = |pair @ [_, new]: [&Reference; 2]| {
            let presented = if new.backend == first.backend { presented.as_slice() } else { &[] };
            let loss = what_if::bundle_loss(pair, presented, write.at)?;
            let finding = breaks_reference::check_one(referrer, new, &loss, &evidence).filter(|it| !it.silenced)?;
            self.rules.verdict(finding, referrer, &write, &evidence)
        };
        Verdict::widest_first(pairs.iter().copied().filter_map(verdict))
    }

    /// The certificate of one of the backend's pods.
    async fn presented(&self, reference: &Reference, evidence: &Evidence) -> Option<Presented> {
        let (service, port) = (&reference.backend.service, evidence.verified_port(reference)?);
        let handshake = async {
            let servers = self.api.servers(service, &port.name).await.ok()?;
            servers.first()?.certificates(service).await.ok()
        };
        let is_allowed = self.budget.spend(1);
        if is_allowed { tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()? } else { None }
    }
}
