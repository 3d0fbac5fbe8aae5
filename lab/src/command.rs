//! Running a program to its end.

use std::fmt;
use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

/// What a program did.
#[derive(Clone, Debug)]
pub struct Output {
    command: String,
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts that the exit code is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code} of {self}");
        self
    }

    /// For [`wait_until`](crate::wait_until).
    pub fn into_result(self) -> Result<Self, Self> {
        if self.code == 0 { Ok(self) } else { Err(self) }
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "`{}`, which exited with {}\n--- stdout\n{}--- stderr\n{}",
            self.command, self.code, self.stdout, self.stderr
        )
    }
}

/// Adds `run` to [`Command`].
pub trait Run {
    fn run_with(&mut self, stdin: impl AsRef<[u8]>) -> Output;

    fn run(&mut self) -> Output {
        self.run_with("")
    }
}

impl Run for Command {
    fn run_with(&mut self, stdin: impl AsRef<[u8]>) -> Output {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let command = words.join(" ");
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{command}`: {error}"));
        let (mut pipe, input) = (child.stdin.take().expect("piped"), stdin.as_ref());
        let output = thread::scope(|scope| {
            // A program may end without reading its input.
            scope.spawn(move || drop(pipe.write_all(input)));
            child.wait_with_output().expect("wait for a program")
        });
        Output {
            command,
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}
