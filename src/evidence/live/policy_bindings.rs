//! Reading the policy bindings that reject every request while their parameter is missing.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::Selector;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{FailedRead, Loader, each};
use crate::cluster::{Api, Collection, Error, Meta, Page, Plain, Resource};
use crate::evidence::objects::{Labelled, MatchCondition, MatchResources};
use crate::judge::{Ignore, Kind, ParameterState, PolicyBinding, Scope};

struct Kinds {
    policies: &'static str,
    binding: Kind,
    /// The newest first.
    versions: &'static [&'static str],
}

const KINDS: [Kinds; 2] = [
    Kinds { policies: "validatingadmissionpolicies", binding: Kind::PolicyBinding, versions: &["v1"] },
    Kinds {
        policies: "mutatingadmissionpolicies",
        binding: Kind::MutatingPolicyBinding,
        versions: &["v1", "v1beta1", "v1alpha1"],
    },
];

/// One shape for a policy and a binding: their fields do not collide.
#[derive(Clone, Deserialize)]
struct Object {
    metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    failure_policy: String,
    param_kind: Option<ParamKind>,
    match_constraints: MatchResources,
    match_conditions: Vec<MatchCondition>,
    policy_name: String,
    param_ref: Option<ParamRef>,
    match_resources: MatchResources,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ParamKind {
    api_version: String,
    kind: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParamRef {
    name: Option<String>,
    namespace: Option<String>,
    selector: Option<LabelSelector>,
    parameter_not_found_action: String,
}

impl Loader {
    /// Once. Few policies have a parameter, so a role may leave them out.
    pub async fn read_policy_bindings(&mut self, api: &Api) {
        if std::mem::replace(&mut self.has_read_policies, true) {
            return;
        }
        for kinds in &KINDS {
            if let Err(read) = self.add_policy_bindings(api, kinds).await {
                self.evidence.policies_unread.get_or_insert(read.to_string());
                if !read.is_forbidden() {
                    self.failed.push(read);
                }
            }
        }
    }

    /// The policies and their bindings. A cluster that has no such kind has none.
    async fn list_policies(&self, api: &Api, kinds: &Kinds) -> Result<(Vec<Object>, Vec<Object>), FailedRead> {
        for version in kinds.versions {
            let list = async |plural| {
                let from = Collection::new(&format!("{}/{version}", kinds.binding.group()), plural);
                let listed = api.list::<Object>(&from, None).await;
                listed.map_err(|error| FailedRead { request: format!("list {from}"), error })
            };
            let lists =
                async { Ok::<_, FailedRead>((list(kinds.policies).await?, list(kinds.binding.plural()).await?)) };
            match lists.await {
                Err(read) if read.error.is_not_found() => {}
                // RBAC also forbids what does not exist.
                Err(read) if read.is_forbidden() && self.lacks_kind(api, kinds.binding).await => break,
                lists => return lists,
            }
        }
        Ok(Default::default())
    }

    async fn lacks_kind(&self, api: &Api, kind: Kind) -> bool {
        self.discovery(api).await.is_ok_and(|served| !served.all().any(|it| it.is(kind.group(), kind.plural())))
    }

    async fn add_policy_bindings(&mut self, api: &Api, kinds: &Kinds) -> Result<(), FailedRead> {
        let (policies, bindings) = self.list_policies(api, kinds).await?;
        let pairs = bindings.into_iter().filter_map(|binding| {
            let policy = policies.iter().find(|policy| policy.metadata.name == binding.spec.policy_name)?;
            let kind = policy.spec.param_kind.clone().filter(|_| policy.spec.failure_policy != "Ignore")?;
            Some((binding.spec.param_ref.clone().unwrap_or_default(), kind, binding, policy.spec.clone()))
        });
        let (pairs, namespaces) = (Vec::from_iter(pairs), OnceCell::new());
        if pairs.is_empty() {
            return Ok(());
        }
        let discovery = self.discovery(api).await;
        let discovery = discovery.map_err(|error| FailedRead { request: "list the API's kinds".into(), error })?;
        let states = each(pairs, async |(wanted, kind, binding, policy)| {
            match discovery.served(&kind.api_version, &kind.kind) {
                None => ParameterState::KindMissing,
                Some(_) if wanted.parameter_not_found_action != "Deny" => ParameterState::Exists,
                Some(resource) => {
                    let scopes = [&policy.match_constraints, &binding.spec.match_resources]
                        .map(|it| it.clone().scope(Vec::new()).scope);
                    wanted
                        .find(api, resource, &scopes, &namespaces)
                        .await
                        .unwrap_or_else(|it| ParameterState::Unread(it.to_string()))
                }
            }
        });
        for ((wanted, kind, Object { metadata, spec }, policy), state) in states.await {
            let parameter = match (&wanted.namespace, &wanted.name, wanted.labels().unwrap_or_default()) {
                (Some(namespace), Some(name), _) => format!("{namespace}/{name}"),
                (None, Some(name), _) => name.clone(),
                (Some(namespace), None, labels) => format!("in {namespace} with the labels {{{labels}}}"),
                (None, None, labels) => format!("with the labels {{{labels}}}"),
            };
            self.evidence.policy_bindings.push(PolicyBinding {
                ignore: metadata.annotations.ignore.as_deref().map(Ignore::parse).unwrap_or_default(),
                installed_by: metadata.installed_by(|_| true),
                binding_kind: kinds.binding,
                name: metadata.name,
                policy: spec.policy_name,
                policy_scope: policy.match_constraints.scope(policy.match_conditions),
                binding_scope: spec.match_resources.scope(Vec::new()),
                kind: format!("{} {}", kind.api_version, kind.kind),
                parameter,
                state,
            });
        }
        Ok(())
    }
}

impl ParamRef {
    fn labels(&self) -> Option<String> {
        Some(Selector::try_from(self.selector.clone()?).ok()?.to_string())
    }

    async fn find(
        &self,
        api: &Api,
        resource: &Resource,
        scopes: &[Scope],
        namespaces: &OnceCell<Vec<Labelled>>,
    ) -> Result<ParameterState, Error> {
        let field_selector = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        let params = ListParams { field_selector, label_selector: self.labels(), ..ListParams::default() };
        let request = resource.collection(self.namespace.as_deref()).requests().list_metadata(&params)?;
        let found = api.send::<Page<Plain>>(request).await?.items;
        if !resource.namespaced || self.namespace.is_some() {
            return Ok(if found.is_empty() { ParameterState::Missing } else { ParameterState::Exists });
        }
        let found: HashSet<_> = found.into_iter().map(|one| one.metadata.namespace).collect();
        let all = Collection::namespaces();
        let namespaces = namespaces.get_or_try_init(|| api.list(&all, None)).await?.iter().map(|it| &it.metadata);
        let selectors = || scopes.iter().flat_map(|scope| &scope.namespace_selector);
        let selected = namespaces.filter(|namespace| selectors().all(|it| it.holds_for(&namespace.labels)));
        Ok(ParameterState::MissingIn(selected.map(|it| it.name.clone()).filter(|name| !found.contains(name)).collect()))
    }
}
