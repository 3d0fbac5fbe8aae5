//! `no-endpoints`: no ready endpoint serves the referenced port.

use jiff::{SignedDuration, Timestamp};

use super::definition::{ReferenceTest, Test};
use super::route::how_to_silence;
use super::self_deadlock::missing_input;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service has no ready endpoint on the referenced port",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::Service, Need::Workloads],
    test: Test::OfReference(ReferenceTest { find, doubt: None, repair, next_command }),
};

pub(super) const WAIT_FOR_HELM: &str =
    "Wait until Helm has finished. If Helm was interrupted, roll the release back or uninstall it.";

fn find(route: &Route) -> Option<Finding> {
    let Port { endpoints: Endpoints::NoneReady { since, .. }, number, .. } = *route.port? else {
        return None;
    };
    let cause = format!("Service {} has no ready endpoint on port {number}", route.name);
    let is_filed = route.evidence.files.as_ref().is_some_and(|files| files.services.contains_key(route.name));
    let advice = match route.workload_status {
        _ if is_filed => {
            &format!("Its workload has `replicas: 0`. Raise that, or {}.", how_to_silence(Check::NoEndpoints))
        }
        WorkloadStatus::SelectsNothing | WorkloadStatus::Owned(_) => {
            "Bring its workload back, or remove the reference."
        }
        WorkloadStatus::DeletedWithNamespace => "Remove the reference.",
        WorkloadStatus::PendingRelease(_) => WAIT_FOR_HELM,
        WorkloadStatus::NearlySelected { .. } => {
            "If that workload is the backend, change the Service's selector or the pods' labels so that they match."
        }
        WorkloadStatus::InOtherNamespace(_) => "Put the Service and its workload in one namespace.",
        WorkloadStatus::Restoring(_) => "Wait until the restore has finished.",
        _ if let Some(input) = missing_input(route) => &format!(
            "Unblock the webhook, create {input} or let its controller do so, and then run `undangle restore`."
        ),
        _ if is_deadlocked(route) => "Let only its own pods through until it answers, which `undangle fix` does.",
        _ if is_locked_out(route) => {
            "A failing webhook keeps its pods from starting. Repair or unblock that webhook first."
        }
        WorkloadStatus::Exists { trouble: Some(Trouble::BackingOff), .. } => {
            "`undangle fix` makes its controller try at once."
        }
        _ if bad_upgrade(route).is_some() => {
            "Its pods have been failing since its last upgrade: roll that back, or revert it in Git."
        }
        _ => "Start its pods, or find out why they are not ready.",
    };
    let when_new = match route.workload_status {
        workload_status if workload_status.has_no_workload() => WhenNew::Outage,
        WorkloadStatus::NearlySelected { .. } | WorkloadStatus::InOtherNamespace(_) => WhenNew::Outage,
        WorkloadStatus::Exists {
            trouble: Some(Trouble::ScaledToZero | Trouble::Suspended | Trouble::BackingOff),
            ..
        } => WhenNew::Outage,
        _ if missing_input(route).is_some() => WhenNew::Outage,
        _ if is_locked_out(route) || has_refused_pods(route) || has_answered_before(route, since) => WhenNew::Outage,
        _ => WhenNew::MayPass,
    };
    let (installed, finding) = (installed(route), route.finding(Check::NoEndpoints, cause, advice));
    let finding = Finding { since: Some(since), when_new, installed, ..finding };
    Some(match route.workload_status {
        _ if blocker(route).is_some() => Finding { detail: blocked(route).map(Detail::Explains), ..finding },
        WorkloadStatus::Exists { workload, .. } if let Some(input) = missing_input(route) => {
            let reason =
                format!("a deadlock: {workload} needs the missing {input}, and creating that calls this webhook");
            Finding { detail: Some(Detail::Explains(reason)), ..finding }
        }
        // With a ready pod, a fault in what the Service targets is the better explanation.
        ready @ WorkloadStatus::Exists { trouble: None, .. } => {
            Finding { detail: describe(ready).map(Detail::Observed), part: Part::Connection, ..finding }
        }
        other => Finding { detail: describe(other).map(Detail::Explains), ..finding },
    })
}

/// When the backend began to start. New pods do not change that.
fn installed(route: &Route) -> Option<Timestamp> {
    let (of_backend, of_referrer) = (route.evidence.histories.get(route.name)?.installed, route.referrer.live.created);
    // A reference that has had answers does not start anew when its backend is replaced.
    if route.has_counted_answers() == Some(true) { of_referrer } else { of_backend.max(of_referrer) }
}

