//! `port-missing`: the Service does not expose the referenced port.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service lacks the referenced port",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |route| route.removal().filter(|_| route.workload_status.has_no_workload()),
        next_command: |route| {
            if unexposed_port(route).is_some() { route.edit_service() } else { route.edit_referrer() }
        },
    }),
};

/// How many of the Service's ports a message lists. The admission policy's CEL lists as many.
const LISTED: usize = 8;

fn find(route: &Route) -> Option<Finding> {
    let service = route.service.filter(|_| route.port.is_none())?;
    // The name of a headless Service resolves to its pods, so a `url` gives their port.
    if service.headless && route.reference.url.is_some() {
        return None;
    }
    let cause = format!("Service {} has no port {}", route.name, route.reference.backend.port);
    let advice = advice(route, service);
    let is_not_tcp = service.other_protocols.contains(&route.reference.backend.port);
    let hint = is_not_tcp.then(|| {
        "It has that port only for UDP or SCTP, and the API server calls over TCP: set `protocol: TCP`.".into()
    });
    let hint = hint.or_else(|| route.evidence.files.as_ref().and_then(|_| target_port_hint(route)));
    let location = route.site(|sites| &sites.port);
    Some(Finding { location, hint, ..route.finding(Check::PortMissing, cause, advice) })
}

fn advice(route: &Route, service: &Service) -> String {
    if let Some(declared) = unexposed_port(route) {
        return format!(
            "Add port {} with targetPort {declared} to the Service: its pods declare that port for the webhook.",
            route.reference.backend.port
        );
    }
    let usable = service.ports.iter().filter(|port| may_serve(route, port));
    let ports: Vec<_> = usable.take(LISTED).map(|port| port.number.to_string()).collect();
    if ports.is_empty() {
        "Add the port to the Service.".to_owned()
    } else {
        format!("Add the port to the Service, or use one that it has: {}.", ports.join(", "))
    }
}

/// The pods' port for webhooks, with the workload that declares it.
fn declared_port<'a>(route: &Route<'a>) -> Option<(&'a Workload, &'a ContainerPort)> {
    let declared = route.workloads.iter().flatten().filter_map(|&it| Some((it, it.webhook_port()?)));
    let is_of_metrics = route.name.name.contains("metrics");
    let likely = declared.filter(|(_, port)| !is_of_metrics || is_named_for_webhooks(&port.name));
    likely.min_by_key(|(_, port)| !is_named_for_webhooks(&port.name))
}

/// That port, if no port of the Service leads to it.
fn unexposed_port(route: &Route) -> Option<u16> {
    let (workload, declared) = declared_port(route)?;
    let is_exposed = route.service?.ports.iter().any(|port| workload.port(&port.target) == Some(declared.number));
    (!is_exposed).then_some(declared.number)
}

fn may_serve(route: &Route, port: &Port) -> bool {
    // Both gates list every port, because the policy knows nothing but their numbers.
    if route.workloads.is_none() && !route.evidence.served_by_pods.contains_key(route.name) {
        return true;
    }
    if let Some((workload, declared)) = declared_port(route) {
        return workload.port(&port.target) == Some(declared.number);
    }
    let behind = route.workloads.iter().flatten().flat_map(|workload| {
        workload.ports.iter().filter(|own| workload.port(&port.target) == Some(own.number)).map(|own| &own.name)
    });
    let target = if let TargetPort::Name(name) = &port.target { Some(name) } else { None };
    let mut names = behind.chain(target).chain([&port.name]);
    !route.name.name.contains("metrics") && !names.any(|name| is_for_monitoring(name, port.number))
}

/// The commonest wrong port is the container's.
fn target_port_hint(route: &Route) -> Option<String> {
    let wrong = route.reference.backend.port;
    let container_ports = || route.workloads.iter().flatten().flat_map(|workload| &workload.ports);
    let meant = route.service?.ports.iter().find(|port| match &port.target {
        TargetPort::Number(number) => *number == wrong,
        TargetPort::Name(name) => container_ports().any(|own| own.name == *name && own.number == wrong),
    })?;
    Some(format!("{wrong} is the Service's target port; the port to use is {}.", meant.number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    /// For a Service whose only port is 8443, and pods that declare these ports.
    fn advice(service_port: &str, declared: &[(&str, u16)]) -> String {
        let only = Port { number: 8443, name: service_port.into(), target: TargetPort::Number(8443), ..port() };
        let ports = declared.iter().map(|&(name, number)| ContainerPort { name: name.into(), number }).collect();
        let pods = Workload { ports, ..workload("hook", 0) };
        on_route(&Service { ports: vec![only], ..service() }, &[pods], find).unwrap().advice
    }

    #[test]
    fn offers_the_pods_webhook_port_and_never_one_for_metrics() {
        assert!(
            advice("https", &[("https", 8443), ("webhook", 9443)]).starts_with("Add port 443 with targetPort 9443")
        );
        assert!(advice("https", &[("webhook", 8443)]).ends_with("one that it has: 8443."));
        assert_eq!(advice("https", &[("metrics", 8443)]), "Add the port to the Service.");
        assert_eq!(advice("https-metrics", &[]), "Add the port to the Service.");
    }
}
