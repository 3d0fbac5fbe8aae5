//! Reading the NetworkPolicies around the backends.

use super::{Loader, each};
use crate::cluster::{Api, Collection};
use crate::evidence::objects::NetworkPolicyObject;

impl Loader {
    /// Of each namespace whose workloads are known. A policy that files have defined stays as they have it.
    pub(super) async fn read_network_policies(&mut self, api: &Api) {
        let collection = |namespace: &str| Collection::new("networking.k8s.io/v1", "networkpolicies").within(namespace);
        let namespaces = self.namespaces_with_workloads();
        let lists = each(namespaces, async |name| api.list::<NetworkPolicyObject>(&collection(name), None).await);
        for (namespace, list) in lists.await {
            let Some(objects) = self.note_unless_forbidden(&collection(&namespace), list) else { continue };
            let known = self.evidence.network_policies.entry(namespace).or_default();
            let mut live: Vec<_> = objects.into_iter().filter_map(NetworkPolicyObject::policy).collect();
            live.retain(|policy| known.iter().all(|filed| filed.name != policy.name));
            known.append(&mut live);
        }
    }
}
