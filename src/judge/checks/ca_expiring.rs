//! `ca-expiring`: every certificate in the `caBundle` is about to expire.

use jiff::SignedDuration;

use super::Clock;
use crate::judge::bundle::{self, Validity};
use crate::judge::{Check, Finding, Reference, Referrer, Trust};

const SOON: SignedDuration = SignedDuration::from_hours(14 * 24);

/// Only for a referring object that was `written` to a cluster: a file's verdict should not change from week to week.
pub fn check(referrer: &Referrer, reference: &Reference, clock: Clock) -> Option<Finding> {
    let (Trust::Bundle(bundle), Some(_)) = (&reference.trust, referrer.written) else {
        return None;
    };
    let certificates = bundle::certificates(bundle).ok()?;
    // A short-lived certificate is always near its end. It is late only once its renewal is.
    let ending = |validity: &Validity| {
        let left = validity.until.duration_since(clock.now);
        left <= SOON && left <= validity.until.duration_since(validity.from) / 10
    };
    let end = certificates.iter().map(|validity| validity.until).max()?;
    (end >= clock.now && certificates.iter().all(ending)).then(|| {
        let cause = format!("its caBundle expires at {end}");
        let advice = "Renew the CA, or find out why its renewal is late.";
        Finding::new(Check::CaExpiring, referrer, reference, cause, advice)
            .risk("from then on the API server cannot call its backend")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::Severity;
    use crate::judge::sample::*;

    #[test]
    fn fires_in_the_last_days_of_a_long_life() {
        let finding = check(&live_referrer(), &trusting(certificate(-360, 5)), clock()).unwrap();
        assert_eq!(finding.cause, "its caBundle expires at 2030-01-06T00:00:00Z");
        assert_eq!(finding.severity, Severity::Warning);
    }

    #[test]
    fn spares_a_short_life_a_distant_end_a_successor_an_expired_one_and_a_file() {
        let renewed = certificate(-360, 5) + &certificate(0, 365);
        for bundle in [certificate(-2, 5), certificate(-3600, 15), renewed, certificate(-360, -1)] {
            assert_eq!(check(&live_referrer(), &trusting(bundle), clock()), None);
        }
        assert_eq!(check(&referrer(), &trusting(certificate(-360, 5)), clock()), None);
    }
}
