//! What the audit has read over time, added to the evidence of the watch cache.

use std::collections::HashMap;
use std::sync::Arc;

use super::referrers::aggregated_apis;
use crate::judge::*;

impl Evidence {
    pub fn add_pod_labels(&mut self, serving: &ServingPods) {
        if let Some(labels) = self.served_by_pods.get_mut(&serving.name) {
            labels.extend(serving.ready.iter().flat_map(|pod| &pod.workload).map(|it| it.labels.clone()));
        }
    }

    /// `failing` gives the figures of a callee whose calls keep failing.
    pub fn add_audited(
        &mut self,
        certificates: HashMap<Backend, Arc<Vec<Presented>>>,
        failing: impl Fn(&Callee) -> Option<(Tally, Period)>,
    ) {
        self.certificates = certificates;
        self.aggregated_apis = Some(aggregated_apis(&self.referrers));
        let subjects = self.references().map(|(referrer, reference)| referrer.subject(reference));
        let failing: Vec<_> = subjects.filter_map(|it| Some((failing(&Callee::of(&it)?)?, it))).collect();
        if failing.is_empty() {
            return;
        }
        let same_named = SameNamedWebhooks::among(&self.referrers);
        for ((tally, period), subject) in failing {
            let calls = FailedCalls { tally, period, same_named: same_named.of(&subject) };
            self.failed_calls.insert(subject, calls);
        }
    }
}
