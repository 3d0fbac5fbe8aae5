//! The project's own commands: `cargo xtask --help`.

mod bench;
mod cargo;
mod codegen;
mod demo;
mod dist;
mod test;

use clap::Parser;

/// Tasks for working on undangle
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Demo(demo::Args),
    Test(test::Args),
    Bench(bench::Args),
    Codegen(codegen::Args),
    Dist(dist::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(args) => demo::run(args),
        Task::Dist(args) => dist::run(args),
        Task::Test(args) => test::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Codegen(args) => codegen::run(args),
    }
}
