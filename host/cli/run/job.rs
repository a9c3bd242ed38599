//! Seeing one task through: from an offer to its end, across any number of masters.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use proffer_agent::{EXIT_CODE_LABEL, SIGNAL_LABEL};
use proffer_client::Client;
use proffer_client::driver::{Acknowledgements, SchedulerDriver, SchedulerEvent};
use proffer_mesos::scheduler::Call;
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval_at};

use super::follower::Follower;
use super::{note, waiting};

/// How often to look into a task that is waiting for an offer, or whose state is in doubt.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

const REFUSAL: Duration = Duration::from_secs(1);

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
    let (driver, (sender, events)) = (SchedulerDriver::default(), mpsc::unbounded_channel());
    driver.start(client.clone(), framework.into(), Acknowledgements::Explicit, move |_, event| {
        sender.send(event).map_err(|error| error.to_string())
    });
    let mut job = Job {
        client,
        driver,
        framework: None,
        task,
        attempts: 0,
        launched: None,
        interruption,
        told: None,
    };
    tokio::select! {
        ended = job.complete(events) => ended,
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
    driver: SchedulerDriver,
    /// Set once a master has given it.
    framework: Option<v1::FrameworkId>,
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
    /// Whether the master has yet to say what has become of the task.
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
    async fn complete(
        &mut self,
        events: mpsc::UnboundedReceiver<SchedulerEvent>,
    ) -> anyhow::Result<ExitCode> {
        let end = self.follow(events).await?;
        if let Some(follower) = self.launched.take().and_then(|launched| launched.follower) {
            follower.finish().await;
        }
        if let End::Task(status) = &end {
            self.driver.acknowledge(status);
        }
        let driver = self.driver.clone();
        tokio::task::spawn_blocking(move || driver.stop(false)).await?;
        match (self.interrupted(), end) {
            (None, End::Task(status)) => exit_code(&status),
            (code, _) => code.context("interrupted"),
        }
    }

    async fn follow(
        &mut self,
        mut events: mpsc::UnboundedReceiver<SchedulerEvent>,
    ) -> anyhow::Result<End> {
        let mut interruption = self.interruption.subscribe();
        let mut reviews = interval_at(Instant::now() + REVIEW_INTERVAL, REVIEW_INTERVAL);
        reviews.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            if self.launched.is_none() && self.interrupted().is_some() {
                return Ok(End::Withdrawn);
            }
            tokio::select! {
                event = events.recv() => {
                    if let Some(end) = self.handle(event.context("cannot start a thread")?)? {
                        return Ok(end);
                    }
                }
                _ = reviews.tick() => self.review().await,
                _ = interruption.changed() => {
                    if self.launched.is_some() && *interruption.borrow() != Some(SignalKind::pipe()) {
                        note("killing the task; interrupt again to leave without waiting");
                    }
                    self.review().await;
                }
            }
        }
    }

    /// Neither a kill nor a question is sure to be answered, so both are repeated.
    async fn review(&mut self) {
        match (&self.launched, self.interrupted(), &self.framework) {
            (Some(launched), Some(_), _) => _ = self.driver.send(Call::kill(launched.task.clone())),
            (None, None, Some(framework)) => {
                let reason = waiting::reason(&self.client, framework, &self.task).await;
                if let Some(reason) = reason.filter(|reason| self.told.as_ref() != Some(reason)) {
                    note(format_args!("waiting: {reason}"));
                    self.told = Some(reason);
                }
            }
            _ => {}
        }
        if let Some(Launched { task, agent, is_in_doubt: true, .. }) = &self.launched {
            self.driver.send(Call::reconcile([(task.clone(), Some(agent.clone()))]));
        }
    }

    fn handle(&mut self, event: SchedulerEvent) -> anyhow::Result<Option<End>> {
        match event {
            SchedulerEvent::Registered(id, _) => self.framework = Some(id),
            // With no master from the start, the address is more likely wrong than the master away.
            SchedulerEvent::CannotSubscribe(error) if self.framework.is_none() => bail!(error),
            SchedulerEvent::Disconnected(error) => note(format_args!("{error}; subscribing again")),
            SchedulerEvent::CallFailed(message) => note(message),
            SchedulerEvent::Error(message) if self.launched.is_none() => bail!(message),
            SchedulerEvent::Error(message) => bail!("the task's fate is unknown: {message}"),
            SchedulerEvent::Update(status) => return Ok(self.handle_status(status)),
            SchedulerEvent::Offers(offers) => {
                for offer in offers {
                    match offer.carve(&self.task.resources).filter(|_| self.launched.is_none()) {
                        Some(resources) => self.launch(&offer, resources),
                        None => _ = self.driver.send(Call::decline([offer.id], REFUSAL)),
                    }
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn launch(&mut self, offer: &v1::Offer, resources: Vec<v1::Resource>) {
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
        self.launched = Some(Launched {
            task,
            agent,
            address,
            follower: None,
            is_in_doubt: false,
            is_unreachable: false,
        });
        self.driver.send(Call::launch(&offer.id, vec![info], REFUSAL));
        self.driver.send(Call::suppress(Vec::new()));
    }

    fn handle_status(&mut self, status: Box<v1::TaskStatus>) -> Option<End> {
        let Some(launched) = self.launched.as_mut().filter(|it| it.task == status.task_id) else {
            self.driver.acknowledge(&status);
            return None;
        };
        let from_master = status.source() == Source::Master;
        // A master that has restarted since says what became of an unreachable task only if asked.
        let is_unreachable = status.state() == TaskState::TaskUnreachable;
        if is_unreachable && !launched.is_unreachable {
            note("the agent is unreachable; waiting for its return");
        }
        (launched.is_in_doubt, launched.is_unreachable) = (is_unreachable, is_unreachable);
        if !from_master && launched.follower.is_none() {
            let (framework, task) = (self.framework.as_ref()?, &launched.task);
            let sandbox = format!("/frameworks/{framework}/executors/{task}/runs/latest");
            let (client, address) = (self.client.clone(), launched.address.clone());
            launched.follower =
                Some(Follower::start(client, address, sandbox, self.interruption.clone()));
        }
        // An agent holds a task until its updates are acknowledged. None of this one's was, so if
        // the agent does not know it, it never started.
        let never_started = matches!(status.state(), TaskState::TaskDropped | TaskState::TaskGone)
            && matches!(
                status.reason(),
                Reason::Reconciliation | Reason::InvalidOffers | Reason::MasterDisconnected
            )
            && launched.follower.is_none();
        match status.state() {
            _ if never_started && self.attempts < MAX_ATTEMPTS => {
                self.launched = None;
                self.driver.send(Call::revive(Vec::new()));
            }
            TaskState::TaskUnreachable => {}
            // The agent's own update follows, with the exit status.
            TaskState::TaskFinished | TaskState::TaskFailed | TaskState::TaskKilled
                if from_master =>
            {
                launched.is_in_doubt = true;
            }
            state if state.is_terminal() || state == TaskState::TaskUnknown => {
                return Some(End::Task(status));
            }
            _ => _ = self.driver.acknowledge(&status),
        }
        None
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
