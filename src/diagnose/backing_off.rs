//! What each workload is waiting for whose controller could not call a webhook.

use super::{Diagnosis, Examination};
use crate::judge::{Kind, Match, Reference, Referrer, Request, ShortOfPods, Subject, Trouble, WorkloadStatus};

#[derive(Clone, Debug)]
pub struct BackingOff {
    pub controller: ShortOfPods,
    pub waits_for: WaitsFor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitsFor {
    /// A broken webhook, which refuses its pods.
    Webhook(Subject),
    /// Only its controller's next try.
    NextTry,
    /// The webhook at which its last try failed is unverified.
    Unknown,
}

impl Examination {
    /// Leaves out a workload if the webhook of its error was not examined, and may be broken.
    pub fn backing_off(&self) -> Vec<BackingOff> {
        let broken = Vec::from_iter(self.broken());
        let state = |controller: &ShortOfPods| {
            let name = controller.failed_at.as_deref()?;
            let is_named = |reference: &Reference| reference.webhook.as_deref() == Some(name);
            let refusing = broken.iter().filter(|(of, it, _)| {
                let matches = self.matches(of, it, controller);
                !it.fails_open && (matches == Match::Yes || (matches != Match::No && is_named(it)))
            });
            let is_examined = self.references().any(|(_, reference, _)| is_named(reference));
            let waits_for = match refusing.min_by_key(|(_, it, _)| !is_named(it)) {
                Some((.., diagnosis)) => WaitsFor::Webhook(diagnosis.subject.clone()),
                None if !is_examined && !self.loader.has_every_referrer => return None,
                None if self.loader.refuses_nothing(name) => WaitsFor::NextTry,
                None if is_examined => WaitsFor::Unknown,
                None => return None,
            };
            Some(BackingOff { controller: controller.clone(), waits_for })
        };
        self.loader.evidence.short_of_pods.iter().filter_map(state).collect()
    }

    /// A mutating webhook that would be skipped for a new pod now, and whose backend is on its way back. One that the
    /// user has unblocked does not count.
    pub fn would_miss(&self, controller: &ShortOfPods) -> Option<&Subject> {
        let may_come_back = |diagnosis: &Diagnosis| {
            matches!(&diagnosis.workload_status, WorkloadStatus::Exists { workload, trouble }
                if *workload != controller.workload && *trouble != Some(Trouble::ScaledToZero))
        };
        let mut missed = self.broken().filter(|(of, it, diagnosis)| {
            let is_skipped = of.kind == Kind::Mutating && it.fails_open && it.unblocked.is_none();
            is_skipped && may_come_back(diagnosis) && self.matches(of, it, controller) != Match::No
        });
        missed.next().map(|(.., diagnosis)| &diagnosis.subject)
    }

    fn broken(&self) -> impl Iterator<Item = (&Referrer, &Reference, &Diagnosis)> {
        self.references().filter(|(.., diagnosis)| diagnosis.root_cause().is_some())
    }

    /// Whether the webhook is called for what the controller creates.
    fn matches(&self, referrer: &Referrer, reference: &Reference, controller: &ShortOfPods) -> Match {
        let ShortOfPods { object, labels, .. } = controller;
        let around = self.loader.evidence.namespace_labels.get(&object.namespace);
        let mut request = Request::for_pod("pods", &object.namespace, labels, around);
        if object.kind == "Deployment" {
            (request.group, request.resource) = ("apps", "replicasets");
        }
        referrer.scope(reference).map_or(Match::No, |scope| scope.matches(&request))
    }
}
