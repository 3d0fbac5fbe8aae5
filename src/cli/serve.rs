use std::net::IpAddr;
use std::sync::Arc;

use clap::builder::PossibleValue;
use jiff::{SignedDuration, Timestamp};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs, duration};
use crate::guard::serve::{self, Config, Gates};
use crate::guard::{Install, audit, tls};
use crate::judge::{
    Action, Allowance, Check, DEFAULT_INSTALLERS, Exemption, Mode, Rules, SelfRepairKind, Stage, is_dns_label,
};

/// More threads than this only cost memory, on a node with a hundred cores.
const MAX_THREADS: usize = 4;

/// Run the admission guard and the continuous audit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  undangle serve --mode enforce --action no-endpoints=warn")]
pub struct Args {
    /// What to do about a write that points a webhook, conversion or APIService at a missing or empty Service
    #[arg(long, env = "UNDANGLE_MODE", default_value = "warn")]
    mode: Mode,

    /// Override the mode for one check: deny, warn, audit or off
    #[arg(long, env = "UNDANGLE_ACTION", value_name = "CHECK=ACTION", value_delimiter = ',', value_parser = action)]
    action: Vec<(Check, Action)>,

    #[command(flatten)]
    grace: GraceArgs,

    /// The field managers of tools that send CRDs before Services; a final * matches any ending
    #[arg(long, env = "UNDANGLE_INSTALLER", value_name = "MANAGER", value_delimiter = ',', default_value = DEFAULT_INSTALLERS)]
    installer: Vec<String>,

    /// Turn off one of the exceptions that let healthy installs through (the allowances), such as empty-crd
    #[arg(long, env = "UNDANGLE_WITHOUT_ALLOWANCE", value_name = "NAME", value_delimiter = ',', value_parser = allowance)]
    without_allowance: Vec<Allowance>,

    /// Services whose references are never rejected: [{"service": "NAMESPACE/NAME", "reason": "..."}]
    #[arg(long, env = "UNDANGLE_EXEMPTIONS", value_name = "JSON", default_value = "[]", value_parser = exemptions)]
    exemptions: Arc<[Exemption]>,

    /// Reject only references to Services in these namespaces, and warn about the rest [default: all]
    #[arg(long, env = "UNDANGLE_ENFORCE_ONLY", value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    enforce_only: Vec<String>,

    /// Show writers a short notice for what is normal during an install
    #[arg(long, env = "UNDANGLE_NOTICES", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    notices: bool,

    /// Warn about changes to the Services, workloads and pods that references need (the check breaks-reference)
    #[arg(long, env = "UNDANGLE_BACKENDS", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    backends: bool,

    /// Keep the record of rejected writes that `undangle report` shows
    #[arg(long, env = "UNDANGLE_REPORT", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    report: bool,

    /// Repair by itself: orphans (webhooks and APIServices whose backend is gone), deadlocks, or both [default: neither]
    #[arg(long, env = "UNDANGLE_SELF_REPAIR", value_name = "WHAT", value_delimiter = ',', value_parser = self_repair)]
    self_repair: Vec<SelfRepairKind>,

    #[command(flatten)]
    audit: audit::Options,

    /// Which of the admission webhook and the admission policy are installed
    #[arg(long, env = "UNDANGLE_GATES", default_value = "both")]
    gates: Gates,

    #[command(flatten)]
    install: Install,

    /// This replica's name in the Lease [default: a new one at each start]
    #[arg(long, env = "UNDANGLE_IDENTITY", value_name = "NAME")]
    identity: Option<String>,

    /// The address to listen on; of several, the first that works
    #[arg(long, env = "UNDANGLE_BIND", value_name = "IP", value_delimiter = ',', default_value = "::,0.0.0.0")]
    bind: Vec<IpAddr>,

    /// The HTTPS port of /validate
    #[arg(long, env = "UNDANGLE_PORT", default_value_t = 10250)]
    port: u16,

    /// The HTTP port of /healthz, /readyz and /metrics
    #[arg(long, env = "UNDANGLE_METRICS_PORT", value_name = "PORT", default_value_t = 8080)]
    metrics_port: u16,

    /// How long the admission policy keeps rejecting after undangle last renewed its index of Services, from 10s to 90s
    #[arg(long, env = "UNDANGLE_INDEX_TTL", value_name = "DURATION", default_value = "90s", value_parser = ttl)]
    index_ttl: SignedDuration,

    /// The most BackendIndex objects to keep; the admission policy does not check Services that do not fit
    #[arg(long, env = "UNDANGLE_INDEX_SHARDS", value_name = "COUNT", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    index_shards: u16,

