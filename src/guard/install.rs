//! The names of one installation's own objects. The chart gives them the same.

use crate::judge::ServiceName;

const DEFAULT_NAMESPACE: &str = "undangle-system";
const DEFAULT_NAME: &str = "undangle";

#[derive(Clone, Debug, clap::Args)]
pub struct Install {
    /// The namespace that undangle runs in
    #[arg(long, short, env = "UNDANGLE_NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    pub namespace: String,

    /// The name of its Service, webhook configuration and Lease, from which its other names derive
    #[arg(long, env = "UNDANGLE_NAME", default_value = DEFAULT_NAME)]
    pub name: String,
}

impl Install {
    pub fn service(&self) -> ServiceName {
        ServiceName::new(&self.namespace, &self.name)
    }

    pub fn fence(&self) -> String {
        format!("{}-fence", self.name)
    }

    /// The webhook configuration of `breaks-reference`.
    pub fn backends(&self) -> String {
        format!("{}-backends", self.name)
    }

    /// The names of all its ValidatingWebhookConfigurations.
    pub fn configurations(&self) -> [String; 3] {
        [self.name.clone(), self.fence(), self.backends()]
    }

    /// The ValidatingAdmissionPolicies that reject and that warn. Each has a binding of the same name.
    pub fn policies(&self) -> [String; 2] {
        [self.name.clone(), format!("{}-warn", self.name)]
    }

    /// The ValidatingAdmissionPolicyBinding under which the API server counts rejections, less the canaries.
    pub fn count_binding(&self) -> String {
        format!("{}-count", self.name)
    }

    /// The ClusterRoleBinding of self-repair, and the policy and its binding that confine those permissions.
    pub fn self_repair(&self) -> String {
        format!("{}-self-repair", self.name)
    }

    pub fn secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    /// The ConfigMap of `undangle report`.
    pub fn report(&self) -> String {
        format!("{}-report", self.name)
    }

    /// The ConfigMap of `undangle allow`.
    pub fn exemptions(&self) -> String {
        format!("{}-exemptions", self.name)
    }

    /// The arguments that a command needs to find this installation.
    pub fn flags(&self) -> Vec<String> {
        let flags = [("namespace", &self.namespace, DEFAULT_NAMESPACE), ("name", &self.name, DEFAULT_NAME)];
        let needed = flags.into_iter().filter(|(_, value, default)| value != default);
        needed.flat_map(|(flag, value, _)| [format!("--{flag}"), value.clone()]).collect()
    }

    /// The name that the API server expects in the serving certificate.
    pub fn host(&self) -> String {
        self.service().host()
    }
}
