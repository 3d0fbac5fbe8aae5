//! The backups of the APIServices that self-repair has deleted. Each is in the format of `fix`'s own backup.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::api::Patch;
use serde_json::{Value, json};

use super::{Backup, Change, Snapshot, Source};
use crate::cluster::{Api, Error, Plain, Writing};
use crate::evidence::live::BackupsObject;
use crate::judge::{Kind, ServiceName, text};

type Object = BackupsObject<String>;

pub struct StoredBackups<'a> {
    pub api: &'a Api,
    /// undangle's own Service, which tells its namespace and name.
    pub undangle: ServiceName,
}

impl StoredBackups<'_> {
    pub(super) async fn add(&self, before: &Snapshot, reason: String, now: Timestamp) -> Result<(), Error> {
        let change = Change { repairs: vec![reason], before: before.clone(), after: None, custom_resources: None };
        let backup = serde_json::to_string(&Backup::new(now, None, vec![change]))?;
        self.patch(json!({"data": {before.name(): backup}})).await
    }

    /// The APIServices that are still absent. Whoever may write the ConfigMap can put anything into it, so a backup
    /// of another object is an error.
    pub async fn to_restore(&self) -> anyhow::Result<Vec<Source>> {
        let mut sources = Vec::new();
        for (name, json) in Object::read(self.api, &self.undangle).await?.map(|it| it.data).unwrap_or_default() {
            let (created, change) = parse(&name, &json).with_context(|| format!("backup {}", text::name(&name)))?;
            if change.before.reread(self.api).await?.is_none() {
                sources.push(Source::Backup { change: change.into(), created, by_self_repair: true });
            }
        }
        Ok(sources)
    }

    /// Drops the backup of each APIService that has been created again, so that a later uninstall is not undone.
    pub async fn drop_outdated(&self) -> Result<(), Error> {
        let Some(Object { metadata, data }) = Object::read(self.api, &self.undangle).await? else { return Ok(()) };
        let mut outdated = serde_json::Map::new();
        for (name, json) in data {
            let Ok((_, Change { before, .. })) = parse(&name, &json) else { continue };
            if before.reread(self.api).await?.is_some_and(|live| live.meta().uid != before.meta().uid) {
                outdated.insert(name, Value::Null);
            }
        }
        if outdated.is_empty() {
            return Ok(());
        }
        self.patch(json!({"metadata": {"resourceVersion": metadata.resource_version}, "data": outdated})).await
    }

    async fn patch(&self, patch: Value) -> Result<(), Error> {
        let (collection, name) = Object::place(&self.undangle);
        self.api.patch::<Plain>(&collection, &name, &Patch::Merge(patch), Writing::default()).await.map(drop)
    }
}

fn parse(name: &str, json: &str) -> anyhow::Result<(Timestamp, Change)> {
    let Backup { created, mut changes, .. } = Backup::parse(json)?;
    let is_its_deletion =
        |it: &Change| (it.before.kind(), it.before.name()) == (Kind::ApiService, name) && it.after.is_none();
    ensure!(matches!(&changes[..], [only] if is_its_deletion(only)), "it is not the deletion of that APIService");
    Ok((created, changes.remove(0)))
}
