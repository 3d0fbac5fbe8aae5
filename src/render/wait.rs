//! The output of `wait`.

use super::style::counted;
use super::unverified;
use crate::diagnose::{Readiness, Reasons};
use crate::judge::{ReferenceName, ReferrerName};

/// One line for each reason, however many objects share it.
pub fn lines(lead: &str, reasons: &Reasons) -> Vec<String> {
    let line = |(reason, names): (&String, &Vec<ReferenceName>)| match names.len() - 1 {
        0 => format!("{lead} {}: {reason}", names[0]),
        more => format!("{lead} {} and {more} more: {reason}", names[0]),
    };
    reasons.iter().map(line).collect()
}

pub fn success(Readiness { seen, unverified, .. }: &Readiness, all: bool) -> String {
    if all {
        let references = counted(seen.iter().map(|(_, references)| references).sum(), "reference");
        let unverified = unverified::count([unverified]).map(|count| format!("; {count}")).unwrap_or_default();
        return format!("Nothing left to wait for among {references}{unverified}\n");
    }
    let named = |(name, references): &(ReferrerName, usize)| match unverified
        .0
        .iter()
        .find(|why| ReferrerName::from(&why.subject) == *name)
    {
        Some(why) => format!("{name} is up, but unverified ({})\n", why.gap.summary()),
        None if *references == 0 => format!("{name} exists, and calls no Service\n"),
        None => format!("{name} answers\n"),
    };
    seen.iter().map(named).collect()
}
