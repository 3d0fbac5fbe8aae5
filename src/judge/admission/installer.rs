//! The tools that install things, known by their field managers. A name that ends in `*` is a prefix.

/// Tools that send CRDs before Services: the default of `--installer`.
pub const DEFAULT_INSTALLERS: &str = "helm,terraform-provider-helm*,helm-controller,kustomize-controller,flux-operator,\
    argocd-controller,argocd-application-controller,catalog,olm,operator-controller,olm.operatorframework.io,\
    fleetagent*,pulumi-resource-kubernetes*,pulumi-kubernetes*,clusterctl,capi-operator,kapp*,configsync.gke.io";

/// Tools that send any kind before its Service and stop at the first error, so that a second try does not help.
pub const ORDERED_INSTALLERS: [&str; 3] = ["istio-operator", "olm", "olm.operatorframework.io"];

/// Helm, Argo CD and Flux. They wait for pods themselves, or report them, so they need no notice about those.
pub const UNATTENDED_INSTALLERS: [&str; 6] = [
    "helm",
    "terraform-provider-helm*",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
];

pub(super) fn is_one_of(manager: &str, installers: &[impl AsRef<str>]) -> bool {
    installers.iter().map(AsRef::as_ref).any(|installer| match installer.strip_suffix('*') {
        Some(prefix) => manager.starts_with(prefix),
        None => manager == installer,
    })
}

/// kubectl goes on after an error, so the rest of a file is applied even if one object is rejected.
pub(super) fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

/// kubectl's commands for changing one object by hand. No upgrade of a release comes that way.
pub fn is_manual_edit(manager: &str) -> bool {
    matches!(manager, "kubectl-edit" | "kubectl-patch" | "kubectl-replace" | "kubectl-set")
}

/// How the user names of Kubernetes' own parts begin. They would only try a rejected write again and again.
pub const CLUSTER_CONTROLLERS: [&str; 3] = ["system:kube-", "system:node:", "system:serviceaccount:kube-system:"];

pub fn is_cluster_controller(user: &str) -> bool {
    CLUSTER_CONTROLLERS.iter().any(|own| user.starts_with(own))
}

/// Any other writer of a referring object is taken to be the one that injects its `caBundle`.
pub fn only_applies_manifests(manager: &str) -> bool {
    is_kubectl(manager) || is_unattended(manager)
}

pub fn is_unattended(manager: &str) -> bool {
    is_one_of(manager, &UNATTENDED_INSTALLERS)
}
