//! A certificate, its key and its CAs, known to belong together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore, client};

use crate::cluster::crypto;
use crate::judge::bundle::Validity;

pub type Der = CertificateDer<'static>;

pub fn life(certificate: &Der) -> anyhow::Result<Validity> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).context("a certificate is damaged")?;
    Ok(Validity::of(&parsed))
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub key: Arc<CertifiedKey>,
    /// What the `caBundle` must hold. Empty if that is someone else's job.
    pub authorities: Vec<Der>,
    pub life: Validity,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert && self.authorities == other.authorities
    }
}

impl Identity {
    pub fn new(
        chain: Vec<Der>,
        key: PrivateKeyDer<'static>,
        authorities: Vec<Der>,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let provider = crypto();
        let (leaf, intermediates) = chain.split_first().context("there is no certificate")?;
        let life = life(leaf)?;
        ensure!(now < life.until, "the certificate expired at {}", life.until);
        // Go, unlike rustls, accepts a self-signed certificate that is its own CA.
        if !authorities.is_empty() && !authorities.contains(leaf) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            // The issuer's clock may be ahead of ours.
            let at = UnixTime::since_unix_epoch(Duration::try_from(now.max(life.from).as_duration())?);
            let algorithms = provider.signature_verification_algorithms.all;
            let leaf = ParsedCertificate::try_from(leaf)?;
            client::verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, at, algorithms)
                .context("the CA does not vouch for the certificate")?;
        }
        let key = CertifiedKey::from_der(chain, key, &provider).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                anyhow!("the key is not the certificate's")
            }
            other => anyhow!(other).context("the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"),
        })?;
        Ok(Self { key: Arc::new(key), authorities, life })
    }

    pub fn check_name(&self, host: &str) -> anyhow::Result<()> {
        let leaf = ParsedCertificate::try_from(self.key.end_entity_cert()?)?;
        Ok(client::verify_server_name(&leaf, &ServerName::try_from(host)?)?)
    }
}

/// At least one.
pub fn certificates(pem: &[u8]) -> anyhow::Result<Vec<Der>> {
    let found: Vec<Der> = Der::pem_slice_iter(pem).collect::<Result<_, _>>().context("its PEM is damaged")?;
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    found.iter().try_for_each(|certificate| life(certificate).map(drop))?;
    Ok(found)
}

pub fn private_key(pem: &[u8]) -> anyhow::Result<PrivateKeyDer<'static>> {
    // The parser's own error can quote a line of the key.
    PrivateKeyDer::from_pem_slice(pem).ok().context("it holds no whole, unencrypted PEM private key")
}

pub fn to_pem(certificates: &[Der]) -> String {
    let blocks: Vec<_> = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect();
    pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
