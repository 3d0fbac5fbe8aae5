//! `no-endpoints`: no ready endpoint serves the referenced port.

use super::route::how_to_silence;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    id: "no-endpoints",
    summary: "The Service has no ready endpoint on the referenced port",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    test,
    unchecked: |_| None,
    repair,
    next_command,
};

fn test(route: &Route) -> Option<Finding> {
    let Port { endpoints: Endpoints::NoneReady { since, .. }, number, .. } = *route.port? else {
        return None;
    };
    let cause = format!("Service {} has no ready endpoint on port {number}", route.name);
    let advice = if route.evidence.files.as_ref().is_some_and(|files| files.services.contains_key(route.name)) {
        format!("Its workload has `replicas: 0`. Raise that, or {}.", how_to_silence(Check::NoEndpoints))
    } else if *route.backing == Backing::Gone {
        "Bring its workload back, or remove the reference.".into()
    } else {
        "Start its pods, or find out why they are not ready.".into()
    };
    let finding = Finding { since: Some(since), ..route.finding(Check::NoEndpoints, cause, advice) };
    Some(match route.backing {
        // With a ready pod, a fault in what the Service targets is the better explanation.
        ready @ Backing::Exists { trouble: None, .. } => {
            Finding { detail: describe(ready).map(Detail::Observed), part: Part::Connection, ..finding }
        }
        other => Finding { detail: describe(other).map(Detail::Explains), ..finding },
    })
}

pub(super) fn describe(backing: &Backing) -> Option<String> {
    Some(match backing {
        Backing::Unknown => return None,
        Backing::NoSelector => "it has no selector, so something else must write its endpoints".into(),
        Backing::Gone => "its selector matches no Pod, Deployment, StatefulSet or DaemonSet".into(),
        Backing::Exists { workload, trouble: None } => format!("{workload} is ready"),
        Backing::Exists { workload, trouble: Some(trouble) } => match trouble {
            Trouble::ScaledToZero => format!("{workload} is scaled to zero"),
            Trouble::CreationRefused { message } => format!("{workload} cannot create its pods: {message}"),
            Trouble::NoPods => format!("{workload} has no pod"),
            Trouble::Pod { trouble, .. } if workload.kind == "Pod" => format!("{workload} {}", of_pod(trouble)),
            Trouble::Pod { name, trouble } => format!("Pod {} of {workload} {}", text::name(name), of_pod(trouble)),
        },
    })
}

fn of_pod(trouble: &PodTrouble) -> String {
    match trouble {
        PodTrouble::CrashLoop { container } => format!("keeps crashing in container {}", text::name(container)),
        PodTrouble::ImagePull { message } => format!("cannot pull its image: {message}"),
        PodTrouble::CannotStart { message } => format!("cannot start: {message}"),
        PodTrouble::Unschedulable { message } => format!("cannot be scheduled: {message}"),
        PodTrouble::NotReady => "is running, but not ready".into(),
        PodTrouble::Pending => "is pending".into(),
        PodTrouble::Terminating => "is being deleted".into(),
        PodTrouble::Ended => "has ended".into(),
    }
}

pub(super) fn repair(route: &Route) -> Option<Repair> {
    match route.backing {
        Backing::Gone => Some(Repair::remove(route.referrer)),
        Backing::Exists { .. } => Repair::unblock(route.referrer),
        Backing::Unknown | Backing::NoSelector => None,
    }
}

pub(super) fn next_command(route: &Route) -> Command {
    let kubectl = |arguments: &[&str]| route.kubectl_in_namespace(arguments);
    let Backing::Exists { workload, trouble } = route.backing else {
        return kubectl(&["describe", "service", &route.name.name]);
    };
    let object = &format!("{}/{}", workload.kind.to_ascii_lowercase(), workload.name);
    match trouble {
        None => kubectl(&["logs", object]),
        Some(Trouble::ScaledToZero) => kubectl(&["scale", object, "--replicas=1"]),
        Some(Trouble::CreationRefused { .. }) => kubectl(&["get", "events", "--field-selector", "reason=FailedCreate"]),
        Some(Trouble::NoPods) => kubectl(&["describe", object]),
        Some(Trouble::Pod { name, trouble: PodTrouble::CrashLoop { container } }) => {
            kubectl(&["logs", name, "-c", container, "--previous"])
        }
        Some(Trouble::Pod { name, .. }) => kubectl(&["describe", "pod", name]),
    }
}
