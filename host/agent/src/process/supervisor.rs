//! The supervisor. Its standard input is the socket that it listens on.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net as blocking;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{SIGKILL, SIGTERM};
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::as_user::{Pipes, forward_ports};
use super::checks::Finding;
use super::children::{self, Launcher};
use super::enforcer::Enforcer;
use super::{Channel, Report, Spec, family};
use crate::state::{Cause, Excess, Order, Outcome, Stop};

const AT_ONCE: Stop = Stop { terminate: false, grace: Duration::ZERO };

/// How soon SIGKILL is repeated, for processes that were being born at the last one.
const KILL_INTERVAL: Duration = Duration::from_millis(50);

pub fn run() -> io::Result<()> {
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let listener = blocking::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let listener = UnixListener::from_std(listener)?;
        let mut agent = Channel::new(listener.accept().await?.0);
        // An agent that dies before it has sent this never starts the command.
        let spec: Arc<Spec> = Arc::new(agent.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?);
        let enforcer = spec.enforcement.clone().map(Enforcer::new);
        let mut supervisor = Supervisor {
            launcher: Launcher::new(spec.clone()),
            spec,
            listener,
            child_ended: signal(SignalKind::child())?,
            terminated: signal(SignalKind::terminate())?,
            agent: Some(agent),
            enforcer,
            checks: JoinSet::new(),
            report: Report { supervisor: Some(std::process::id()), ..Report::default() },
            outcome: Outcome::default(),
            time_out_at: None,
            abandon_at: None,
            kill_at: None,
        };
        supervisor.send_report().await;
        if let Err(error) = supervisor.run().await {
            supervisor.outcome.launch_error = Some(error.to_string());
        }
        supervisor.finish().await
    });
    // A large sandbox may still be being measured.
    runtime.shutdown_background();
    result
}

struct Supervisor {
    spec: Arc<Spec>,
    listener: UnixListener,
    child_ended: Signal,
    terminated: Signal,
    agent: Option<Channel>,
    enforcer: Option<Enforcer>,
    launcher: Launcher,
    checks: JoinSet<()>,
    report: Report,
    outcome: Outcome,
    time_out_at: Option<Instant>,
    abandon_at: Option<Instant>,
    kill_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Pulling the image and fetching files, which are not held to the command's limits.
    Prepare,
    Command,
}

impl Supervisor {
    async fn run(&mut self) -> io::Result<()> {
        let pipes = Pipes::open(&self.spec)?;
        let mut result = forward_ports(&self.spec);
        if result.is_ok() && self.spec.needs_preparation() {
            result = self.supervise(Stage::Prepare, &pipes).await;
        }
        if result.is_ok() && self.kill_at.is_none() {
            result = self.supervise(Stage::Command, &pipes).await;
        }
        pipes.close();
        result
    }

    /// Returns once the stage's process and all of its descendants are gone.
    async fn supervise(&mut self, stage: Stage, pipes: &Pipes) -> io::Result<()> {
        let part = if stage == Stage::Prepare { "prepare" } else { "launch" };
        let (pid, mut channel) = children::spawn(part, pipes.writers()?)?;
        // The launcher waits for this message, so it is in its cgroup before it changes user.
        if let Some(enforcer) = self.enforcer.as_mut().filter(|_| stage == Stage::Command) {
            enforcer.admit(pid)?;
        }
        channel.send(&self.spec).await;
        let (mut helper, mut has_children) = (Some(channel), true);
        let (findings, mut found) = mpsc::unbounded_channel();
        while has_children || helper.is_some() {
            let is_watched = self.report.pid.is_some();
            tokio::select! {
                // An old agent's departure must be seen before a new one's arrival.
                biased;
                // Becoming the command closes the launcher's channel.
                problem = receive(&mut helper) => {
                    (helper, self.outcome.launch_error) = (None, problem);
                    if stage == Stage::Command {
                        self.launched(pid, &findings).await;
                    }
                }
                _ = self.child_ended.recv() => has_children = self.reap(stage, pid),
                order = receive(&mut self.agent) => match order {
                    Some(Order::Stop(how)) => self.stop(Cause::Ordered, how),
                    Some(Order::Resize { limits }) => _ = self.enforcer.as_mut().map(|it| it.resize(limits)),
                    None => self.lose_agent(),
                },
                Ok((agent, _)) = self.listener.accept() => {
                    (self.agent, self.abandon_at) = (Some(Channel::new(agent)), None);
                    self.send_report().await;
                }
                _ = self.terminated.recv() => self.stop_gracefully(Cause::Ordered),
                () = due(&mut self.abandon_at) => self.stop_gracefully(Cause::Abandoned),
                () = due(&mut self.time_out_at) => self.stop(Cause::TimedOut, AT_ONCE),
                () = due(&mut self.kill_at) => {
                    family::signal(family::descendants(std::process::id()), SIGKILL);
                    self.kill_at = Some(Instant::now() + KILL_INTERVAL);
                }
                excess = watch(&mut self.enforcer), if is_watched => self.measured(excess).await,
                Some(finding) = found.recv(), if self.kill_at.is_none() => self.checked(finding).await,
            }
        }
        Ok(())
    }

    async fn launched(&mut self, pid: u32, findings: &mpsc::UnboundedSender<Finding>) {
        if self.outcome.launch_error.is_some() || self.outcome.cause.is_some() {
            return;
        }
        self.report.pid = Some(pid);
        self.time_out_at = self.spec.time_limit.map(|limit| Instant::now() + limit);
        self.send_report().await;
        if let Some(check) = self.spec.health_check.clone().filter(|_| self.kill_at.is_none()) {
            self.checks.spawn(check.run(self.launcher.clone(), findings.clone()));
        }
        if let Some(check) = self.spec.check.clone().filter(|_| self.kill_at.is_none()) {
            self.checks.spawn(check.run(self.launcher.clone(), findings.clone()));
        }
    }

    fn reap(&mut self, stage: Stage, command: u32) -> bool {
        self.launcher.reap(|pid, status| {
            let is_prepared = stage == Stage::Prepare && status == 0;
            if pid != command || is_prepared || self.outcome.wait_status.is_some() {
                return;
            }
            self.outcome.wait_status = Some(status);
            self.checks.abort_all();
            // What a command leaves behind gets only a grace period that is already running.
            self.kill_at.get_or_insert_with(Instant::now);
            if self.outcome.cause.is_none() {
                self.outcome.excess = self.enforcer.as_ref().and_then(Enforcer::memory_kill);
            }
        })
    }

    async fn measured(&mut self, excess: Option<Excess>) {
        let Some(excess) = excess else {
            self.report.disk_used = self.enforcer.as_ref().and_then(|it| it.disk_used);
            return self.send_report().await;
        };
        // One that was being stopped anyway loses only the rest of its grace period.
        if self.kill_at.is_none() {
            self.outcome.excess = Some(excess);
        }
        self.stop(Cause::Ordered, AT_ONCE);
    }

    async fn checked(&mut self, finding: Finding) {
        match finding {
            Finding::Checked(checked) => self.report.checked = Some(checked),
            Finding::Health { health, must_kill } => {
                self.report.health = Some(health);
                if must_kill {
                    self.stop_gracefully(Cause::Unhealthy);
                }
            }
        }
        self.send_report().await;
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
            self.checks.abort_all();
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
        self.enforcer.into_iter().for_each(Enforcer::finish);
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

async fn watch(enforcer: &mut Option<Enforcer>) -> Option<Excess> {
    match enforcer {
        Some(enforcer) => enforcer.watch().await,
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
