use std::path::PathBuf;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs};
use super::output::Output;
use crate::diagnose::Report;
use crate::evidence::files;
use crate::judge::{ServiceName, Stage};
use crate::render::snippet;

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
        inventory.absent.retain(|name| !self.assume_service.contains(name));
        match self.cluster {
            true => super::block_on(async {
                inventory.complete_from_cluster(&self.connection.connect().await?).await;
                Ok(())
            })?,
            false => inventory.complete_without_cluster(),
        }
        let mut report = Report::new(&inventory.evidence, Stage::Lint, self.grace.clock(), inventory.problems);
        report.files = Some(inventory.counts);
        report.skip(&self.output.skip);
        self.output.show(|| snippet::render(&report))?;
        self.output.finish(&[(report, self.connection.shell())])
    }
}

fn service(text: &str) -> Result<ServiceName, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| ServiceName::new(namespace, name)).ok_or("expected NAMESPACE/NAME")
}
