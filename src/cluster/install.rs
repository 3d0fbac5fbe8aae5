//! The names of one installation's own objects. The chart gives them the same.

use crate::judge::ServiceName;

#[derive(Clone, Debug, clap::Args)]
pub struct Install {
    /// The namespace that undangle runs in
    #[arg(long, short, env = "UNDANGLE_NAMESPACE", default_value = "undangle-system")]
    pub namespace: String,

    /// The name of its Service, webhook configuration and Lease, from which its other names derive
    #[arg(long, env = "UNDANGLE_NAME", default_value = "undangle")]
    pub name: String,
}

impl Install {
    pub fn service(&self) -> ServiceName {
        ServiceName::new(&self.namespace, &self.name)
    }

    pub fn fence(&self) -> String {
        format!("{}-fence", self.name)
    }

    pub fn secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    /// The name that the API server expects in the serving certificate.
    pub fn host(&self) -> String {
        self.service().host()
    }
}
