//! What `unreachable` and `calls-failing` share: causes that an error gives away, and faults of all backends at once.

use std::collections::{BTreeMap, BTreeSet};

use super::no_endpoints;
use crate::judge::*;

/// The finding with this cause in place of its guess. `words` are those of the error that show it.
pub(super) fn explained(route: &Route, finding: Finding, (cause, words): (&'static Cause, String)) -> Finding {
    let finding = Finding {
        advice: cause.advice.into(),
        hint: None,
        next_command: command(route, &cause.next),
        known_cause: Some(cause),
        ..finding
    };
    match cause.failure {
        Failure::ControlPlane => {
            let evidence = format!("the API server's calls fail with \"{}\"", text::printable(&words));
            of_control_plane(finding, cause.meaning.into(), evidence)
        }
        _ => Finding { cause: format!("{}: {}", finding.cause, cause.meaning), ..finding },
    }
}

/// Its words name no backend, so that all of them are reported as one. Opening each webhook would repair nothing.
fn of_control_plane(finding: Finding, cause: String, evidence: String) -> Finding {
    Finding { cause, detail: Some(Detail::Explains(evidence)), repair: None, is_of_control_plane: true, ..finding }
}

fn command(route: &Route, next: &NextStep) -> Command {
    match (next, route.workload_status.workload()) {
        (NextStep::Kubectl(arguments), _) => Program::Kubectl.with(arguments),
        (NextStep::EditWorkload, Some(WorkloadName { kind, name, .. })) => {
            route.kubectl_in_namespace(&["edit", &format!("{}/{name}", kind.to_ascii_lowercase())])
        }
        (NextStep::ReadLogs, _) if route.service.is_some() => no_endpoints::next_command(route),
        _ => route.edit_referrer(),
    }
}

/// The finding as part of the failure of all backends, if there is one and it has no cause of its own.
pub(super) fn or_shared(route: &Route, finding: Finding) -> Finding {
    let shared = route.evidence.shared_failure.as_ref();
    let Some(SharedFailure { way, services, ports }) = shared.filter(|it| it.services.contains(route.name)) else {
        return finding;
    };
    let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(", ");
    let ports = if ports.is_empty() { ports } else { format!(" ({ports})") };
    let (how, advice) = match way {
        FailureMode::ClusterIpTimesOut => {
            ("time out, although their pods answer a probe", UNROUTED_CLUSTER_IP.advice.into())
        }
        FailureMode::TimesOut => (
            "time out",
            format!(
                "Check that no firewall or security group keeps the control plane from the pods' ports{ports}, and \
                 that the konnectivity agents and the network plugin run, with an MTU that fits. If the pods are on an overlay network that \
                 the control plane is not part of, they need `hostNetwork: true`."
            ),
        ),
        FailureMode::IsCutOff => (
            "are cut off before the backend answers",
            "Check what lies between the control plane and the pods: the konnectivity tunnel, a proxy in the API \
             server's environment, and the network plugin."
                .into(),
        ),
    };
    let evidence = format!("its calls to {} Services in different namespaces all {how}", services.len());
    let finding = Finding { advice, hint: None, next_command: command(route, &SYSTEM_PODS), ..finding };
    let target = if *way == FailureMode::ClusterIpTimesOut { "cluster IP" } else { "pod" };
    of_control_plane(finding, format!("the control plane probably cannot reach any {target}"), evidence)
}

/// How the calls to a backend fail, if that says nothing of where the fault is. `None` if one reached a pod.
pub fn way(probe: &Probe, real_call: Option<&RealCall>) -> Option<FailureMode> {
    let real = real_call.and_then(RealCall::failed).map(FailedCall::failure);
    if real_call == Some(&RealCall::Answered) || matches!(real, Some(Failure::Certificate | Failure::Status)) {
        return None;
    }
    if probe.all_answered() {
        return (real == Some(Failure::Timeout)).then_some(FailureMode::ClusterIpTimesOut);
    }
    let of_reply = |(_, reply): &(_, Reply)| match reply {
        Reply::Timeout(_) => Some(FailureMode::TimesOut),
        Reply::Failed(error) => match Failure::of(error) {
            Failure::Timeout | Failure::DialTimeout => Some(FailureMode::TimesOut),
            Failure::HangUp | Failure::Other => Cause::of_probe(error).is_none().then_some(FailureMode::IsCutOff),
            Failure::Connection if error.contains("proxy error from") => Some(FailureMode::IsCutOff),
            _ => None,
        },
        _ => None,
    };
    let first = of_reply(probe.replies.first()?)?;
    probe.replies.iter().all(|reply| of_reply(reply) == Some(first)).then_some(first)
}

/// Set if backends in several namespaces were called, and all fail in one way. `others` are the probes of backends
/// that the user did not ask about.
pub fn shared_failure(
    evidence: &Evidence,
    others: &BTreeMap<ServiceName, Probe>,
    now: jiff::Timestamp,
) -> Option<SharedFailure> {
    let mut ways = Vec::from_iter(others.iter().map(|(name, probe)| (name, probe.clone(), None, None)));
    for route in evidence.references().map(|(of, it)| Route::new(of, it, evidence, now)) {
        // Pods on their node's network can be in reach where no others are.
        let is_on_a_node = route.servers().iter().any(|workload| workload.host_network);
        let has_its_own_cause = super::unreachable::obstacle(&route).is_some();
        let probe = route.probe().cloned().or_else(|| probe_by_condition(&route));
        if let Some(probe) = probe.filter(|it| !(has_its_own_cause || is_on_a_node && it.all_answered())) {
            ways.push((route.name, probe, route.real_call(), route.pod_port()));
        }
    }
    ways.retain(|(_, probe, ..)| probe.replies.iter().any(|(_, it)| it.is_failure() || it.reached_the_pod()));
    // A firewall or a pod on its node's network can refuse a connection too, so that shows nothing about the others.
    let is_refused = |reply: &Reply| matches!(reply, Reply::Failed(error) if Failure::of(error) == Failure::Refused);
    ways.retain(|(_, probe, ..)| !probe.replies.iter().all(|(_, reply)| is_refused(reply)));
    let first = ways.first().and_then(|(_, probe, real_call, _)| way(probe, *real_call))?;
    let is_shared = ways.iter().all(|(_, probe, real_call, _)| way(probe, *real_call) == Some(first));
    let namespaces = BTreeSet::from_iter(ways.iter().map(|(name, ..)| &name.namespace));
    (is_shared && namespaces.len() > 1).then(|| SharedFailure {
        way: first,
        services: ways.iter().map(|(name, ..)| (*name).clone()).collect(),
        ports: ways.iter().filter_map(|(.., port)| *port).collect(),
    })
}

/// An APIService that is not Available gets no probe, but the API server has made its own.
fn probe_by_condition(route: &Route) -> Option<Probe> {
    let message = route.referrer.live.not_served.as_ref()?.message.clone()?;
    let was_called = route.port?.endpoints == Endpoints::Ready && message.contains("failing or missing response");
    was_called.then(|| Probe { replies: vec![(None, Reply::Failed(message))], ..Probe::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::clock;

    fn shared(backends: &[(&str, &Reply)]) -> Option<FailureMode> {
        let probe = |(place, (namespace, reply)): (usize, &(&str, &Reply))| {
            let probe = Probe { replies: vec![(None, (*reply).clone())], ..Probe::default() };
            (ServiceName::new(*namespace, format!("hook-{place}")), probe)
        };
        let others = backends.iter().enumerate().map(probe).collect();
        shared_failure(&Evidence::default(), &others, clock().now).map(|it| it.way)
    }

    #[test]
    fn a_failure_is_shared_only_if_unrelated_backends_all_have_it() {
        let (silent, refused) = (&Reply::Timeout(SHORT_TIMEOUT), &Reply::Failed("connection refused".into()));
        let odd = &Reply::Failed("an error that nobody has seen".into());
        assert_eq!(shared(&[("a", silent), ("b", silent), ("c", &Reply::NotCallable)]), Some(FailureMode::TimesOut));
        assert_eq!(shared(&[("a", refused), ("b", silent), ("c", silent)]), Some(FailureMode::TimesOut));
        assert_eq!(shared(&[("a", odd), ("b", odd)]), Some(FailureMode::IsCutOff));
        assert_eq!(shared(&[("a", silent), ("a", silent)]), None);
        assert_eq!(shared(&[("a", silent), ("b", silent), ("c", &Reply::Answered)]), None);
        assert_eq!(shared(&[("a", silent), ("b", odd)]), None);
        assert_eq!(shared(&[("a", refused), ("b", refused)]), None);
    }
}
