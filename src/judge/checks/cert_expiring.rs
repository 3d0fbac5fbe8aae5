//! `cert-expiring`: the certificate that a pod serves is about to expire.

use jiff::Timestamp;

use super::definition::{ReferenceTest, Test};
use super::tls_mismatch;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The backend's certificate is about to expire",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Certificate,
    needs: &[Need::Service, Need::Probes],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| tls_mismatch::restart(route, first_to_expire(route).map_or("", |(_, pod)| pod)),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    let (end, pod) = first_to_expire(route)?;
    let cause =
        format!("the certificate that Pod {} serves for Service {} expires at {end}", text::name(pod), route.name);
    let advice = "If it has been renewed, restart the pods so that they load the new one. If not, renew it.";
    let finding = route.finding(Check::CertExpiring, cause, advice);
    Some(finding.risk("from then on the API server cannot call its backend"))
}

fn first_to_expire<'a>(route: &Route<'a>) -> Option<(Timestamp, &'a str)> {
    let ending = route.presented().filter_map(|shown| {
        let validity = shown.validity()?;
        (route.now <= validity.until && validity.is_ending(route.now)).then_some((validity.until, shown.pod.as_str()))
    });
    ending.min()
}
