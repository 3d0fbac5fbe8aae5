//! Whether the API server accepts a backend's certificate chain.
//!
//! The rules are those of Go, which unlike rustls takes a self-signed certificate that is itself in the bundle. What
//! cannot be verified here, such as a P-521 signature, passes.

use jiff::Timestamp;
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;
use x509_parser::extensions::GeneralName;

use super::bundle::{self, Validity};
use crate::judge::model::{Reference, Trust};

/// Longer than any real chain. It bounds the search, which a hostile backend feeds.
const CHAIN: usize = 10;

/// From the one to repair first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChainError {
    OtherNames(Vec<String>),
    Expired(Timestamp),
    NotYetValid(Timestamp),
    OtherAuthority,
}

/// `chain` is in DER, the server's own certificate first.
pub fn faults(reference: &Reference, chain: &[Vec<u8>], now: Timestamp) -> Vec<ChainError> {
    let Some(Ok((_, leaf))) = &chain.first().map(|der| x509_parser::parse_x509_certificate(der)) else {
        return Vec::new();
    };
    let intermediates = &parsed(&chain[1..chain.len().min(CHAIN)]);
    let (names, host, validity) = (dns_names(leaf), reference.backend.service.host(), Validity::of(leaf));
    // A bundle with no certificate is for `ca-invalid` to report.
    let roots = match &reference.trust {
        Trust::Bundle(encoded) => bundle::in_der(encoded),
        _ => Vec::new(),
    };
    let roots = parsed(&roots);
    let faults = [
        (!names.iter().any(|name| covers(name, &host))).then_some(ChainError::OtherNames(names)),
        (validity.until < now).then_some(ChainError::Expired(validity.until)),
        (now < validity.from).then_some(ChainError::NotYetValid(validity.from)),
        (!roots.is_empty() && !chains(leaf, intermediates, &roots, now)).then_some(ChainError::OtherAuthority),
    ];
    faults.into_iter().flatten().collect()
}

fn parsed(ders: &[Vec<u8>]) -> Vec<X509Certificate<'_>> {
    ders.iter().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1)).collect()
}

/// The common name does not count.
fn dns_names(certificate: &X509Certificate) -> Vec<String> {
    let extension = certificate.subject_alternative_name().ok().flatten();
    let names = extension.iter().flat_map(|extension| &extension.value.general_names);
    names.filter_map(|name| if let GeneralName::DNSName(name) = name { Some((*name).into()) } else { None }).collect()
}

fn covers(name: &str, host: &str) -> bool {
    match name.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, own)| own.eq_ignore_ascii_case(parent)),
        None => name.eq_ignore_ascii_case(host),
    }
}

fn chains(
    leaf: &X509Certificate,
    intermediates: &[X509Certificate],
    roots: &[X509Certificate],
    now: Timestamp,
) -> bool {
    let issued = |issuer: &X509Certificate, child: &X509Certificate| {
        let validity = Validity::of(issuer);
        issuer.subject().as_raw() == child.issuer().as_raw()
            && (validity.from..=validity.until).contains(&now)
            && child.verify_signature(Some(issuer.public_key())) != Err(X509Error::SignatureVerificationError)
    };
    if roots.iter().any(|root| root.as_raw() == leaf.as_raw()) {
        return true;
    }
    let (mut reached, mut unused) = (vec![leaf], Vec::from_iter(intermediates));
    while let Some(child) = reached.pop() {
        if roots.iter().any(|root| issued(root, child)) {
            return true;
        }
        reached.extend(unused.extract_if(.., |issuer| issued(issuer, child)));
    }
    false
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;
    use crate::judge::sample::trusting;

    type Issued = CertifiedIssuer<'static, KeyPair>;

    fn issue(name: &str, by: Option<&Issued>) -> Issued {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        match by {
            Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        }
    }

    fn found(chain: &[&Issued], bundle: &[&Issued]) -> Vec<ChainError> {
        let bundle: String = bundle.iter().map(|root| root.pem()).collect();
        let chain: Vec<_> = chain.iter().map(|one| one.der().to_vec()).collect();
        faults(&trusting(bundle), &chain, "2030-01-01T00:00:00Z".parse().unwrap())
    }

    #[test]
    fn a_chain_may_end_at_any_certificate_of_the_bundle() {
        let (root, same_named) = (issue("ca", None), issue("ca", None));
        let middle = issue("middle", Some(&root));
        let leaf = issue("hook.shop.svc", Some(&middle));
        assert_eq!(found(&[&leaf, &root, &middle], &[&same_named, &root]), []);
        assert_eq!(found(&[&leaf], &[&middle]), []);
        assert_eq!(found(&[&leaf], &[&leaf]), []);
        assert_eq!(found(&[&leaf], &[&root]), [ChainError::OtherAuthority]);
        assert_eq!(found(&[&leaf, &middle, &root], &[&same_named]), [ChainError::OtherAuthority]);
    }

    #[test]
    fn a_wildcard_stands_for_one_label() {
        let names =
            [("*.shop.svc", true), ("HOOK.shop.svc", true), ("*.svc", false), ("hook.shop.svc.cluster.local", false)];
        for (name, accepted) in names {
            let own = issue(name, None);
            assert_eq!(found(&[&own], &[&own]).is_empty(), accepted, "{name}");
        }
    }
}
