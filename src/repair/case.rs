//! Which repair a broken reference gets. Pure: the survey and the time are arguments.

use jiff::SignedDuration;

use super::Edit;
use crate::evidence::live::{Backing, Held, ReferrerName, Survey};
use crate::judge::checks::Clock;
use crate::judge::{Check, Finding, Kind, Referrer, ServiceName, Severity};

/// A flag without which a repair is not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consent {
    Retarget,
    Unblock,
    DropConversion,
}

impl Consent {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Retarget => "--retarget",
            Self::Unblock => "--unblock",
            Self::DropConversion => "--drop-conversion",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    pub edit: Edit,
    pub needs: Option<Consent>,
    /// Whole sentences.
    pub risk: &'static str,
}

/// A reference that makes requests fail.
#[derive(Clone, Debug)]
pub struct Case {
    pub finding: Finding,
    pub backing: Backing,
    /// A sentence that names the Service which a missing one may have meant.
    pub near_miss: Option<String>,
    pub repair: Option<Repair>,
    /// A clause, if the grace is not over.
    pub too_early: Option<&'static str>,
    grace: SignedDuration,
}

impl Case {
    /// One for each broken reference of the referring object.
    pub fn all(survey: &Survey, held: &Held, clock: Clock) -> Vec<Self> {
        let starting = |finding: &Finding| finding.since.is_some_and(|since| clock.within_grace(since));
        let mut findings = survey.findings_of(held, clock);
        findings.retain(|finding| !finding.fails_open && (finding.severity == Severity::Error || starting(finding)));
        // A reference that reaches nothing is repaired for that, unless a wrong port is all that keeps it from a ready pod.
        findings.sort_by_key(|finding| {
            let runs = matches!(survey.backing(&finding.backend.service), Backing::Exists { trouble: None, .. });
            let is_root = runs && finding.check == Check::TargetPortMissing;
            (finding.subject.webhook.clone(), !is_root, !reaches_nothing(finding.check))
        });
        findings.dedup_by(|a, b| a.subject == b.subject);
        let case = |finding: Finding| {
            let backing = survey.backing(&finding.backend.service).clone();
            let just_written = held.referrer.written.is_some_and(|written| clock.within_grace(written));
            Self {
                near_miss: survey.near_misses(&finding.backend).map(|found| found.hint()),
                repair: repair(finding.check, &held.referrer, &backing, &survey.ready_near_misses(&finding.backend)),
                too_early: match (starting(&finding), just_written) {
                    (true, _) => Some("its Service may still be starting"),
                    (_, true) => Some("it was written a moment ago, so an install may be under way"),
                    _ => None,
                },
                grace: clock.grace,
                backing,
                finding,
            }
        };
        findings.into_iter().map(case).collect()
    }

    pub fn referrer(&self) -> ReferrerName {
        (&self.finding.subject).into()
    }

    /// The flags with which `fix` makes this repair, each after a space.
    pub fn flags(&self) -> String {
        // The API server probes an APIService itself.
        let probed = self.finding.check == Check::Unreachable && self.finding.since.is_none();
        let consent = self.repair.as_ref().and_then(|repair| repair.needs).map(Consent::flag);
        let grace = match self.grace.as_secs() {
            seconds if seconds == 0 || self.too_early.is_some() => Some("--grace 0".into()),
            _ if self.grace == Clock::DEFAULT_GRACE => None,
            seconds => Some(format!("--grace {seconds}s")),
        };
        let flags = [probed.then_some("--probe"), consent, grace.as_deref()];
        flags.into_iter().flatten().flat_map(|flag| [" ", flag]).collect()
    }

    /// What lies behind the Service, where that is part of the cause.
    pub fn trouble(&self) -> Option<String> {
        let telling = reaches_nothing(self.finding.check) && self.backing != Backing::Unknown;
        telling.then(|| self.backing.to_string())
    }

    /// The kubectl command with which a person gets to the cause, or ends it.
    pub fn by_hand(&self) -> String {
        let ServiceName { namespace, name } = &self.finding.backend.service;
        match self.finding.check {
            // The Service exists, so its name needs no quotes.
            Check::TargetPortMissing => format!("kubectl -n {namespace} edit service {name}"),
            Check::NoEndpoints | Check::Unreachable => {
                self.backing.command().unwrap_or_else(|| format!("kubectl -n {namespace} describe service {name}"))
            }
            _ => format!("kubectl edit {}", self.referrer().argument()),
        }
    }
}

fn reaches_nothing(check: Check) -> bool {
    matches!(check, Check::ServiceMissing | Check::NoEndpoints | Check::Unreachable)
}

const RETARGET: &str = "That Service is sent every object that the reference covers, so be sure that it is the right \
                        one. Calls still fail unless the caBundle trusts its certificate.";
const API_LOST: &str =
    "Its API is no longer served. A namespace that is deleted meanwhile leaves that API's objects behind.";
const ONE_VERSION: &str = "None for the stored objects: with one version, nothing is converted.";
const BEING_DELETED: &str = "The CRD is being deleted, and its objects go with it.";
const PRUNES: &str = "Objects are served unconverted, and the next write of each prunes the fields that differ between \
                      its versions, for good. `undangle restore` does not bring those back.";

