//! `tls-mismatch`: the API server would refuse the certificate that the backend serves.

use std::collections::BTreeMap;

use super::definition::{ReferenceTest, Test};
use super::no_endpoints;
use crate::judge::tls::chain::{self, ChainError};
use crate::judge::*;

/// Of the DNS names in a certificate.
const NAMES_SHOWN: usize = 4;

pub(super) const CHECK: Definition = Definition {
    summary: "The API server cannot trust the backend's certificate",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Certificate,
    needs: &[Need::Service, Need::Probes],
    test: Test::OfReference(ReferenceTest { find, doubt: Some(doubt), repair: |_| None, next_command }),
};

fn find(route: &Route) -> Option<Finding> {
    let (service, faulty) = (route.name, first_faulty(route).filter(|(one, faults)| !is_doubtful(one, faults)));
    let of_probe = route.probe().and_then(|probe| probe.replies.iter().find_map(|(_, reply)| refusal(reply)));
    // The certificate itself tells more than the API server's error does.
    let of_call = route.failed_call().filter(|call| faulty.is_none() && call.error.contains("x509: "));
    let (cause, advice) = match of_probe.or(of_call.map(|call| call.error.as_str())).or(in_condition(route)) {
        Some(error) => (
            format!("the API server refuses the certificate of {} ({error})", route.backend_name()),
            Cause::of(&error[error.find("x509: ")?..])?.0.advice,
        ),
        None => {
            let (presented, faults) = faulty?;
            let (wrong, advice) = describe(service, &faults[0], has_just_started(route, &presented.pod));
            let pod = text::name(&presented.pod);
            (format!("the certificate that Pod {pod} serves for Service {service} {wrong}"), advice)
        }
    };
    Some(route.finding(Check::TlsMismatch, cause, advice))
}

/// Since Kubernetes 1.36 the API server verifies the certificate before it calls an APIService Available.
pub(super) fn in_condition<'a>(route: &Route<'a>) -> Option<&'a str> {
    let not_served = route.referrer.live.not_served.as_ref().filter(|_| route.referrer.kind == Kind::ApiService)?;
    let is_ready = route.service?.external || route.port?.endpoints == Endpoints::Ready;
    not_served.message.as_deref().filter(|message| is_ready && message.contains("x509: "))
}

/// The API server checks an APIService's certificate itself.
pub(super) fn refusal(reply: &Reply) -> Option<&str> {
    if let Reply::Failed(error) = reply { error.contains("x509: ").then_some(error) } else { None }
}

fn first_faulty<'a>(route: &Route<'a>) -> Option<(&'a Presented, Vec<ChainError>)> {
    route
        .presented()
        .map(|one| (one, chain::faults(route.reference, &one.chain, route.now)))
        .find(|(_, all)| !all.is_empty())
}

fn is_doubtful(presented: &Presented, faults: &[ChainError]) -> bool {
    presented.direct && matches!(faults, [ChainError::OtherNames(_), .., ChainError::OtherAuthority])
}

/// Those whose pods serve a certificate for which a restart may be the advice.
pub fn services_to_restart(evidence: &Evidence, now: jiff::Timestamp) -> BTreeMap<ServiceName, Service> {
    let routes = evidence.references().map(|(referrer, reference)| Route::new(referrer, reference, evidence, now));
    let faulty = routes.filter(|route| first_faulty(route).is_some() || Check::CertExpiring.test(route).is_some());
    let services = faulty.filter_map(|route| Some((route.name.clone(), route.service?.clone())));
    services.filter(|(_, service)| !service.selector.is_empty()).collect()
}

/// Such a pod has loaded the certificate that a restart would load.
fn has_just_started(route: &Route, pod: &str) -> bool {
    let start = route.evidence.histories.get(route.name).and_then(|history| history.pod_starts.get(pod));
    start.is_some_and(|start| route.now.duration_since(*start) < Clock::DEFAULT_GRACE)
}

fn describe(service: &ServiceName, fault: &ChainError, is_new: bool) -> (String, &'static str) {
    match fault {
        ChainError::OtherNames(names) => {
            let host = text::name(&service.host());
            let shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(|name| text::name(name))).join(", ");
            let names = match names.len() {
                0 => "no DNS name".into(),
                1..=NAMES_SHOWN => shown,
                all => format!("{shown} and {} more", all - NAMES_SHOWN),
            };
            (format!("is for {names}, not for {host}"), "Issue one with that name among its subject alternative names.")
        }
        ChainError::Expired(end) if is_new => {
            (format!("expired at {end}"), "Renew it. The pod has just started, so a restart would load the same one.")
        }
        ChainError::OtherAuthority if is_new => (
            "does not chain to the caBundle".into(),
            "Put its CA in the caBundle, or find out why the CA injector has not. The pod has just started, so a restart is unlikely to help.",
        ),
        ChainError::Expired(end) => (
            format!("expired at {end}"),
            "Restart the pods, so that they load a renewed one. If there is none, renew it first.",
        ),
        ChainError::NotYetValid(start) => (format!("is not valid before {start}"), "Check the clock of its issuer."),
        ChainError::OtherAuthority => (
            "does not chain to the caBundle".into(),
            "Restart the pods, which may still serve an old certificate. If that does not help, put its CA in the caBundle.",
        ),
    }
}

fn next_command(route: &Route) -> Command {
    match first_faulty(route) {
        Some((shown, faults)) if faults[0] == ChainError::OtherAuthority && has_just_started(route, &shown.pod) => {
            route.edit_referrer()
        }
        Some((shown, faults)) if matches!(faults[0], ChainError::Expired(_) | ChainError::OtherAuthority) => {
            restart(route, &shown.pod)
        }
        _ => no_endpoints::next_command(route),
    }
}

/// Nothing would bring back a Pod that has no controller, so that is only described.
pub(super) fn restart(route: &Route, pod: &str) -> Command {
    match route.workload_status {
        WorkloadStatus::Exists { workload: WorkloadName { kind, name, .. }, .. }
            if matches!(kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet") && !has_just_started(route, pod) =>
        {
            route.kubectl_in_namespace(&["rollout", "restart", &format!("{}/{name}", kind.to_ascii_lowercase())])
        }
        _ => route.describe_pod(pod),
    }
}

fn doubt(route: &Route) -> Option<Unchecked> {
    let reason = match route.probe()?.certificates.iter().find_map(|shown| shown.as_ref().err()) {
        Some(NoCertificate::NoReadyPod) => "it has no ready pod".into(),
        Some(NoCertificate::NoConnection { forwarded, direct }) => {
            format!("neither a port-forward ({forwarded}) nor a direct connection ({direct}) works")
        }
        None => format!(
            "no port-forward works, and the address of Pod {} shows a certificate with another name and another CA, \
             which may be another machine's",
            text::name(&first_faulty(route).filter(|(one, faults)| is_doubtful(one, faults))?.0.pod)
        ),
    };
    Some(route.unchecked(Check::TlsMismatch, format!("its certificate could not be checked: {reason}"), Gap::Partly))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_names_is_cut_between_two_names() {
        let names = Vec::from_iter((1..=6).map(|number| format!("webhook-{number}.a-long-namespace.svc")));
        let (said, _) = describe(&ServiceName::new("shop", "hook"), &ChainError::OtherNames(names), false);
        assert!(said.ends_with("webhook-4.a-long-namespace.svc and 2 more, not for hook.shop.svc"), "{said}");
    }
}
