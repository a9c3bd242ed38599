//! The supervisor. Its standard input is the socket that it listens on.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net as blocking;
use std::process::Stdio;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SIGKILL, SIGTERM};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::{Cause, Channel, Outcome, Report, Spec, Stop, family, helper};

/// How soon SIGKILL is repeated, for processes that were being born at the last one.
const KILL_INTERVAL: Duration = Duration::from_millis(50);

pub fn run() -> io::Result<()> {
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let listener = blocking::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = UnixListener::from_std(listener)?;
        let mut agent = Channel::new(listener.accept().await?.0);
        // An agent that dies before it has sent this never starts the command.
        let spec = agent.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        let report = Report { supervisor: Some(std::process::id()), ..Report::default() };
        let mut supervisor = Supervisor {
            spec,
            agent: Some(agent),
            report,
            outcome: Outcome::default(),
            time_out_at: None,
            abandon_at: None,
            kill_at: None,
        };
        supervisor.send_report().await;
        if let Err(error) = supervisor.supervise(&listener).await {
            supervisor.outcome.launch_error = Some(error.to_string());
        }
        supervisor.finish().await
    })
}

struct Supervisor {
    spec: Spec,
    agent: Option<Channel>,
    report: Report,
    outcome: Outcome,
    time_out_at: Option<Instant>,
    abandon_at: Option<Instant>,
    kill_at: Option<Instant>,
}

impl Supervisor {
    /// Returns once the command and all of its descendants are gone.
    async fn supervise(&mut self, listener: &UnixListener) -> io::Result<()> {
        let mut child_ended = signal(SignalKind::child())?;
        let mut terminated = signal(SignalKind::terminate())?;
        let (pid, launcher) = self.launch().await?;
        let mut launcher = Some(launcher);
        let mut has_children = true;
        while has_children || launcher.is_some() {
            tokio::select! {
                // An old agent's departure must be seen before a new one's arrival.
                biased;
                problem = receive(&mut launcher) => {
                    launcher = None;
                    self.launched(pid, problem).await;
                }
                _ = child_ended.recv() => has_children = self.reap(pid),
                order = receive(&mut self.agent) => match order {
                    Some(order) => self.stop(Cause::Ordered, order),
                    None => self.lose_agent(),
                },
                Ok((agent, _)) = listener.accept() => {
                    (self.agent, self.abandon_at) = (Some(Channel::new(agent)), None);
                    self.send_report().await;
                }
                _ = terminated.recv() => self.stop_gracefully(Cause::Ordered),
                () = due(&mut self.abandon_at) => self.stop_gracefully(Cause::Abandoned),
                () = due(&mut self.time_out_at) => {
                    self.stop(Cause::TimedOut, Stop { terminate: false, grace: Duration::ZERO });
                }
                () = due(&mut self.kill_at) => {
                    family::signal(family::descendants(std::process::id()), SIGKILL);
                    self.kill_at = Some(Instant::now() + KILL_INTERVAL);
                }
            }
        }
        Ok(())
    }

    /// The launcher answers only if it fails. Becoming the command closes its channel.
    async fn launch(&self) -> io::Result<(u32, Channel)> {
        let (ours, theirs) = blocking::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut channel = Channel::new(UnixStream::from_std(ours)?);
        let child = helper("launch").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn()?;
        channel.send(&self.spec).await;
        Ok((child.id(), channel))
    }

    async fn launched(&mut self, pid: u32, problem: Option<String>) {
        if problem.is_none() && self.outcome.cause.is_none() {
            self.report.pid = Some(pid);
            self.time_out_at = self.spec.time_limit.map(|limit| Instant::now() + limit);
            self.send_report().await;
        }
        self.outcome.launch_error = problem;
    }

    /// Collects the children that have ended, and says whether any are left.
    fn reap(&mut self, command: u32) -> bool {
        loop {
            let mut status = 0;
            // nix's waitpid loses the status of a child that a real-time signal ended.
            #[allow(unsafe_code)]
            // SAFETY: `status` is a live, writable int for the length of the call.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
            if pid <= 0 {
                return pid == 0;
            }
            if pid.cast_unsigned() == command && self.outcome.wait_status.is_none() {
                self.outcome.wait_status = Some(status);
                // What a command leaves behind gets only a grace period that is already running.
                self.kill_at.get_or_insert_with(Instant::now);
            }
        }
    }

    fn lose_agent(&mut self) {
        self.agent = None;
        match self.spec.patience {
            Duration::ZERO => self.stop_gracefully(Cause::Abandoned),
            patience => self.abandon_at = Some(Instant::now() + patience),
        }
    }

    fn stop_gracefully(&mut self, cause: Cause) {
        self.stop(cause, Stop { terminate: true, grace: self.spec.grace });
    }

    /// A later order can only bring SIGKILL nearer.
    fn stop(&mut self, cause: Cause, how: Stop) {
        if self.outcome.wait_status.is_none() && self.outcome.cause.is_none() {
            self.outcome.cause = Some(cause);
            if how.terminate {
                family::signal(family::descendants(std::process::id()), SIGTERM);
            }
        }
        let deadline = Instant::now() + how.grace;
        self.kill_at = Some(self.kill_at.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    /// Leaves the outcome on disk for an agent that is away, and tells one that is not.
    async fn finish(mut self) -> io::Result<()> {
        self.report.outcome = Some(self.outcome.clone());
        let written = std::fs::write(&self.spec.report_file, serde_json::to_vec(&self.report)?);
        self.send_report().await;
        written
    }

    async fn send_report(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.send(&self.report).await;
        }
    }
}

async fn receive<T: serde::de::DeserializeOwned>(channel: &mut Option<Channel>) -> Option<T> {
    match channel {
        Some(channel) => channel.receive().await,
        None => std::future::pending().await,
    }
}

/// Waits for a deadline, and clears it.
async fn due(deadline: &mut Option<Instant>) {
    match *deadline {
        Some(instant) => sleep_until(instant).await,
        None => std::future::pending().await,
    }
    *deadline = None;
}
