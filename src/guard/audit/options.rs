//! The flags of the continuous audit.

#[derive(Clone, Debug, clap::Args)]
#[group(id = "audit")]
pub struct Options {
    /// Read the API server's counts of failed calls (the check calls-failing)
    #[arg(long, env = "UNDANGLE_AUDIT_CALLS", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    pub audit_calls: bool,

    /// Check each backend's serving certificate with a TLS handshake (the checks cert-expiring and tls-mismatch)
    #[arg(long, env = "UNDANGLE_AUDIT_CERTIFICATES", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    pub audit_certificates: bool,
}
