use clap::builder::NonEmptyStringValueParser;

use super::Outcome;
use super::options::{ClusterArgs, Format};
use crate::diagnose::impact::Impact;
use crate::evidence::live::{Maintenance, Target};
use crate::judge::{can_be_name, is_dns_label};
use crate::render::{self, style};

/// Show what would break if nodes, a namespace, a workload, a Service or a Helm release went away; it changes nothing
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
#[command(after_help = "\
Examples:
  undangle impact --fail-on lasting worker-1 && kubectl drain worker-1 --ignore-daemonsets
  undangle impact --selector topology.kubernetes.io/zone=eu-west-1a
  undangle impact -n shop deployment/hook
  undangle impact -n cert-manager --release cert-manager

Exit codes: 0 nothing would break, 1 something would, 2 a target does not exist, or the answer is incomplete.")]
pub struct Args {
    /// A node's name, or KIND/NAME of a node, namespace, service, deployment, statefulset, daemonset, replicaset or pod
    #[arg(value_name = "TARGET", group = "what", value_parser = target)]
    targets: Vec<Target>,

    /// The nodes that have these labels
    #[arg(long, short = 'l', value_name = "SELECTOR", group = "what", value_parser = NonEmptyStringValueParser::new())]
    selector: Vec<String>,

    /// A Helm release, as `helm uninstall` would remove it (can be repeated)
    #[arg(long, value_name = "NAME", group = "what", value_parser = NonEmptyStringValueParser::new())]
    release: Vec<String>,

    /// The namespace of the Services, workloads and releases [default: that of the context]
    #[arg(long, short, value_parser = namespace)]
    namespace: Option<String>,

    /// What makes the exit code 1
    #[arg(long, value_name = "WHAT", default_value = "any")]
    fail_on: FailOn,

    /// The format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// Anything that would break, even for a few seconds
    Any,
    /// Only what is not sure to come back by itself
    Lasting,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let mut targets = self.targets;
        targets.extend(self.selector.into_iter().map(Target::Nodes));
        targets.extend(self.release.into_iter().map(Target::Release));
        let impact = super::block_on(async {
            let api = self.cluster.connect().await?;
            let namespace = self.namespace.as_deref().unwrap_or(api.client().default_namespace());
            Ok(Impact::read(&api, &Maintenance::read(&api, &targets, namespace).await?).await)
        })?;
        render::print(&match self.output {
            Format::Text => render::impact::text(&impact),
            Format::Json => render::impact::json(&impact),
        })?;
        if let Some(first) = impact.problems.first() {
            let count = style::counted(impact.problems.len(), "problem");
            return Ok(Outcome::Incomplete(format!("the answer is incomplete ({count}): {first}")));
        }
        let found = match self.fail_on {
            FailOn::Any => impact.breaks_something(),
            FailOn::Lasting => impact.lasts(),
        };
        let unverified =
            impact.unverified.first().map(|it| format!("evicted pods have to pass {it}, which could not be checked"));
        Ok(Outcome::findings_if(found).unless_unverified(unverified))
    }
}

/// A name alone is a node's, as for `kubectl drain`.
fn target(argument: &str) -> Result<Target, &'static str> {
    let (kind, name) = argument.split_once('/').unwrap_or(("node", argument));
    let target = Target::Object { kind: kind.into(), name: name.into() };
    can_be_name(name).then_some(target).ok_or("no object can have this name")
}

fn namespace(name: &str) -> Result<String, &'static str> {
    is_dns_label(name).then(|| name.into()).ok_or("no namespace can have this name")
}
