//! Processes and files that never outlive their owner, even one that is killed.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::network::{checked, on_host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Signal {
    Term = libc::SIGTERM,
    Kill = libc::SIGKILL,
    Stop = libc::SIGSTOP,
    Cont = libc::SIGCONT,
}

/// Has the kernel kill the command's process when the thread that spawned it ends.
pub(crate) fn end_with_parent(command: &mut Command) {
    let parent = std::process::id();
    // SAFETY: the closure makes only system calls, which are safe after `fork`.
    unsafe {
        command.pre_exec(move || {
            checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            if libc::getppid().cast_unsigned() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        });
    }
}

/// A background process. Dropping it kills it.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub(crate) fn spawn(mut command: Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log);
        let file = file.expect("open a log file");
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().expect("share a log file"))
            .stderr(file)
            // Ctrl-C in the demo's shell is not meant for the cluster.
            .process_group(0);
        let program = command.get_program().to_owned();
        let child = on_host(move || command.spawn())
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", program.display()));
        Self { child, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How the process ended, if it has.
    pub fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("look at a child process")
    }

    /// Does nothing if the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit().is_none() {
            // SAFETY: no pointers. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.pid().cast_signed(), signal as i32) };
        }
    }

    /// All that it has written to stdout and stderr.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(exit) = self.exit() {
            panic!("the process behind {} ended: {exit}", self.log.display());
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// A temporary folder. A shell removes it when our end of its pipe closes, however we end.
pub(crate) struct Scratch {
    path: PathBuf,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::TempDir::with_prefix("undangle-lab-");
        let path = folder.expect("make a temporary folder").keep();
        // A process that is being killed may still add a file, hence the second try.
        let script = r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;
        let janitor = Command::new("sh")
            .args(["-c", script])
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("start sh");
        Self { path, janitor }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the pipe first.
        let _ = self.janitor.wait();
    }
}
