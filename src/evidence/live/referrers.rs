//! Reading webhook configurations, CRDs and APIServices.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

use super::{Loader, each};
use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::ReferrerObject;
use crate::judge::{Kind, Live, NotServed, Reference, ReferenceName, Referrer, ReferrerName};

/// The kinds whose objects bear on the calls to each other's backends.
const AROUND: [Kind; 3] = [Kind::Validating, Kind::Mutating, Kind::ApiService];

#[derive(Default, Deserialize)]
#[serde(default)]
struct LiveObject {
    metadata: Owners,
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
    let live = Live {
        installed_by: object.metadata.installed_by(|it| live.metadata.installed(it)),
        not_served: object.not_served(kind),
        created: object.metadata.creation_timestamp,
        has_a_mark: object.metadata.annotations.unblocked.is_some(),
        was_changed: object.metadata.generation > 1,
    };
    Ok(Referrer { live, ..object.referrer_with_urls(kind) })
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
        let kinds: &[Kind] = if names.is_empty() { &Kind::ALL } else { &[] };
        Self { has_every_referrer: names.is_empty(), ..Self::of_kinds_and_names(api, kinds, names).await }
    }

    /// Only the references with these names, or all if none is given.
    pub async fn of_references(api: &Api, names: &[ReferenceName]) -> Self {
        if let Some(objects) = names.iter().map(|name| name.object().cloned()).collect::<Option<Vec<_>>>() {
            return Self::of_referrers(api, &objects).await;
        }
        let mut loader = Self::of_kinds_and_names(api, &Kind::ALL, &[]).await;
        let exists = |name: &&ReferenceName| match name.object() {
            Some(object) => loader.referrer(object).is_some(),
            None => loader.evidence.references().any(|(referrer, reference)| name.names(referrer, reference)),
        };
        loader.absent = names.iter().filter(|name| loader.failed.is_empty() && !exists(name)).cloned().collect();
        loader.evidence.referrers.retain_mut(|referrer| {
            let is_named = |reference: &&Reference| names.iter().any(|name| name.names(referrer, reference));
            referrer.references = referrer.references.iter().filter(is_named).cloned().collect();
            !referrer.references.is_empty() || names.contains(&ReferrerName::from(&*referrer).into())
        });
        loader
    }

    /// Why a name without a namespace cannot be used, if Services of that name are referenced in several.
    pub fn ambiguity(&self, names: &[ReferenceName]) -> Option<String> {
        names.iter().filter(|name| matches!(name, ReferenceName::Service { .. })).find_map(|name| {
            let named = self.evidence.references().filter(|(referrer, reference)| name.names(referrer, reference));
            let services = Vec::from_iter(BTreeSet::from_iter(named.map(|(_, it)| it.backend.service.to_string())));
            (services.len() > 1).then(|| format!("that may be Service {}: choose one with -n", services.join(" or ")))
        })
    }

    /// Every webhook configuration.
    pub async fn of_configurations(api: &Api) -> Self {
        Self::of_kinds_and_names(api, &[Kind::Validating, Kind::Mutating], &[]).await
    }

    async fn of_kinds_and_names(api: &Api, kinds: &[Kind], names: &[ReferrerName]) -> Self {
        let mut loader = Self::default();
        for (kind, list) in each(kinds.iter().copied(), async |&kind| api.referrers(kind).await).await {
            let referrers = loader.note(|| format!("list {}", kind.plural()), list);
            if let Some(all) = referrers.as_ref().filter(|_| AROUND.contains(&kind)) {
                loader.around.insert(kind, all.as_slice().into());
            }
            loader.evidence.referrers.extend(referrers.into_iter().flatten());
        }
        let named = each(BTreeSet::from_iter(names), async |name| api.referrer(name.kind, &name.name).await);
        for (name, found) in named.await {
            match loader.note(|| format!("get {name}"), found) {
                Some(Some(referrer)) => loader.evidence.referrers.push(referrer),
                Some(None) => loader.absent.push(name.clone().into()),
                None => {}
            }
        }
        loader.evidence.referrers.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        loader
    }

    /// Lists those kinds of [`AROUND`] that it lacks. A role may allow only the objects that were named.
    pub(super) async fn read_referrers_around(&mut self, api: &Api) {
        let lacking = Vec::from_iter(AROUND.into_iter().filter(|kind| !self.around.contains_key(kind)));
        for (kind, list) in each(lacking, async |&kind| api.referrers(kind).await).await {
            self.around.extend(list.ok().map(|all| (kind, all.into())));
        }
        self.evidence.aggregated_apis = self.around.get(&Kind::ApiService).map(|all| aggregated_apis(all));
    }

    /// Every webhook configuration of the cluster, or those of the evidence where they could not be listed.
    pub(super) fn all_configurations(&self) -> impl Iterator<Item = &Referrer> {
        let listed = self.around.values().flat_map(|all| all.iter());
        let unlisted = self.evidence.referrers.iter().filter(|referrer| !self.around.contains_key(&referrer.kind));
        listed.chain(unlisted).filter(|referrer| referrer.kind.has_webhooks())
    }
}

pub(super) fn aggregated_apis(referrers: &[Referrer]) -> HashMap<String, Option<NotServed>> {
    let aggregated = referrers.iter().filter(|it| it.kind == Kind::ApiService && !it.references.is_empty());
    aggregated.map(|api| (api.name.clone(), api.live.not_served.clone())).collect()
}
