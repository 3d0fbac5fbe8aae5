//! Reading webhook configurations, CRDs and APIServices.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

use super::pod_state::Status;
use super::wire::Condition;
use super::{Loader, each};
use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::{ReferrerObject, ScopesObject};
use crate::judge::{Kind, Live, NotServed, Referrer, ReferrerName, Scopes};

#[derive(Default, Deserialize)]
#[serde(default)]
struct LiveObject {
    metadata: Owners,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owners {
    managed_fields: Vec<Owned>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owned {
    manager: String,
    fields_v1: Option<Box<RawValue>>,
}

impl Owners {
    /// Whether the manager wrote a reference. An injector writes only the `caBundle`, and may well have written first.
    fn installed(&self, manager: &str) -> bool {
        let owns_reference = |owned: &&Owned| {
            owned
                .fields_v1
                .iter()
                .any(|fields| [r#""f:service""#, r#""f:url""#].iter().any(|key| fields.get().contains(key)))
        };
        let mut installers = self.managed_fields.iter().filter(owns_reference).peekable();
        installers.peek().is_none() || installers.any(|owned| owned.manager == manager)
    }
}

fn parse(kind: Kind, raw: &RawValue) -> Result<Referrer, Error> {
    let (object, live): (ReferrerObject, LiveObject) = (from_str(raw.get())?, from_str(raw.get())?);
    let scopes = if kind.has_webhooks() { from_str::<ScopesObject>(raw.get())?.scopes() } else { Scopes::new() };
    let conditions = &live.status.conditions;
    let not_served = |wanted, explained_by| {
        let explained = Condition::find(conditions, explained_by, "False");
        Condition::find(conditions, wanted, "True").is_none().then(|| NotServed {
            message: explained.map(Condition::words),
            since: explained.and_then(|condition| condition.since).or(object.metadata.creation_timestamp),
        })
    };
    let not_served = match kind {
        Kind::Crd => not_served("Established", "NamesAccepted"),
        Kind::ApiService => not_served("Available", "Available"),
        Kind::Validating | Kind::Mutating => None,
    };
    let live = Live { installed_by: object.metadata.installed_by(|it| live.metadata.installed(it)), not_served };
    Ok(Referrer { scopes, live, ..object.referrer_with_urls(kind) })
}

impl Api {
    pub async fn referrer(&self, kind: Kind, name: &str) -> Result<Option<Referrer>, Error> {
        let raw: Option<Box<RawValue>> = self.get(&Collection::of(kind), name).await?;
        raw.map(|raw| parse(kind, &raw)).transpose()
    }

    pub async fn referrers(&self, kind: Kind) -> Result<Vec<Referrer>, Error> {
        self.list_as(&Collection::of(kind), None, |raw: Box<RawValue>| parse(kind, &raw)).await
    }
}

impl Loader {
    /// Only the referring objects: those with these names, or all if none is given.
    pub async fn of_referrers(api: &Api, names: &[ReferrerName]) -> Self {
        let mut loader = Self { has_every_referrer: names.is_empty(), ..Self::default() };
        let kinds = Kind::ALL.into_iter().filter(|_| names.is_empty());
        for (kind, list) in each(kinds, async |&kind| api.referrers(kind).await).await {
            let referrers = loader.note(|| format!("list {}", kind.plural()), list);
            loader.evidence.referrers.extend(referrers.into_iter().flatten());
        }
        let named = each(BTreeSet::from_iter(names), async |name| api.referrer(name.kind, &name.name).await);
        for (name, found) in named.await {
            match loader.note(|| format!("get {name}"), found) {
                Some(Some(referrer)) => loader.evidence.referrers.push(referrer),
                Some(None) => loader.absent.push(name.clone()),
                None => {}
            }
        }
        loader.evidence.referrers.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        loader
    }
}
