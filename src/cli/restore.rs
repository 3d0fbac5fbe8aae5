use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::Outcome;
use super::options::{ClusterArgs, Format, confirmed};
use crate::cluster::Api;
use crate::evidence::files::Input;
use crate::evidence::live::{Admitted, Loader};
use crate::guard::Install;
use crate::judge::{Kind, ReferenceName, ReferrerName, text};
use crate::render::repair::Undoing;
use crate::render::style::counted;
use crate::render::{self, print};
use crate::repair::{Backup, Source, StoredBackups};

/// Undo `undangle fix` or self-repair, from the record on a webhook configuration or from a backup
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle restore mutatingwebhookconfiguration/injector
  undangle restore --all
  undangle restore undangle-backup-20260114T093000Z.json")]
pub struct Args {
    /// The webhook configurations that fix or self-repair has opened, or the APIServices that self-repair has deleted; or the backup that fix wrote, or - to read it from standard input
    #[arg(value_name = "KIND/NAME|FILE", required_unless_present = "all")]
    what: Vec<PathBuf>,

    /// Close every webhook that fix has opened, and undo all that self-repair has done. What fix has removed or retargeted needs its backup
    #[arg(long, conflicts_with = "what")]
    all: bool,

    /// Have the API server check each write, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// With a backup: also put back what someone has changed or deleted since, and accept a backup of another cluster
    #[arg(long)]
    force: bool,

    /// Create the APIServices that self-repair has deleted without asking
    #[arg(long, short)]
    yes: bool,

    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    install: Install,

    #[command(flatten)]
    cluster: ClusterArgs,
}

enum Wanted {
    All,
    Objects { configurations: Vec<ReferenceName>, api_services: Vec<ReferrerName> },
    Backup(Backup),
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let wanted = self.wanted()?;
        super::block_on(async {
            let api = self.cluster.connect().await?;
            let deleted = self.deleted_api_services(&api, &wanted).await;
            let mut sources = self.sources(&api, wanted).await?;
            // Whatever is wrong with those backups must not keep a webhook open.
            let left_out = deleted.map(|deleted| sources.extend(deleted)).err();
            let outcome = self.restore(&api, sources, left_out.is_some()).await?;
            Ok(left_out.map_or(outcome, |error| Outcome::Incomplete(format!("{error:#}"))))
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
                    objects.iter().filter_map(ReferenceName::object).all(|object| object.kind != Kind::Crd),
                    reason
                );
                let api_service =
                    |name: &ReferenceName| name.object().filter(|it| it.kind == Kind::ApiService).cloned();
                let api_services = objects.iter().filter_map(api_service).collect();
                let configurations = objects.into_iter().filter(|name| api_service(name).is_none()).collect();
                Ok(Wanted::Objects { configurations, api_services })
            }
        }
    }

    /// Those that the user has confirmed. Their backups are in the cluster, where others may be able to write them.
    async fn deleted_api_services(&self, api: &Api, wanted: &Wanted) -> anyhow::Result<Vec<Source>> {
        let named = match wanted {
            Wanted::All => None,
            Wanted::Objects { api_services, .. } if !api_services.is_empty() => Some(api_services),
            _ => return Ok(Vec::new()),
        };
        let backups = StoredBackups { api, undangle: self.install.service() };
        let mut deleted = backups.to_restore().await.context("cannot read the backups of self-repair")?;
        deleted.retain(|source| named.is_none_or(|named| named.contains(&source.name())));
        if let Some(name) = named.into_iter().flatten().find(|name| deleted.iter().all(|it| it.name() != **name)) {
            bail!("self-repair has no backup of {name}, or it exists again; to undo fix, pass its backup");
        }
        if deleted.is_empty() || self.dry_run {
            return Ok(deleted);
        }
        render::tell(render::repair::deleted_api_services(&deleted));
        let (question, not_done) =
            (format!("Create {}?", counted(deleted.len(), "APIService")), "no APIService was created");
        ensure!(confirmed(self.yes, &question, not_done)?, not_done);
        Ok(deleted)
    }

    async fn sources(&self, api: &Api, wanted: Wanted) -> anyhow::Result<Vec<Source>> {
        Ok(match wanted {
            Wanted::All => Source::all_marked(api).await?,
            Wanted::Objects { configurations, .. } if configurations.is_empty() => Vec::new(),
            Wanted::Objects { configurations: names, .. } => {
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
                changes
                    .map(|change| Source::Backup {
                        change: change.into(),
                        created: backup.created,
                        by_self_repair: false,
                    })
                    .collect()
            }
        })
    }

    async fn restore(&self, api: &Api, sources: Vec<Source>, is_incomplete: bool) -> anyhow::Result<Outcome> {
        let say = |text: &str| if self.output == Format::Text { print(text) } else { Ok(()) };
        if sources.is_empty() && !is_incomplete {
            let reason =
                if self.all { "no webhook is as fix or self-repair left it" } else { "the backup lists no change" };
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
