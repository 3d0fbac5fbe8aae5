//! `ca-expiring`: every certificate in the `caBundle` is about to expire.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The caBundle is about to expire",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Certificate,
    needs: &[],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

/// Not for `lint`: a file's result should not change from week to week.
fn find(route: &Route) -> Option<Finding> {
    let Trust::Bundle(bundle) = &route.reference.trust else {
        return None;
    };
    let certificates = bundle::certificates(bundle).ok()?;
    let end = certificates.iter().map(|validity| validity.until).max()?;
    (end >= route.now && certificates.iter().all(|validity| validity.is_ending(route.now))).then(|| {
        let cause = format!("its caBundle expires at {end}");
        let advice = "Renew the CA, or find out why its renewal is late.";
        route.finding(Check::CaExpiring, cause, advice).risk("from then on the API server cannot call its backend")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    fn cause(bundle: String) -> Option<String> {
        run(Check::CaExpiring, &referrer(), &trusting(bundle), &Evidence::default()).map(|finding| finding.cause)
    }

    #[test]
    fn reports_only_the_last_days_of_a_long_life_with_no_successor() {
        assert_eq!(cause(certificate(-360, 5)).unwrap(), "its caBundle expires at 2030-01-06T00:00:00Z");
        let renewed = certificate(-360, 5) + &certificate(0, 365);
        for bundle in [certificate(-2, 5), certificate(-3600, 15), renewed, certificate(-360, -1)] {
            assert_eq!(cause(bundle), None);
        }
    }
}
