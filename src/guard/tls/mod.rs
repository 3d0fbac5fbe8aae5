//! The serving certificate: where it comes from, and how the API server comes to trust it.
//!
//! A source (`secret` or `files`) says which identity is wanted. `trust` serves it once the `caBundle` allows.

mod files;
mod identity;
mod issue;
mod secret;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use files::Files;
use identity::Identity;
pub use issue::{Set, validity};
use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use crate::cluster::{self, Api};
use crate::guard::Install;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "tls")]
#[command(next_help_heading = "Certificates")]
pub struct Options {
    /// Serve this PEM certificate chain, and reload it when it changes [default: a built-in CA issues one]
    #[arg(long, value_name = "FILE", env = "UNDANGLE_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", env = "UNDANGLE_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// The CA of --tls-cert, to write into the caBundle [default: leave the caBundle to someone else]
    #[arg(long, value_name = "FILE", env = "UNDANGLE_TLS_CA", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,

    /// How long a built-in CA lasts
    #[arg(long, value_name = "DURATION", env = "UNDANGLE_CA_VALIDITY", default_value = "43800h", value_parser = validity)]
    pub ca_validity: SignedDuration,

    /// How long a certificate from the built-in CA lasts
    #[arg(long, value_name = "DURATION", env = "UNDANGLE_CERT_VALIDITY", default_value = "2160h", value_parser = validity)]
    pub cert_validity: SignedDuration,
}

#[derive(Clone)]
pub struct Certificates {
    options: Options,
    files: Option<Files>,
    served: Arc<Served>,
}

impl Certificates {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let pair = options.tls_cert.clone().zip(options.tls_key.clone());
        let files = pair.map(|(cert, key)| Files { cert, key, ca: options.tls_ca.clone() });
        let served = Served(RwLock::new(files.as_ref().map(Files::load).transpose()?));
        Ok(Self { options: options.clone(), files, served: Arc::new(served) })
    }

    /// Each handshake gets the certificate of that moment.
    pub fn server_config(&self) -> Arc<rustls::ServerConfig> {
        let builder =
            rustls::ServerConfig::builder_with_provider(cluster::crypto()).with_safe_default_protocol_versions();
        let mut config =
            builder.expect("ring has TLS 1.2 and 1.3").with_no_client_auth().with_cert_resolver(self.served.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Arc::new(config)
    }

    /// When the certificate being served expires, or `None` while there is none to serve.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.served.get().map(|identity| identity.life.until)
    }

    /// Renews, reloads and registers for ever. Every replica runs this.
    pub async fn reconcile(self, api: Api, install: Install) {
        let api = api.with_timeout(Duration::from_secs(5));
        let (want, wanted) = watch::channel(self.served.get());
        let source = async {
            match &self.files {
                Some(files) => files.follow(want).await,
                None => secret::run(&api, &install, &self.options, want).await,
            }
        };
        // Long enough for every kubelet to refresh a mounted Secret, and short enough that an old CA is still valid.
        let overlap = (self.options.ca_validity / 6).unsigned_abs().clamp(2 * trust::SETTLE, Duration::from_secs(3600));
        tokio::join!(source, trust::run(&api, &install.name, overlap, wanted, &self.served));
    }
}

#[derive(Debug)]
struct Served(RwLock<Option<Identity>>);

impl Served {
    fn get(&self) -> Option<Identity> {
        self.0.read().clone()
    }

    fn set(&self, identity: &Identity) {
        if self.0.write().replace(identity.clone()).as_ref() != Some(identity) {
            tracing::info!(expires = %identity.life.until, "serving a new certificate");
        }
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().as_ref().map(|identity| identity.key.clone())
    }
}