    /// How long to keep answering after SIGTERM
    #[arg(long, env = "UNDANGLE_DRAIN", value_name = "DURATION", default_value = "5s", value_parser = duration)]
    drain: SignedDuration,

    /// error, warn, info or debug
    #[arg(long, env = "UNDANGLE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    #[command(flatten)]
    tls: tls::Options,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl clap::ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Audit, Self::Warn, Self::Enforce, Self::Strict]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.id()).help(match self {
            Self::Audit => "Only record findings",
            Self::Warn => "Record findings, and show them to the writer",
            Self::Enforce => "Reject, unless an allowance applies",
            Self::Strict => "Reject, with the fewest allowances",
        }))
    }
}

fn action(text: &str) -> Result<(Check, Action), String> {
    let (check, action) = text.split_once('=').ok_or("expected CHECK=ACTION, such as no-endpoints=warn")?;
    let check = Check::of(Stage::Admission).find(|known| known.id() == check.trim());
    let check = check.ok_or_else(|| {
        format!("the checks at admission are {}", Vec::from_iter(Check::of(Stage::Admission).map(Check::id)).join(", "))
    })?;
    let all = [Action::Deny, Action::Warn, Action::Audit, Action::Off];
    let found = all.into_iter().find(|known| known.id().eq_ignore_ascii_case(action.trim()));
    Ok((check, found.ok_or("the actions are deny, warn, audit and off")?))
}

fn allowance(text: &str) -> Result<Allowance, String> {
    let optional = Allowance::ALL.iter().copied().filter(|allowance| allowance.can_be_turned_off());
    optional.clone().find(|allowance| allowance.id() == text.trim()).ok_or_else(|| {
        format!("the allowances that can be turned off are {}", Vec::from_iter(optional.map(Allowance::id)).join(", "))
    })
}

fn self_repair(text: &str) -> Result<SelfRepairKind, &'static str> {
    text.trim().parse().map_err(|_| "expected orphans or deadlocks")
}

fn exemptions(text: &str) -> Result<Arc<[Exemption]>, String> {
    let all: Vec<Exemption> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    match all.iter().find(|one| one.until.is_some() || one.reason.chars().count() > Exemption::MAX_REASON_CHARS) {
        _ if all.len() > Exemption::MAX => Err(format!("there may be at most {}", Exemption::MAX)),
        Some(Exemption { service, until: Some(_), .. }) => Err(format!("for {service} to end, use `undangle allow`")),
        Some(long) => {
            Err(format!("the reason for {} has over {} characters", long.service, Exemption::MAX_REASON_CHARS))
        }
        None => Ok(all.into()),
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| is_dns_label(name)).ok_or("expected the name of a namespace")
}

fn ttl(text: &str) -> Result<SignedDuration, String> {
    Some(duration(text)?).filter(|ttl| (10..=90).contains(&ttl.as_secs())).ok_or_else(|| "expected 10s to 90s".into())
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let log = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
        // It would report a log that cannot be written to that same log, and panic.
        let log = log.log_internal_errors(false);
        let own = Targets::new().with_target("undangle", self.log_level);
        tracing_subscriber::registry().with(log.with_writer(std::io::stderr)).with(own).init();

        let certificates = tls::Certificates::new(&self.tls)?;
        let config = Config {
            install: self.install.clone(),
            identity: self.identity.unwrap_or_else(|| format!("undangle-{:x}", Timestamp::now().as_nanosecond())),
            rules: Rules {
                mode: self.mode,
                overrides: self.action.into_iter().collect(),
                grace: self.grace.grace,
                installers: self.installer.into_iter().filter(|manager| !manager.is_empty()).collect(),
                without: self.without_allowance.into_iter().collect(),
                exemptions: self.exemptions.to_vec(),
                enforce_only: self.enforce_only.into_iter().collect(),
                notices: self.notices,
                command_flags: self
                    .install
                    .flags()
                    .iter()
                    .map(|word| format!(" {}", crate::judge::text::shell(word)))
                    .collect(),
            },
            gates: self.gates,
            backends: self.backends,
            report: self.report,
            self_repair: self.self_repair.into_iter().collect(),
            audit: self.audit,
            bind: self.bind,
            https_port: self.port,
            http_port: self.metrics_port,
            index_ttl: self.index_ttl.unsigned_abs(),
            index_shards: self.index_shards.into(),
            drain: self.drain.unsigned_abs(),
        };
        let threads = std::thread::available_parallelism()?.get().min(MAX_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        runtime.block_on(async { serve::run(self.cluster.connect().await?, certificates, config).await })?;
        Ok(Outcome::Clean)
    }
}
