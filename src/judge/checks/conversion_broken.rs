//! `conversion-broken`: a custom resource is being created while its CRD's conversion Service or port is missing.

use jiff::Timestamp;

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "A custom resource is created while its conversion cannot work",
    runs_in: &[Stage::Admission],
    severity: None,
    part: Part::OtherWrite,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

pub fn check(crd: &Referrer, evidence: &Evidence) -> Option<Finding> {
    Check::ConversionBroken
        .test(&Route::new(crd, crd.references.first()?, evidence, Timestamp::MIN))
        .filter(|finding| !finding.silenced)
}

fn find(route: &Route) -> Option<Finding> {
    route.referrer.defines.as_ref().filter(|defined| defined.converts_new)?;
    // Pods that are down come back by themselves, and a CRD that is excused for the cause is excused for this.
    let broken =
        Check::ServiceMissing.test(route).or_else(|| Check::PortMissing.test(route)).filter(|f| !f.silenced)?;
    let effect = "once an object is stored, reading it in another version fails and its namespace cannot be deleted";
    let finding = route.finding(Check::ConversionBroken, format!("its conversion {}", broken.cause), broken.advice);
    Some(Finding { effect: effect.into(), ..finding })
}
