use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::Outcome;
use super::options::{ClusterArgs, Format};
use crate::cluster::Api;
use crate::evidence::files::Input;
use crate::evidence::live::{Admitted, Loader};
use crate::judge::{ReferenceName, text};
use crate::render::repair::Undoing;
use crate::render::style::counted;
use crate::render::{self, print};
use crate::repair::{Backup, Source};

/// Undo `undangle fix`, from the record on a webhook configuration or from a backup
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle restore mutatingwebhookconfiguration/injector
  undangle restore --all
  undangle restore undangle-backup-20260114T093000Z.json")]
pub struct Args {
    /// The webhook configurations that fix has opened; or the backup that fix wrote, or - to read it from standard input
    #[arg(value_name = "KIND/NAME|FILE", required_unless_present = "all")]
    what: Vec<PathBuf>,

    /// Close every webhook that fix has opened. What it has removed or retargeted needs its backup
    #[arg(long, conflicts_with = "what")]
    all: bool,

    /// Have the API server check each write, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// With a backup: also put back what someone has changed or deleted since, and accept a backup of another cluster
    #[arg(long)]
    force: bool,

    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

enum Wanted {
    All,
    Objects(Vec<ReferenceName>),
    Backup(Backup),
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let wanted = self.wanted()?;
        super::block_on(async {
            let api = self.cluster.connect().await?;
            self.restore(&api, self.sources(&api, wanted).await?).await
        })
    }

    /// A file that exists is a backup, even in a folder named `crd`.
    fn wanted(&self) -> anyhow::Result<Wanted> {
        let is_a_file = |path: &Path| path.exists() || path.extension().is_some_and(|it| it == "json");
        let object = |path: &PathBuf| path.to_str()?.parse::<ReferenceName>().ok().filter(|_| !is_a_file(path));
        match (self.what.iter().map(object).collect::<Option<Vec<_>>>(), &self.what[..]) {
            _ if self.all => Ok(Wanted::All),
            (None, [file]) => read(file).map(Wanted::Backup),
            (objects, _) => {
                let objects = objects.context("expected one backup, or one or more KIND/NAME")?;
                let reason =
                    "only a webhook configuration records what fix changed; for other objects, pass the backup";
                ensure!(
                    objects.iter().filter_map(ReferenceName::object).all(|object| object.kind.has_webhooks()),
                    reason
                );
                Ok(Wanted::Objects(objects))
            }
        }
    }

    async fn sources(&self, api: &Api, wanted: Wanted) -> anyhow::Result<Vec<Source>> {
        Ok(match wanted {
            Wanted::All => Source::all_marked(api).await?,
            Wanted::Objects(names) => {
                let loader = Loader::of_references(api, &names).await;
                let absent = loader
                    .absent
                    .first()
                    .map(|name| format!("{name} does not exist, and neither does a file of that name"));
                if let Some(reason) = loader.failed.first().map(ToString::to_string).or(absent) {
                    bail!(reason);
                }
                ensure!(
                    loader.ambiguity(&names).is_none(),
                    "several namespaces have that Service: write service/NAMESPACE/NAME"
                );
                let configurations = loader.evidence.referrers.iter().filter(|referrer| referrer.kind.has_webhooks());
                configurations.map(|referrer| Source::Marks(referrer.into())).collect()
            }
            Wanted::Backup(backup) => {
                if !self.force {
                    backup.ensure_it_is_of(api).await?;
                }
                // Backwards, so that a dead webhook returns only after the objects whose writes it would refuse.
                let changes = backup.changes.into_iter().rev();
                changes.map(|change| Source::Backup { change: change.into(), created: backup.created }).collect()
            }
        })
    }

    async fn restore(&self, api: &Api, sources: Vec<Source>) -> anyhow::Result<Outcome> {
        let say = |text: &str| if self.output == Format::Text { print(text) } else { Ok(()) };
        if sources.is_empty() {
            let reason = if self.all { "no webhook is as fix opened it" } else { "the backup lists no change" };
            say(&format!("Nothing to restore: {reason}.\n"))?;
        }
        let mut all = Vec::new();
        for source in sources {
            let result = source.restore(api, self.force, self.dry_run).await;
            let diagnoses = if let Ok(restoration) = &result { restoration.examine(api).await } else { Vec::new() };
            let undoing = Undoing { name: source.name(), result, diagnoses };
            say(&render::repair::restored(&undoing, self.dry_run))?;
            all.push(undoing);
        }
        let openings = Vec::from_iter(all.iter().flat_map(|it| &it.result).flat_map(|it| it.openings.clone()));
        let mut admitted = Admitted::default();
        if !openings.is_empty() {
            admitted = Admitted::find(api, &openings).await;
            say(&render::repair::admitted(&admitted))?;
        }
        if self.output == Format::Json {
            print(&render::repair::restore_json(&all, &admitted, self.dry_run))?;
        }
        Ok(match all.iter().filter(|undoing| undoing.result.is_err()).count() {
            0 => Outcome::Clean,
            failed => Outcome::Incomplete(format!("{failed} of {} not restored", counted(all.len(), "object"))),
        })
    }
}

fn read(file: &Path) -> anyhow::Result<Backup> {
    let input = if file == "-" { Input::Stdin } else { Input::Named(file.into()) };
    let parse = || Backup::parse(str::from_utf8(&input.bytes()?).context("it is not text in UTF-8 or UTF-16")?);
    parse().with_context(|| format!("cannot restore {}", text::printable(&input.name())))
}
