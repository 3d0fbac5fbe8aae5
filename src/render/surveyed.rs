//! From a survey to a report: each finding with its cause, its installer and a command.

use super::{Entry, Problem, Report};
use crate::evidence::live::{Backing, ReferrerName, Survey};
use crate::judge::checks::Clock;
use crate::judge::text::shell;
use crate::judge::{Check, Finding};

/// `repair` gives the `undangle fix` command for a finding on which that would act.
pub fn of_survey(survey: &Survey, clock: Clock, repair: &impl Fn(&Finding) -> Option<String>) -> Report {
    let entries = survey.referrers.iter().flat_map(|held| {
        survey.findings_of(held, clock).into_iter().map(move |finding| Entry {
            fix: repair(&finding).unwrap_or_else(|| by_hand(survey, &finding)),
            installer: held.origin.as_ref().map(ToString::to_string),
            finding: explained(survey, finding),
            location: None,
        })
    });
    let absent = survey.absent.iter().map(|name| format!("{name} does not exist"));
    let problems = survey.failed.iter().map(ToString::to_string).chain(absent);
    Report {
        entries: entries.collect(),
        problems: problems.map(|message| Problem { message, location: None }).collect(),
        unchecked: survey.unchecked.clone(),
        references: survey.reference_count(),
    }
}

/// With what only a live cluster tells.
fn explained(survey: &Survey, mut finding: Finding) -> Finding {
    let backing = survey.backing(&finding.backend.service);
    match (finding.check, survey.near_misses(&finding.backend)) {
        (Check::ServiceMissing, Some(near)) => finding.advice = format!("{} {}", near.hint(), finding.advice),
        (Check::NoEndpoints, _) if backing.explains_no_endpoints() => {
            finding.cause = format!("{} ({backing})", finding.cause);
            if *backing == Backing::Gone {
                finding.advice = "Bring its workload back, or remove the reference.".into();
            }
        }
        _ => {}
    }
    finding
}

/// The kubectl command that leads to the cause, or ends it.
fn by_hand(survey: &Survey, finding: &Finding) -> String {
    let (object, service) = (ReferrerName::from(&finding.subject).argument(), &finding.backend.service);
    let backing = survey.backing(service);
    let in_namespace = |action: String| format!("kubectl -n {} {action}", shell(&service.namespace));
    match finding.check {
        Check::ServiceMissing if !finding.fails_open => in_namespace("get services".into()),
        Check::NoEndpoints | Check::Unreachable | Check::TlsMismatch => {
            backing.command().unwrap_or_else(|| in_namespace(format!("describe service {}", shell(&service.name))))
        }
        Check::TargetPortMissing | Check::MixedBackends => {
            in_namespace(format!("edit service {}", shell(&service.name)))
        }
        _ => format!("kubectl edit {object}"),
    }
}
