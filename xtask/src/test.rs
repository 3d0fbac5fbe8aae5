//! `cargo xtask test`

use std::process::Command;
use std::thread::available_parallelism;

use anyhow::ensure;
use clap::ValueEnum;
use lab::{Corpus, Image, Kubernetes, Release};

use crate::cargo;

/// Run every test, those on a real control plane too
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask test --kubernetes 1.30 guard::")]
pub struct Args {
    /// The Kubernetes release to test on
    #[arg(long, env = Kubernetes::VARIABLE, default_value = "1.34", value_parser = ["1.30", "1.34"])]
    kubernetes: String,

    /// How many tests run at once [default: two for each core, at most 12]
    #[arg(long, env = "RUST_TEST_THREADS")]
    threads: Option<usize>,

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
const ALONE: [&str; 3] = ["guard::race::", "operators::", "upgrade::"];

/// What some tests need and the lab does not install. They are marked `#[ignore]`, with how to get it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Need {
    Buildah,
    Corpus,
    History,
    Promtool,
}

impl Need {
    /// The need of a test that is marked `#[ignore]`, known by its module.
    fn of(test: &str) -> Option<Self> {
        test.split("::").find_map(|module| match module {
            "image" => Some(Self::Buildah),
            "corpus" => Some(Self::Corpus),
            "upgrade" => Some(Self::History),
            "monitoring" => Some(Self::Promtool),
            _ => None,
        })
    }

    fn is_met(self) -> bool {
        let runs = |program| Command::new(program).arg("--version").output().is_ok_and(|run| run.status.success());
        match self {
            Self::Buildah => Image::can_be_built() && runs("buildah"),
            Self::Corpus => Corpus::ALL.iter().all(|corpus| corpus.folder().is_some()),
            Self::History => Release::is_in_history(),
            Self::Promtool => runs("promtool"),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let list = |flags: &[&str]| {
        let list = cargo::capture(cargo::command("test").args(["--", "--list"]).args(flags).args(&args.filters))?;
        anyhow::Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect::<Vec<_>>())
    };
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

    let (alone, together): (Vec<_>, Vec<_>) =
        chosen.into_iter().partition(|test| ALONE.iter().any(|module| test.starts_with(module)));
    // A cluster test spends much of its time waiting, and takes about a gigabyte.
    let threads = args.threads.unwrap_or((available_parallelism()?.get() * 2).min(12));
    let together = run(&together, &["--include-ignored", &format!("--test-threads={threads}")]);
    let alone = run(&alone, &["--include-ignored", "--test-threads=1"]);
    together.and(alone).and(report_ignored())
}
