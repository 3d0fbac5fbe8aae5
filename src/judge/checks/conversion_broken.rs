//! `conversion-broken`: a custom resource is being created while its CRD's conversion Service or port is missing.

use super::resolve;
use crate::judge::{Check, Facts, Finding, Referrer};

pub fn check(crd: &Referrer, facts: &Facts) -> Option<Finding> {
    if !crd.defines.as_ref()?.converts_new || crd.ignore.covers(Check::ConversionBroken) {
        return None;
    }
    let broken = resolve(crd, crd.references.first()?, facts)?;
    // Pods that are down come back by themselves, and a CRD that is excused for the cause is excused for this.
    (broken.check != Check::NoEndpoints && !crd.ignore.covers(broken.check)).then(|| Finding {
        check: Check::ConversionBroken,
        cause: format!("its conversion {}", broken.cause),
        effect: "once an object is stored, reading it in another version fails and its namespace cannot be deleted"
            .into(),
        ..broken
    })
}
