//! `ca-invalid`: the `caBundle` holds no certificate that the API server could trust.

use super::Clock;
use crate::judge::bundle::{self, Fault};
use crate::judge::{Check, Finding, Reference, Referrer, Trust};

/// A referring object that was never `written` comes from a file, where an injector has yet to do its work.
pub fn check(referrer: &Referrer, reference: &Reference, clock: Clock) -> Option<Finding> {
    let certificates = match &reference.trust {
        _ if reference.backend.is_api_server() => return None,
        Trust::Unchecked => return None,
        Trust::Empty => Err(Fault::Placeholder),
        Trust::Bundle(bundle) => bundle::certificates(bundle),
    };
    let (cause, advice) = match certificates {
        Ok(certificates) => {
            let end = certificates.iter().map(|validity| validity.until).max().filter(|&end| end < clock.now)?;
            (format!("expired at {end}"), "Renew the CA and the serving certificate, and put the new CA there.")
        }
        Err(Fault::Placeholder) => {
            referrer.written.filter(|&written| !clock.within_grace(written))?;
            let state = if reference.trust == Trust::Empty { "is still empty" } else { "holds no certificate" };
            (state.into(), "Find out why its injector has not filled it in, or put the backend's CA there.")
        }
        Err(Fault::NotEncoded) => ("is PEM that is not in base64".into(), "Encode it in base64."),
        Err(Fault::EncodedTwice) => {
            ("is encoded in base64 twice".into(), "Encode it once: a Secret's data is in base64 already.")
        }
        Err(Fault::PrivateKey) => (
            "holds a private key and no certificate".into(),
            "Put the CA's certificate there, and replace the key, which others can now read.",
        ),
        Err(Fault::Unreadable) => {
            ("holds no certificate".into(), "Put the backend's CA there, as PEM encoded in base64.")
        }
    };
    Some(Finding::new(Check::CaInvalid, referrer, reference, format!("its caBundle {cause}"), advice))
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;
    use crate::judge::sample::*;

    fn cause(referrer: &Referrer, reference: &Reference) -> Option<String> {
        check(referrer, reference, clock()).map(|finding| finding.cause)
    }

    fn literal(bundle: &str) -> Reference {
        Reference { trust: Trust::Bundle(bundle.into()), ..reference() }
    }

    #[test]
    fn fires_on_each_way_to_spoil_a_bundle() {
        let good = certificate(-1, 100);
        for (reference, expected) in [
            (trusting(certificate(-9, -1)), "expired at 2029-12-31T00:00:00Z"),
            (trusting(BASE64_STANDARD.encode(&good)), "is encoded in base64 twice"),
            (literal(&good), "is PEM that is not in base64"),
            (trusting(&good[..200]), "holds no certificate"),
            (trusting(rcgen::KeyPair::generate().unwrap().serialize_pem()), "holds a private key and no certificate"),
        ] {
            assert_eq!(cause(&referrer(), &reference), Some(format!("its caBundle {expected}")));
        }
    }

    #[test]
    fn one_good_certificate_is_enough() {
        let bundle = certificate(-9, -1) + &certificate(-1, 100)[..200] + "\n" + &certificate(-1, 100);
        assert_eq!(cause(&live_referrer(), &trusting(bundle.replace('\n', "\r\n"))), None);
    }

    #[test]
    fn an_injector_has_until_the_grace_ends() {
        let fresh = Referrer { written: Some(clock().now), ..referrer() };
        for waiting in [reference(), literal("Cg=="), literal("${CA_BUNDLE}")] {
            assert_eq!(cause(&referrer(), &waiting), None);
            assert_eq!(cause(&fresh, &waiting), None);
            assert!(cause(&live_referrer(), &waiting).is_some());
        }
        assert_eq!(cause(&live_referrer(), &Reference { trust: Trust::Unchecked, ..reference() }), None);
    }
}
