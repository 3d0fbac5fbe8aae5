use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::bail;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep, timeout_at};

use super::Outcome;
use super::options::{ClusterArgs, duration};
use crate::evidence::live::{Interest, PROBE_TIME, Readiness, Reasons, ReferrerName};
use crate::render::style::{self, counted, paint};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What a request gets, however short the wait.
const SHORTEST_REQUEST: Duration = Duration::from_secs(3);

/// Wait until webhooks, conversion CRDs or APIServices really answer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle wait validatingwebhookconfiguration/cert-manager-webhook && kubectl apply -f issuer.yaml
  undangle wait --all --timeout 10m")]
pub struct Args {
    /// Such as crd/widgets.example.com; an object that does not exist yet is waited for too
    #[arg(value_name = "KIND/NAME", required_unless_present = "all")]
    objects: Vec<ReferrerName>,

    /// Wait for every reference in the cluster
    #[arg(long, conflicts_with = "objects")]
    all: bool,

    /// Give up after this long, with exit code 1; 0 checks once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: SignedDuration,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        super::block_on(async {
            let last = self.poll().await?;
            self.conclude(&last)
        })
    }

    /// Ends with a look at everything in which nothing is pending, or else with the last look before the deadline.
    async fn poll(&self) -> anyhow::Result<Readiness> {
        let (start, limit) = (Instant::now(), self.timeout.unsigned_abs());
        let api = self.cluster.connect().await?.with_timeout(limit.clamp(SHORTEST_REQUEST, PROBE_TIME));
        let interest = if self.all { Interest::All } else { Interest::Named };
        let look = async |names: &[ReferrerName]| Readiness::check(&api, names, interest, Timestamp::now()).await;
        let mut last = look(&self.objects).await;
        let mut shown = BTreeSet::new();
        while !is_over(&last) {
            if let Some(refused) = last.failed.iter().find(|read| matches!(read.error.code(), Some(401 | 403))) {
                bail!("{refused}");
            }
            if start.elapsed() >= limit {
                break;
            }
            let waiting = lines("waiting for", &last.pending);
            for line in waiting.chain(last.failed.iter().map(|read| format!("retrying: {read}"))) {
                if shown.insert(line.clone()) {
                    anstream::eprintln!("{line}");
                }
            }
            let next = async {
                sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                // Asking only about what is pending spares the API server a list of every CRD each time.
                let pending: Vec<_> = last.pending.values().flatten().cloned().collect();
                if last.failed.is_empty() {
                    let again = look(&pending).await;
                    if !is_over(&again) {
                        return again;
                    }
                }
                look(&self.objects).await
            };
            match timeout_at(start + limit, next).await {
                Ok(next) => last = next,
                Err(_) => break,
            }
        }
        Ok(last)
    }

    fn conclude(&self, last: &Readiness) -> anyhow::Result<Outcome> {
        let timed_out = paint(style::ERROR, format!("timed out after {:#}", self.timeout));
        for line in lines(&format!("{timed_out} waiting for"), &last.pending) {
            anstream::eprintln!("{line}");
        }
        if let Some(read) = last.failed.first() {
            bail!("{read}");
        }
        if !last.pending.is_empty() {
            return Ok(Outcome::Findings);
        }
        let warning = paint(style::WARNING, "warning:");
        let mut unknowable = lines("cannot tell the state of", &last.unknowable);
        if !self.all
            && let Some(first) = unknowable.next()
        {
            bail!("{first}");
        }
        for line in lines(&warning, &last.doubts).chain(unknowable.map(|line| format!("{warning} {line}"))) {
            anstream::eprintln!("{line}");
        }
        let named = |(name, references): &(ReferrerName, usize)| match references {
            0 => format!("{name} exists, and calls no Service\n"),
            _ => format!("{name} answers\n"),
        };
        crate::render::print(&if self.all {
            let references = last.seen.iter().map(|(_, references)| references).sum();
            format!("Nothing left to wait for among {}\n", counted(references, "reference"))
        } else {
            last.seen.iter().map(named).collect()
        })?;
        Ok(Outcome::Clean)
    }
}

fn is_over(readiness: &Readiness) -> bool {
    readiness.pending.is_empty() && readiness.failed.is_empty()
}

/// One line for each reason, however many objects share it.
fn lines(lead: &str, reasons: &Reasons) -> impl Iterator<Item = String> + use<> {
    let line = |(reason, names): (&String, &Vec<ReferrerName>)| match names.len() - 1 {
        0 => format!("{lead} {}: {reason}", names[0]),
        more => format!("{lead} {} and {more} more: {reason}", names[0]),
    };
    reasons.iter().map(line).collect::<Vec<_>>().into_iter()
}
