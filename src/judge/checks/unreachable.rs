//! `unreachable`: the backend has a ready endpoint, and still calls to it fail.

use std::time::Duration;

use super::definition::{ReferenceTest, Test};
use super::{control_plane, network_policy, no_endpoints, tls_mismatch};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The backend does not answer",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Connection,
    needs: &[Need::Service, Need::AggregatedApis, Need::Probes],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: Some(doubt),
        repair: |_| None,
        next_command: no_endpoints::next_command,
    }),
};

/// The container of each mesh, and the pod annotation that takes a port out of it.
const SIDECARS: [(&str, &str); 5] = [
    ("istio-proxy", "traffic.sidecar.istio.io/excludeInboundPorts"),
    ("linkerd-proxy", "config.linkerd.io/skip-inbound-ports"),
    ("consul-dataplane", "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports"),
    ("envoy-sidecar", "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports"),
    ("kuma-sidecar", "traffic.kuma.io/exclude-inbound-ports"),
];

fn find(route: &Route) -> Option<Finding> {
    let by_call = || [probed(route), reported(route)].into_iter().flatten().min_by_key(|finding| !finding.calls_fail);
    let finding =
        unavailable(route).or_else(|| behind_an_unavailable_api(route)).or_else(by_call).or_else(|| refusing(route))?;
    let detail = finding.detail.clone().or_else(|| no_endpoints::describe(route.workload_status).map(Detail::Observed));
    Some(Finding { detail, ..finding })
}

/// An APIService that the API server's own probe does not find Available, although its Service is ready.
fn unavailable(route: &Route) -> Option<Finding> {
    let not_served = route.referrer.live.not_served.as_ref().filter(|_| route.referrer.kind == Kind::ApiService)?;
    let is_ready = route.service?.external || route.port?.endpoints == Endpoints::Ready;
    if !is_ready || tls_mismatch::in_condition(route).is_some() {
        return None;
    }
    let cause = format!("the API server does not find Service {} available ({})", route.name, reason(not_served));
    let finding = match Failure::of(reason(not_served)) {
        Failure::ExternalName => route.finding(Check::Unreachable, cause, "Point it at a Service that has endpoints."),
        failure => blocked(route, cause, failure),
    };
    // Any other condition was written before the endpoint became ready, and is about to change.
    let was_called = reason(not_served).contains("failing or missing response");
    let when_new = if was_called { WhenNew::Outage } else { WhenNew::MayPass };
    let finding = Finding { since: not_served.since, when_new, repair: no_endpoints::repair(route), ..finding };
    Some(match Cause::of(reason(not_served)) {
        Some(cause) => control_plane::explained(route, finding, cause),
        None => control_plane::or_shared(route, finding),
    })
}

fn behind_an_unavailable_api(route: &Route) -> Option<Finding> {
    let not_served = route.aggregated_api()?.as_ref().filter(|_| !route.answers_a_real_call())?;
    let api = ReferrerName { kind: Kind::ApiService, name: route.reference.aggregated_api()? };
    let cause = format!("it calls the API server itself, for the API of {api}, which is not Available");
    let finding = route.finding(Check::Unreachable, cause, "Repair that APIService.");
    let next_command = Program::Undangle.with(&["why", &api.argument()]);
    Some(Finding { since: not_served.since, installed: route.referrer.live.created, next_command, ..finding })
}

fn refusing(route: &Route) -> Option<Finding> {
    route
        .evidence
        .verified_port(route.reference)
        .filter(|_| route.evidence.refusing.contains(&route.reference.backend))?;
    let cause = format!("the ready pods of Service {} refuse connections, which they used to accept", route.name);
    Some(route.finding(
        Check::Unreachable,
        cause,
        "Check that they listen on the Service's targetPort, and read their logs.",
    ))
}

pub fn reason(not_served: &NotServed) -> &str {
    not_served.message.as_deref().unwrap_or("no status yet")
}

