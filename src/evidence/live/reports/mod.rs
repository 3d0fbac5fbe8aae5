//! Signs that real calls fail, which a probe cannot give.

mod audited;
mod counters;

use super::Loader;
use crate::cluster::Api;
use crate::judge::{Failure, ReferrerName, Reported, Subject};

impl Loader {
    pub fn add_error(&mut self, subject: Subject, failure: Failure) {
        self.evidence.reported.insert(subject, Reported::Error(failure));
    }

    /// For webhook configurations that the user says are failing.
    pub async fn read_failed_calls(&mut self, api: &Api, names: &[ReferrerName]) {
        let counts = if names.is_empty() { return } else { api.call_counters().await };
        // The count never goes down, so it says nothing new of a webhook that is unblocked already.
        let named =
            self.evidence.references().filter(|(of, it)| names.contains(&(*of).into()) && it.unblocked.is_none());
        let reported = named.filter_map(|(referrer, reference)| {
            let sign = match &counts {
                Ok(counts) => {
                    Reported::Counted(Some(counts.of(&referrer.subject(reference))?.counts.failed).filter(|n| *n > 0)?)
                }
                Err(_) => Reported::Claimed,
            };
            Some((referrer.subject(reference), sign))
        });
        self.evidence.reported.extend(Vec::from_iter(reported));
    }
}
