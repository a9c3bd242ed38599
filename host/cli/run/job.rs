//! Seeing one task through: from an offer to its end, across any number of masters.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use proffer_agent::{EXIT_CODE_LABEL, SIGNAL_LABEL};
use proffer_client::scheduler::{self, Calls, Events};
use proffer_client::{Client, Error};
use proffer_mesos::scheduler::Event;
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, interval_at, sleep, timeout};

use super::follower::Follower;
use super::{note, waiting};

/// How often to look into a task that is waiting for an offer, or whose state is in doubt.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

const REFUSAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(5);

/// How many launches may be lost before they start. More would point to a lasting fault.
const MAX_ATTEMPTS: u32 = 5;

/// A shell's status for a command that a signal ended is this plus the signal's number.
const SIGNALLED: u8 = 128;

/// The signal that has asked this command to end, if any has.
pub type Interruption = watch::Sender<Option<SignalKind>>;

pub async fn run(
    client: Client,
    framework: v1::FrameworkInfo,
    task: v1::TaskInfo,
) -> anyhow::Result<ExitCode> {
    let interruption = Interruption::new(None);
    let impatience = relay_signals(interruption.clone())?;
    let mut job =
        Job { client, framework, task, attempts: 0, launched: None, interruption, told: None };
    tokio::select! {
        ended = job.complete() => ended,
        () = impatience => Ok(job.interrupted().unwrap_or(ExitCode::FAILURE)),
    }
}

/// Passes on the first signal, and resolves at the second.
fn relay_signals(interruption: Interruption) -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        for _ in 0..2 {
            interruption.send_replace(Some(tokio::select! {
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = terminate.recv() => SignalKind::terminate(),
            }));
        }
    })
}

struct Job {
    client: Client,
    framework: v1::FrameworkInfo,
    task: v1::TaskInfo,
    attempts: u32,
    launched: Option<Launched>,
    interruption: Interruption,
    /// The last reason given for waiting.
    told: Option<String>,
}

struct Launched {
    task: v1::TaskId,
    agent: v1::AgentId,
    /// The agent's `HOST:PORT`.
    address: String,
    /// Set once the task is known to have reached its agent.
    follower: Option<Follower>,
    /// Whether the present master has yet to say how the task is.
    is_in_doubt: bool,
    is_unreachable: bool,
}

/// How the job ended.
enum End {
    Task(Box<v1::TaskStatus>),
    /// Interrupted before it had a task.
    Withdrawn,
}

impl Job {
    async fn complete(&mut self) -> anyhow::Result<ExitCode> {
        let (mut calls, mut events) = scheduler::subscribe(&self.client, &self.framework).await?;
        self.framework.id = Some(calls.framework_id().clone());
        let end = loop {
            match self.converse(&calls, &mut events).await {
                Ok(end) => break end,
                Err(error) => note(format_args!("{error}; subscribing again")),
            }
            drop(events);
            let Some(subscription) = self.resubscribe().await? else {
                return self.interrupted().context("interrupted");
            };
            (calls, events) = subscription;
        };
        if let Some(follower) = self.launched.take().and_then(|launched| launched.follower) {
            follower.finish().await;
        }
        let farewell = async {
            if let End::Task(status) = &end {
                let _ = calls.acknowledge(status).await;
            }
            if calls.teardown().await.is_err() {
                scheduler::subscribe(&self.client, &self.framework).await?.0.teardown().await?;
            }
            Ok::<_, Error>(())
        };
        // Failing that, the framework's failover timeout removes it.
        let _ = timeout(FAREWELL_PATIENCE, farewell).await;
        match (self.interrupted(), end) {
            (None, End::Task(status)) => exit_code(&status),
            (code, _) => code.context("interrupted"),
        }
    }

    /// `None` if the user interrupts while there is no task to kill.
    async fn resubscribe(&self) -> anyhow::Result<Option<(Calls, Events)>> {
        while self.launched.is_some() || self.interrupted().is_none() {
            sleep(RETRY_PAUSE).await;
            match scheduler::subscribe(&self.client, &self.framework).await {
                Err(error) if error.is_transient() => {}
                result => return result.map(Some).context("the task's fate is unknown"),
            }
        }
        Ok(None)
    }

    /// Follows one subscription. An error means that it is lost.
    async fn converse(&mut self, calls: &Calls, events: &mut Events) -> Result<End, Error> {
        let mut interruption = self.interruption.subscribe();
        let mut reviews = interval_at(Instant::now() + REVIEW_INTERVAL, REVIEW_INTERVAL);
        reviews.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        if let Some(launched) = &mut self.launched {
            launched.is_in_doubt = true;
            calls.suppress().await?;
            self.review(calls).await?;
        }
        loop {
            if self.launched.is_none() && self.interrupted().is_some() {
                return Ok(End::Withdrawn);
            }
            tokio::select! {
                event = events.next() => {
                    if let Some(end) = self.handle(calls, event?).await? {
                        return Ok(end);
                    }
                }
                _ = reviews.tick() => self.review(calls).await?,
                _ = interruption.changed() => {
                    if self.launched.is_some() && *interruption.borrow() != Some(SignalKind::pipe()) {
                        note("killing the task; interrupt again to leave without waiting");
                    }
                    self.review(calls).await?;
                }
            }
        }
    }

