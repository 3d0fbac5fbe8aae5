//! The output of `report`.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::style::{self, counted, paint};
use crate::guard::report::{Entry, Outcome, Report};
use crate::judge::{Check, text};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        let (verdict, since) = (&self.verdict, time(self.since));
        let mode = self.mode.map(|mode| format!(" The mode is {} now.", mode.id())).unwrap_or_default();
        let writes = counted(verdict.would_reject as usize, "write");
        let headline = match (verdict.would_reject, verdict.rejected) {
            (0, _) => paint(style::GOOD, "enforce would have rejected no write"),
            (_, 0) => paint(style::STRONG, format!("enforce would have rejected {writes}")),
            (_, rejected) => {
                paint(style::STRONG, format!("enforce would have rejected {writes}, and did reject {rejected}"))
            }
        };
        writeln!(f, "Since {since}, {headline}.{mode}")?;
        if verdict.would_reject > 0 {
            writeln!(
                f,
                "{} of them turned out healthy: what was missing came within the grace period.",
                verdict.healthy
            )?;
        }
        if verdict.unconfirmed > 0 {
            writeln!(
                f,
                "{} of them no watch confirmed, so those do not count as healthy and get no exemption. A rejected \
                 write is never stored, and any pod can forge a request.",
                verdict.unconfirmed
            )?;
        }
        if !verdict.exemptions.is_empty() {
            writeln!(
                f,
                "\nTo let the healthy writes through in enforce, add this to the chart's values:\n\nexemptions:"
            )?;
            for one in &verdict.exemptions {
                writeln!(f, "  - service: {}\n    reason: {}", one.service, one.reason)?;
            }
        } else if verdict.healthy > 0 {
            writeln!(f, "The chart's exemptions now let all the healthy writes through.")?;
        }
        writeln!(f, "\nThis report can miss:")?;
        verdict.can_miss.iter().try_for_each(|phrase| writeln!(f, "  - {phrase}"))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = paint(style::STRONG, format!("{} {}", self.kind, text::printable(&self.name)));
        let action = if self.rejected { "rejected" } else { "would be rejected" };
        writeln!(f, "{name}: {action}{}", if self.confirmed { "" } else { " (unconfirmed)" })?;
        for fault in &self.faults {
            writeln!(f, "  Check    {}: Service {}, port {}", fault.check, fault.service_name(), fault.port)?;
        }
        match self.count {
            1 => writeln!(f, "  When     {}", time(self.last))?,
            count => writeln!(f, "  When     {count} times, from {} to {}", time(self.first), time(self.last))?,
        }
        writeln!(f, "  By       {}", self.writer)?;
        let (open, came) = match self.faults.first().map(|fault| fault.check) {
            Some(Check::ServiceInUse | Check::BreaksReference) => {
                ("the reference is still there", "the reference went")
            }
            Some(Check::NoEndpoints) => ("still dangling", "a pod became ready"),
            Some(Check::PortMissing) => ("still dangling", "the port came"),
            _ => ("still dangling", "the Service came"),
        };
        let outcome = match self.outcome {
            Outcome::Dangling => paint(style::ERROR, open),
            Outcome::Resolved { after_seconds, healthy } => {
                let after = match after_seconds {
                    0 => "less than 1s".into(),
                    _ => format!("{:#}", SignedDuration::from_secs(after_seconds)),
                };
                let judgement =
                    if healthy { paint(style::GOOD, "healthy") } else { "longer than the grace period".into() };
                format!("{came} {after} later ({judgement})")
            }
            Outcome::Changed => "the reference was changed".into(),
            Outcome::Deleted => "deleted".into(),
        };
        writeln!(f, "  Outcome  {outcome}")
    }
}

fn time(at: Timestamp) -> impl fmt::Display {
    at.strftime("%Y-%m-%d %H:%M:%S UTC")
}
