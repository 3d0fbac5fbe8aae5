//! The file that `fix` writes and `restore` reads. `docs/repair.md` promises its format.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CustomResources, Snapshot};
use crate::cluster::{Api, Collection, Error, Plain};
use crate::evidence::files::MAX_BYTES;
use crate::judge::{ReferrerName, text};

const FORMAT: &str = "undangle-backup";
const VERSION: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    format: String,
    version: u64,
    pub created: Timestamp,
    /// See [`cluster_id`].
    pub cluster: Option<String>,
    /// In the order in which `fix` makes them.
    pub changes: Vec<Change>,
}

/// One write to one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// For the reader of the file.
    #[serde(default)]
    pub repairs: Vec<String>,
    pub before: Snapshot,
    /// `null` for a deletion. The key must be there: its absence means a damaged file.
    #[serde(deserialize_with = "Option::deserialize")]
    pub after: Option<Snapshot>,
    /// For the reader of the file: `restore` does not write them.
    #[serde(rename = "customResources", skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub custom_resources: Option<CustomResources>,
}

/// What every version of the format keeps.
#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    format: Value,
    #[serde(default)]
    version: Value,
}

impl Backup {
    pub(super) fn new(created: Timestamp, cluster: Option<String>, changes: Vec<Change>) -> Self {
        Self { format: FORMAT.into(), version: VERSION, created, cluster, changes }
    }

    /// Gives the file's whole path, so that the command to undo works from any folder.
    pub async fn save(api: &Api, changes: Vec<Change>, path: Option<PathBuf>) -> anyhow::Result<String> {
        let created = Timestamp::from_second(api.now().as_second())?;
        // A script may run `fix` more than once in a second.
        let names = (0..)
            .map(|later| (created + SignedDuration::from_secs(later)).strftime("undangle-backup-%Y%m%dT%H%M%SZ.json"));
        let default =
            || names.map(|name| PathBuf::from(name.to_string())).find(|path| !path.exists()).unwrap_or_default();
        let path = std::path::absolute(path.unwrap_or_else(default))?;
        let backup = Self::new(created, cluster_id(api).await?, changes);
        let shown = path.display().to_string();
        backup.write(&path).with_context(|| format!("cannot write the backup {}", text::printable(&shown)))?;
        Ok(shown)
    }

    pub async fn ensure_it_is_of(&self, api: &Api) -> anyhow::Result<()> {
        let Some(its) = &self.cluster else { return Ok(()) };
        let this = cluster_id(api).await?.context(
            "cannot tell whether the backup is of this cluster: allow `get` on the namespace kube-system, or use --force",
        )?;
        ensure!(*its == this, "the backup is of another cluster: choose that one with --context, or use --force");
        Ok(())
    }

    pub fn parse(json: &str) -> anyhow::Result<Self> {
        let damaged = |error: serde_json::Error| anyhow!("it is damaged: {}", text::printable(&error.to_string()));
        let foreign =
            "it is not a backup from `undangle fix`, which is a JSON object with \"format\": \"undangle-backup\"";
        ensure!(json.trim_start().starts_with('{'), foreign);
        let header: Header = serde_json::from_str(json).map_err(damaged)?;
        ensure!(header.format == FORMAT, foreign);
        match header.version.as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                bail!("it has version {newer}, and this undangle reads up to version {VERSION}: use a newer undangle")
            }
            _ => bail!("it is damaged: its version is not a whole number from 1"),
        }
        let backup: Self = serde_json::from_str(json).map_err(damaged)?;
        for Change { before, after, .. } in &backup.changes {
            let same =
                after.as_ref().is_none_or(|after| (after.kind(), after.name()) == (before.kind(), before.name()));
            ensure!(same, "it is damaged: \"after\" is another object than {}", ReferrerName::from(&before.referrer()));
        }
        Ok(backup)
    }

    /// Once this returns the file is on disk. It appears whole or not at all, and only its owner can read it.
    fn write(&self, path: &Path) -> anyhow::Result<()> {
        let mut json = serde_json::to_vec_pretty(self)?;
        json.push(b'\n');
        ensure!(json.len() as u64 <= MAX_BYTES, "it would be too large for `restore` to read: name fewer objects");
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let entries = File::open(folder)?;
        let mut file = tempfile::Builder::new().prefix(".undangle-").tempfile_in(folder)?;
        file.write_all(&json)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => bail!("the file exists already"),
            persisted => persisted.map_err(|refused| refused.error)?,
        };
        entries.sync_all().context("cannot sync its folder")
    }
}

/// The UID of the namespace `kube-system`, which lasts as long as its cluster. `None` if it may not be read.
async fn cluster_id(api: &Api) -> Result<Option<String>, Error> {
    match api.get::<Plain>(&Collection::namespaces(), "kube-system").await {
        Err(error) if error.is_forbidden() => Ok(None),
        read => Ok(read?.map(|namespace| namespace.metadata.uid)),
    }
}
