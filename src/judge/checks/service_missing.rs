//! `service-missing`: the referenced Service does not exist.

use crate::judge::{Check, Finding, Reference, Referrer};

pub fn finding(referrer: &Referrer, reference: &Reference) -> Finding {
    let cause = format!("Service {} does not exist", reference.backend.service);
    Finding::new(Check::ServiceMissing, referrer, reference, cause, "Create the Service, or correct the reference.")
}
