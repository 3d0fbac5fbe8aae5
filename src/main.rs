use std::process::ExitCode;

fn main() -> ExitCode {
    undangle::cli::run(std::env::args_os())
}
