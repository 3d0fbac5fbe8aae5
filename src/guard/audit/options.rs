//! The flags of the continuous audit.

use std::time::Duration;

use jiff::SignedDuration;

/// Two of these fit into the minute in which a repair is noticed, and four into the two minutes for a fault.
pub(super) const DEFAULT_INTERVAL: &str = "25s";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "audit")]
pub struct Options {
    /// Read the API server's counts of failed calls (the check calls-failing)
    #[arg(long, env = "UNDANGLE_AUDIT_CALLS", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    pub audit_calls: bool,

    /// Check each backend's serving certificate with a TLS handshake (the checks cert-expiring and tls-mismatch)
    #[arg(long, env = "UNDANGLE_AUDIT_CERTIFICATES", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    pub audit_certificates: bool,

    /// How often to read those counts, from 1s to 5m; certificates are checked once in three such intervals
    #[arg(long, env = "UNDANGLE_AUDIT_INTERVAL", value_name = "DURATION", value_parser = interval)]
    #[arg(default_value = DEFAULT_INTERVAL)]
    pub audit_interval: SignedDuration,
}

impl Options {
    pub(super) fn interval(&self) -> Duration {
        self.audit_interval.unsigned_abs()
    }
}

fn interval(text: &str) -> Result<SignedDuration, &'static str> {
    let parsed = text.trim().parse::<SignedDuration>().ok();
    parsed.filter(|interval| (1..=300).contains(&interval.as_secs())).ok_or("expected 1s to 5m")
}