/// The first row of the table in `docs/repair.md` that applies.
fn repair(check: Check, referrer: &Referrer, backing: &Backing, ready_near_misses: &[&ServiceName]) -> Option<Repair> {
    let repair = |edit, needs, risk| Some(Repair { edit, needs, risk });
    let gone = match (check, backing) {
        (Check::ServiceMissing, _) if let [meant] = ready_near_misses => {
            return repair(Edit::Retarget((*meant).clone()), Some(Consent::Retarget), RETARGET);
        }
        (Check::NoEndpoints | Check::Unreachable, Backing::Exists { .. }) => false,
        (Check::ServiceMissing, _) | (Check::NoEndpoints | Check::Unreachable | Check::PortMissing, Backing::Gone) => {
            true
        }
        _ => return None,
    };
    let unblock = (!gone).then_some(Consent::Unblock);
    match referrer.kind {
        Kind::Validating if gone => repair(Edit::RemoveWebhook, None, "What it would have refused is admitted."),
        Kind::Mutating if gone => {
            repair(Edit::RemoveWebhook, None, "Objects are stored without the changes that it made.")
        }
        Kind::Validating => {
            repair(Edit::IgnoreFailures, unblock, "Until it answers, what it would refuse is admitted.")
        }
        Kind::Mutating => repair(
            Edit::IgnoreFailures,
            unblock,
            "Until it answers, objects are stored without the changes that it makes.",
        ),
        Kind::ApiService => repair(Edit::DeleteApiService, unblock, API_LOST),
        Kind::Crd if !gone => None,
        Kind::Crd if referrer.defines.as_ref().is_some_and(|defined| !defined.converts) => {
            repair(Edit::DropConversion, None, ONE_VERSION)
        }
        Kind::Crd if referrer.deleting => repair(Edit::DropConversion, None, BEING_DELETED),
        Kind::Crd => repair(Edit::DropConversion, Some(Consent::DropConversion), PRUNES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::live::{Trouble, WorkloadName};
    use crate::judge::CustomResource;

    fn referrer(kind: Kind, converts: bool, deleting: bool) -> Referrer {
        let defines = Some(CustomResource { group: "g".into(), plural: "p".into(), converts, converts_new: converts });
        let (name, uid, references, ignore) = Default::default();
        Referrer {
            kind,
            name,
            uid,
            references,
            ignore,
            written: None,
            deleting,
            defines,
            installation: Default::default(),
        }
    }

    #[test]
    fn the_first_row_that_applies_decides() {
        use Check::*;
        use Consent as C;
        use Edit::*;
        let workload = WorkloadName { kind: "Deployment".into(), namespace: "n".into(), name: "d".into() };
        let idle = Backing::Exists { workload, trouble: Some(Trouble::ScaledToZero) };
        let (gone, unknown) = (Backing::Gone, Backing::Unknown);
        let (a, b) = (ServiceName::new("n", "a"), ServiceName::new("n", "b"));
        let [hook, api, crd] = [Kind::Mutating, Kind::ApiService, Kind::Crd].map(|kind| referrer(kind, true, false));
        let (single, deleting) = (referrer(Kind::Crd, false, false), referrer(Kind::Crd, true, true));
        let rows: &[(_, _, _, &[&ServiceName], _)] = &[
            (ServiceMissing, &hook, &unknown, &[&a], Some((Retarget(a.clone()), Some(C::Retarget)))),
            (ServiceMissing, &deleting, &unknown, &[&a], Some((Retarget(a.clone()), Some(C::Retarget)))),
            (ServiceMissing, &hook, &unknown, &[&a, &b], Some((RemoveWebhook, None))),
            (NoEndpoints, &hook, &idle, &[], Some((IgnoreFailures, Some(C::Unblock)))),
            (Unreachable, &api, &idle, &[], Some((DeleteApiService, Some(C::Unblock)))),
            (NoEndpoints, &deleting, &idle, &[], None),
            (NoEndpoints, &hook, &gone, &[], Some((RemoveWebhook, None))),
            (NoEndpoints, &api, &gone, &[], Some((DeleteApiService, None))),
            (ServiceMissing, &single, &unknown, &[], Some((DropConversion, None))),
            (NoEndpoints, &deleting, &gone, &[], Some((DropConversion, None))),
            (ServiceMissing, &crd, &unknown, &[], Some((DropConversion, Some(C::DropConversion)))),
            (NoEndpoints, &hook, &unknown, &[], None),
            (NoEndpoints, &hook, &Backing::NoSelector, &[], None),
            (PortMissing, &hook, &idle, &[], None),
            (CaInvalid, &hook, &idle, &[], None),
        ];
        for (check, referrer, backing, near, expected) in rows {
            let chosen = repair(*check, referrer, backing, near).map(|repair| (repair.edit, repair.needs));
            assert_eq!(&chosen, expected, "{check} of a {} with {backing:?}", referrer.kind);
        }
    }
}
