//! The built-in CA.

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::OffsetDateTime;

use super::identity::{self, Identity};
use crate::judge::bundle::Validity;

/// Parses how long a certificate lasts.
pub fn validity(text: &str) -> Result<SignedDuration, String> {
    let sane = SignedDuration::from_secs(10)..=SignedDuration::from_hours(876_000);
    let parsed = text.parse().ok().filter(|duration| sane.contains(duration));
    parsed.ok_or_else(|| "expected a duration from 10s to 876000h, like 2160h".into())
}

/// A CA and a serving certificate as PEM text, any of which may be missing or damaged.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Set {
    pub ca_cert: String,
    pub ca_key: String,
    pub cert: String,
    pub key: String,
}

impl Set {
    pub fn new(hosts: &[String], ca: SignedDuration, cert: SignedDuration, now: Timestamp) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        // Old and new CAs stand in one bundle, so each has a name of its own.
        let mut params = params(&format!("undangle CA {}", now.as_millisecond()), &[], now, now + ca)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority =
            Self { ca_cert: params.self_signed(&key)?.pem(), ca_key: key.serialize_pem(), ..Self::default() };
        authority.reissue(hosts, cert, now)
    }

    /// Each part under its name as a file or a Secret's key.
    pub fn parts(&self) -> [(&'static str, &str); 4] {
        [("ca.crt", &self.ca_cert), ("ca.key", &self.ca_key), ("tls.crt", &self.cert), ("tls.key", &self.key)]
    }

    pub(super) fn from_parts(part: impl Fn(&str) -> String) -> Self {
        Self { ca_cert: part("ca.crt"), ca_key: part("ca.key"), cert: part("tls.crt"), key: part("tls.key") }
    }

    /// The same CA with a new certificate, which does not outlive it.
    pub(super) fn reissue(&self, hosts: &[String], validity: SignedDuration, now: Timestamp) -> anyhow::Result<Self> {
        let (issuer, life) = self.authority()?;
        let key = KeyPair::generate()?;
        let mut params = params("undangle", hosts, now, life.until.min(now + validity))?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(Self { cert: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem(), ..self.clone() })
    }

    pub(super) fn authority(&self) -> anyhow::Result<(Issuer<'static, KeyPair>, Validity)> {
        let certificate = identity::certificates(self.ca_cert.as_bytes()).context("ca.crt")?.swap_remove(0);
        let key = KeyPair::try_from(&identity::private_key(self.ca_key.as_bytes()).context("ca.key")?)?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate)?;
        ensure!(parsed.is_ca(), "ca.crt is no CA");
        ensure!(parsed.public_key().raw == key.subject_public_key_info(), "ca.key is not the key of ca.crt");
        Ok((Issuer::from_ca_cert_der(&certificate, key)?, Validity::of(&parsed)))
    }

    pub(super) fn identity(&self, host: &str, now: Timestamp) -> anyhow::Result<Identity> {
        let identity = Identity::new(
            identity::certificates(self.cert.as_bytes()).context("tls.crt")?,
            identity::private_key(self.key.as_bytes()).context("tls.key")?,
            identity::certificates(self.ca_cert.as_bytes()).context("ca.crt")?,
            now,
        )?;
        identity.check_name(host)?;
        Ok(identity)
    }
}

fn params(name: &str, hosts: &[String], now: Timestamp, end: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // The API server's clock may be behind ours.
    let start = now - (end.duration_since(now) / 10).min(SignedDuration::from_hours(1));
    params.not_before = OffsetDateTime::from_unix_timestamp(start.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(end.as_second())?;
    Ok(params)
}
