//! What became of the changes of `fix`, and of the recovery after them.

use crate::judge::{Command, FixFlag, OWN_PODS_CONDITION, Program, ReferrerName};
use crate::render::style::{self, paint};
use crate::render::{Shell, victims, wrap};
use crate::repair::{Event, Outcome};

const LISTED: usize = 5;

/// Its name in JSON, and its line of text.
pub fn outcome(name: &ReferrerName, outcome: &Outcome) -> (&'static str, String) {
    let (id, colour, word, rest) = match outcome {
        Outcome::Changed => ("changed", style::GOOD, "Changed", name.to_string()),
        Outcome::Deleted => ("deleted", style::GOOD, "Deleted", name.to_string()),
        Outcome::Needless => ("needless", style::GOOD, "Skipped", format!("{name}: it needs no repair any more")),
        Outcome::Outdated => (
            "outdated",
            style::WARNING,
            "Skipped",
            format!("{name}: it or its backend has changed since the plan was made; run fix again"),
        ),
        Outcome::Failed(error) => ("failed", style::ERROR, "Failed", format!("to change {name}: {error:#}")),
        Outcome::Undone(by) => {
            ("undone", style::ERROR, "Undone:", format!("{name} was put back by {by}; suspend that, and run fix again"))
        }
        Outcome::StillBroken(it) => {
            ("still-broken", style::ERROR, "Still broken:", format!("{}: {} ({})", it.subject, it.cause, it.check))
        }
        Outcome::Unverified(error) => ("unverified", style::ERROR, "Unverified:", format!("{name}: {error:#}")),
    };
    (id, wrap::sentence(&format!("{} {rest}", paint(colour, word))))
}

/// Its name in JSON, and its lines of text.
pub fn event(event: &Event, shell: &Shell) -> (&'static str, String) {
    let (id, colour, word, rest) = match event {
        Event::Answers(service) => ("up", style::GOOD, "Up:", format!("Service {service}")),
        Event::Closed(name) => {
            ("closed", style::GOOD, "Removed", format!("the matchCondition {OWN_PODS_CONDITION} from {name}"))
        }
        Event::NotClosed(name, error) => {
            ("not-closed", style::ERROR, "Failed", format!("to remove the matchCondition from {name}: {error:#}"))
        }
        Event::Undone(name, by) => return outcome(name, &Outcome::Undone(by.clone())),
        Event::StillDown { cause, .. } => {
            ("still-down", style::ERROR, "Still down:", format!("{}: {}", cause.subject, cause.explained_cause()))
        }
        Event::Unmutated(pods) => {
            let more = if pods.len() > LISTED { format!(" and {} more", pods.len() - LISTED) } else { String::new() };
            let rest =
                format!("{}{more}. To give a pod those changes, delete it.", pods[..pods.len().min(LISTED)].join(", "));
            ("unmutated", style::WARNING, "Started without the webhook's changes:", rest)
        }
        Event::ToRestore(name) => return ("to-restore", super::plan::reminder(name, shell)),
        Event::Retried(it) => {
            ("retried", style::GOOD, "Retried", format!("{}: it has {}", it.workload, victims::pods(it)))
        }
        Event::StillShort(it) => {
            let rest = format!("{}, but it still has {}", it.workload, victims::pods(it));
            ("no-new-pod", style::WARNING, "Retried", rest)
        }
        Event::HeldBack(it, webhook) => {
            let rest = format!("{}: its pods would miss the changes of {webhook}, which is down", it.workload);
            ("held-back", style::WARNING, "Not retried:", rest)
        }
        Event::NotRetried(reason) => ("not-retried", style::WARNING, "Not retried:", reason.clone()),
    };
    let step = |(purpose, command): (String, Command)| {
        format!("{}    {}\n", wrap::after("  ", &format!("{purpose}:")), paint(style::STRONG, shell.line(&command)))
    };
    let steps = String::from_iter(next_steps(event).into_iter().map(step));
    (id, wrap::sentence(&format!("{} {rest}", paint(colour, word))) + &steps)
}

fn next_steps(event: &Event) -> Vec<(String, Command)> {
    match event {
        Event::StillDown { cause, open, refuse_a_rollback } => {
            let mut steps = Vec::new();
            if !matches!(cause.next_command, Command::Fix(..)) {
                steps.push(("To find or repair the cause".into(), cause.next_command.clone()));
            }
            if !refuse_a_rollback.is_empty() {
                let unblock = Command::Fix(refuse_a_rollback.clone(), vec![FixFlag::Unblock]);
                steps.push(("The webhook refuses a rollback too. To let every request through".into(), unblock));
            }
            if !open.is_empty() {
                let stays = format!("The matchCondition {OWN_PODS_CONDITION} stays, so that new pods can start");
                steps.push((format!("{stays}. Afterwards, to finish"), Command::Fix(open.clone(), Vec::new())));
            }
            steps
        }
        Event::StillShort(it) => {
            let events = ["-n", &it.object.namespace, "get", "events", "--field-selector", "reason=FailedCreate"];
            vec![("To see why".into(), Program::Kubectl.with(&events))]
        }
        _ => Vec::new(),
    }
}
