//! `no-endpoints`: no ready endpoint serves the referenced port.

use crate::judge::{Check, Endpoints, Finding, Port, Reference, Referrer};

pub fn check(referrer: &Referrer, reference: &Reference, port: &Port) -> Option<Finding> {
    let Endpoints::NoneReady { since, .. } = port.endpoints else {
        return None;
    };
    let cause = format!("Service {} has no ready endpoint on port {}", reference.backend.service, port.number);
    let advice = "Start its pods, or find out why they are not ready.";
    Some(Finding { since: Some(since), ..Finding::new(Check::NoEndpoints, referrer, reference, cause, advice) })
}
