//! The response of an AdmissionReview.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::guard::CANARY_WARNING;
use crate::judge::{Action, Verdict};

/// Past this many characters of warnings in all, the API server cuts each of them short.
pub const MAX_WARNINGS: usize = 4096;
/// Kept free for the warning that says how many were left out.
const RESERVE: usize = 96;
/// Enough for a response that has no message.
const USUAL_BYTES: usize = 256;

#[derive(Debug)]
pub enum Decision {
    Verdicts(Vec<Verdict>),
    Canary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Decision {
    pub fn verdicts(&self) -> &[Verdict] {
        match self {
            Self::Verdicts(verdicts) => verdicts,
            Self::Canary => &[],
        }
    }

    /// The `outcome` label of the metrics.
    pub fn outcome(&self) -> &'static str {
        match self.verdicts().iter().map(|verdict| verdict.action).max() {
            Some(Action::Deny) => "denied",
            Some(Action::Warn) => "warned",
            Some(Action::Audit) => "audited",
            Some(Action::Off) | None => "allowed",
        }
    }

    pub fn response(&self, uid: &str) -> Vec<u8> {
        let with = |action| self.verdicts().iter().filter(move |verdict| verdict.action == action);
        // On `Invalid`, the default, `kubectl apply --force` and Flux would delete the live object and try again.
        let status = with(Action::Deny).next().map(|v| Status { code: 403, reason: "Forbidden", message: v.message() });
        let warnings = match self {
            Self::Canary => vec![CANARY_WARNING.to_owned()],
            Self::Verdicts(_) => {
                // Verdicts that differ only in their allowance have the same notice.
                let mut seen = HashSet::new();
                fitting(with(Action::Warn).filter_map(Verdict::shown_text).filter(|text| seen.insert(text.clone())))
            }
        };
        let mut audit_annotations = BTreeMap::new();
        for check in self.verdicts().iter().map(|verdict| verdict.finding.check) {
            let of_check = self.verdicts().iter().filter(|verdict| verdict.finding.check == check);
            audit_annotations.entry(check.id()).or_insert_with(|| fitting(of_check.map(Verdict::message)).join(" "));
        }
        let response = Response { uid, allowed: status.is_none(), status, warnings, audit_annotations };
        let review = Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
        let mut json = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut json, &review).expect("a response holds only strings");
        json
    }
}

/// As many whole messages as fit.
fn fitting(mut all: impl Iterator<Item = String>) -> Vec<String> {
    let (mut messages, mut room) = (Vec::new(), MAX_WARNINGS - RESERVE);
    while let Some(message) = all.next() {
        let Some(left) = room.checked_sub(message.len()) else {
            messages.push(format!("{} more findings are not shown; `undangle scan` lists them.", 1 + all.count()));
            break;
        };
        room = left;
        messages.push(message);
    }
    messages
}
