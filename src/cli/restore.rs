use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use super::Outcome;
use super::options::ClusterArgs;
use crate::cluster::Api;
use crate::evidence::files::Input;
use crate::judge::{Facts, checks, text};
use crate::render::print;
use crate::render::style::{self, counted, paint};
use crate::repair::{self, Backup, Restored, Snapshot};

/// Put back what `undangle fix` changed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  undangle restore undangle-backup-20260114T093000Z.json")]
pub struct Args {
    /// The backup that fix wrote, or - for standard input
    file: PathBuf,

    /// Have the API server check each write, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Also overwrite what has changed since the backup, and accept a backup of another cluster
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let input = if self.file == *"-" { Input::Stdin } else { Input::Named(self.file.clone()) };
        let read = || Backup::parse(str::from_utf8(&input.bytes()?).context("it is not text in UTF-8 or UTF-16")?);
        let backup = read().with_context(|| format!("cannot restore {}", text::printable(&input.name())))?;
        super::block_on(self.restore(&backup))
    }

    async fn restore(&self, backup: &Backup) -> anyhow::Result<Outcome> {
        let api = self.cluster.connect().await?;
        if let (Some(its), false) = (&backup.cluster, self.force) {
            let this = repair::cluster_id(&api).await?.context(
                "cannot tell whether the backup is of this cluster: allow `get` on the namespace kube-system, or use --force",
            )?;
            ensure!(*its == this, "the backup is of another cluster: choose that one with --context, or use --force");
        }
        if backup.changes.is_empty() {
            print("Nothing to restore: the backup lists no change.\n")?;
        }
        let mut failed = 0;
        // Backwards, so that a dead webhook returns only after the objects whose writes it would refuse.
        for change in backup.changes.iter().rev() {
            let object = &change.before;
            let good = |done: &str, planned: &str| paint(style::GOOD, if self.dry_run { planned } else { done });
            let restored = repair::restore(&api, change, self.force, self.dry_run).await;
            print(&match &restored {
                Ok(Restored::Created) => format!("{} {object}\n", good("Created", "Would create")),
                Ok(Restored::Updated) => format!("{} {object}\n", good("Restored", "Would restore")),
                Ok(Restored::UpdatedWithoutBundle) => format!(
                    "{} {object}, less its caBundle: that holds no certificate, so the API server refuses it\n",
                    good("Restored", "Would restore")
                ),
                Ok(Restored::AlreadyThere) => format!("Unchanged {object}: it is as in the backup\n"),
                Ok(Restored::Finished) => format!("Skipped {object}: it was being deleted, and is gone now\n"),
                Err(error) => format!("{} {object}: {error:#}\n", paint(style::ERROR, "Not restored:")),
            })?;
            match restored {
                Ok(Restored::Created | Restored::Updated | Restored::UpdatedWithoutBundle) => {
                    warn_if_dangling(&api, object).await?
                }
                Ok(_) => {}
                Err(_) => failed += 1,
            }
        }
        if failed > 0 {
            bail!("{failed} of {} not restored", counted(backup.changes.len(), "object"));
        }
        Ok(Outcome::Clean)
    }
}

/// Restoring too early brings the outage back. This is only a hint, so a read that fails gives none.
async fn warn_if_dangling(api: &Api, object: &Snapshot) -> anyhow::Result<()> {
    let (referrer, mut facts) = (object.referrer(), Facts::default());
    for reference in referrer.references.iter().filter(|reference| !reference.fails_open) {
        let name = &reference.backend.service;
        let Ok(service) = api.service(name).await else { continue };
        facts.set_service(name.clone(), service.into());
        if let Some(finding) = checks::resolve(&referrer, reference, &facts) {
            return Ok(print(&format!(
                "  {} {}, so {}\n",
                paint(style::WARNING, "warning:"),
                finding.cause,
                finding.effect
            ))?);
        }
    }
    Ok(())
}
