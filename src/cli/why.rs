use std::io::IsTerminal;

use anyhow::{Context, bail, ensure};

use super::Outcome;
use super::options::{ClusterArgs, Format, GraceArgs, NoProbeArgs, with_progress};
use crate::diagnose::why::{self, Query};
use crate::evidence::files::Input;
use crate::evidence::live::{BackendSearch, Gathering};
use crate::judge::{ReferenceName, can_be_name};
use crate::render;

/// The most text that is searched for errors.
const MAX_MIB: usize = 16;
/// Some errors cost requests to explain.
const MAX_ERRORS: usize = 200;

/// Find out why an object is stuck, or what caused an error message; it changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle why namespace/shop
  undangle why -n shop deployment/web
  undangle why validate.kyverno.svc-fail
  helm upgrade shop ./chart 2>&1 | undangle why -

Exit codes: 0 no webhook, conversion or APIService is to blame, 1 one is to blame, 2 one is unverified, or the error cannot be placed.")]
pub struct Args {
    /// An object of any kind, a webhook's own name, or - to read an error's text from standard input
    #[arg(value_name = "KIND/NAME")]
    object: String,

    /// The name, if the first argument is only a kind
    name: Option<String>,

    /// The object's namespace [default: that of the context]
    #[arg(long, short)]
    namespace: Option<String>,

    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    probe: NoProbeArgs,

    #[command(flatten)]
    grace: GraceArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let query = self.query()?;
        let found = super::block_on(async {
            let api = self.cluster.connect().await?;
            with_progress(async |progress| {
                let wanted = Gathering {
                    grace: self.grace.grace,
                    calls: self.probe.calls(),
                    overrides_annotation: true,
                    requires_workloads: true,
                    search: Some(&BackendSearch::default()),
                    progress,
                    ..Gathering::default()
                };
                why::explain(&api, &query, &wanted).await
            })
            .await
        })?;
        let view = if self.output == Format::Json { render::why::json } else { render::why::text };
        render::print(&view(&found, &self.cluster.shell()))?;
        if let Some(reason) = found.incomplete() {
            return Ok(Outcome::Incomplete(format!("the answer is incomplete: {reason}")));
        }
        Ok(Outcome::findings_if(found.blames()))
    }

    fn query(&self) -> anyhow::Result<Query> {
        let (kind, name) = match (self.object.split_once('/'), &self.name) {
            (None, None) if self.object == "-" => return pasted(),
            (None, None) if self.object.contains('.') => {
                return Ok(Query::References(ReferenceName::Own(self.object.clone())));
            }
            (Some(both), None) => both,
            (None, Some(name)) => (self.object.as_str(), name.as_str()),
            _ => bail!("expected one KIND/NAME, a webhook's name, or - with an error's text on standard input"),
        };
        for name in self.namespace.as_deref().into_iter().chain([name]) {
            ensure!(can_be_name(name), "no object can have this name");
        }
        Ok(Query::Object { kind: kind.into(), name: name.into(), namespace: self.namespace.clone() })
    }
}

fn pasted() -> anyhow::Result<Query> {
    if std::io::stdin().is_terminal() {
        render::tell("Paste the error, then press Enter and Ctrl-D.");
    }
    let bytes = Input::Stdin.bytes().context("cannot read standard input")?;
    ensure!(bytes.len() <= MAX_MIB << 20, "the input is over the limit of {MAX_MIB} MiB; pipe it through `tail`");
    ensure!(!bytes.trim_ascii().is_empty(), "the input is empty; errors go to standard error, so pipe them with 2>&1");
    let clues = why::read(&String::from_utf8_lossy(&bytes));
    ensure!(clues.len() <= MAX_ERRORS, "the text holds over {MAX_ERRORS} different errors; pipe it through `tail`");
    Ok(Query::Error(clues))
}