    /// Neither a kill nor a question is sure to be answered, so both are repeated.
    async fn review(&mut self, calls: &Calls) -> Result<(), Error> {
        match (&self.launched, self.interrupted()) {
            (Some(launched), Some(_)) => calls.kill(&launched.task, None).await?,
            (None, None) => {
                let reason = waiting::reason(&self.client, calls.framework_id(), &self.task).await;
                if let Some(reason) = reason.filter(|reason| self.told.as_ref() != Some(reason)) {
                    note(format_args!("waiting: {reason}"));
                    self.told = Some(reason);
                }
            }
            _ => {}
        }
        match self.launched.as_ref().filter(|launched| launched.is_in_doubt) {
            Some(Launched { task, agent, .. }) => {
                calls.reconcile([(task.clone(), agent.clone())]).await
            }
            None => Ok(()),
        }
    }

    async fn handle(&mut self, calls: &Calls, event: Event) -> Result<Option<End>, Error> {
        for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
            match offer.carve(&self.task.resources).filter(|_| self.launched.is_none()) {
                Some(resources) => self.launch(calls, offer, resources).await?,
                None => calls.decline(&offer.id, REFUSAL).await?,
            }
        }
        match event.update {
            Some(update) => self.handle_status(calls, update.status).await,
            None => Ok(None),
        }
    }

    async fn launch(
        &mut self,
        calls: &Calls,
        offer: &v1::Offer,
        resources: Vec<v1::Resource>,
    ) -> Result<(), Error> {
        self.attempts += 1;
        let (task, agent) =
            (v1::TaskId::from(format!("run-{}", self.attempts)), offer.agent_id.clone());
        let info = v1::TaskInfo {
            task_id: task.clone(),
            agent_id: agent.clone(),
            resources,
            ..self.task.clone()
        };
        let port = offer.url.as_ref().map_or(5051, |url| url.address.port);
        let address = match &offer.hostname {
            ipv6 if ipv6.contains(':') => format!("[{ipv6}]:{port}"),
            host => format!("{host}:{port}"),
        };
        // Set first: a call that fails may yet have reached the master.
        self.launched = Some(Launched {
            task,
            agent,
            address,
            follower: None,
            is_in_doubt: false,
            is_unreachable: false,
        });
        calls.launch(&offer.id, vec![info], REFUSAL).await?;
        calls.suppress().await
    }

    async fn handle_status(
        &mut self,
        calls: &Calls,
        status: v1::TaskStatus,
    ) -> Result<Option<End>, Error> {
        let Some(launched) = self.launched.as_mut().filter(|it| it.task == status.task_id) else {
            return calls.acknowledge(&status).await.map(|()| None);
        };
        let from_master = status.source() == Source::Master;
        // A master that has restarted since says what became of an unreachable task only if asked.
        let is_unreachable = status.state() == TaskState::TaskUnreachable;
        if is_unreachable && !launched.is_unreachable {
            note("the agent is unreachable; waiting for its return");
        }
        (launched.is_in_doubt, launched.is_unreachable) = (is_unreachable, is_unreachable);
        if !from_master && launched.follower.is_none() {
            let (framework, task) = (calls.framework_id(), &launched.task);
            let sandbox = format!("/frameworks/{framework}/executors/{task}/runs/latest");
            let (client, address) = (self.client.clone(), launched.address.clone());
            launched.follower =
                Some(Follower::start(client, address, sandbox, self.interruption.clone()));
        }
        // An agent holds a task until its updates are acknowledged. None of this one's was, so if
        // the agent does not know it, it never started.
        let never_started = matches!(status.state(), TaskState::TaskDropped | TaskState::TaskGone)
            && matches!(status.reason(), Reason::Reconciliation | Reason::InvalidOffers)
            && launched.follower.is_none();
        match status.state() {
            _ if never_started && self.attempts < MAX_ATTEMPTS => {
                self.launched = None;
                calls.revive().await?;
            }
            TaskState::TaskUnreachable => {}
            // The agent's own update follows, with the exit status.
            TaskState::TaskFinished | TaskState::TaskFailed | TaskState::TaskKilled
                if from_master =>
            {
                launched.is_in_doubt = true;
            }
            state if state.is_terminal() || state == TaskState::TaskUnknown => {
                return Ok(Some(End::Task(Box::new(status))));
            }
            _ => calls.acknowledge(&status).await?,
        }
        Ok(None)
    }

    fn interrupted(&self) -> Option<ExitCode> {
        self.interruption.borrow().map(|kind| (SIGNALLED + kind.as_raw_value() as u8).into())
    }
}

fn exit_code(status: &v1::TaskStatus) -> anyhow::Result<ExitCode> {
    let number = |key: &str| {
        let label = status.labels.as_ref()?.labels.iter().find(|label| label.key == key)?;
        label.value().parse::<u8>().ok()
    };
    let cause = match status.reason() {
        Reason::MaxCompletionTimeReached => "it was killed on reaching its --timeout",
        _ => status.message(),
    };
    let ending = format!("the task ended as {}: {cause}", status.state().as_str_name());
    match (number(EXIT_CODE_LABEL), number(SIGNAL_LABEL)) {
        (Some(code), _) if status.state() != TaskState::TaskKilled => Ok(code.into()),
        (_, Some(signal)) => {
            note(ending);
            Ok(SIGNALLED.saturating_add(signal).into())
        }
        _ => Err(anyhow!(ending)),
    }
}
