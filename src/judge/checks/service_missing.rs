//! `service-missing`: the referenced Service does not exist.

use super::route::how_to_silence;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    id: "service-missing",
    summary: "The referenced Service does not exist",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    test,
    unchecked: |_| None,
    repair,
    next_command,
};

fn test(route: &Route) -> Option<Finding> {
    (*route.evidence.service(route.name) == Known::Missing).then(|| {
        let mut advice = "Create the Service, or correct the reference.".to_owned();
        advice.extend(route.evidence.files.as_ref().map(|files| advice_for_files(route.name, files)));
        let cause = format!("Service {} does not exist", route.name);
        Finding { hint: hint(route), ..route.finding(Check::ServiceMissing, cause, advice) }
    })
}

fn advice_for_files(name: &ServiceName, files: &Files) -> String {
    let unbuilt = " These files belong to a kustomization: lint what `kubectl kustomize` makes of them.";
    format!(
        "{}{} If it is made at run time, pass --assume-service {}, or {}.{}",
        if files.some_are_unreadable { " It may be in what could not be read." } else { "" },
        if files.has_kustomization { unbuilt } else { "" },
        text::shell(&name.to_string()),
        how_to_silence(Check::ServiceMissing),
        if files.with_cluster { "" } else { " If it is installed apart, pass --cluster." },
    )
}

fn hint(route: &Route) -> Option<String> {
    let near = route.evidence.near_misses.get(&route.reference.backend)?;
    let shown = near.services.iter().take(3);
    if near.likeness != Likeness::Name {
        return Some(format!("Did you mean {}?", shown.map(ToString::to_string).collect::<Vec<_>>().join(" or ")));
    }
    let namespaces: Vec<_> = shown.map(|name| format!("`{}`", text::name(&name.namespace))).collect();
    let mut hint = format!("A Service of this name is in {}.", namespaces.join(" and in "));
    let filed = near.services.iter().filter_map(|name| route.evidence.files.as_ref()?.services.get(name));
    if filed.into_iter().any(|filed| !filed.names_namespace) {
        let flag = format!("--namespace {}", text::shell(&text::name(&route.name.namespace)));
        hint += &format!(" It names no namespace itself: if that is not where you install it, try {flag}.");
    }
    Some(hint)
}

/// The one near miss that is more than a guess, and has a ready endpoint on the referenced port.
fn meant<'a>(route: &Route<'a>) -> Option<&'a ServiceName> {
    let near = route.evidence.near_misses.get(&route.reference.backend)?;
    let port = |name| route.evidence.service(name).present()?.port(route.reference.backend.port);
    let mut ready = near.services.iter().filter(|name| port(name).is_some_and(|it| it.endpoints == Endpoints::Ready));
    ready.next().filter(|_| ready.next().is_none() && near.likeness != Likeness::Scaffold)
}

fn repair(route: &Route) -> Option<Repair> {
    let risk = "That Service is sent every object that the reference covers, so be sure that it is the right one. \
                Calls still fail unless the caBundle trusts its certificate.";
    Some(match meant(route) {
        Some(service) => Repair { edit: Edit::Retarget(service.clone()), needs: Some(FixFlag::Retarget), risk },
        None => Repair::remove(route.referrer),
    })
}

fn next_command(route: &Route) -> Command {
    match route.reference.fails_open || meant(route).is_some() {
        true => route.edit_referrer(),
        false => route.kubectl_in_namespace(&["get", "services"]),
    }
}
