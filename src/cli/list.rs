use super::Outcome;
use super::options::{Answer, ContextArgs, NoProbeArgs};
use crate::cluster::Api;
use crate::diagnose::{Listing, Wanted};
use crate::evidence::live::Gathering;
use crate::judge::text;
use crate::render::{self, style};

/// List every webhook, CRD conversion and APIService, with the state of its backend; it changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle list
  undangle list -o wide
  undangle list --all-contexts -o json

Exit codes: 0 everything was read, whatever its state; 2 a cluster or a part of it could not be read.")]
pub struct Args {
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// Also list undangle's own webhooks
    #[arg(long)]
    include_own: bool,

    #[command(flatten)]
    probe: NoProbeArgs,

    #[command(flatten)]
    clusters: ContextArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A table that fits 120 columns
    Text,
    /// Adds the Service, nodes, disruption budget, CA expiry, latency and failed calls
    Wide,
    /// One JSON object, with all of that
    Json,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let wanted = Wanted { own_webhooks: self.include_own, details: self.output != Format::Text };
        let show = |Answer { context, result, .. }: Answer<Listing>| {
            let failed =
                |error| Listing { problems: vec![text::printable(&format!("{error:#}"))], ..Listing::default() };
            let listing = result.unwrap_or_else(failed);
            if self.output != Format::Json {
                render::print(&render::list::text(context.as_deref(), &listing, self.output == Format::Wide))?;
            }
            Ok((context, listing))
        };
        let read = async |api: &Api, progress: &dyn Fn(String)| {
            Listing::read(api, wanted, &Gathering { calls: self.probe.calls(), progress, ..Gathering::default() }).await
        };
        let listings = self.clusters.read(read, show)?;
        if self.output == Format::Json {
            render::print(&render::list::json(&listings))?;
        } else if listings.iter().any(|(context, _)| context.is_some()) {
            render::print(&render::list::closing(&listings))?;
        }
        let mut problems = listings.iter().flat_map(|(context, listing)| {
            let label = context.as_deref().map(|name| format!("[{}] ", text::printable(name))).unwrap_or_default();
            listing.problems.iter().map(move |problem| format!("{label}{problem}"))
        });
        if let Some(first) = problems.next() {
            let count = style::counted(1 + problems.count(), "problem");
            return Ok(Outcome::Incomplete(format!("the list is incomplete ({count}): {first}")));
        }
        Ok(Outcome::Clean)
    }
}
