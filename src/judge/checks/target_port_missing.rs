//! `target-port-missing`: the Service's target port is a name that no selected container has.

use std::collections::BTreeSet;

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "No selected container has the port that the Service names",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Pods,
    needs: &[Need::Service, Need::Workloads],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.correct_target_port().unwrap_or_else(|| route.edit_service()),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    let (port, workloads) = (route.port?, route.workloads.as_ref()?);
    // A container can listen on a number that it does not declare. Only a name must be looked up.
    let TargetPort::Name(name) = &port.target else {
        return None;
    };
    let first = workloads.first()?;
    // A ready endpoint proves that some pod has the name, even if its template has since lost it.
    if port.endpoints == Endpoints::Ready || workloads.iter().any(|one| one.declares(&port.target)) {
        return None;
    }
    let (service, name) = (route.name, text::name(name));
    let cause = format!("Service {service} targets the port named `{name}`, which {first} does not have");
    let has = first.ports.iter().map(|port| match port.name.as_str() {
        "" => port.number.to_string(),
        name => text::name(name),
    });
    let has: Vec<_> = has.collect::<BTreeSet<_>>().into_iter().take(8).collect();
    let advice = if has.is_empty() {
        "Give the container's port that name, or target its number.".to_owned()
    } else {
        format!("Give the container's port that name, or target one that it has: {}.", has.join(", "))
    };
    Some(route.finding(Check::TargetPortMissing, cause, route.with_service_location(&advice)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    fn targeting(target: TargetPort) -> Option<Finding> {
        on_route(&Service { ports: vec![Port { target, ..port() }], ..service() }, &[workload("hook", 9443)], find)
    }

    #[test]
    fn reports_a_name_that_no_container_has() {
        let finding = targeting(TargetPort::Name("webhook".into())).unwrap();
        assert_eq!(finding.severity(), Severity::Error);
        assert!(finding.advice.ends_with("one that it has: https."), "{finding}");
    }

    #[test]
    fn spares_a_declared_name_and_any_number() {
        assert_eq!(targeting(TargetPort::Name("https".into())), None);
        assert_eq!(targeting(TargetPort::Number(1234)), None);
    }
}
