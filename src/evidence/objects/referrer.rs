//! Webhook configurations, CRDs and APIServices, in `v1` and `v1beta1`.

use std::time::Duration;

use serde::Deserialize;

use super::condition::Condition;
use super::scope::{LabelSelector, MatchCondition, WireRule, intercepts};
use crate::cluster::{Meta, Object, nullable};
use crate::judge::*;

/// One shape for all four kinds: their fields do not collide.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReferrerObject {
    api_version: String,
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    webhooks: Vec<Webhook>,
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: Option<ClientConfig>,
    failure_policy: Option<String>,
    timeout_seconds: Option<u64>,
    #[serde(deserialize_with = "nullable")]
    rules: Vec<WireRule>,
    namespace_selector: Option<LabelSelector>,
    object_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "nullable")]
    match_conditions: Vec<MatchCondition>,
    match_policy: Option<String>,
}

impl Webhook {
    fn scope(&self, is_v1: bool) -> Scope {
        let mut conditions = Vec::from_iter(self.match_conditions.iter().cloned().map(MatchCondition::condition));
        let own = conditions.iter().find(|condition| condition.name == OWN_PODS_CONDITION);
        let own_pods = own.and_then(|condition| OwnPods::parse(&condition.expression));
        conditions.retain(|condition| own_pods.is_none() || condition.name != OWN_PODS_CONDITION);
        Scope {
            rules: self.rules.iter().cloned().map(WireRule::rule).collect(),
            equivalent: self.match_policy.as_ref().map_or(is_v1, |policy| policy == "Equivalent"),
            namespace_selector: self.namespace_selector.clone().map(LabelSelector::selector).unwrap_or_default(),
            object_selector: self.object_selector.clone().map(LabelSelector::selector).unwrap_or_default(),
            conditions,
            own_pods,
            timeout: Duration::from_secs(self.timeout_seconds.unwrap_or(if is_v1 { 10 } else { 30 })),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    service: Option<ServiceReference>,
    ca_bundle: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ServiceReference {
    namespace: String,
    name: String,
    port: Option<u16>,
    path: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    // A CRD's.
    #[serde(deserialize_with = "nullable")]
    versions: Vec<Version>,
    conversion: Option<Conversion>,
    // An APIService's.
    service: Option<ServiceReference>,
    ca_bundle: Option<String>,
    #[serde(rename = "insecureSkipTLSVerify")]
    insecure_skip_tls_verify: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Conversion {
    strategy: Option<String>,
    webhook: Option<Webhook>,
    /// Where `v1beta1` has it.
    webhook_client_config: Option<ClientConfig>,
}

#[derive(Clone, Debug, Deserialize)]
struct Version {
    name: Option<String>,
    served: Option<bool>,
    storage: Option<bool>,
}

impl Version {
    fn is_in_use(&self) -> bool {
        self.served == Some(true) || self.storage == Some(true)
    }
}

impl Object for ReferrerObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl ReferrerObject {
    /// The kind is an argument because the items of a list do not name theirs.
    pub fn referrer(&self, kind: Kind) -> Referrer {
        let mut referrer = self.referrer_with_urls(kind);
        referrer.references.retain(|reference| reference.url.is_none());
        referrer
    }

    pub fn referrer_with_urls(&self, kind: Kind) -> Referrer {
        let meta = &self.metadata;
        let mut mark = UnblockedMark::parse(meta.annotations.unblocked.as_deref()).unwrap_or_default();
        let recorded = mark.webhooks.iter().filter(|(_, it)| it.self_repair).map(|(name, _)| name.clone()).collect();
        Referrer {
            self_repair: SelfRepairState { consent: Consent::parse(meta.annotations.self_repair.as_deref()), recorded },
            kind,
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            references: match kind {
                Kind::Validating | Kind::Mutating => {
                    self.webhooks.iter().filter_map(|w| self.admission(w, mark.webhooks.remove(&w.name))).collect()
                }
                Kind::Crd => self.conversion().into_iter().collect(),
                Kind::ApiService => self.aggregation().into_iter().collect(),
                Kind::PolicyBinding | Kind::MutatingPolicyBinding => Vec::new(),
            },
            ignore: meta.annotations.ignore.as_deref().map(Ignore::parse).unwrap_or_default(),
            written: meta.written(),
            deleting: meta.deletion_timestamp.is_some(),
            installation: meta.installation(),
            scopes: self
                .webhooks
                .iter()
                .map(|it| (it.name.clone(), it.scope(!self.api_version.ends_with("/v1beta1"))))
                .collect(),
            live: Default::default(),
            // The API server insists that a CRD is named PLURAL.GROUP.
            defines: meta.name.split_once('.').filter(|_| kind == Kind::Crd).map(|(plural, group)| CustomResource {
                group: group.to_owned(),
                plural: plural.to_owned(),
                converts: self.spec.versions.len() > 1,
                converts_new: self.spec.versions.iter().filter(|version| version.is_in_use()).count() > 1,
                stored_version: self
                    .spec
                    .versions
                    .iter()
                    .find(|it| it.storage == Some(true))
                    .and_then(|it| it.name.clone()),
                served_versions: self
                    .spec
                    .versions
                    .iter()
                    .filter(|it| it.served == Some(true))
                    .flat_map(|it| it.name.clone())
                    .collect(),
            }),
        }
    }

    /// Of a stored CRD or APIService.
    pub fn not_served(&self, kind: Kind) -> Option<NotServed> {
        let (wanted, explained_by) = match kind {
            Kind::Crd => ("Established", "NamesAccepted"),
            Kind::ApiService => ("Available", "Available"),
            _ => return None,
        };
        let explained = Condition::find(&self.status.conditions, explained_by, "False");
        Condition::find(&self.status.conditions, wanted, "True").is_none().then(|| NotServed {
            message: explained.map(Condition::words),
            since: explained.and_then(|condition| condition.since).or(self.metadata.creation_timestamp),
        })
    }

    fn admission(&self, webhook: &Webhook, mut unblocked: Option<Unblocked>) -> Option<Reference> {
        let fails_open = match webhook.failure_policy.as_deref() {
            Some(policy) => policy == "Ignore",
            None => self.api_version.ends_with("/v1beta1"),
        };
        let reference = webhook.client_config.as_ref()?.reference()?;
        let selects = |selector: &Option<LabelSelector>| !selector.iter().all(LabelSelector::selects_everything);
        let is_own = |condition: &MatchCondition| condition.name == OWN_PODS_CONDITION;
        let is_of_self_repair = |it: &MatchCondition| OwnPods::parse(&it.expression).is_some_and(|it| it.self_repair);
        let spares_own_pods = webhook.match_conditions.iter().any(|it| is_own(it) && !is_of_self_repair(it));
        let selects_objects = selects(&webhook.object_selector) || !webhook.match_conditions.iter().all(is_own);
        let intercepts = intercepts(&webhook.rules, webhook.namespace_selector.as_ref(), selects_objects);
        if let Some(Unblocked { failure_policy, timeout_seconds, .. }) = &mut unblocked {
            failure_policy.take_if(|_| !fails_open);
            timeout_seconds.take_if(|_| webhook.timeout_seconds != Some(SHORT_TIMEOUT.as_secs()));
        }
        let unblocked =
            unblocked.filter(|it| it.failure_policy.is_some() || it.timeout_seconds.is_some()).map(Box::new);
        Some(Reference {
            webhook: Some(webhook.name.clone()),
            fails_open,
            intercepts,
            unblocked,
            spares_own_pods,
            ..reference
        })
    }

    fn conversion(&self) -> Option<Reference> {
        let conversion = self.spec.conversion.as_ref().filter(|c| c.strategy.as_deref() == Some("Webhook"))?;
        let config = conversion.webhook.as_ref().and_then(|webhook| webhook.client_config.as_ref());
        config.or(conversion.webhook_client_config.as_ref())?.reference()
    }

    fn aggregation(&self) -> Option<Reference> {
        let trust = match self.spec.insecure_skip_tls_verify {
            Some(true) => Trust::Unchecked,
            _ => trust(self.spec.ca_bundle.as_deref()),
        };
        Some(self.spec.service.as_ref()?.reference(trust))
    }
}

impl ClientConfig {
    fn reference(&self) -> Option<Reference> {
        let trust = trust(self.ca_bundle.as_deref());
        if let Some(service) = &self.service {
            return Some(service.reference(trust));
        }
        let (url, reference) = (Url::parse(self.url.as_ref()?), ServiceReference::default().reference(trust));
        let (backend, path) = url.map_or((reference.backend.clone(), None), |url| (url.backend, Some(url.path)));
        Some(Reference { url: self.url.clone(), backend, path, ..reference })
    }
}

impl ServiceReference {
    fn reference(&self, trust: Trust) -> Reference {
        let service = ServiceName::new(&self.namespace, &self.name);
        Reference {
            webhook: None,
            backend: Backend { service, port: self.port.unwrap_or(Backend::DEFAULT_PORT) },
            path: self.path.clone(),
            fails_open: false,
            trust,
            intercepts: None,
            url: None,
            unblocked: None,
            spares_own_pods: false,
            sites: None,
        }
    }
}

fn trust(bundle: Option<&str>) -> Trust {
    match bundle {
        None | Some("") => Trust::Empty,
        Some(bundle) => Trust::Bundle(bundle.to_owned()),
    }
}
