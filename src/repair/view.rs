//! The plan as a person reads it.

use super::{Case, Consent, Edit, Item, Plan, Policy, Repair};
use crate::evidence::live::Origin;
use crate::judge::{Check, Kind};
use crate::render::style::{self, paint};

impl Plan {
    /// `aim` makes a suggested command reach the same cluster.
    pub fn view(&self, policy: &Policy, aim: impl Fn(&str) -> String) -> String {
        let mut view = String::new();
        for item in &self.items {
            let last_repaired = item.repaired(policy).last().map(|(case, _)| &case.finding.subject);
            for case in &item.cases {
                let mut rows = cause(case);
                match policy.chooses(case).filter(|_| item.change.is_some()) {
                    Some(repair) => rows.extend(repaired(item, repair, last_repaired == Some(&case.finding.subject))),
                    None => rows.extend(left(item, case, policy)),
                }
                view += &format!("{}\n", paint(style::STRONG, &case.finding.subject));
                for (label, text) in rows {
                    let (colour, text) = match label {
                        "run" => (style::FAINT, aim(&text)),
                        "repair" => (style::GOOD, text),
                        "risk" | "left" => (style::WARNING, text),
                        _ => (style::FAINT, text),
                    };
                    view += &format!("  {}  {text}\n", paint(colour, format!("{label:6}")));
                }
                view.push('\n');
            }
        }
        view
    }
}

type Rows = Vec<(&'static str, String)>;

fn cause(case: &Case) -> Rows {
    let trouble = case.trouble().map(|trouble| format!(": {trouble}")).unwrap_or_default();
    let hint = case.near_miss.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
    vec![("cause", format!("{}{trouble}{hint} ({})", case.finding.cause, case.finding.check))]
}

/// What concerns the whole object stands with its `last` repair.
fn repaired(item: &Item, repair: &Repair, last: bool) -> Rows {
    let deleted = item.change.as_ref().is_some_and(|change| change.after.is_none());
    let whole =
        if last && deleted && item.name.kind.has_webhooks() { ", and delete the empty configuration" } else { "" };
    let mut rows = vec![("repair", format!("{}{whole}", repair.edit)), ("risk", repair.risk.into())];
    let Some(put_back) = item.origin.as_ref().and_then(Origin::puts_back).filter(|_| last) else {
        return rows;
    };
    let takes_a_field = !deleted && repair.edit != Edit::RemoveWebhook;
    let then = match &item.origin {
        Some(Origin::Helm { .. }) if takes_a_field => " Restore before that, or Helm 4 may ask for --force-conflicts.",
        _ if put_back.suspend.is_some() => " To suspend that:",
        Some(Origin::Owner { .. } | Origin::Writer(_)) => " If so, scale that controller to zero first.",
        _ => "",
    };
    rows.push(("note", format!("{}{then}", put_back.warning)));
    rows.extend(put_back.suspend.map(|command| ("run", command)));
    rows
}

fn left(item: &Item, case: &Case, policy: &Policy) -> Rows {
    let Some(repair) = &case.repair else {
        return vec![("left", format!("No repair is safe. {}", case.finding.advice)), ("run", case.by_hand())];
    };
    let fix = |flags: String| ("run", format!("undangle fix {}{flags}", item.name.argument()));
    let again = fix(case.flags() + if policy.ignore_near_misses { " --ignore-near-misses" } else { "" });
    let Some(consent) = repair.needs.filter(|consent| !policy.consents.contains(consent)) else {
        let reason = case.too_early.unwrap_or("it changed while the plan was made");
        return vec![("left", format!("Not now: {reason}. If you are sure:")), again];
    };
    let mut rows = if item.name.kind == Kind::Crd && repair.edit == Edit::DropConversion {
        let from = item.origin.as_ref().filter(|origin| !matches!(origin, Origin::Writer(_)));
        let from = from.map(|origin| format!(", which came with {origin}")).unwrap_or_default();
        vec![("left", format!("To lose nothing, reinstall the operator that serves the conversion{from}."))]
    } else if case.finding.check == Check::ServiceMissing {
        vec![("left", "The reference may only be misspelt. To correct it by hand:".into()), ("run", case.by_hand())]
    } else {
        vec![("left", "Its workload exists, so the best repair is to make that run:".into()), ("run", case.by_hand())]
    };
    rows.extend([("or", format!("{} would {}", consent.flag(), repair.edit)), ("risk", repair.risk.into()), again]);
    if consent == Consent::Retarget {
        rows.push(("or", "If that Service is another one, and this one is gone for good:".into()));
        rows.push(fix(case.flags().replace(consent.flag(), "--ignore-near-misses")));
    }
    rows
}
