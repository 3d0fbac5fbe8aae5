//! `service-missing`: the referenced Service does not exist.

use super::definition::{ReferenceTest, Test};
use super::no_endpoints;
use super::route::how_to_silence;
use crate::judge::tls::chain::{self, ChainError};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The referenced Service does not exist",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest { find, doubt: Some(doubt), repair, next_command }),
};

fn find(route: &Route) -> Option<Finding> {
    (*route.evidence.service(route.name) == Known::Missing).then(|| {
        if route.name.name.is_empty() {
            let advice = "Set `name` in the `service`. If this file is a patch, check the kustomization with --build.";
            return route.finding(Check::ServiceMissing, "the reference has no Service name", advice);
        }
        let mut advice = match route.workload_status {
            WorkloadStatus::LeftBehind(workload) if workload.namespace != route.name.namespace => {
                "Put the Service and its workload in the namespace that the reference names."
            }
            WorkloadStatus::LeftBehind(_) => "Apply the Service again.",
            WorkloadStatus::PendingRelease(_) => no_endpoints::WAIT_FOR_HELM,
            WorkloadStatus::Restoring(_) => "Wait until the restore has finished.",
            _ => "Create the Service, or correct the reference.",
        }
        .to_owned();
        advice.extend(route.evidence.files.as_ref().map(|files| advice_for_files(route.name, files)));
        let cause = format!("Service {} does not exist", route.name);
        let detail = no_endpoints::describe(route.workload_status).map(Detail::Explains);
        Finding { hint: hint(route), detail, ..route.finding(Check::ServiceMissing, cause, advice) }
    })
}

fn doubt(route: &Route) -> Option<Unchecked> {
    if let Some(url) = route.reference.url.as_ref().filter(|_| route.may_be_in_another_cluster()) {
        let reason = format!(
            "it calls {}, and namespace {} does not exist here; on a managed cluster that may be the provider's own Service",
            text::name(url),
            text::name(&route.name.namespace)
        );
        return Some(route.unchecked(Check::ServiceMissing, reason, Gap::CannotCall));
    }
    // In a cluster, a call can tell.
    let url = route.reference.url.as_ref().filter(|_| route.evidence.files.is_some())?;
    let reason = format!("it calls {}, and undangle can check only Services", text::name(url));
    (!route.reference.names_a_service()).then(|| route.unchecked(Check::ServiceMissing, reason, Gap::CannotCall))
}

fn advice_for_files(name: &ServiceName, files: &Files) -> String {
    let unbuilt = " These files belong to a kustomization: pass its folder and --build to check what it renders.";
    format!(
        "{}{} If it is created at run time, pass --assume-service {}, or {}.{}",
        if files.some_are_unreadable { " It may be in a file that could not be read." } else { "" },
        if files.has_kustomization { unbuilt } else { "" },
        text::shell(&name.to_string()),
        how_to_silence(Check::ServiceMissing),
        if files.with_cluster { "" } else { " If it is installed separately, pass --cluster." },
    )
}

fn hint(route: &Route) -> Option<String> {
    let near = route.evidence.near_misses.get(&route.reference.backend)?;
    let shown = near.services.iter().take(3);
    if route.evidence.files.is_none() && !near.speak_against_removal(route.name) {
        return None;
    }
    if near.likeness != Likeness::Name {
        return Some(format!("Did you mean {}?", shown.map(ToString::to_string).collect::<Vec<_>>().join(" or ")));
    }
    let namespaces: Vec<_> = shown.map(|name| format!("`{}`", text::name(&name.namespace))).collect();
    let mut hint = format!("A Service of this name is in {}.", namespaces.join(" and in "));
    let filed = near.services.iter().filter_map(|name| route.evidence.files.as_ref()?.services.get(name));
    if filed.into_iter().any(|filed| !filed.names_namespace) {
        let flag = format!("--namespace {}", text::shell(&text::name(&route.name.namespace)));
        hint += &format!(" Its manifest sets no namespace: if you install it in another one, try {flag}.");
    }
    Some(hint)
}

/// The one near miss that is more than a guess, has a ready endpoint on the port, and is not another installation's.
fn candidate<'a>(route: &Route<'a>) -> Option<&'a ServiceName> {
    let near = route.evidence.near_misses.get(&route.reference.backend)?;
    let port = |name| route.evidence.service(name).present()?.port(route.reference.backend.port);
    let mut ready = near.services.iter().filter(|name| port(name).is_some_and(|it| it.endpoints == Endpoints::Ready));
    let only = ready.next().filter(|_| ready.next().is_none() && near.likeness != Likeness::Scaffold)?;
    (has_same_installer(route, only) != Some(false) || certificate_fits(route, only)).then_some(only)
}

fn has_same_installer(route: &Route, service: &ServiceName) -> Option<bool> {
    let (own, other) = (route.referrer.live.installed_by.as_ref()?, route.evidence.service_installers.get(service)?);
    (own.is_specific() && other.is_specific()).then(|| own == other)
}

/// The Service's certificate chains to the `caBundle`, or another reference trusts it with the very same bundle.
fn certificate_fits(route: &Route, service: &ServiceName) -> bool {
    let Route { reference, evidence, .. } = route;
    let chains =
        |shown: &Presented| !chain::faults(reference, &shown.chain, route.now).contains(&ChainError::OtherAuthority);
    let shares_bundle = |other: &Reference| other.backend.service == *service && other.trust == reference.trust;
    matches!(&reference.trust, Trust::Bundle(bundle) if bundle::certificates(bundle).is_ok())
        && (evidence.near_miss_certificates.get(service).is_some_and(chains)
            || evidence.references().any(|(_, other)| shares_bundle(other)))
}

fn is_meant(route: &Route, service: &ServiceName) -> bool {
    // One CA may sign for a whole cluster, so a certificate does not outweigh another installer.
    has_same_installer(route, service).unwrap_or_else(|| certificate_fits(route, service))
}

fn repair(route: &Route) -> Option<Repair> {
    let risk = "That Service will receive every object that the API server sends through this reference, so be sure that it is the right one. \
                Calls still fail unless the caBundle trusts its certificate.";
    let Some(service) = candidate(route) else { return route.removal() };
    let suggested = is_meant(route, service);
    Some(Repair {
        edit: Edit::Retarget(service.clone()),
        needs: Some(FixFlag::Retarget),
        risk,
        suggested,
        is_unproven: false,
    })
}

fn next_command(route: &Route) -> Command {
    if let WorkloadStatus::PendingRelease(release) = route.workload_status {
        return no_endpoints::helm_history(release);
    }
    match route.reference.fails_open || candidate(route).is_some_and(|service| is_meant(route, service)) {
        true => route.edit_referrer(),
        false => route.kubectl_in_namespace(&["get", "services"]),
    }
}
