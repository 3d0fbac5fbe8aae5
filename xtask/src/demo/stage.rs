//! What a scene can do. A command is run exactly as it is shown.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use anstream::adapter::strip_str;
use anstream::{print, println};
use anstyle::Style;
use lab::{Cluster, Node, Output, Program, Run, repository};

use super::picture::Picture;

pub const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub node: Node,
    pub picture: RefCell<Picture>,
    path: OsString,
}

impl<'a> Stage<'a> {
    pub fn new(cluster: &'a Cluster, binary: &Path) -> anyhow::Result<Self> {
        let programs = cluster.folder().join("bin");
        fs::create_dir(&programs)?;
        let kubectl = Program::Kubectl(cluster.kubernetes()).path();
        symlink(kubectl, programs.join("kubectl"))?;
        symlink(Program::Helm4.path(), programs.join("helm"))?;
        symlink(binary, programs.join("undangle"))?;
        symlink(binary, programs.join("kubectl-undangle"))?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [programs].into_iter().chain(env::split_paths(&inherited));
        let node = cluster.node(binary);
        // No kube-proxy lags behind here, so a change of mode need not wait for one.
        node.set_env("UNDANGLE_DRAIN", "1s");
        Ok(Self { cluster, node, picture: RefCell::default(), path: env::join_paths(path)? })
    }

    pub fn title(&self, title: &str) {
        println!("\n{BOLD}== {title}{BOLD:#}");
    }

    pub fn say(&self, text: &str) {
        println!("{DIM}# {text}{DIM:#}");
    }

    /// Shows a shell command and its output. The scene checks the result, so that the demo
    /// fails when it no longer shows what it says.
    pub fn show(&self, line: &str) -> Output {
        without_colour(self.show_in_colour(line))
    }

    /// Like [`Self::say`] and [`Self::show`], and also adds both to the README's picture.
    pub fn show_in_picture(&self, comment: &str, line: &str) -> Output {
        self.say(comment);
        let output = self.show_in_colour(line);
        self.picture.borrow_mut().add(comment, line, &output.stdout);
        without_colour(output)
    }

    fn show_in_colour(&self, line: &str) -> Output {
        println!("{BOLD}$ {line}{BOLD:#}");
        let output = self.run(&format!("export CLICOLOR_FORCE=1\n{line}"));
        print!("{}", output.stdout);
        output
    }

    /// Runs a shell command without showing it. Its errors are in `stdout` too, in their order.
    pub fn run(&self, line: &str) -> Output {
        self.command("sh").arg("-c").arg(format!("exec 2>&1\n{line}")).run()
    }

    /// Installs undangle or changes its mode, and waits until it checks writes.
    pub fn install(&self, mode: &str) {
        let apply = format!("kubectl apply -k deploy/{mode} | grep -v unchanged");
        self.show(&apply).success();
        self.node.wait_armed();
    }

    pub fn shell(&self) -> io::Result<()> {
        let terminal = env::vars_os().filter(|(name, _)| name == "TERM" || name == "LANG");
        let mut bash = self.command("bash");
        bash.args(["--noprofile", "--norc"]).envs(terminal);
        bash.env("PS1", r"undangle-demo\$ ").status().map(drop)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.cluster.command(program);
        command.current_dir(repository("")).env("PATH", &self.path);
        command
    }
}

fn without_colour(mut output: Output) -> Output {
    output.stdout = strip_str(&output.stdout).to_string();
    output
}

/// Asserts that a command printed this.
#[track_caller]
pub fn printed(output: Output, text: &str) {
    assert!(output.stdout.contains(text), "expected {text:?} from {output}");
}
