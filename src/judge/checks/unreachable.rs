//! `unreachable`: the backend has a ready endpoint, and still does not answer.

use super::{no_endpoints, tls_mismatch};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    id: "unreachable",
    summary: "The backend does not answer",
    runs_in: &[Stage::Scan, Stage::Probe],
    severity: Some(Severity::Error),
    part: Part::Connection,
    test,
    unchecked,
    repair: no_endpoints::repair,
    next_command: no_endpoints::next_command,
};

fn test(route: &Route) -> Option<Finding> {
    let finding = unavailable(route).or_else(|| Some(Finding { probed: true, ..probed(route)? }))?;
    Some(Finding { detail: no_endpoints::describe(route.backing).map(Detail::Observed), ..finding })
}

/// An APIService that the API server's own probe does not find Available, although its Service is ready.
fn unavailable(route: &Route) -> Option<Finding> {
    let not_served = route.referrer.live.not_served.as_ref().filter(|_| route.referrer.kind == Kind::ApiService)?;
    if !route.service?.external && route.port?.endpoints != Endpoints::Ready {
        return None;
    }
    let cause = format!("the API server does not find Service {} available ({})", route.name, reason(not_served));
    let advice = "Read its pods' logs, and check that no firewall or NetworkPolicy is in the way.";
    Some(Finding { since: not_served.since, ..route.finding(Check::Unreachable, cause, advice) })
}

pub fn reason(not_served: &NotServed) -> &str {
    not_served.message.as_deref().unwrap_or("no status yet")
}

fn probed(route: &Route) -> Option<Finding> {
    let (service, port) = (route.name, route.reference.backend.port);
    let reason = match &route.probe()?.reply {
        reply @ Reply::Failed(error) if tls_mismatch::refusal(reply).is_none() => error.clone(),
        Reply::Timeout(limit) => format!("no answer within {limit:?}"),
        // Some routers answer 404 to a GET of a path that takes only POST.
        Reply::NotFound if route.referrer.kind != Kind::ApiService => {
            let path = text::name(route.reference.path.as_deref().unwrap_or("/"));
            let cause = format!("Service {service} answers 404 for the path {path}");
            let advice = "Correct the path, unless the backend hides it from all but POST.";
            let finding = route.finding(Check::Unreachable, cause, advice);
            let effect = format!("it may be that {}", finding.effect);
            return Some(finding.risk(effect));
        }
        _ => return None,
    };
    let cause = format!("Service {service} does not answer the API server on port {port} ({reason})");
    let advice =
        "Check that its pods serve HTTPS on the target port, and that no firewall or NetworkPolicy is in the way.";
    Some(route.finding(Check::Unreachable, cause, advice))
}

fn unchecked(route: &Route) -> Option<Unchecked> {
    let (reason, lasting) = match &route.probe()?.reply {
        Reply::ExternalName => ("it is an ExternalName, and the API server's proxy calls only pods".into(), true),
        Reply::NoRoute(_) if route.service?.selector.is_empty() => {
            ("its endpoints are no pods, and the API server's proxy calls only those".into(), true)
        }
        Reply::NoRoute(error) => (format!("the API server's proxy finds no pod yet ({error})"), false),
        // Available a moment ago, and not yet among the API server's routes.
        Reply::NotFound if route.referrer.kind == Kind::ApiService => ("its API is not served yet".into(), false),
        _ => return None,
    };
    Some(route.unchecked(Check::Unreachable, reason, lasting))
}
