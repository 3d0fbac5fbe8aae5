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
mod several;
mod status;
mod wait;
mod why;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::render;

/// Keeps a Kubernetes cluster from calling webhooks and API backends that are not there
#[derive(Parser)]
#[command(name = "undangle", version, max_term_width = 120, help_template = HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// clap cannot group commands.
const HELP: &str = "\
{about}

{usage-heading} {usage}

Fix an outage:
  why          Find out why an object is stuck, or what caused an error message
  scan         Find broken webhooks, CRD conversions and APIServices
  fix          Repair them, after showing a plan and writing a backup
  restore      Undo a repair

Check before and after a change:
  lint         Check manifests, charts, and Flux or Argo CD repositories
  impact       Show what a drain, a deletion or an uninstall would break
  wait         Wait until webhooks really answer
  list         List every webhook, CRD conversion and APIService with its state

Guard a cluster:
  status       Test that the undangle installed in the cluster works
  report       Show which writes the mode enforce would reject
  allow        Let a rejected write through
  serve        Run the admission guard and the continuous audit

Set up:
  certs        Write a CA and a serving certificate
  completions  Print a shell's completion script

Options:
{options}

Examples:
  undangle why namespace/shop
  undangle scan
  undangle impact --fail-on lasting worker-1
  helm template --include-crds . | undangle lint -

Exit codes: 0 clean, 1 findings or a timed-out wait, 2 could not do the job.
Run `undangle COMMAND --help` for a command's flags.";

#[derive(Subcommand)]
enum Command {
    Why(why::Args),
    Scan(scan::Args),
    Fix(fix::Args),
    Restore(restore::Args),
    Lint(lint::Args),
    Impact(impact::Args),
    Wait(wait::Args),
    List(list::Args),
    Status(status::Args),
    Report(report::Args),
    Allow(allow::Args),
    Serve(Box<serve::Args>),
    Certs(certs::Args),
    Completions(completions::Args),
}

/// The definition of every command and flag.
pub fn command() -> clap::Command {
    Cli::command()
}

/// How a command ends that has printed its result. One that has none returns an error.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Outcome {
    Clean,
    Findings,
    /// With the reason why the result does not answer the question.
    Incomplete(String),
}

impl Outcome {
    fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Clean }
    }

    /// A fault that was found says more than a reference that is unverified.
    fn unless_unverified(self, reason: Option<String>) -> Self {
        reason.filter(|_| self == Self::Clean).map_or(self, Self::Incomplete)
    }
}

pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args = Vec::from_iter(args);
    let outcome = match Cli::try_parse_from(&args) {
        Ok(Cli { command }) => command.run(),
        Err(refusal) => {
            let is_shown = refusal
                .print()
                .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
            if refusal.use_stderr() {
                print_as_json(&args, refusal.to_string().trim_start_matches("error: ").trim_end());
                return ExitCode::from(2);
            }
            is_shown.map(|()| Outcome::Clean).map_err(Into::into)
        }
    };
    let reason = match outcome {
        Ok(Outcome::Clean) => return ExitCode::SUCCESS,
        Ok(Outcome::Findings) => return ExitCode::from(1),
        Ok(Outcome::Incomplete(reason)) => reason,
        Err(error) => {
            let message = format!("{error:#}");
            print_as_json(&args, &message);
            message
        }
    };
    render::tell(format!("error: {reason}"));
    ExitCode::from(2)
}

/// If the arguments ask for JSON. They are searched as words, because the error may be that they cannot be parsed.
fn print_as_json(args: &[OsString], error: &str) {
    let words = args.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    let line = Vec::from_iter(words.map(|word| word.replacen('=', " ", 1))).join(" ") + " ";
    if [" -o json ", " -ojson ", " -yo json ", " -yojson ", " --output json "].iter().any(|flag| line.contains(flag)) {
        render::print(&render::json::error(error)).ok();
    }
}

impl Command {
    fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Serve(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Allow(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Scan(args) => args.run(),
            Self::Impact(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::Wait(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Fix(args) => args.run(),
            Self::Restore(args) => args.run(),
            Self::Certs(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

/// Runs a command that talks to a cluster. Such commands mostly wait, so one thread does.
fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
