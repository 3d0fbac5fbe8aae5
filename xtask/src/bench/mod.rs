//! `cargo xtask bench`. `docs/contributing/benchmarks.md` has the method.

mod admission_review;
mod backends;
mod configurations;
mod corpus;
mod etcd;
mod faults;
mod fence;
mod fix;
mod idle;
mod limit;
mod lint;
mod memory;
mod opa;
mod outages;
mod pod_changes;
mod process;
mod recovery;
mod releases;
mod reviews;
mod scan;
mod self_repair;
mod server;
mod services;
mod stage;
mod table;
mod wrk;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;

use self::corpus::Corpus;
use self::faults::Fault;
use self::stage::{Settings, Stage};
use self::table::Table;
use crate::cargo;

/// The size at which the goals are set.
const SERVICES: usize = 10_000;

/// Measure undangle beside its peers, and print one table
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask bench --services 1000 services bursts")]
pub struct Args {
    /// Measure only these [default: all]
    groups: Vec<Group>,

    /// The sizes of the cluster
    #[arg(long, value_name = "COUNT", value_delimiter = ',', default_values_t = [SERVICES / 10, SERVICES])]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(100..=60_000))]
    services: Vec<usize>,

    /// A folder of install manifests, for the rows that need real ones
    #[arg(long, value_name = "FOLDER")]
    corpus: Option<PathBuf>,

    /// Measure this binary, and do not build undangle
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// The deploy folder that belongs to --binary [default: this repository's]
    #[arg(long, value_name = "FOLDER", requires = "binary")]
    deploy: Option<PathBuf>,

    /// How often to repeat each row of `services` and `bursts`; the median counts
    #[arg(long, value_name = "COUNT", default_value = "7")]
    rounds: NonZeroUsize,

    /// Of the group `faults`, measure only these [default: all]
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    faults: Vec<Fault>,
}

/// In the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Group {
    /// Creating 60 Services just after a webhook configuration was written
    Services,
    /// Creating Services from 8 clients at once
    Bursts,
    /// Creating a Service while undangle hangs
    Hang,
    /// Scaling and evicting backends and other workloads, also while undangle hangs
    Backends,
    /// The bytes that undangle puts into etcd while Services change readiness
    Etcd,
    /// Writing a webhook configuration through the API server
    Configurations,
    /// Peak memory at start-up, with reviews, and under the worst load
    Memory,
    /// How soon the fence covers a new CRD
    Fence,
    /// Reviews sent straight to the server, beside OPA and the floor
    Reviews,
    /// undangle's own writes while no fact changes
    Idle,
    /// `scan` and `list` with backends that answer, and some that hang, on clusters of their own
    Scan,
    /// The requests of `fix` with many leftovers and CRDs, on a cluster of its own
    Fix,
    /// The time from `fix` in a deadlock to the last pod, beside the same by hand, on clusters of their own
    Recovery,
    /// The time from a fault to its Event, among 30 backends, on a cluster of its own
    Outages,
    /// The bytes that undangle puts into etcd while the pods of 300 backends are replaced, on a cluster of its own
    PodChanges,
    /// The length of each outage that self-repair ends, with and without it, on clusters of their own
    SelfRepair,
    /// `lint` beside kustomize and Helm
    Lint,
    /// An index that is too small for the cluster
    Limit,
    /// For how long each fault causes wrong rejections, on small clusters of its own
    Faults,
}

/// What all the measurements share.
struct Bench {
    binary: PathBuf,
    deploy: PathBuf,
    floor: Option<PathBuf>,
    corpus: Option<Corpus>,
    rounds: usize,
    table: Table,
}

type Measure = fn(&mut Bench, &Stage) -> anyhow::Result<()>;

const AUDIT: Settings = Settings::default_in("audit");
const WARN: Settings = Settings::default_in("warn");
const ENFORCE: Settings = Settings::default_in("enforce");