/// Whether it answered in this installation, before it lost its last endpoint at the time `lost`.
fn has_answered_before(route: &Route, lost: Timestamp) -> bool {
    let was_ready = route.evidence.histories.get(route.name).and_then(|history| history.was_ready);
    let Live { created, not_served, .. } = &route.referrer.live;
    let Some(created) = created.filter(|created| *created <= lost) else { return false };
    match route.has_counted_answers() {
        Some(has_answers) => has_answers && was_ready != Some(false),
        None => {
            // A new APIService gets its condition at once, so a later change of that was from Available.
            let changed = not_served.as_ref().and_then(|not_served| not_served.since);
            was_ready.unwrap_or(changed.is_some_and(|time| time.duration_since(created).as_secs() > 1))
        }
    }
}

fn is_deadlocked(route: &Route) -> bool {
    route.evidence.deadlocks.configurations.contains_key(route.name)
}

/// A webhook without an endpoint that the backend is sure to wait for: this one, or else one of its deadlock.
fn blocker<'a>(route: &Route<'a>) -> Option<&'a Blocker> {
    let Deadlocks { blockers, configurations, .. } = &route.evidence.deadlocks;
    let certain = blockers.get(route.name)?.iter().filter(|blocker| blocker.is_certain);
    certain.min_by_key(|it| (it.service != *route.name, !configurations.contains_key(&it.service), it.step))
}

fn blocked(route: &Route) -> Option<String> {
    let (WorkloadStatus::Exists { workload, .. }, Blocker { webhook, step, .. }) =
        (route.workload_status, blocker(route)?)
    else {
        return None;
    };
    let (step, name) = (step.words(), text::name(webhook.webhook.as_deref()?));
    Some(match is_deadlocked(route) {
        true => format!("a deadlock: {workload} cannot start, because {step} calls webhook {name}, which waits for it"),
        false => format!("{workload} cannot start, because {step} calls webhook {name}, which is down"),
    })
}

/// A webhook that is down, this one or another, keeps its pods from starting.
fn is_locked_out(route: &Route) -> bool {
    let WorkloadStatus::Exists { trouble, .. } = route.workload_status else { return false };
    blocker(route).is_some() || trouble.as_ref().and_then(Trouble::failed_webhook).is_some()
}

/// Its own, which `fix` has had to let through, or another workload's.
fn has_refused_pods(Route { reference, evidence, .. }: &Route) -> bool {
    let is_named = |workload: &ShortOfPods| workload.failed_at.is_some() && workload.failed_at == reference.webhook;
    reference.spares_own_pods || evidence.short_of_pods.iter().any(is_named)
}

/// A recent rollout whose new pods fail by themselves.
fn bad_upgrade<'a>(route: &Route<'a>) -> Option<&'a Upgrade> {
    let WorkloadStatus::Exists { trouble: Some(Trouble::Pod { trouble, .. }), .. } = route.workload_status else {
        return None;
    };
    let upgrade = route.evidence.histories.get(route.name)?.upgrade.as_ref()?;
    let is_recent = upgrade.finished.is_none_or(|time| route.now.duration_since(time) < SignedDuration::from_hours(1));
    Some(upgrade).filter(|_| is_recent && trouble.fails_by_itself())
}

