//! Child processes that never outlive their test.

use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_for;

const LINES_SHOWN_ON_FAILURE: usize = 60;

/// The binary under test, unaffected by the caller's settings.
pub fn proffer(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_proffer"));
    let names = std::env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.to_string_lossy().starts_with("PROFFER_")) {
        command.env_remove(name);
    }
    // Only a `Daemon` has a cgroup of its own to work below.
    command.args(arguments).env("PROFFER_CGROUPS_ROOT", "none");
    command
}

/// Runs the binary to its end.
#[track_caller]
pub fn run(arguments: &[&str]) -> Output {
    Process::start(&mut proffer(arguments)).finish()
}

/// Killed when dropped, and shows its output if the test is failing.
pub struct Process {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        Process { command: line, child, stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(self.pid(), signal).unwrap();
            if signal == Signal::SIGSTOP {
                // On a busy machine its threads run on for a moment.
                waitid(Id::Pid(self.pid()), WaitPidFlag::WSTOPPED).unwrap();
            }
        }
    }

    /// Waits for `marker` on either stream, and returns the rest of its line.
    #[track_caller]
    pub fn wait_for_output(&mut self, marker: &str) -> String {
        let what = format!("{marker:?} from {}", self.command);
        wait_for(&what, || {
            let was_running = self.is_running();
            let found = [self.stdout(), self.stderr()]
                .iter()
                .find_map(|all| Some(all.split_once(marker)?.1.split_once('\n')?.0.to_owned()));
            assert!(found.is_some() || was_running, "no {what}, which has ended");
            found
        })
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let what = format!("the end of {}", self.command);
        let status = wait_for(&what, || self.child.try_wait().unwrap());
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let all = self.stdout() + &self.stderr();
            let lines: Vec<_> = all.lines().collect();
            let last = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            eprintln!("---- {}\n{}", self.command, last.join("\n"));
        }
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

/// What an ended process left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a process that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// The same, as the one document of `--json`.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error} in {stdout}"))
    }

    /// Checks that the process failed, without a panic, and named `cause`.
    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        let orderly = self.status.code().is_some_and(|code| code != 0 && code != 101);
        assert!(orderly && self.stderr.contains(cause), "expected {cause:?} in {self:#?}");
    }
}
