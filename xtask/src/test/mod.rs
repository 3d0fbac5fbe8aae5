//! `cargo xtask test`

mod jobs;
mod need;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::process::Command;
use std::thread::available_parallelism;

use anyhow::ensure;
use lab::Kubernetes;

use self::jobs::{Job, Runner};
use self::need::Need;
use crate::cargo;

/// Run every test, those on a real control plane too
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask test --kubernetes 1.30 guard::")]
pub struct Args {
    /// The Kubernetes release to test on
    #[arg(long, env = Kubernetes::VARIABLE, default_value = "1.34", value_parser = ["1.30", "1.34"])]
    kubernetes: String,

    /// How many control planes run at once [default: three for each core, at most 12]
    #[arg(long, env = "RUST_TEST_THREADS")]
    threads: Option<NonZeroUsize>,

    /// Print what the cluster tests print, even if they pass
    #[arg(long)]
    show_output: bool,

    /// Fail at once if a test would be ignored
    #[arg(long)]
    require_all: bool,

    /// What may be missing in spite of --require-all
    #[arg(long, value_name = "NEED", value_delimiter = ',', requires = "require_all")]
    except: Vec<Need>,

    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

/// These race a client against a time limit of the API server, which a machine busy with other clusters can miss.
/// So they run after the others, and a third as many at once.
const TIMING_SENSITIVE: [&str; 2] = ["operators::", "upgrade::"];

/// The same holds for these, and each keeps two cores busy by itself.
const ALONE: [&str; 1] = ["guard::race::"];

/// These start first, so that no core is idle while the last of them ends.
const LONG: [&str; 5] = ["guard::faults::", "image::", "recovery::", "snapshots::", "states::"];

pub fn run(args: Args) -> anyhow::Result<()> {
    let list = |flags: &[&str]| names(cargo::command("test").arg("--").args(flags).args(&args.filters));
    let run = |tests: &[String], flags: &[&str]| {
        if tests.is_empty() {
            return Ok(());
        }
        let mut test = cargo::command("test");
        test.env(Kubernetes::VARIABLE, &args.kubernetes);
        cargo::execute(test.args(["--no-fail-fast", "--", "--exact"]).args(flags).args(tests))
    };

    let mut chosen = list(&[])?;
    for filter in &args.filters {
        ensure!(chosen.iter().any(|name| name.contains(filter)), "no test's name contains {filter:?}");
    }
    let mut ignored = list(&["--ignored"])?;
    ignored.retain(|test| !Need::of(test).is_some_and(Need::is_met));
    chosen.retain(|test| !ignored.contains(test));
    // The harness runs none of these, and prints what each needs.
    let report_ignored = || run(&ignored, &[]);

    let excepted = |test: &&str| Need::of(test).is_some_and(|need| args.except.contains(&need));
    let required: Vec<_> = ignored.iter().map(String::as_str).filter(|test| !excepted(test)).collect();
    if args.require_all && !required.is_empty() {
        report_ignored()?;
        anyhow::bail!("--require-all is set, but these tests would be ignored:\n  {}", required.join("\n  "));
    }

    let binary = cargo::test_binary("cluster")?;
    // Removed when found, because a test in another binary may have the same name.
    let mut on_a_cluster = BTreeSet::from_iter(names(&mut Command::new(&binary))?);
    let (cluster_tests, others): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|test| on_a_cluster.remove(test));
    let count = cluster_tests.len();
    let others = run(&others, &["--include-ignored"]);

    let is_in = |job: &Job, modules: &[&str]| modules.iter().any(|module| job.name.starts_with(module));
    let (alone, rest): (Vec<_>, Vec<_>) = Job::group(cluster_tests).into_iter().partition(|job| is_in(job, &ALONE));
    let (sensitive, mut tolerant): (Vec<_>, Vec<_>) = rest.into_iter().partition(|job| is_in(job, &TIMING_SENSITIVE));
    tolerant.sort_by_key(|job| !(job.is_shared() || is_in(job, &LONG)));
    // A cluster test spends much of its time waiting, and takes about a gigabyte.
    let threads = args.threads.map_or((available_parallelism()?.get() * 3).min(12), NonZeroUsize::get);
    let runner = Runner { binary: &binary, kubernetes: &args.kubernetes, show_output: args.show_output };
    let failed =
        [runner.run(&tolerant, threads), runner.run(&sensitive, threads.div_ceil(3)), runner.run(&alone, 1)].concat();

    report_ignored()?;
    println!("cluster tests: {} passed; {} failed", count.saturating_sub(failed.len()), failed.len());
    ensure!(failed.is_empty(), "these cluster tests failed:\n  {}", failed.join("\n  "));
    others
}

/// The tests that a harness would run.
fn names(harness: &mut Command) -> anyhow::Result<Vec<String>> {
    let list = cargo::capture(harness.arg("--list"))?;
    Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect())
}
