//! Reading webhook configurations, CRDs and APIServices.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

use super::origin::Marks;
use super::wire::Condition;
use super::{Origin, ReferrerName, Survey, each};
use crate::cluster::{Api, Collection, Error, nullable};
use crate::evidence::objects::{ReferrerObject, ScopesObject};
use crate::judge::{Kind, Referrer, Scopes};

/// A referring object, with what only a live one has.
#[derive(Clone, Debug)]
pub struct Held {
    pub referrer: Referrer,
    pub resource_version: String,
    pub scopes: Scopes,
    pub origin: Option<Origin>,
    /// For a CRD that is not Established, or an APIService that is not Available.
    pub not_served: Option<NotServed>,
    /// The `url`s that it calls, which are no references.
    pub urls: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct NotServed {
    /// A printable clause.
    pub reason: String,
    pub since: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Live {
    metadata: Marks,
    #[serde(deserialize_with = "nullable")]
    webhooks: Vec<Webhook>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    conversion: Conversion,
}

#[derive(Default, Deserialize)]
struct Conversion {
    webhook: Option<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    client_config: ClientConfig,
}

#[derive(Default, Deserialize)]
struct ClientConfig {
    url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
}

impl Held {
    fn new(kind: Kind, raw: &RawValue) -> Result<Self, Error> {
        let (object, live): (ReferrerObject, Live) = (from_str(raw.get())?, from_str(raw.get())?);
        let scopes = if kind.has_webhooks() { from_str::<ScopesObject>(raw.get())?.scopes() } else { Scopes::new() };
        let conditions = &live.status.conditions;
        let not_served = |wanted, explained_by| {
            let explained = Condition::find(conditions, explained_by, "False");
            Condition::find(conditions, wanted, "True").is_none().then(|| NotServed {
                reason: explained.map_or("no status yet".into(), Condition::words),
                since: explained.and_then(|condition| condition.since).or(object.metadata.creation_timestamp),
            })
        };
        let webhooks = live.webhooks.into_iter().chain(live.spec.conversion.webhook);
        Ok(Self {
            referrer: object.referrer(kind),
            origin: live.metadata.origin(),
            not_served: match kind {
                Kind::Crd => not_served("Established", "NamesAccepted"),
                Kind::ApiService => not_served("Available", "Available"),
                Kind::Validating | Kind::Mutating => None,
            },
            urls: webhooks.filter_map(|webhook| webhook.client_config.url).collect(),
            resource_version: object.metadata.resource_version,
            scopes,
        })
    }
}

impl Survey {
    /// Only the referring objects: those with these names, or all if none is given.
    pub async fn of_referrers(api: &Api, names: &[ReferrerName]) -> Self {
        let mut survey = Self::default();
        if names.is_empty() {
            let lists = each(Kind::ALL, async |&kind| {
                api.list_as(&Collection::of(kind), None, |raw: Box<RawValue>| Held::new(kind, &raw)).await
            });
            for (kind, list) in lists.await {
                let referrers = survey.note(|| format!("list {}", kind.plural()), list);
                survey.referrers.extend(referrers.into_iter().flatten());
            }
        }
        let named = each(BTreeSet::from_iter(names), async |name| {
            let raw: Option<Box<RawValue>> = api.get(&Collection::of(name.kind), &name.name).await?;
            raw.map(|raw| Held::new(name.kind, &raw)).transpose()
        });
        for (name, found) in named.await {
            match survey.note(|| format!("get {name}"), found) {
                Some(Some(held)) => survey.referrers.push(held),
                Some(None) => survey.absent.push(name.clone()),
                None => {}
            }
        }
        survey.referrers.sort_by(|a, b| (a.referrer.kind, &a.referrer.name).cmp(&(b.referrer.kind, &b.referrer.name)));
        survey
    }
}
