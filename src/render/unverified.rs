//! How every command tells of the references that it could not verify.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::{merged, subject};
use super::style::{self, paint};
use super::wrap;
use crate::diagnose::Unverified;
use crate::judge::{NonService, Unchecked};

/// How many backends of one reason get a line. `-o json` has them all.
const LISTED: usize = 5;

/// For a last line: "2 unverified (a read failed)". `None` if there are none.
pub(super) fn count<'a>(all: impl IntoIterator<Item = &'a Unverified>) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    all.into_iter().flat_map(|unverified| &unverified.0).for_each(|it| *counts.entry(it.gap).or_default() += 1);
    let reasons = counts.iter().map(|(gap, count)| match counts.len() {
        1 => gap.summary().to_owned(),
        _ => format!("{count} because {}", gap.summary()),
    });
    let (reasons, total) = (Vec::from_iter(reasons).join(", "), counts.values().sum::<usize>());
    (total > 0).then(|| format!("{} ({reasons})", paint(style::WARNING, format!("{total} unverified"))))
}

/// One line for each check, reason and backend, up to a limit.
pub(super) fn lines<'a>(unchecked: impl IntoIterator<Item = &'a Unchecked>) -> String {
    let mut backends = BTreeMap::<_, Vec<_>>::new();
    for one in unchecked {
        let backend = match &one.non_service {
            Some(NonService::Url(_) | NonService::Parameter(_)) => one.subject.to_string(),
            None => format!("Service {}", one.backend.service),
        };
        backends.entry((one.check, &one.reason)).or_default().push(backend);
    }
    let mut out = String::new();
    for ((check, reason), mut backends) in backends {
        backends.sort();
        backends.dedup();
        if backends.len() > LISTED {
            backends = vec![format!("{} and {} more", backends[0], backends.len() - 1)];
        }
        let label = paint(style::WARNING, "unchecked:");
        out.extend(backends.iter().map(|backend| wrap::sentence(&format!("{label} {check} of {backend}: {reason}"))));
    }
    out
}

pub(super) fn json(unverified: &Unverified) -> Vec<Value> {
    unverified.0.iter().map(|it| merged([subject(&it.subject), json!({"reason": it.reason})])).collect()
}
