use std::path::PathBuf;

use anyhow::{Context, bail};

use super::Outcome;
use super::options::ClusterArgs;
use crate::evidence::files::Input;
use crate::judge::text;
use crate::render::print;
use crate::render::style::counted;
use crate::repair::{self, Backup, Restored};

/// Undo `undangle fix`, from the backup that it wrote
#[derive(clap::Args)]
#[command(after_help = "Example:\n  undangle restore undangle-backup-20260114T093000Z.json")]
pub struct Args {
    /// The backup that fix wrote, or - for standard input
    file: PathBuf,

    /// Have the API server check each write, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Also overwrite objects that have changed since the backup, and accept a backup of another cluster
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
        if !self.force {
            backup.ensure_it_is_of(&api).await?;
        }
        if backup.changes.is_empty() {
            print("Nothing to restore: the backup lists no change.\n")?;
        }
        let mut failed = 0;
        // Backwards, so that a dead webhook returns only after the objects whose writes it would refuse.
        for change in backup.changes.iter().rev() {
            let restored = repair::restore(&api, change, self.force, self.dry_run).await;
            print(&crate::render::repair::restored(&(&change.before.referrer()).into(), &restored, self.dry_run))?;
            failed += usize::from(restored.is_err());
            if matches!(restored, Ok(Restored::Created | Restored::Updated | Restored::UpdatedWithoutBundle)) {
                print(&crate::render::repair::still_broken(&repair::examine_backup(&api, &change.before).await))?;
            }
        }
        if failed > 0 {
            bail!("{failed} of {} not restored", counted(backup.changes.len(), "object"));
        }
        Ok(Outcome::Clean)
    }
}
