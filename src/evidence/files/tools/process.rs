//! Running `helm` or `kubectl`, within limits of time and size.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, thread};

use super::{Failure, Tools};
use crate::evidence::files::bytes;
use crate::evidence::files::problem::TOOL_SAID;

/// How much of a failed command's standard error is read, and how much of that is shown.
const ERROR_BYTES: u64 = 1 << 20;
const SHOWN_BYTES: usize = 2000;

/// The beginnings of the only variables that a program inherits: where it is, or where a version manager finds it.
const TO_START: [&str; 5] = ["PATH", "HOME", "XDG_", "ASDF_", "MISE_"];
/// For a download: the proxy, the certificates to trust, and the user's logins.
const TO_DOWNLOAD: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_",
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_CONFIG_",
    "DOCKER_CONFIG",
    "HELM_REGISTRY_CONFIG",
    "HELM_CONFIG_HOME",
];

pub(super) const TIMED_OUT: &str = "did not finish within";

pub(super) struct Process<'a> {
    tools: &'a Tools,
    program: &'static str,
    pub command: Command,
}

impl<'a> Process<'a> {
    pub fn new(tools: &'a Tools, program: &'static str, subcommand: &str) -> Self {
        let mut process = Self { tools, program, command: Command::new(program) };
        let nothing = tools.scratch.path().join("nothing");
        process.command.arg(subcommand).env_clear();
        process.inherit(&TO_START);
        process.command.env("KUBECONFIG", &nothing).env("HELM_PLUGINS", &nothing).env("TMPDIR", tools.scratch.path());
        // For the remote bases of a kustomization.
        process.command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_TERMINAL_PROMPT", "0");
        process
    }

    pub fn allow_downloads(&mut self) {
        self.inherit(&TO_DOWNLOAD);
    }

    fn inherit(&mut self, beginnings: &[&str]) {
        let is_wanted = |name: &str| beginnings.iter().any(|it| name.to_ascii_uppercase().starts_with(it));
        self.command.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_wanted)));
    }

    /// Gives the standard output. `reword` sees the whole standard error of a failure, before that is shortened.
    pub fn run(mut self, input: String, reword: impl FnOnce(String) -> String) -> Result<String, Failure> {
        let (program, timeout) = (self.program, self.tools.settings.timeout);
        let started = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| Failure::NoProgram(program, error.to_string()))?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        // Nothing waits for these threads after a timeout: a child of the program may keep the pipes open.
        let (done, finished) = mpsc::channel();
        thread::spawn(move || stdin.write_all(input.as_bytes()));
        let errors = thread::spawn(move || {
            let mut said = Vec::new();
            stderr.by_ref().take(ERROR_BYTES).read_to_end(&mut said).ok();
            io::copy(&mut stderr, &mut io::sink()).ok();
            said
        });
        // Past the size limit the pipe closes, which ends the program.
        thread::spawn(move || done.send((bytes::decode(stdout, 0), errors.join().unwrap_or_default())));
        let Ok((output, said)) = finished.recv_timeout(timeout) else {
            child.kill()?;
            child.wait()?;
            let seconds = timeout.as_secs();
            return Err(Failure::Broken(format!("{program} {TIMED_OUT} {seconds} s (see --build-timeout)")));
        };
        let (status, output) = (child.wait()?, output?);
        if status.success() {
            return Ok(String::from_utf8(output).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()));
        }
        let said = error_first(&reword(String::from_utf8_lossy(&said).into()));
        let said = &said[..said.floor_char_boundary(SHOWN_BYTES)];
        Err(Failure::Broken(format!("{program} failed ({status}){TOOL_SAID}{said}")))
    }
}

/// Both programs print their warnings first, such as one for each deprecated field.
fn error_first(said: &str) -> String {
    let is_error = |line: &&str| line.starts_with("Error:") || line.starts_with("error:");
    let lines = Vec::from_iter(said.lines().filter(|line| !line.is_empty() && !line.starts_with("Use --debug")));
    let (warnings, error) = lines.split_at(lines.iter().position(is_error).unwrap_or(0));
    [error, warnings].concat().join("\n")
}
