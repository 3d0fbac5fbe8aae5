//! Certificates. All keys are ECDSA, which are quick to make.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A time in the future or, if negative, in the past.
pub fn days_from_now(days: i64) -> SystemTime {
    let distance = Duration::from_secs(days.unsigned_abs() * 86_400);
    if days < 0 { SystemTime::now() - distance } else { SystemTime::now() + distance }
}

fn usual_validity() -> Range<SystemTime> {
    days_from_now(-1)..days_from_now(365)
}

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        let chain = CertificateDer::from_pem_slice(self.certificate.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("a PEM key");
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_no_client_auth()
            .with_single_cert(vec![chain.expect("a PEM certificate")], key);
        Arc::new(config.expect("a certificate with its key"))
    }
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, rcgen::KeyPair>);

impl Default for Authority {
    fn default() -> Self {
        Self::valid(usual_validity())
    }
}

impl Authority {
    pub fn valid(validity: Range<SystemTime>) -> Self {
        let mut params = params(&[], "lab CA", validity);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("sign a CA"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The value of a `caBundle` field.
    pub fn bundle(&self) -> String {
        BASE64_STANDARD.encode(self.pem())
    }

    /// A certificate for a DNS name or an IP address.
    pub fn issue(&self, name: &str) -> KeyPair {
        self.issue_valid(name, usual_validity())
    }

    pub fn issue_valid(&self, name: &str, validity: Range<SystemTime>) -> KeyPair {
        let key = new_key();
        let certificate = params(&[name.to_owned()], name, validity).signed_by(&key, &self.0);
        KeyPair { certificate: certificate.expect("sign a certificate").pem(), key: key.serialize_pem() }
    }
}

pub(crate) fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate().expect("make a key")
}

fn params(names: &[String], subject: &str, validity: Range<SystemTime>) -> CertificateParams {
    let mut params = CertificateParams::new(names).expect("a DNS name or an IP address");
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = validity.start.into();
    params.not_after = validity.end.into();
    params
}

pub(crate) fn trusting(ca_pem: &[u8]) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem).flatten());
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .with_root_certificates(roots);
    Arc::new(config.with_no_client_auth())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which the lab can do without")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