pub(super) fn describe(workload_status: &WorkloadStatus) -> Option<String> {
    Some(match workload_status {
        WorkloadStatus::Unknown => return None,
        WorkloadStatus::NoSelector => "it has no selector, so something else must write its endpoints".into(),
        WorkloadStatus::SelectsNothing => "its selector matches no Pod, Deployment, StatefulSet or DaemonSet".into(),
        WorkloadStatus::NearlySelected { workload, wanted, actual } => {
            let label = |(key, value): &(String, String)| text::name(&format!("{key}={value}"));
            let actual = actual.as_ref().map_or("lack that label".into(), |actual| format!("have {}", label(actual)));
            format!("its selector wants {}, and the pods of {workload} {actual}", label(wanted))
        }
        WorkloadStatus::InOtherNamespace(workload) => {
            format!("its selector matches {workload}, but a Service selects only pods of its own namespace")
        }
        WorkloadStatus::Owned(owner) => format!("it selects no pods, but its {owner} may bring them back"),
        WorkloadStatus::LeftBehind(workload) => format!("{workload} looks like its backend, and is still there"),
        WorkloadStatus::NoNamespace(name) => format!("namespace {} does not exist either", text::name(name)),
        WorkloadStatus::Restoring(restore) => {
            format!("its namespace is new, from the Velero restore {}", text::name(restore))
        }
        WorkloadStatus::PendingRelease(PendingRelease { namespace, name, status }) => {
            format!("Helm release {} is {}", text::name(&format!("{namespace}/{name}")), text::name(status))
        }
        WorkloadStatus::DeletedWithNamespace => "its namespace is being deleted, and so are its last pods".into(),
        WorkloadStatus::Exists { workload, trouble: None } => format!("{workload} is ready"),
        WorkloadStatus::Exists { workload, trouble: Some(trouble) } => match trouble {
            Trouble::ScaledToZero => format!("{workload} is scaled to zero"),
            Trouble::Suspended => format!("{workload} is suspended"),
            _ if trouble.failed_webhook().is_some() => format!(
                "the last try to start a pod of {workload} failed, because webhook {} could not be called",
                text::name(trouble.failed_webhook()?)
            ),
            Trouble::BackingOff => format!("{workload} has no pod, and only waits for its controller's next try"),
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
        PodTrouble::Pending | PodTrouble::Unbound => "is pending".into(),
        PodTrouble::Terminating => "is being deleted".into(),
        PodTrouble::Ended => "has ended".into(),
    }
}

pub(super) fn repair(route: &Route) -> Option<Repair> {
    if let Some(workloads) = route.evidence.deadlocks.to_spare.get(&route.subject()) {
        return Some(Repair::spare_own_pods(workloads.clone()));
    }
    match route.workload_status {
        WorkloadStatus::Exists { .. } => Repair::unblock(route.referrer.kind),
        WorkloadStatus::Unknown | WorkloadStatus::NoSelector => None,
        _ => route.removal(),
    }
}

pub(super) fn helm_history(PendingRelease { namespace, name, .. }: &PendingRelease) -> Command {
    Program::Helm.with(&["-n", namespace, "history", name])
}

pub(super) fn next_command(route: &Route) -> Command {
    let kubectl = |arguments: &[&str]| route.kubectl_in_namespace(arguments);
    if let Some(configurations) = route.evidence.deadlocks.configurations.get(route.name) {
        return Command::Fix(configurations.iter().cloned().collect(), Vec::new());
    }
    if missing_input(route).is_some() {
        return Command::Fix(vec![route.referrer.into()], vec![FixFlag::Unblock]);
    }
    let (workload, trouble) = match route.workload_status {
        WorkloadStatus::Exists { workload, trouble } => (workload, trouble),
        WorkloadStatus::NearlySelected { .. } => return route.edit_service(),
        WorkloadStatus::PendingRelease(release) => return helm_history(release),
        _ => return kubectl(&["describe", "service", &route.name.name]),
    };
    let object = &format!("{}/{}", workload.kind.to_ascii_lowercase(), workload.name);
    match bad_upgrade(route).map(|upgrade| &upgrade.by) {
        // An annotation holds these names, and anything could be a flag there.
        Some(Some(InstalledBy::Helm { namespace, release })) if is_object_name(release) => {
            return Program::Helm.with(&["-n", namespace, "rollback", release]);
        }
        Some(None | Some(InstalledBy::Writer(_))) => return kubectl(&["rollout", "undo", object]),
        _ => {}
    }
    match trouble {
        Some(Trouble::BackingOff) => Command::Fix(Vec::new(), Vec::new()),
        None => kubectl(&["logs", object]),
        Some(Trouble::ScaledToZero) => kubectl(&["scale", object, "--replicas=1"]),
        Some(Trouble::Suspended) => kubectl(&["patch", object, "--type=merge", "-p", r#"{"spec":{"suspend":false}}"#]),
        Some(Trouble::CreationRefused { .. }) => kubectl(&["get", "events", "--field-selector", "reason=FailedCreate"]),
        Some(Trouble::NoPods) => kubectl(&["describe", object]),
        Some(Trouble::Pod { name, trouble: PodTrouble::CrashLoop { container } }) => {
            kubectl(&["logs", name, "-c", container, "--previous"])
        }
        Some(Trouble::Pod { name, .. }) => kubectl(&["describe", "pod", name]),
    }
}
