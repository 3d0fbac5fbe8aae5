//! The output of `wait`.

use super::style::counted;
use crate::diagnose::{Readiness, Reasons};
use crate::judge::ReferrerName;

/// One line for each reason, however many objects share it.
pub fn lines(lead: &str, reasons: &Reasons) -> Vec<String> {
    let line = |(reason, names): (&String, &Vec<ReferrerName>)| match names.len() - 1 {
        0 => format!("{lead} {}: {reason}", names[0]),
        more => format!("{lead} {} and {more} more: {reason}", names[0]),
    };
    reasons.iter().map(line).collect()
}

pub fn success(Readiness { seen, .. }: &Readiness, all: bool) -> String {
    let named = |(name, references): &(ReferrerName, usize)| match references {
        0 => format!("{name} exists, and calls no Service\n"),
        _ => format!("{name} answers\n"),
    };
    let references = counted(seen.iter().map(|(_, references)| references).sum(), "reference");
    if all { format!("Nothing left to wait for among {references}\n") } else { seen.iter().map(named).collect() }
}
