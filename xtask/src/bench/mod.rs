//! `cargo xtask bench`. `docs/performance.md` has the method.

mod corpus;
mod idle;
mod limit;
mod lint;
mod memory;
mod opa;
mod process;
mod reviews;
mod scan;
mod server;
mod stage;
mod table;
mod writes;
mod wrk;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;

use self::corpus::Corpus;
use self::stage::Stage;
use self::table::Table;
use crate::cargo;

/// The size at which the goals are set.
const SERVICES: usize = 10_000;

/// Measure undangle beside its peers, and print one table
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask bench --services 1000 reviews scan")]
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

    /// Measure this binary, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// In the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Group {
    /// Reviews sent straight to the server, beside OPA and the floor
    Reviews,
    /// Peak memory with large CRDs and under the worst load
    Memory,
    /// Writing a webhook configuration through the API server
    Configurations,
    /// Creating Services through the API server
    Services,
    /// undangle's own writes while no fact changes
    Idle,
    /// `scan` beside kubectl
    Scan,
    /// `lint` beside kustomize
    Lint,
    /// An index that is too small for the cluster
    Limit,
}

/// What all the measurements share.
struct Bench {
    binary: PathBuf,
    corpus: Option<Corpus>,
    table: Table,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let wanted = |group| args.groups.is_empty() || args.groups.contains(&group);
    let binary =
        args.binary.as_ref().map_or_else(|| cargo::release("--bin=undangle"), |path| Ok(fs::canonicalize(path)?))?;
    let floor = wanted(Group::Reviews).then(|| cargo::release("--example=floor")).transpose()?;
    let corpus = args.corpus.or_else(lab::corpus);
    let mut bench = Bench { binary, corpus: corpus.as_deref().map(Corpus::read).transpose()?, table: Table::default() };
    opa::install();

    let began = Instant::now();
    let announce = |what: String| eprintln!("[{:4} s] {what}", began.elapsed().as_secs());
    if wanted(Group::Lint) {
        announce("Lint".into());
        lint::measure(&mut bench)?;
    }
    // What leaves the cluster as it was goes first.
    let on_stage =
        [Group::Reviews, Group::Configurations, Group::Idle, Group::Services, Group::Scan, Group::Memory, Group::Limit];
    let on_stage: Vec<_> = on_stage.into_iter().filter(|&group| wanted(group)).collect();
    for &services in args.services.iter().filter(|_| !on_stage.is_empty()) {
        announce(format!("Starting two clusters of {services} Services"));
        Stage::with(&bench.binary.clone(), services, |stage| {
            on_stage.iter().try_for_each(|group| {
                announce(format!("{group:?}"));
                match group {
                    Group::Reviews => reviews::measure(&mut bench, stage, floor.as_ref().expect("it is wanted")),
                    Group::Memory => memory::measure(&mut bench, stage),
                    Group::Configurations => writes::configurations(&mut bench, stage),
                    Group::Services => writes::services(&mut bench, stage),
                    Group::Idle => idle::measure(&mut bench, stage),
                    Group::Scan => scan::measure(&mut bench, stage),
                    Group::Limit => limit::measure(&mut bench, stage),
                    Group::Lint => unreachable!("it needs no cluster"),
                }
            })
        })?;
    }
    announce("Done".into());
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
