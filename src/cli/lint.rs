mod advice;
mod live;

use std::path::PathBuf;

use jiff::Timestamp;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs};
use crate::evidence::files;
use crate::judge::checks::Clock;
use crate::judge::{Known, ServiceName};
use crate::render::{Output, Report, snippet};

/// Check manifests before they reach a cluster
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle lint manifests/
  helm template --include-crds --namespace shop . | undangle lint --namespace shop -
  undangle lint --cluster --output sarif webhooks.yaml")]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for the standard input; all are checked together
    #[arg(value_name = "PATH", required = true, value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// The namespace of objects that name none
    #[arg(long, short, default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: String,

    /// A Service that is made at run time (repeat it, or separate with commas)
    #[arg(long, value_name = "NAMESPACE/NAME", value_delimiter = ',', value_parser = service)]
    assume_service: Vec<ServiceName>,

    /// Look up in the live cluster what the files do not hold
    #[arg(long)]
    cluster: bool,

    #[command(flatten)]
    connection: ClusterArgs,

    #[command(flatten)]
    grace: GraceArgs,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let mut inventory = files::read(&self.paths, &self.namespace);
        for assumed in &self.assume_service {
            inventory.absent.remove(assumed);
        }
        let live_services = if self.cluster {
            Some(super::block_on(async {
                Ok(live::complete(&self.connection.connect().await?, &mut inventory).await)
            })?)
        } else {
            for name in &inventory.absent {
                inventory.evidence.facts.set_service(name.clone(), Known::Missing);
            }
            None
        };

        let clock = Clock { now: Timestamp::now(), grace: self.grace.grace };
        let mut adviser = advice::Adviser::new(&inventory, live_services.as_deref());
        let mut report = Report { problems: inventory.problems.clone(), ..Report::default() };
        for filed in &inventory.referrers {
            report.references += filed.referrer.references.len();
            report
                .entries
                .extend(adviser.entries(filed, inventory.evidence.check(&filed.referrer, &filed.scopes, clock)));
        }
        let failed = self.output.print(report, |report| snippet::render(report, inventory.objects, inventory.files))?;
        Ok(if failed { Outcome::Findings } else { Outcome::Clean })
    }
}

fn service(text: &str) -> Result<ServiceName, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| ServiceName::new(namespace, name)).ok_or("expected NAMESPACE/NAME")
}
