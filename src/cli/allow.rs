use jiff::SignedDuration;
use serde_json::json;

use super::options::{ClusterArgs, Format, duration};
use super::{Outcome, block_on};
use crate::guard::Install;
use crate::guard::allow::Exemptions;
use crate::judge::{Command, Exemption, Program, ServicePattern};
use crate::render;

/// Let a rejected write through: exempt its Service for a while, so that undangle only warns
///
/// The command returns once the exemption is in effect. It needs permission to get, create and update ConfigMaps in
/// undangle's namespace. `scan` and the continuous audit still report broken references to an exempt Service.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle allow dapr-system/dapr-webhook --reason 'the operator creates it later'
  undangle allow 'istio-system/*' --for 30m
  undangle allow --list
  undangle allow --revoke dapr-system/dapr-webhook")]
pub struct Args {
    /// The Service that the rejection names, NAMESPACE/* for all of a namespace, or */* for the whole cluster
    #[arg(value_name = "NAMESPACE/SERVICE", required_unless_present = "list")]
    services: Vec<ServicePattern>,

    /// How long the exemption lasts [default: 1h, or as long as it had left]
    #[arg(long = "for", value_name = "DURATION", value_parser = positive)]
    length: Option<SignedDuration>,

    /// The reason for the exemption, which --list and `undangle status` show
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,

    /// Show the exemptions in force, and change nothing
    #[arg(long, conflicts_with_all = ["services", "revoke", "length", "reason"])]
    list: bool,

    /// End the exemptions for these Services now
    #[arg(long, conflicts_with_all = ["length", "reason"])]
    revoke: bool,

    /// Exit with 1 if the change has not taken effect after this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: SignedDuration,

    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    install: Install,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn positive(text: &str) -> Result<SignedDuration, String> {
    Some(duration(text)?).filter(|length| length.as_secs() > 0).ok_or_else(|| "expected 1s or more".into())
}

fn reason(text: &str) -> Result<String, String> {
    let max = Exemption::MAX_REASON_CHARS;
    (text.chars().count() <= max).then(|| text.into()).ok_or_else(|| format!("expected at most {max} characters"))
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        block_on(async {
            let api = self.cluster.connect().await?;
            let exemptions = Exemptions::open(&api, &self.install).await?;
            if self.revoke {
                exemptions.revoke(&self.services).await?;
            } else if !self.list {
                exemptions.add(&self.services, self.length, self.reason.as_deref()).await?;
            } else if !exemptions.knows_the_servers_own() {
                render::tell("undangle's Lease cannot be read, so the chart's exemptions are not listed.");
            }
            if !self.list && !self.wait_for(&exemptions).await? {
                return Ok(Outcome::Findings);
            }
            let all = exemptions.in_force().await?;
            render::print(&match self.output {
                Format::Json => render::json::pretty(&json!({"exemptions": all})),
                Format::Text if !self.list => {
                    self.services.iter().map(|service| render::status::exemption_of(service, &all)).collect()
                }
                Format::Text if all.is_empty() => "No exemption is in force.\n".into(),
                Format::Text => render::status::exemptions(&all).join("\n") + "\n",
            })?;
            Ok(Outcome::Clean)
        })
    }

    /// Whether the change took effect in time.
    async fn wait_for(&self, exemptions: &Exemptions<'_>) -> anyhow::Result<bool> {
        let applied = tokio::time::timeout(self.timeout.unsigned_abs(), exemptions.applied()).await.ok().transpose()?;
        if applied.is_none() {
            let message = format!(
                "The change is saved, but no undangle server has confirmed within {:#} that it is in effect. \
                 Check --name and --namespace, or run `{}`.",
                self.timeout,
                self.cluster
                    .shell()
                    .line(&Command::Run(Program::Undangle, [vec!["status".into()], self.install.flags()].concat())),
            );
            if self.output == Format::Json {
                render::print(&render::json::error(&message))?;
            }
            render::tell(message);
        }
        Ok(applied.is_some())
    }
}