/// What is measured on the two clusters, in this order. What leaves them as they were goes first.
const STEPS: &[(Group, Settings, Measure)] = &[
    // Before the namespaces outgrow the grace, which rewrites every shard once.
    (Group::Etcd, ENFORCE, etcd::measure),
    (Group::Memory, Settings::NO_GRACE, reviews::peak_memory),
    (Group::Reviews, Settings::NO_GRACE, reviews::speed),
    (Group::Configurations, Settings::NO_GRACE, configurations::measure),
    (Group::Idle, Settings::NO_GRACE, idle::measure),
    // A burst must not come just after a webhook configuration, so it goes first in each mode.
    (Group::Bursts, AUDIT, services::in_bursts),
    (Group::Services, AUDIT, services::after_a_configuration),
    (Group::Hang, AUDIT, services::while_undangle_hangs),
    (Group::Bursts, WARN, services::in_bursts),
    (Group::Services, WARN, services::after_a_configuration),
    (Group::Hang, WARN, services::while_undangle_hangs),
    (Group::Bursts, ENFORCE, services::in_bursts),
    (Group::Services, ENFORCE, services::after_a_configuration),
    (Group::Fence, ENFORCE, fence::measure),
    (Group::Backends, ENFORCE, backends::measure),
    (Group::Memory, Settings::NO_GRACE, memory::measure),
    (Group::Limit, Settings::NO_GRACE, limit::measure),
];

pub fn run(args: Args) -> anyhow::Result<()> {
    let wanted = |group| args.groups.is_empty() || args.groups.contains(&group);
    let binary =
        args.binary.as_ref().map_or_else(|| cargo::release("--bin=undangle"), |path| Ok(fs::canonicalize(path)?))?;
    let deploy = fs::canonicalize(args.deploy.unwrap_or_else(|| lab::repository("deploy")))?;
    let mut bench = Bench {
        binary: binary.clone(),
        deploy: deploy.clone(),
        floor: wanted(Group::Reviews).then(|| cargo::release("--example=floor")).transpose()?,
        corpus: args.corpus.or_else(|| lab::Corpus::Whole.folder()).as_deref().map(Corpus::read).transpose()?,
        rounds: args.rounds.get(),
        table: Table::default(),
    };
    if [Group::Reviews, Group::Memory, Group::Lint].into_iter().any(wanted) {
        opa::install();
    }

    let began = Instant::now();
    let progress = |what: String| eprintln!("[{:4} s] {what}", began.elapsed().as_secs());
    if wanted(Group::Lint) {
        progress("Lint".into());
        lint::measure(&mut bench)?;
        releases::measure(&mut bench)?;
    }
    let steps: Vec<_> = STEPS.iter().filter(|(group, ..)| wanted(*group)).collect();
    for &services in args.services.iter().filter(|_| !steps.is_empty()) {
        progress(format!("Starting two clusters of {services} Services"));
        Stage::with(&binary, &deploy, services, |stage| {
            steps.iter().try_for_each(|(group, settings, measure)| {
                progress(format!("{group:?}, in {}", settings.mode));
                stage.configure(*settings);
                measure(&mut bench, stage)
            })
        })?;
    }
    if wanted(Group::Scan) {
        progress("Scan".into());
        scan::measure(&mut bench)?;
    }
    if wanted(Group::Fix) {
        progress("Fix".into());
        fix::measure(&mut bench)?;
    }
    if wanted(Group::Recovery) {
        progress("Recovery".into());
        recovery::measure(&mut bench);
    }
    if wanted(Group::Outages) {
        progress("Outages".into());
        outages::measure(&mut bench);
    }
    if wanted(Group::PodChanges) {
        progress("Pod changes".into());
        pod_changes::measure(&mut bench);
    }
    if wanted(Group::SelfRepair) {
        progress("Self-repair".into());
        self_repair::measure(&mut bench);
    }
    if wanted(Group::Faults) {
        progress("Faults".into());
        faults::measure(&mut bench, if args.faults.is_empty() { Fault::value_variants() } else { &args.faults });
    }
    progress("Done".into());
    print!("{}", bench.table);
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// How many seconds `work` takes.
fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn items(array: &serde_json::Value) -> &[serde_json::Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
