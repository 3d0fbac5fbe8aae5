//! `service-missing`: the referenced Service does not exist.

use crate::judge::{Check, Finding, Holder, Reference};

pub fn finding(holder: &Holder, reference: &Reference) -> Finding {
    let cause = format!("Service {} does not exist", reference.backend.service);
    Finding::new(Check::ServiceMissing, holder, reference, cause, "Create the Service, or correct the reference.")
}
