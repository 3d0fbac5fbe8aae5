//! The project's own commands: `cargo xtask --help`.

mod cargo;
mod codegen;
mod test;

use clap::Parser;

/// Tasks for working on undangle
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Test(test::Args),
    Codegen(codegen::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test(args) => test::run(args),
        Task::Codegen(args) => codegen::run(args),
    }
}
