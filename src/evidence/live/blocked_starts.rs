//! Reading why backends without a ready pod cannot start.

use kube::api::GetParams;
use serde::de::IgnoredAny;

use super::{Loader, each};
use crate::cluster::{Api, Collection};
use crate::judge::checks::{SYSTEM_NAMESPACES, deadlock, self_deadlock};
use crate::judge::{Endpoints, Kind, RealCall, Reference, Referrer, Trouble, WorkloadStatus};

impl Loader {
    /// Needs the workloads and the results of the calls. A deadlock can pass through webhooks that the user did not ask
    /// about, so it reads those too, as far as that is permitted.
    pub(super) async fn find_deadlocks(&mut self, api: &Api) {
        let now = api.now();
        if !deadlock::any_is_starting(&self.evidence, now) {
            return;
        }
        self.read_referrers_around(api).await;
        self.forget_old_refusals();

        let mut wider = Self::default();
        let others = self.evidence.referrers.iter().filter(|it| !it.kind.has_webhooks() && !it.references.is_empty());
        wider.evidence.referrers = self.all_configurations().chain(others).cloned().collect();
        let unread = wider.services().into_iter().filter(|name| !self.evidence.services.contains_key(name)).collect();
        wider.read_named_services(api, unread).await;
        wider.evidence.services.retain(|_, known| {
            let mut ports = known.present().into_iter().flat_map(|service| &service.ports);
            known.present().is_none() || ports.any(|port| port.endpoints != Endpoints::Ready)
        });
        wider.read_workloads(api).await;
        wider.evidence.services.extend(self.evidence.services.clone());
        wider.evidence.workload_statuses.extend(self.evidence.workload_statuses.clone());
        wider.evidence.workloads.extend(self.evidence.workloads.clone());

        let is_down = |workload_status: &WorkloadStatus| {
            matches!(workload_status, WorkloadStatus::Exists { trouble: Some(_), .. })
        };
        let down = wider.evidence.workload_statuses.iter().filter(|(_, workload_status)| is_down(workload_status));
        let namespaces = down.map(|(name, _)| name.namespace.clone()).chain(SYSTEM_NAMESPACES.map(String::from));
        self.read_namespace_labels_if_permitted(api, namespaces.collect()).await;
        wider.evidence.namespace_labels = self.evidence.namespace_labels.clone();
        self.evidence.deadlocks = deadlock::find_all(&wider.evidence, now);
    }

    /// Only their metadata is asked for, and only where a webhook that is down would refuse their creation. A role
    /// may leave these reads out.
    pub(super) async fn read_missing_inputs(&mut self, api: &Api) {
        let reads = each(self_deadlock::inputs_to_look_for(&self.evidence, api.now()), async |(service, input)| {
            let from = Collection::new("v1", input.plural()).within(&service.namespace);
            api.send::<IgnoredAny>(from.requests().get_metadata(&input.name, &GetParams::default())?).await
        });
        for ((service, input), read) in reads.await {
            if read.is_err_and(|error| error.is_not_found()) {
                self.evidence.missing_inputs.entry(service).or_default().push(input);
            }
        }
    }

    /// A controller's condition stays as it is until its next try, which may be 16 minutes away.
    fn forget_old_refusals(&mut self) {
        let mut outdated = Vec::new();
        for (name, workload_status) in &self.evidence.workload_statuses {
            if let WorkloadStatus::Exists { trouble: Some(refused @ Trouble::CreationRefused { .. }), .. } =
                workload_status
                && refused.failed_webhook().is_some_and(|webhook| self.refuses_nothing(webhook))
            {
                outdated.push(name.clone());
            }
        }
        for name in outdated {
            if let Some(WorkloadStatus::Exists { trouble, .. }) = self.evidence.workload_statuses.get_mut(&name) {
                *trouble = Some(Trouble::BackingOff);
            }
        }
    }

    /// Whether every webhook of this name is known to be gone, to fail open or to answer.
    pub fn refuses_nothing(&self, webhook: &str) -> bool {
        let passes = |referrer: &Referrer, reference: &Reference| {
            let subject = referrer.subject(reference);
            let answers = match self.evidence.real_calls.get(&subject) {
                Some(RealCall::Answered) => true,
                Some(RealCall::Unclear(_)) => self.evidence.probes.get(&subject).is_some_and(|it| it.all_answered()),
                _ => false,
            };
            reference.fails_open || answers
        };
        [Kind::Validating, Kind::Mutating].iter().all(|kind| self.around.contains_key(kind))
            && self.all_configurations().all(|of| of.reference(Some(webhook)).is_none_or(|it| passes(of, it)))
    }
}
