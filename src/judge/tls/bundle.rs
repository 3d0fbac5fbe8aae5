//! What a `caBundle` holds.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jiff::{SignedDuration, Timestamp};
use x509_parser::prelude::{ASN1Time, X509Certificate, parse_x509_certificate};

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END CERTIFICATE-----";
/// No certificate is this short in base64, so what is shorter was never meant to be one.
const PLACEHOLDER_CHARS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Validity {
    /// Within 14 days. A short-lived certificate is always near its end, so it must also be in its last tenth.
    pub fn is_ending(&self, now: Timestamp) -> bool {
        let left = self.until.duration_since(now);
        left <= SignedDuration::from_hours(14 * 24) && left <= self.until.duration_since(self.from) / 10
    }

    pub fn of(certificate: &X509Certificate) -> Self {
        // The year 9999, which stands for "never", ends a day after the last `Timestamp`.
        let time = |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        Self { from: time(certificate.validity.not_before), until: time(certificate.validity.not_after) }
    }
}

/// Why a bundle holds no certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BundleError {
    /// Such as `Cg==` or `${CA_BUNDLE}`.
    Placeholder,
    NotEncoded,
    EncodedTwice,
    PrivateKey,
    Unreadable,
}

/// At least one certificate. Like the API server, it passes over the blocks that are none.
pub fn certificates(bundle: &str) -> Result<Vec<Validity>, BundleError> {
    let ders = in_der(bundle);
    let found: Vec<_> =
        ders.iter().flat_map(|der| parse_x509_certificate(der)).map(|(_, one)| Validity::of(&one)).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let content = decode(bundle).unwrap_or_default();
    let content = String::from_utf8_lossy(&content);
    Err(if bundle.contains(BEGIN) {
        BundleError::NotEncoded
    } else if content.contains("PRIVATE KEY-----") {
        BundleError::PrivateKey
    } else if decode(&content).is_some_and(|inner| String::from_utf8_lossy(&inner).contains(BEGIN)) {
        BundleError::EncodedTwice
    } else if bundle.len() < PLACEHOLDER_CHARS {
        BundleError::Placeholder
    } else {
        BundleError::Unreadable
    })
}

/// The content of each certificate block.
pub fn in_der(bundle: &str) -> Vec<Vec<u8>> {
    let content = decode(bundle).unwrap_or_default();
    let der = |block: &str| decode(block.strip_prefix("CERTIFICATE-----")?.split_once(END)?.0);
    String::from_utf8_lossy(&content).split(BEGIN).skip(1).filter_map(der).collect()
}

pub fn is_base64(bundle: &str) -> bool {
    decode(bundle).is_some()
}

/// As lenient as Go's decoder.
fn decode(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let joined: String = text.split_ascii_whitespace().collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(joined).ok()
}
