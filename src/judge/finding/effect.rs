//! Which requests a broken reference makes fail.

use super::found::Finding;
use crate::judge::model::{Check, Kind, Reference, Referrer};

/// Replaces a finding's effect with the requests that will fail.
pub fn with_failing_requests(finding: Finding, referrer: &Referrer, reference: &Reference) -> Finding {
    const FAIL: &str = "these requests will fail";
    let effect = match (referrer.kind, &reference.intercepts) {
        _ if finding.check == Check::ConversionBroken => return finding,
        (Kind::Crd, _) => format!("{FAIL}: reading or writing its objects in a version other than the stored one"),
        (Kind::ApiService, _) => {
            format!("{FAIL}: reading or writing any object of its API, and deleting any namespace")
        }
        (_, None) => "this webhook will not work once it has rules".into(),
        (_, Some(rule)) if reference.fails_open => format!("this webhook is not applied when {}", rule.describe()),
        (_, Some(rule)) => format!("{FAIL}: {}", rule.describe()),
    };
    Finding { effect, ..finding }
}
