//! A supervisor's children: starting helpers, and collecting whatever ends.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net as blocking;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use nix::libc;
use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::{Channel, Spec, family, helper};

/// Starts a helper, which waits for a [`Spec`] on the channel, and answers only if it fails.
pub fn spawn(part: &str, [stdout, stderr]: [Stdio; 2]) -> io::Result<(u32, Channel)> {
    let (ours, theirs) = blocking::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let channel = Channel::new(UnixStream::from_std(ours)?);
    let child = helper(part).stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr).spawn()?;
    Ok((child.id(), channel))
}

/// Runs the commands of checks beside a command: as its user, in its cgroup and its container.
#[derive(Clone)]
pub struct Launcher {
    spec: Arc<Spec>,
    /// The supervisor collects every child itself, and passes these on.
    awaited: Arc<Mutex<HashMap<u32, oneshot::Sender<i32>>>>,
}

/// Ends a check's command, with what it has started, when its time is up.
struct Running {
    pid: Option<u32>,
    is_in_container: bool,
}

impl Launcher {
    pub fn new(spec: Arc<Spec>) -> Self {
        Launcher { spec, awaited: Arc::default() }
    }

    pub async fn run_check(
        &self,
        program: &str,
        arguments: &[String],
        environment: &BTreeMap<String, String>,
    ) -> Result<ExitStatus, String> {
        let mut spec = Spec::clone(&self.spec);
        (spec.program, spec.arguments) = (program.into(), arguments.into());
        spec.environment.extend(environment.clone());
        let failed = |error: io::Error| format!("its command could not start: {error}");
        let (pid, mut channel) = spawn("check", [Stdio::null(), Stdio::null()]).map_err(failed)?;
        let mut running = Running { pid: Some(pid), is_in_container: spec.image.is_some() };
        let (sender, ended) = oneshot::channel();
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner).insert(pid, sender);
        spec.cgroup().into_iter().try_for_each(|cgroup| cgroup.admit(pid)).map_err(failed)?;
        channel.send(&spec).await;
        let problem = channel.receive::<String>().await;
        let status = ended.await.map_err(|_| "the task has ended")?;
        running.pid = None;
        problem.map_or(Ok(ExitStatus::from_raw(status)), Err)
    }

    /// Collects the children that have ended, and says whether any are left.
    pub fn reap(&self, mut ended: impl FnMut(u32, i32)) -> bool {
        loop {
            let mut status = 0;
            // nix's waitpid loses the status of a child that a real-time signal ended.
            #[allow(unsafe_code)]
            // SAFETY: `status` is a live, writable int for the length of the call.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
            let Ok(pid @ 1..) = u32::try_from(pid) else { return pid == 0 };
            match self.awaited.lock().unwrap_or_else(PoisonError::into_inner).remove(&pid) {
                Some(check) => _ = check.send(status),
                None => ended(pid, status),
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(pid) = self.pid else { return };
        if self.is_in_container {
            kill_children_first(pid);
        }
        let all = family::descendants(pid).into_iter().chain(family::Process::find(pid));
        family::signal(all.collect(), SIGKILL);
        let _ = killpg(Pid::from_raw(pid.cast_signed()), SIGKILL);
    }
}

/// A container's first process inherits orphans and may never collect them, so each parent gets a
/// moment to collect its own.
fn kill_children_first(ancestor: u32) {
    for _ in 0..16 {
        if !family::descendants(ancestor).into_iter().rev().any(|it| it.signal(SIGKILL)) {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
