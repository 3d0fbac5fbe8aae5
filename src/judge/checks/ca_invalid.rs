//! `ca-invalid`: the `caBundle` holds no certificate that the API server could trust.

use super::definition::{ReferenceTest, Test};
use crate::judge::tls::bundle::BundleError;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The caBundle holds no usable certificate",
    runs_in: &[Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Certificate,
    needs: &[],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    if route.evidence.files.is_some() && is_a_refused_placeholder(route.referrer.kind, route.reference) {
        return Some(placeholder_on_a_crd(route));
    }
    let certificates = match &route.reference.trust {
        Trust::Unchecked => return None,
        Trust::Empty => Err(BundleError::Placeholder),
        Trust::Bundle(bundle) => bundle::certificates(bundle),
    };
    let is_awaited = certificates == Err(BundleError::Placeholder);
    // A file has no time of writing, and its injector has yet to run.
    let since = if is_awaited { Some(route.referrer.written?) } else { None };
    // Only a change can have taken a bundle away. Without one, the counted answers are an earlier installation's.
    let live = &route.referrer.live;
    let has_worked = live.was_changed && route.has_counted_answers() == Some(true);
    let (cause, advice) = match certificates {
        Ok(certificates) => {
            let end = certificates.iter().map(|validity| validity.until).max().filter(|&end| end < route.now)?;
            (
                format!("expired at {end}"),
                "Renew the CA and the serving certificate, and put the new CA in the caBundle.",
            )
        }
        Err(BundleError::Placeholder) if has_worked => (
            "holds no certificate any more".into(),
            "A later write has replaced it. Put the backend's CA back, or restart whatever injects it.",
        ),
        Err(BundleError::Placeholder) => {
            let state = if route.reference.trust == Trust::Empty { "is still empty" } else { "holds no certificate" };
            (
                state.into(),
                "Find out why the CA injector has not filled it in, or put the backend's CA in the caBundle.",
            )
        }
        Err(BundleError::NotEncoded) => ("is PEM that is not in base64".into(), "Encode it in base64."),
        Err(BundleError::EncodedTwice) => {
            ("is encoded in base64 twice".into(), "Encode it once: a Secret's data is in base64 already.")
        }
        Err(BundleError::PrivateKey) => (
            "holds a private key and no certificate".into(),
            "Put the CA's certificate in the caBundle, and replace the private key, which others can now read.",
        ),
        Err(BundleError::Unreadable) => {
            ("holds no certificate".into(), "Put the backend's CA in the caBundle, as PEM encoded in base64.")
        }
    };
    let finding = route.finding(Check::CaInvalid, format!("its caBundle {cause}"), advice);
    let when_new = if has_worked { WhenNew::Outage } else { WhenNew::MayPass };
    Some(Finding { location: route.site(|sites| &sites.bundle), since, when_new, installed: live.created, ..finding })
}

/// One that is no base64, such as `${CA}`, is replaced before it is applied.
pub fn is_a_refused_placeholder(kind: Kind, reference: &Reference) -> bool {
    let Trust::Bundle(encoded) = &reference.trust else { return false };
    kind == Kind::Crd && bundle::certificates(encoded) == Err(BundleError::Placeholder) && bundle::is_base64(encoded)
}

/// Kubernetes takes it until the CRD is Established, so the first install works, and a later one does not.
fn placeholder_on_a_crd(route: &Route) -> Finding {
    let advice = "Remove the caBundle from the manifest. A CA injector needs no placeholder.";
    let finding = route.finding(Check::CaInvalid, "its caBundle is a placeholder", advice);
    let finding = Finding { location: route.site(|sites| &sites.bundle), unused: false, ..finding };
    match route.evidence.established_crds.contains(&route.referrer.name) {
        true => Finding {
            effect: "Kubernetes 1.31 and later refuse it for this installed CRD, and earlier ones lose the CA".into(),
            ..finding
        },
        false => finding.risk("once a CA is injected, Kubernetes 1.31 and later refuse to apply this CRD again"),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;
    use crate::judge::sample::*;

    fn cause(referrer: &Referrer, reference: &Reference) -> Option<String> {
        let mut finding = run(Check::CaInvalid, referrer, reference, &Evidence::default())?;
        finding.apply_grace(clock());
        (finding.severity() == Severity::Error).then_some(finding.cause)
    }

    fn literal(bundle: &str) -> Reference {
        Reference { trust: Trust::Bundle(bundle.into()), ..reference() }
    }

    #[test]
    fn reports_each_way_to_spoil_a_bundle() {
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
        assert_eq!(cause(&referrer(), &trusting(bundle.replace('\n', "\r\n"))), None);
    }

    #[test]
    fn an_injector_has_until_the_grace_ends() {
        let [fresh, old] = [0, -1].map(|days| Referrer { written: Some(days_from_now(days)), ..referrer() });
        for waiting in [reference(), literal("Cg=="), literal("${CA_BUNDLE}")] {
            assert_eq!(cause(&referrer(), &waiting), None);
            assert_eq!(cause(&fresh, &waiting), None);
            assert!(cause(&old, &waiting).is_some());
        }
        assert_eq!(cause(&old, &Reference { trust: Trust::Unchecked, ..reference() }), None);
    }
}