fn probed(route: &Route) -> Option<Finding> {
    let replies = &route.probe()?.replies;
    let is_failure = |reply: &Reply| reply.is_failure() && tls_mismatch::refusal(reply).is_none();
    let failed: Vec<_> = replies.iter().filter(|(_, reply)| is_failure(reply)).collect();
    let (to, reply) = failed.first().copied().or(replies.iter().find(|(_, reply)| *reply == Reply::NotFound))?;
    let only_some = to.as_ref().filter(|_| !failed.is_empty() && replies.iter().any(|(_, it)| it.is_answer()));
    let who = match only_some {
        Some(to) => {
            let share = format!(
                "{} of {}",
                failed.iter().filter(|(to, _)| to.is_some()).count(),
                replies.iter().flat_map(|it| &it.0).count()
            );
            format!("Pod {} of Service {} ({share} ready pods)", text::name(&to.pod), route.name)
        }
        None => format!("Service {}", route.name),
    };
    let (error, failure) = match reply {
        Reply::Failed(error) => (error.clone(), Failure::of(error)),
        Reply::Timeout(limit) => (format!("no answer within {limit:?}"), Failure::Timeout),
        _ if route.referrer.kind == Kind::ApiService => return None,
        _ if only_some.is_none() && route.answers_a_real_call() => return None,
        _ => return Some(not_found(route, &who, reply)),
    };
    let port = match (route.reference.backend.port, route.pod_port()) {
        (_, Some(of_pod)) if only_some.is_some() => of_pod.to_string(),
        (own, Some(of_pod)) if own != of_pod => format!("{own}, which is port {of_pod} of its pods"),
        (own, _) => own.to_string(),
    };
    let cause = format!("{who} does not answer the API server on port {port} ({error})");
    let finding = blocked(route, cause, failure);
    // That call got as far as the certificate, so the probe has failed on a way of its own.
    let has_connected = route.failed_call().is_some_and(|call| call.failure() == Failure::Certificate);
    if only_some.is_none() && has_connected && finding.part == Part::Connection {
        return None;
    }
    if only_some.is_none() && route.answers_a_real_call() {
        let advice = Cause::of_probe(&error).map_or(finding.advice.clone(), |(cause, _)| cause.advice.into());
        return Some(
            Finding { advice, ..finding }
                .risk("calls may fail once the API server needs a new connection; a real call still works"),
        );
    }
    // While other pods answer, `--unblock` needs the object's name.
    let finding = Finding { repair: no_endpoints::repair(route).filter(|_| only_some.is_none()), ..finding };
    let finding =
        if matches!(failure, Failure::Timeout | Failure::DialTimeout) { hanging(route, finding) } else { finding };
    let of_real_call = route.failed_call().and_then(|call| Cause::of(&call.error));
    let known = Cause::of_probe(&error).or(of_real_call.filter(|(cause, _)| cause.failure == Failure::ControlPlane));
    let finding = match (known, only_some) {
        (Some(cause), _) => control_plane::explained(route, finding, cause),
        (None, Some(to)) => of_some_replicas(route, finding, to, replies),
        (None, None) => control_plane::or_shared(route, finding),
    };
    let how_often = if only_some.is_some() { "at random, " } else { "" };
    Some(Finding { effect: format!("{how_often}{}", finding.effect), ..finding })
}

fn of_some_replicas(
    route: &Route,
    finding: Finding,
    failed: &PodPort,
    replies: &[(Option<PodPort>, Reply)],
) -> Finding {
    let pods = |passes: fn(&Reply) -> bool| {
        let passing = replies.iter().filter(|(_, reply)| passes(reply)).filter_map(|(to, _)| to.as_ref());
        Vec::from_iter(passing.map(|to| text::name(&to.pod))).join(", ")
    };
    let hint = format!("These pods answer: {}. These do not: {}.", pods(Reply::is_answer), pods(Reply::is_failure));
    let advice = match finding.detail {
        Some(_) => finding.advice,
        None => format!(
            "A usual reason is leader election: only the leader starts its server, and the others still count as \
             ready. Let every replica serve, or let the readiness probe test port {}. Otherwise look at what differs, \
             such as their nodes.",
            failed.port
        ),
    };
    let detail = finding.detail.or(Some(Detail::Observed("its other pods answer".into())));
    Finding { hint: Some(hint), advice, detail, next_command: route.describe_pod(&failed.pod), ..finding }
}

fn not_found(route: &Route, who: &str, reply: &Reply) -> Finding {
    let status = if let Reply::NoHandler(status) = reply { *status } else { 404 };
    let cause =
        format!("{who} answers {status} for the path {}", text::name(route.reference.path.as_deref().unwrap_or("/")));
    let finding = |advice| Finding {
        part: Part::Answer,
        next_command: route.edit_referrer(),
        ..route.finding(Check::Unreachable, &cause, advice)
    };
    if *reply != Reply::NotFound || route.failure() == Some(Failure::Path) || route.evidence.is_said_to_fail {
        return finding("Correct the path, or remove the webhook if this version of the backend no longer has it.");
    }
    let finding = finding("Correct the path, unless the backend answers 404 there to every method but POST.");
    let effect = format!("it may be that {}", finding.effect);
    finding.risk(effect)
}

