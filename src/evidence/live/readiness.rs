//! Whether referring objects really answer, for `wait`.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{FailedRead, Held, ReferrerName, Survey};
use crate::cluster::Api;
use crate::judge::checks::Clock;
use crate::judge::{Check, Ignore, Severity, text};

/// Printable clauses, each with the referring objects of which it is true.
pub type Reasons = BTreeMap<String, Vec<ReferrerName>>;

#[derive(Debug, Default)]
pub struct Readiness {
    /// The referring objects that were looked at, and how many references each has.
    pub seen: Vec<(ReferrerName, usize)>,
    /// What time may cure.
    pub pending: Reasons,
    /// Where no probe can tell, however long it waits.
    pub unknowable: Reasons,
    /// What may be wrong with a backend that answers.
    pub doubts: Reasons,
    pub failed: Vec<FailedRead>,
}

/// Why a referring object is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// It must come to exist, and no annotation excuses it.
    Named,
    /// Only for as long as it exists and calls something.
    All,
}

impl Readiness {
    /// Of the referring objects with these names, or of all if none is given.
    pub async fn check(api: &Api, names: &[ReferrerName], interest: Interest, now: Timestamp) -> Self {
        let mut survey = Survey::of_referrers(api, names).await;
        if interest == Interest::All {
            survey.absent.clear();
            survey.referrers.retain(|held| !held.referrer.references.is_empty() || !held.urls.is_empty());
        }
        for held in &mut survey.referrers {
            // What a webhook matches, and whether it fails open, has no bearing on whether it answers.
            held.scopes.clear();
            held.referrer.references.iter_mut().for_each(|reference| reference.fails_open = false);
            if interest == Interest::Named {
                held.referrer.ignore = Ignore::default();
            }
        }
        survey.read_services(api).await;
        survey.probe(api, now).await;
        let mut readiness = Self { failed: std::mem::take(&mut survey.failed), ..Self::default() };
        // No grace, even for a write that this machine's clock puts in the future.
        let clock = Clock { now, grace: SignedDuration::MIN };
        if survey.findings(clock).iter().any(|finding| finding.check == Check::NoEndpoints) {
            // Only to say why, so these reads may fail.
            survey.read_workloads(api).await;
        }
        for name in &survey.absent {
            add(&mut readiness.pending, "it does not exist yet".into(), name.clone());
        }
        for held in &survey.referrers {
            readiness.judge(&survey, held, clock);
        }
        for unchecked in survey.unchecked {
            let (name, service, reason) = ((&unchecked.subject).into(), unchecked.backend.service, unchecked.reason);
            if unchecked.check == Check::TlsMismatch {
                add(
                    &mut readiness.doubts,
                    format!("the certificate of Service {service} went unchecked: {reason}"),
                    name,
                );
            } else {
                let reasons = if unchecked.lasting { &mut readiness.unknowable } else { &mut readiness.pending };
                add(reasons, format!("Service {service} cannot be called: {reason}"), name);
            }
        }
        readiness
    }

    fn judge(&mut self, survey: &Survey, held: &Held, clock: Clock) {
        let name = ReferrerName::from(&held.referrer);
        self.seen.push((name.clone(), held.referrer.references.len()));
        let findings = survey.findings_of(held, clock);
        let explained = findings.iter().any(|finding| finding.severity == Severity::Error);
        let excused = held.referrer.ignore != Ignore::default();
        if let Some(not_served) = held.not_served.as_ref().filter(|_| !explained && !excused) {
            add(
                &mut self.pending,
                format!("the API server does not serve it yet ({})", not_served.reason),
                name.clone(),
            );
        }
        for finding in findings {
            let backing = survey.backing(&finding.backend.service);
            let reason = match finding.check {
                Check::NoEndpoints if backing.explains_no_endpoints() => format!("{} ({backing})", finding.cause),
                _ => finding.cause,
            };
            add(
                if finding.severity == Severity::Error { &mut self.pending } else { &mut self.doubts },
                reason,
                name.clone(),
            );
        }
        for url in &held.urls {
            let reason = format!("it calls {}, and the API server's proxy reaches only Services", text::name(url));
            add(&mut self.unknowable, reason, name.clone());
        }
    }
}

/// The findings of one referring object come together, so a repeat is always of the last.
fn add(reasons: &mut Reasons, reason: String, name: ReferrerName) {
    let names = reasons.entry(reason).or_default();
    if names.last() != Some(&name) {
        names.push(name);
    }
}
