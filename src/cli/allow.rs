use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::options::{ClusterArgs, duration};
use super::status::Format;
use super::{Outcome, block_on};
use crate::allow::{self, Exemptions};
use crate::cluster::Install;
use crate::judge::{Exemption, ServicePattern};
use crate::report;

/// Let references to a Service through for a while, with a warning in place of a rejection
///
/// It returns once both gates honour the change, and needs only permission to get, create and update ConfigMaps in
/// undangle's namespace. `scan` and the audit still report such references.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle allow dapr-system/dapr-webhook --reason 'the operator creates it later'
  undangle allow 'istio-system/*' --for 30m
  undangle allow --list
  undangle allow --revoke dapr-system/dapr-webhook")]
pub struct Args {
    /// The Service that the rejection names, or NAMESPACE/* for all of a namespace
    #[arg(value_name = "NAMESPACE/SERVICE", required_unless_present = "list")]
    services: Vec<ServicePattern>,

    /// How long the exemption lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = positive)]
    length: SignedDuration,

    /// Why, for whoever reads --list or `undangle status`
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, value_parser = reason)]
    reason: String,

    /// Show the exemptions in force, and change nothing
    #[arg(long, conflicts_with_all = ["services", "revoke", "length", "reason"])]
    list: bool,

    /// End the exemptions for these Services now
    #[arg(long, conflicts_with_all = ["length", "reason"])]
    revoke: bool,

    /// Stop waiting for the gates after this long, with exit code 1
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: SignedDuration,

    /// The format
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
            let done = if self.list { None } else { Some(self.change(&exemptions).await?) };
            if done.is_some() {
                let Ok(applied) = tokio::time::timeout(self.timeout.unsigned_abs(), exemptions.applied()).await else {
                    anstream::eprintln!(
                        "The change is saved, but undangle's leader has not confirmed within {:#} that the gates \
                         honour it. `{}` says what is wrong.",
                        self.timeout,
                        self.cluster.aim(&format!("undangle status{}", self.install.flags())),
                    );
                    return Ok(Outcome::Findings);
                };
                applied?;
            } else if !exemptions.knows_the_servers_own() {
                anstream::eprintln!("undangle's Lease cannot be read, so the chart's exemptions are not listed.");
            }
            let all = exemptions.in_force().await?;
            report::print(&match (self.output, done) {
                (Format::Json, _) => serde_json::to_string_pretty(&json!({"exemptions": all}))? + "\n",
                (Format::Text, Some(done)) => done,
                (Format::Text, None) if all.is_empty() => "No exemption is in force.\n".into(),
                (Format::Text, None) => allow::lines(&all).join("\n") + "\n",
            })?;
            Ok(Outcome::Clean)
        })
    }

    /// Gives a line for each Service that says what was done.
    async fn change(&self, exemptions: &Exemptions<'_>) -> anyhow::Result<String> {
        if self.revoke {
            exemptions.revoke(&self.services).await?;
            return Ok(self
                .services
                .iter()
                .map(|service| format!("The exemption for {service} has ended.\n"))
                .collect());
        }
        // The policy gate counts whole seconds.
        let until = Timestamp::from_second((Timestamp::now() + self.length).as_second() + 1)?;
        let exemption = |service: &ServicePattern| Exemption {
            service: service.clone(),
            reason: self.reason.clone(),
            until: Some(until),
        };
        exemptions.add(&Vec::from_iter(self.services.iter().map(exemption))).await?;
        Ok(self.services.iter().map(|service| format!("References to {service} only warn until {until}.\n")).collect())
    }
}
