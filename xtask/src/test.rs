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

pub fn run(args: Args) -> anyhow::Result<()> {
    for filter in &args.filters {
        let list = cargo::capture(cargo::command("test").args(["--", "--list", filter]))?;
        ensure!(list.contains(": test\n"), "no test's name contains {filter:?}");
    }
    // A cluster test spends much of its time waiting, and takes about a gigabyte.
    let threads = args.threads.unwrap_or((available_parallelism()?.get() * 2).min(12));
    let mut test = cargo::command("test");
    test.env(Kubernetes::VARIABLE, args.kubernetes);
    test.args(["--no-fail-fast", "--", &format!("--test-threads={threads}")]);
    if args.filters.is_empty() && !Image::can_be_built() {
        eprintln!("Leaving out the test of the image, which needs root.");
        test.arg("--skip=image::the_image_");
    }
    cargo::execute(test.args(args.filters))
}
