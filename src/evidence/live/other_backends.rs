//! Probing backends that the user did not ask about, to tell a fault of one backend from a fault of all.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CONCURRENCY, Loader, each};
use crate::cluster::{Api, ProbeKind};
use crate::judge::checks::control_plane;
use crate::judge::{Probe, ServiceName};

/// A backend that works answers a probe in far less.
const PROBE_TIME: Duration = Duration::from_secs(3);

impl Loader {
    /// Needs the results of the calls.
    pub(super) async fn find_shared_failure(&mut self, api: &Api) {
        let (probes, real_calls) = (&self.evidence.probes, &self.evidence.real_calls);
        if probes.iter().any(|(subject, probe)| control_plane::way(probe, real_calls.get(subject)).is_some()) {
            let others = self.probe_other_backends(&api.with_timeout(PROBE_TIME)).await;
            self.evidence.shared_failure = control_plane::shared_failure(&self.evidence, &others, api.now());
        }
    }

    /// One in each of a few other namespaces. A role may forbid these probes.
    async fn probe_other_backends(&self, api: &Api) -> BTreeMap<ServiceName, Probe> {
        let examined = self.services();
        let references = self.around.values().flat_map(|all| all.iter()).flat_map(|it| &it.references);
        let others = references.filter(|it| it.url.is_none() && !it.backend.is_api_server()).map(|it| &it.backend);
        let others = others.filter(|it| it.service.is_possible() && !examined.contains(&it.service));
        let by_namespace = BTreeMap::from_iter(others.map(|backend| (&backend.service.namespace, backend)));
        let replies = each(by_namespace.into_values().take(CONCURRENCY), async |backend| {
            api.probe_backend(backend, None, None, ProbeKind::Discovery).await
        });
        let probes = replies.await.into_iter().filter_map(|(backend, reply)| {
            Some((backend.service.clone(), Probe { replies: vec![(None, reply.ok()?)], ..Probe::default() }))
        });
        probes.collect()
    }
}
