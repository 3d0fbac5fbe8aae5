//! The output of `status` and `allow`.

use std::fmt;

use super::style::{self, counted, paint};
use crate::guard::status::{GateState, Index, Status};
use crate::judge::{Exemption, ServicePattern, text};

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.installed {
            return writeln!(f, "{}", self.problems.concat());
        }
        let gate = |state| match state {
            GateState::Works => paint(style::GOOD, "works").to_string(),
            GateState::DoesNotWork => paint(style::ERROR, "does not work").to_string(),
            GateState::Off => "not installed".to_owned(),
            GateState::Unknown => paint(style::ERROR, "cannot be tested").to_string(),
        };
        let index = self.index.as_ref().map(|Index { age_seconds, summary }| {
            let age = age_seconds.map_or("never renewed".into(), |age| format!("renewed {age}s ago"));
            format!("{}, {age}", counted(summary.shards, "shard"))
        });
        let rows = [
            ("Version", self.version.as_deref().map(text::name)),
            ("Mode", self.mode.map(|mode| mode.id().to_owned())),
            ("Leader", self.leader.as_deref().map(text::name)),
            ("Webhook gate", Some(gate(self.gates.webhook))),
            ("Policy gate", Some(gate(self.gates.policy))),
            ("Index", index),
            ("Certificate", self.certificate_expires.map(|at| format!("expires {at}"))),
        ];
        for (label, value) in rows {
            writeln!(f, "{label:<14}{}", value.as_deref().unwrap_or("-"))?;
        }
        let unguarded = self.index.iter().flat_map(|index| &index.summary.unguarded_namespaces);
        let listed = |names: &[String]| Vec::from_iter((!names.is_empty()).then(|| text::printable(&names.join(", "))));
        let unread = self
            .exemptions_error
            .iter()
            .map(|why| format!("the exemptions from `undangle allow` cannot be read: {why}"));
        let refused =
            |name: &String| format!("in namespace {}, where many new Services were refused", text::name(name));
        for (label, lines) in [
            ("Enforced in", listed(&self.enforce_only)),
            ("Turned off", listed(&self.without_allowances)),
            ("Exempt", exemptions(&self.exemptions).into_iter().chain(unread).collect()),
            ("Self-repair", listed(&Vec::from_iter(self.self_repair.iter().map(|kind| kind.id().to_owned())))),
            ("Self-repaired", self.self_repaired.iter().map(ToString::to_string).collect()),
            ("Only warns", unguarded.map(refused).collect()),
        ] {
            for (place, line) in lines.iter().enumerate() {
                writeln!(f, "{:<14}{line}", if place == 0 { label } else { "" })?;
            }
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "\n{problem}"))
    }
}

/// One line for each, in columns.
pub fn exemptions(exemptions: &[Exemption]) -> Vec<String> {
    let width = exemptions.iter().map(|one| one.service.to_string().len()).max().unwrap_or_default();
    let line = |Exemption { service, reason, until }: &Exemption| {
        let end = until.map_or("with no end".into(), |until| format!("until {until}"));
        format!("{service:width$}  {end:26}  {}", text::printable(reason)).trim_end().to_owned()
    };
    exemptions.iter().map(line).collect()
}

/// Says whether these Services are exempt now, from the exemption that covers them for longest.
pub fn exemption_of(service: &ServicePattern, all: &[Exemption]) -> String {
    let covering = all.iter().filter(|exemption| exemption.service.includes(service));
    match covering.max_by_key(|exemption| (exemption.until.is_none(), exemption.until)) {
        None => format!("{service} is no longer exempt.\n"),
        Some(Exemption { service: by, until: None, .. }) => {
            format!(
                "References to {service} get a warning and are not rejected: {by} is exempt in the server's configuration.\n"
            )
        }
        Some(Exemption { service: by, until: Some(until), .. }) => {
            let wider = if by == service { String::new() } else { format!(", because {by} is exempt") };
            format!("References to {service} get a warning and are not rejected until {until}{wider}.\n")
        }
    }
}