/// What only the error of a real call shows.
fn reported(route: &Route) -> Option<Finding> {
    let (service, seconds) = (route.name, route.timeout().as_secs());
    let finding = |cause: String, advice| route.finding(Check::Unreachable, cause, advice);
    let slow = "Read its pods' logs, and check their CPU limit. If it needs that long, raise timeoutSeconds.";
    match route.failure()? {
        Failure::Timeout if route.failed_call().is_none() && route.probe()?.all_answered() => {
            let limit = if route.scope.is_some() { "timeoutSeconds" } else { "the API server allows" };
            let (cause, hint) = match slow_answer(route) {
                Some(time) => (format!("Service {service} {time}"), None),
                None if !has_counted_timeouts(route) => return None,
                None => (
                    format!(
                        "Service {service} answers a probe in time, but the API server has counted calls to it that timed out; its handler may be slower than {limit} ({seconds} s)"
                    ),
                    Some(
                        "If the error is an old one, it may have recovered since: try the request again first.".into(),
                    ),
                ),
            };
            Some(Finding { hint, ..hanging(route, finding(cause, slow)) })
        }
        Failure::HangUp if sidecar(route).is_some() => Some(blocked(
            route,
            format!("Service {service} closed the API server's connection without an answer"),
            Failure::HangUp,
        )),
        Failure::ExternalName if route.service?.external => {
            let cause = format!("this API server cannot call Service {service}, which is an ExternalName");
            Some(Finding { next_command: route.edit_referrer(), ..finding(cause, "Use a `url` in its place.") })
        }
        _ => None,
    }
}

fn has_counted_timeouts(route: &Route) -> bool {
    let counted = route.evidence.failed_calls.get(&route.subject());
    counted.is_some_and(|calls| calls.tally.counts.failed > 0 && calls.tally.slow > 0)
}

/// What in its own namespace may keep calls from the pods: a clause, the advice, and a command.
pub(super) fn obstacle(route: &Route) -> Option<(String, String, Option<Command>)> {
    if let Some((container, annotation)) = sidecar(route) {
        let advice = format!(
            "Exempt {} from the mesh, by listing it in the pod annotation {annotation}. If it is listed already, read the pods' logs.",
            pod_port(route)
        );
        let clause = format!("its pods have the sidecar {container}, which can refuse callers from outside the mesh");
        return Some((clause, advice, None));
    }
    network_policy::find(route).map(|policy| (policy.cause, policy.advice, Some(policy.next_command)))
}

fn pod_port(route: &Route) -> String {
    route.pod_port().map_or("the target port".into(), |port| format!("port {port}"))
}

/// A call that failed, with what stands in its way if that is known.
fn blocked(route: &Route, cause: String, failure: Failure) -> Finding {
    let (port, has_answered) = (pod_port(route), matches!(failure, Failure::Status | Failure::Path));
    let advice = match failure {
        _ if has_answered => {
            "The call arrives, so read the logs of its pods, and of any sidecar or proxy in them.".into()
        }
        Failure::Timeout | Failure::DialTimeout => {
            format!("Check that no firewall or NetworkPolicy blocks {port} of the pods, and that they do not hang.")
        }
        Failure::Refused => format!("Check that its pods listen on {port}, and not only on localhost."),
        Failure::HangUp | Failure::Certificate => {
            format!("Check that its pods serve HTTPS on {port}, and read their logs.")
        }
        Failure::Other => {
            "undangle does not know this error. The pods' logs show whether the call arrives; if it does \
                           not, the fault is between the API server and the pods."
                .into()
        }
        _ => "Read its pods' logs.".into(),
    };
    let (detail, advice, command) = match obstacle(route).filter(|_| !has_answered) {
        Some((clause, advice, command)) => (Some(clause), advice, command),
        None => (None, advice, None),
    };
    let hint = undeclared_port(route).filter(|_| failure == Failure::Refused);
    let (advice, command) = match hint.as_ref().and_then(|_| route.correct_target_port()) {
        Some(patch) => ("Point the targetPort at the port that its pods listen on.".into(), Some(patch)),
        None => (advice, command),
    };
    let finding = route.finding(Check::Unreachable, cause, advice);
    Finding {
        part: if has_answered { Part::Answer } else { finding.part },
        detail: detail.map(Detail::Explains),
        hint,
        next_command: command.unwrap_or(finding.next_command),
        ..finding
    }
}

/// A container can listen on a port that it does not declare, so this only counts once a connection is refused.
fn undeclared_port(route: &Route) -> Option<String> {
    let (target, servers) = (&route.port?.target, route.servers());
    let server = servers.first().filter(|workload| !workload.declares(target))?;
    let other = server.webhook_port().or(server.ports.first())?.number;
    Some(format!(
        "No container declares port {}, and one declares {other}: check the Service's targetPort.",
        route.pod_port()?
    ))
}

