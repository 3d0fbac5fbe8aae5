//! `mixed-backends`: the Service selects several workloads, and only some of them declare its target port.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service also selects pods that lack its target port",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Pods,
    needs: &[Need::Service, Need::Workloads],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_service(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    // A pod that lacks a named port is left out of that port's endpoints, and does no harm.
    let target @ TargetPort::Number(number) = &route.port?.target else {
        return None;
    };
    let running = || route.workloads.iter().flatten().filter(|workload| !workload.is_scaled_to_zero());
    let server = running().find(|workload| workload.declares(target))?;
    let other = running().find(|workload| !workload.declares(target))?;
    let cause =
        format!("Service {} selects {server} and also {other}, which does not declare port {number}", route.name);
    let advice = route.with_service_location("Narrow the selector, or target the port by name.");
    let finding = route.finding(Check::MixedBackends, cause, advice);
    Some(match route.probe().is_some_and(shows_harm) {
        true => Finding { calls_fail: true, effect: format!("at random, {}", finding.effect), ..finding },
        false => finding.risk("some calls may reach pods that do not answer"),
    })
}

/// Some pods answer and others do not, or they could not all be called. If none answers, the cause is another.
fn shows_harm(probe: &Probe) -> bool {
    let any = |test: fn(&Reply) -> bool| probe.replies.iter().any(|(_, reply)| test(reply));
    probe.not_called.is_some() || (any(Reply::is_failure) && any(|reply| !reply.is_failure()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    #[test]
    fn reports_when_one_of_two_lacks_the_port() {
        let finding = on_route(&service(), &[workload("web", 8080), workload("hook", 9443)], find).unwrap();
        assert!(finding.cause.contains("selects Deployment hook and also Deployment web"), "{finding}");
    }

    #[test]
    fn spares_workloads_that_agree_or_get_no_calls() {
        let hook = || workload("hook", 9443);
        assert_eq!(on_route(&service(), &[hook(), workload("canary", 9443)], find), None);
        assert_eq!(on_route(&service(), &[workload("a", 1), workload("b", 2)], find), None);
        assert_eq!(on_route(&service(), &[hook(), Workload { replicas: Some(0), ..workload("web", 1) }], find), None);
        let by_name = Service { ports: vec![Port { target: TargetPort::Name("https".into()), ..port() }], ..service() };
        assert_eq!(on_route(&by_name, &[hook(), Workload { ports: vec![], ..workload("web", 1) }], find), None);
    }
}
