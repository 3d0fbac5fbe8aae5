//! `cargo xtask test`

use std::thread::available_parallelism;

use anyhow::ensure;
use lab::{Image, Kubernetes};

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

    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

/// These race a client against a time limit of the API server, which a machine busy with other clusters can miss.
const ALONE: &str = "guard::race::";

pub fn run(args: Args) -> anyhow::Result<()> {
    let list = |filters: &[String]| {
        let list = cargo::capture(cargo::command("test").args(["--", "--list"]).args(filters))?;
        anyhow::Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect::<Vec<_>>())
    };
    let chosen = list(&args.filters)?;
    for filter in &args.filters {
        ensure!(chosen.iter().any(|name| name.contains(filter)), "no test's name contains {filter:?}");
    }
    let test = |threads: usize| {
        let mut test = cargo::command("test");
        test.env(Kubernetes::VARIABLE, &args.kubernetes);
        test.args(["--no-fail-fast", "--", &format!("--test-threads={threads}")]);
        test
    };
    // A cluster test spends much of its time waiting, and takes about a gigabyte.
    let mut together = test(args.threads.unwrap_or((available_parallelism()?.get() * 2).min(12)));
    if args.filters.is_empty() && !Image::can_be_built() {
        eprintln!("Leaving out the test of the image, which needs root.");
        together.arg("--skip=image::the_image_");
    }
    let result = cargo::execute(together.args(["--skip", ALONE]).args(&args.filters));
    let alone: Vec<_> = chosen.iter().filter(|name| name.starts_with(ALONE)).collect();
    if alone.is_empty() { result } else { result.and(cargo::execute(test(1).args(alone))) }
}