/// The time includes the way from undangle to the API server, so by itself it is no proof.
fn slow_answer(route: &Route) -> Option<String> {
    let (time, limit) = (route.probe()?.slowest, route.timeout());
    (time > limit)
        .then(|| format!("takes longer to answer a probe than the {} s that a real call is given", limit.as_secs()))
}

fn sidecar(route: &Route) -> Option<(&'static str, &'static str)> {
    let containers = route.evidence.containers.get(route.name)?;
    SIDECARS.into_iter().find(|(container, _)| containers.contains(*container))
}

fn hanging(route: &Route, finding: Finding) -> Finding {
    hanging_for(route.timeout(), finding)
}

pub(super) fn hanging_for(time: Duration, finding: Finding) -> Finding {
    let stall = format!("each write that it matches waits {} s, and then goes on without it", time.as_secs());
    match finding.fails_open {
        true => Finding { hangs_for: Some(time), effect: stall, repair: None, ..finding },
        false => Finding { hangs_for: Some(time), ..finding },
    }
}

fn doubt(route: &Route) -> Option<Unchecked> {
    let probe = route.probe().filter(|_| route.aggregated_api().is_none())?;
    let reason = |(_, reply): &(_, Reply)| match (reply, &route.reference.url) {
        (Reply::NotCallable, Some(url)) => {
            Some((format!("it calls {}, and the API server's proxy reaches only Services", text::name(url)), true))
        }
        (Reply::NotCallable, None) if route.reference.backend.is_api_server() => {
            Some(("it calls the API server itself, which has no pod to probe".into(), true))
        }
        (Reply::NotCallable, None) => {
            Some(("it is an ExternalName, and the API server's proxy calls only pods".into(), true))
        }
        (Reply::NoRoute(_), _) if route.service?.selector.is_empty() => {
            Some(("its endpoints are no pods, and the API server's proxy calls only those".into(), true))
        }
        (Reply::NoRoute(error), _) => Some((format!("the API server's proxy finds no pod yet ({error})"), false)),
        // Available a moment ago, and not yet among the API server's routes.
        (Reply::NotFound, _) if route.referrer.kind == Kind::ApiService => {
            Some(("its API is not served yet".into(), false))
        }
        _ => None,
    };
    if let Some((reason, lasting)) = probe.replies.iter().find_map(reason) {
        let gap = if lasting { Gap::CannotCall } else { Gap::NotYet };
        return Some(route.unchecked(Check::Unreachable, reason, gap));
    }
    if let Some(time) = slow_answer(route) {
        return Some(route.unchecked(Check::Unreachable, format!("Service {} {time}", route.name), Gap::Slow));
    }
    let got = |wanted| probe.replies.iter().any(|(_, reply)| *reply == wanted);
    let (reason, gap) = match (probe.not_called, route.reported()) {
        (Some(NotCalled::Forbidden(ready)), _) => {
            (format!("calling each of its {ready} pods needs `get` on pods/proxy"), Gap::Forbidden)
        }
        _ if got(Reply::NotFound) || got(Reply::RefusesGet) => (
            "telling a missing path from one that takes only POST needs `create` on services/proxy and pods/proxy"
                .into(),
            Gap::Partly,
        ),
        (Some(NotCalled::OverLimit(ready)), _) => {
            (format!("only {} of its {ready} pods were called", Probe::MAX_PODS), Gap::Partly)
        }
        _ if got(Reply::ServerError) => (
            "it answers a probe with status 500, as a failing backend does, and as some healthy ones do".into(),
            Gap::Ambiguous,
        ),
        (None, Some(Failure::Timeout)) if route.evidence.has_answered.contains_key(&route.subject()) => (
            "its pods answer a probe in time, and this API server's counts show no timeouts of it now, so the error may be \
             old, or from another API server"
                .into(),
            Gap::Partly,
        ),
        (None, Some(Failure::Refused)) => (
            "its pods answer now, but a probe does not pass through its cluster IP, which may not be routed yet".into(),
            Gap::Partly,
        ),
        (None, Some(Failure::DialTimeout)) => {
            let port = route.pod_port()?;
            let advice = format!("check kube-proxy, and firewalls on pod port {port}");
            (format!("its pods answer now, but a probe does not pass through its cluster IP; {advice}"), Gap::Partly)
        }
        (None, Some(failure)) if !matches!(failure, Failure::NotReady | Failure::Certificate | Failure::Headless | Failure::ExternalName) => (
            "it answers a probe, but the error came from a real request, which no probe can repeat".into(),
            Gap::Partly,
        ),
        (None, _) => return None,
    };
    Some(route.unchecked(Check::Unreachable, reason, gap))
}
