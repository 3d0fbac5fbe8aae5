//! The output of `report`.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::style::{self, counted, paint};
use crate::guard::report::{Outcome, RecordedWrite, Report};
use crate::judge::{Check, text};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        let verdict = &self.verdict;
        let mode = self.mode.map(|mode| format!(" (the mode is {} now)", mode.id())).unwrap_or_default();
        writeln!(f, "Since {}{mode}:", time(self.since))?;
        for (label, count) in [
            ("Writes that enforce rejected or would have rejected", verdict.would_reject),
            ("  turned out healthy", verdict.healthy),
            (
                "  were stored, and did not turn out healthy",
                verdict.would_reject.saturating_sub(verdict.healthy).saturating_sub(verdict.unconfirmed),
            ),
            ("  are unconfirmed: undangle did not see them stored", verdict.unconfirmed),
            ("Of these writes, the ones that were really rejected", verdict.rejected),
        ] {
            writeln!(f, "  {label:<55}{count}")?;
        }
        if verdict.dropped > 0 {
            let count = counted(verdict.dropped as usize, "earlier write");
            writeln!(
                f,
                "  These numbers leave out {count}, rejected or unconfirmed: the record keeps 50 such entries."
            )?;
        }
        let counted_by_the_api_server = self.rejected_configurations.as_ref().filter(|it| it.count > 0);
        if let Some(rejected) = &self.rejected_configurations {
            writeln!(f, "Since {}, when the API server started:", time(rejected.since))?;
            writeln!(f, "  {:<55}{}", "Rejected webhook configurations, not counted above", rejected.count)?;
        }
        let conclusion = match (verdict.healthy, verdict.exemptions.is_empty()) {
            (0, _) if counted_by_the_api_server.is_some() => {
                paint(style::WARNING, "Webhook configurations were rejected; the API server's audit log shows which.")
            }
            (0, _) if verdict.would_reject == 0 && self.too_short => {
                paint(style::WARNING, "The record is too short to tell whether enforce is safe.")
            }
            (0, _) if verdict.would_reject == 0 => paint(style::GOOD, "enforce would have rejected no write."),
            (0, _) => paint(style::GOOD, "None of these writes is known to have been healthy."),
            (_, true) => paint(style::GOOD, "The exemptions that you have now let all the healthy writes through."),
            (healthy, false) => {
                let writes = counted(healthy as usize, "healthy write");
                let headline = paint(style::WARNING, format!("enforce would have rejected {writes}."));
                format!("{headline} Before you switch to it, add this to the chart's values:\n\nexemptions:")
            }
        };
        writeln!(f, "\n{conclusion}")?;
        for one in &verdict.exemptions {
            writeln!(f, "  - service: {}\n    reason: {}", one.service, one.reason)?;
        }
        writeln!(f, "\nThis report can miss:")?;
        verdict.can_miss.iter().try_for_each(|phrase| writeln!(f, "  - {phrase}"))
    }
}

impl fmt::Display for RecordedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let check = self.faults.first().and_then(|fault| fault.check.parse().ok());
        let of = if check == Some(Check::ConversionBroken) { "A new object of " } else { "" };
        let name = paint(style::STRONG, format!("{of}{} {}", self.kind, text::printable(&self.name)));
        let action = if self.rejected { "rejected" } else { "would be rejected" };
        writeln!(f, "{name}: {action}{}", if self.confirmed { "" } else { " (unconfirmed)" })?;
        for fault in &self.faults {
            writeln!(
                f,
                "  Check    {}: Service {}, port {}",
                text::name(&fault.check),
                fault.service_name(),
                fault.port
            )?;
        }
        match self.count {
            1 => writeln!(f, "  When     {}", time(self.last))?,
            count => writeln!(f, "  When     {count} times, from {} to {}", time(self.first), time(self.last))?,
        }
        writeln!(f, "  By       {}", self.writer)?;
        let (arrived, is_lacking) = match check {
            Some(Check::NoEndpoints) => ("a pod became ready", "no pod has become ready"),
            Some(Check::PortMissing) => ("the port came", "the port has not come"),
            Some(Check::ServiceMissing) => ("the Service came", "the Service has not come"),
            _ => ("the Service came", "the reference is still broken"),
        };
        let came = |seconds| match seconds {
            0 => format!("{arrived} less than 1s later"),
            _ => format!("{arrived} {:#} later", SignedDuration::from_secs(seconds)),
        };
        let outcome = match self.outcome {
            Outcome::Dangling if self.rejected => format!("not stored, and {is_lacking}"),
            Outcome::Dangling => paint(style::ERROR, "still dangling"),
            Outcome::NotReady { after_seconds } => format!("{}, but it has no ready pod", came(after_seconds)),
            Outcome::Resolved { after_seconds, healthy: true } => {
                format!("{} ({})", came(after_seconds), paint(style::GOOD, "healthy"))
            }
            Outcome::Resolved { after_seconds, .. } if self.confirmed => {
                format!("{}, after the grace period", came(after_seconds))
            }
            Outcome::Resolved { after_seconds, .. } => came(after_seconds),
            Outcome::Changed => "the reference was changed".into(),
            Outcome::Deleted => "deleted".into(),
        };
        writeln!(f, "  Outcome  {outcome}")
    }
}

fn time(at: Timestamp) -> impl fmt::Display {
    at.strftime("%Y-%m-%d %H:%M:%S UTC")
}
