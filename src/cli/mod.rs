//! The command line: one file for each command.

mod allow;
mod certs;
mod completions;
mod fix;
mod impact;
mod lint;
mod list;
mod options;
mod output;
mod report;
mod restore;
mod scan;
mod serve;
mod status;
mod wait;
mod why;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps a Kubernetes cluster from calling webhooks and API backends that are not there
#[derive(Parser)]
#[command(name = "undangle", version, max_term_width = 120, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Examples:
  undangle list
  undangle scan
  undangle impact worker-1
  helm template --include-crds . | undangle lint -
  undangle why namespace/shop

Exit codes: 0 clean, 1 findings or a timed-out wait, 2 could not do the job.";

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Status(status::Args),
    Allow(allow::Args),
    List(list::Args),
    Report(report::Args),
    Scan(scan::Args),
    Impact(impact::Args),
    Lint(lint::Args),
    Wait(wait::Args),
    Why(why::Args),
    Fix(fix::Args),
    Restore(restore::Args),
    Certs(certs::Args),
    Completions(completions::Args),
}

/// How a command that did its job ends. One that could not returns an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Clean,
    Findings,
}

impl Outcome {
    fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Clean }
    }
}

pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Cli::parse_from(args).command {
        Command::Serve(args) => args.run(),
        Command::Status(args) => args.run(),
        Command::Allow(args) => args.run(),
        Command::List(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Scan(args) => args.run(),
        Command::Impact(args) => args.run(),
        Command::Lint(args) => args.run(),
        Command::Wait(args) => args.run(),
        Command::Why(args) => args.run(),
        Command::Fix(args) => args.run(),
        Command::Restore(args) => args.run(),
        Command::Certs(args) => args.run(),
        Command::Completions(args) => args.run(),
    };
    match outcome {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Err(error) => {
            let closed_pipe = error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe);
            if !closed_pipe {
                anstream::eprintln!("error: {error:#}");
            }
            ExitCode::from(2)
        }
    }
}

/// Runs a command that talks to a cluster. Such commands mostly wait, so one thread does.
fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
