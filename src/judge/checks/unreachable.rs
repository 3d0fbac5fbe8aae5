//! `unreachable`: the backend has a ready endpoint, and still does not answer.

use jiff::Timestamp;

use crate::judge::{Check, Finding, Reference, Referrer, Severity, text};

/// What a backend did when the API server called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Any status will do: a probe is no review, so most backends answer it with an error.
    Given,
    NotFound,
    /// With the API server's reason, printable.
    None(String),
}

pub fn check(referrer: &Referrer, reference: &Reference, answer: &Answer) -> Option<Finding> {
    let (service, port) = (&reference.backend.service, reference.backend.port);
    let finding = |cause, advice| Finding::new(Check::Unreachable, referrer, reference, cause, advice);
    match answer {
        Answer::Given => None,
        Answer::None(reason) => Some(finding(
            format!("Service {service} does not answer the API server on port {port} ({reason})"),
            "Check that its pods serve HTTPS on the target port, and that no firewall or NetworkPolicy is in the way.",
        )),
        // Some routers answer 404 to a GET of a path that takes only POST.
        Answer::NotFound => {
            let path = text::name(reference.path.as_deref().unwrap_or("/"));
            let cause = format!("Service {service} answers 404 for the path {path}");
            let finding = finding(cause, "Correct the path, unless the backend hides it from all but POST.");
            let effect = format!("it may be that {}", finding.effect);
            Some(Finding { severity: Severity::Warning, effect, ..finding })
        }
    }
}

/// An APIService that the API server's own probe does not find Available.
pub fn unavailable(referrer: &Referrer, reference: &Reference, reason: &str, since: Option<Timestamp>) -> Finding {
    let cause = format!("the API server does not find Service {} available ({reason})", reference.backend.service);
    let advice = "Read its pods' logs, and check that no firewall or NetworkPolicy is in the way.";
    Finding { since, ..Finding::new(Check::Unreachable, referrer, reference, cause, advice) }
}
