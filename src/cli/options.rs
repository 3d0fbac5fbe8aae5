//! Flags that several commands share.

mod confirmation;
mod contexts;
mod progress;

use std::path::PathBuf;

pub use confirmation::confirmed;
pub use contexts::{Answer, ContextArgs};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
pub use progress::{RenderProgress, with_progress, with_progress_and_output};

use crate::cluster::Api;
use crate::evidence::live::Calls;
use crate::judge::{Clock, ReferenceName};
use crate::render::Shell;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own configuration]
    #[arg(long, value_name = "FILE", env = "UNDANGLE_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use [default: the current one]
    #[arg(long, value_name = "NAME", env = "UNDANGLE_CONTEXT")]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub async fn connect(&self) -> anyhow::Result<Api> {
        Api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    pub fn shell(&self) -> Shell {
        Shell { kubeconfig: self.kubeconfig.as_ref().map(|it| it.display().to_string()), context: self.context.clone() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args, Debug)]
pub struct NoProbeArgs {
    /// Call no backend, and make no dry run. A reference that shows no fault is then unverified
    #[arg(long)]
    no_probe: bool,
}

impl NoProbeArgs {
    pub fn calls(&self) -> Calls {
        if self.no_probe { Calls::None } else { Calls::AsFarAsPermitted }
    }
}

#[derive(clap::Args, Debug)]
pub struct ProbeArgs {
    /// Exit with 2 if a backend may not be probed [default: call backends as far as your permissions go]
    #[arg(long, conflicts_with = "no_probe")]
    probe: bool,

    #[command(flatten)]
    none: NoProbeArgs,
}

impl ProbeArgs {
    pub fn calls(&self) -> Calls {
        if self.probe { Calls::Required } else { self.none.calls() }
    }
}

#[derive(clap::Args, Debug)]
pub struct GraceArgs {
    /// How long a new Service or namespace may take to become ready before that is an error
    #[arg(long, value_name = "DURATION", env = "UNDANGLE_GRACE", value_parser = duration)]
    #[arg(default_value = format!("{:#}", Clock::DEFAULT_GRACE).leak() as &str)]
    pub grace: SignedDuration,
}

impl GraceArgs {
    pub fn clock(&self) -> Clock {
        Clock { now: Timestamp::now(), grace: self.grace }
    }
}

#[derive(clap::Args, Debug)]
pub struct NamespaceArgs {
    /// The namespace of a service/NAME [default: the one in which a Service of that name is referenced]
    #[arg(long, short)]
    namespace: Option<String>,
}

impl NamespaceArgs {
    pub fn apply(&self, names: &[ReferenceName]) -> Vec<ReferenceName> {
        let mut names = names.to_vec();
        for name in &mut names {
            if let ReferenceName::Service { namespace: namespace @ None, .. } = name {
                namespace.clone_from(&self.namespace);
            }
        }
        names
    }
}

/// As Kubernetes writes them, and with days: `90s`, `5m`, `1h30m`, `7d`, `0`.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let in_days = || text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
    let parsed = if text == "0" { Ok(SignedDuration::ZERO) } else { text.parse().or_else(|_| in_days()) };
    // The bound keeps every sum of a time and a duration in range.
    let sane = SignedDuration::ZERO..=SignedDuration::from_hours(24 * 366 * 100);
    parsed
        .ok()
        .filter(|duration| sane.contains(duration))
        .ok_or_else(|| "expected a duration like 90s, 5m, 1h30m or 7d".into())
}
