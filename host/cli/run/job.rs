//! Seeing each copy of a task through: from an offer to its end, across any number of masters.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use proffer_agent::{EXIT_CODE_LABEL, SIGNAL_LABEL};
use proffer_client::Client;
use proffer_client::driver::{Acknowledgements, SchedulerDriver, SchedulerEvent};
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{self, TaskState};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval_at};

use super::follower::Follower;
use super::{note, waiting};
use crate::output;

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
    terms: call::Subscribe,
    task: v1::TaskInfo,
    count: usize,
    detaches: bool,
) -> anyhow::Result<ExitCode> {
    let interruption = Interruption::new(None);
    let impatience = relay_signals(interruption.clone())?;
    let (driver, (sender, events)) = (SchedulerDriver::default(), mpsc::unbounded_channel());
    driver.start(client.clone(), terms, Acknowledgements::Explicit, move |_, event| {
        sender.send(event).map_err(|error| error.to_string())
    });
    let mut job = Job {
        client,
        driver,
        framework: None,
        task,
        id_prefix: format!("{:.8}", uuid::Uuid::new_v4().to_string()),
        launches: 0,
        copies: std::iter::repeat_with(Replica::default).take(count).collect(),
        detaches,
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
    /// It tells these tasks from those of any other run, so that an id alone names one.
    id_prefix: String,
    launches: u32,
    copies: Vec<Replica>,
    /// Whether the tasks are left to run once all have started.
    detaches: bool,
    interruption: Interruption,
    /// The last reason given for waiting.
    told: Option<String>,
}

/// One copy of the task.
#[derive(Default)]
struct Replica {
    attempts: u32,
    /// Until it has ended.
    launched: Option<Launched>,
    end: Option<Box<v1::TaskStatus>>,
}

impl Replica {
    fn is_waiting(&self) -> bool {
        self.launched.is_none() && self.end.is_none()
    }
}

struct Launched {
    task: v1::TaskId,
    agent: v1::AgentId,
    /// Whether the task is known to have reached its agent.
    has_arrived: bool,
    is_running: bool,
    follower: Option<Follower>,
    /// Whether the master has yet to say what has become of the task.
    is_in_doubt: bool,
    is_unreachable: bool,
}

impl Job {
    async fn complete(
        &mut self,
        events: mpsc::UnboundedReceiver<SchedulerEvent>,
    ) -> anyhow::Result<ExitCode> {
        self.follow(events).await?;
        let (driver, stays) = (self.driver.clone(), self.launched().next().is_some());
        tokio::task::spawn_blocking(move || driver.stop(stays)).await?;
        if let Some(code) = self.interrupted() {
            return Ok(code);
        } else if let Some(framework) = self.framework.as_ref().filter(|_| self.detaches) {
            output::line(&framework.value);
        }
        for status in self.copies.iter().filter_map(|copy| copy.end.as_ref()) {
            match exit_code(status)? {
                ExitCode::SUCCESS => {}
                failure => return Ok(failure),
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn launched(&self) -> impl Iterator<Item = &Launched> {
        self.copies.iter().filter_map(|copy| copy.launched.as_ref())
    }

    fn wants_offers(&self) -> bool {
        self.interrupted().is_none() && self.copies.iter().any(Replica::is_waiting)
    }

    fn is_over(&self) -> bool {
        let may_leave = self.detaches && self.interrupted().is_none();
        !self.wants_offers() && self.launched().all(|task| may_leave && task.is_running)
    }

    async fn follow(
        &mut self,
        mut events: mpsc::UnboundedReceiver<SchedulerEvent>,
    ) -> anyhow::Result<()> {
        let mut interruption = self.interruption.subscribe();
        let mut reviews = interval_at(Instant::now() + REVIEW_INTERVAL, REVIEW_INTERVAL);
        reviews.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !self.is_over() {
            tokio::select! {
                event = events.recv() => self.handle(event.context("cannot start a thread")?).await?,
                _ = reviews.tick() => self.review().await,
                _ = interruption.changed() => {
                    if !self.is_over() && *interruption.borrow() != Some(SignalKind::pipe()) {
                        note("killing the task; interrupt again to leave without waiting");
                    }
                    self.review().await;
                }
            }
        }
        Ok(())
    }

    /// Neither a kill nor a question is sure to be answered, so both are repeated.
    async fn review(&mut self) {
        if let Some(framework) = self.framework.as_ref().filter(|_| self.wants_offers()) {
            let reason = waiting::reason(&self.client, framework, &self.task).await;
            if let Some(reason) = reason.filter(|reason| self.told.as_ref() != Some(reason)) {
                note(format_args!("waiting: {reason}"));
                self.told = Some(reason);
            }
        }
        for Launched { task, agent, is_in_doubt, .. } in self.launched() {
            if self.interrupted().is_some() {
                self.driver.send(Call::kill(task.clone()));
            }
            if *is_in_doubt {
                self.driver.send(Call::reconcile([(task.clone(), Some(agent.clone()))]));
            }
        }
    }

    async fn handle(&mut self, event: SchedulerEvent) -> anyhow::Result<()> {
        match event {
            SchedulerEvent::Registered(id, _) => self.framework = Some(id),
            // With no master from the start, the address is more likely wrong than the master away.
            SchedulerEvent::CannotSubscribe(error) if self.framework.is_none() => bail!(error),
            SchedulerEvent::Disconnected(error) => note(format_args!("{error}; subscribing again")),
            SchedulerEvent::CallFailed(message) => note(message),
            SchedulerEvent::Error(message) if self.launched().next().is_none() => bail!(message),
            SchedulerEvent::Error(message) => bail!("the task's fate is unknown: {message}"),
            SchedulerEvent::Update(status) => self.handle_status(status).await,
            SchedulerEvent::Offers(offers) => offers.iter().for_each(|offer| self.answer(offer)),
            _ => {}
        }
        Ok(())
    }

    /// Launches as many of the waiting copies as fit.
    fn answer(&mut self, offer: &v1::Offer) {
        let (may_launch, is_one) = (self.wants_offers(), self.copies.len() == 1);
        let waiting =
            self.copies.iter_mut().enumerate().filter(|it| may_launch && it.1.is_waiting());
        let mut tasks = Vec::new();
        // An offer is sure to hold only one part of a GPU.
        let mut gpus = self.task.resources.iter().filter(|it| it.name == "gpus");
        let is_part = gpus.any(|it| it.scalar.is_some_and(|it| it.value < 1.0));
        let parts =
            offer.carve_each(&self.task.resources).take(if is_part { 1 } else { usize::MAX });
        for ((index, copy), resources) in waiting.zip(parts) {
            (self.launches, copy.attempts) = (self.launches + 1, copy.attempts + 1);
            let (task_id, agent_id) =
                (format!("{}-{}", self.id_prefix, self.launches).into(), offer.agent_id.clone());
            let mut task = v1::TaskInfo { task_id, agent_id, resources, ..self.task.clone() };
            let environment = task.command.iter_mut().flat_map(|it| &mut it.environment);
            environment.for_each(|it| it.variables.insert(0, index_variable(index)));
            if !is_one {
                note(format_args!("copy {index} goes to {}", offer.hostname));
            }
            copy.launched = Some(Launched {
                task: task.task_id.clone(),
                agent: task.agent_id.clone(),
                has_arrived: false,
                is_running: false,
                follower: None,
                is_in_doubt: false,
                is_unreachable: false,
            });
            tasks.push(task);
        }
        if tasks.is_empty() {
            self.driver.send(Call::decline([offer.id.clone()], REFUSAL));
            return;
        }
        self.driver.send(Call::launch(&offer.id, tasks, REFUSAL));
        if !self.wants_offers() {
            self.driver.send(Call::suppress(Vec::new()));
        }
    }

    async fn handle_status(&mut self, status: Box<v1::TaskStatus>) {
        let is_its =
            |it: &&mut Replica| it.launched.as_ref().is_some_and(|it| it.task == status.task_id);
        let Some(Replica { attempts, launched: place, end }) = self.copies.iter_mut().find(is_its)
        else {
            self.driver.acknowledge(&status);
            return;
        };
        let (Some(launched), Some(framework)) = (&mut *place, &self.framework) else { return };
        let from_master = status.source() == Source::Master;
        // A master that has restarted since says what became of an unreachable task only if asked.
        let is_unreachable = status.state() == TaskState::TaskUnreachable;
        if is_unreachable && !launched.is_unreachable {
            note("the agent is unreachable; waiting for its return");
        }
        (launched.is_in_doubt, launched.is_unreachable) = (is_unreachable, is_unreachable);
        if status.healthy == Some(false) && status.state() == TaskState::TaskRunning {
            note(status.message());
        }
        launched.has_arrived |= !from_master;
        launched.is_running |= !from_master && status.state() == TaskState::TaskRunning;
        if launched.has_arrived && launched.follower.is_none() && !self.detaches {
            let interruption = self.interruption.clone();
            launched.follower =
                Some(Follower::start(&self.client, framework, &launched.task, interruption));
        }
        // An agent holds a task until its updates are acknowledged. None of this one's was, so if
        // the agent does not know it, it never started.
        let never_started = matches!(status.state(), TaskState::TaskDropped | TaskState::TaskGone)
            && matches!(
                status.reason(),
                Reason::Reconciliation | Reason::InvalidOffers | Reason::MasterDisconnected
            )
            && !launched.has_arrived;
        match status.state() {
            _ if never_started && *attempts < MAX_ATTEMPTS => {
                *place = None;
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
                if let Some(follower) = place.take().and_then(|launched| launched.follower) {
                    follower.finish().await;
                }
                self.driver.acknowledge(end.insert(status));
            }
            _ => _ = self.driver.acknowledge(&status),
        }
    }

    fn interrupted(&self) -> Option<ExitCode> {
        self.interruption.borrow().map(|kind| (SIGNALLED + kind.as_raw_value() as u8).into())
    }
}

fn index_variable(index: usize) -> v1::environment::Variable {
    let (name, value) = ("PROFFER_TASK_INDEX".into(), Some(index.to_string()));
    v1::environment::Variable { name, value, ..Default::default() }
}

fn exit_code(status: &v1::TaskStatus) -> anyhow::Result<ExitCode> {
    let number = |key: &str| {
        let label = status.labels.as_ref()?.labels.iter().find(|label| label.key == key)?;
        label.value().parse::<u8>().ok()
    };
    let cause = match status.reason() {
        Reason::MaxCompletionTimeReached => "it was killed on reaching its --timeout",
        Reason::ContainerLimitationMemory => &format!("{} with --mem", status.message()),
        _ => status.message(),
    };
    let is_limited = status.reason().as_str_name().starts_with("REASON_CONTAINER_");
    let reason =
        Some(status.reason()).filter(|_| is_limited).map(|it| format!(" ({})", it.as_str_name()));
    let ending = format!(
        "the task ended as {}{}: {cause}",
        status.state().as_str_name(),
        reason.unwrap_or_default()
    );
    match (number(EXIT_CODE_LABEL), number(SIGNAL_LABEL)) {
        (Some(code), _) if status.state() != TaskState::TaskKilled => Ok(code.into()),
        (_, Some(signal)) => {
            note(ending);
            Ok(SIGNALLED.saturating_add(signal).into())
        }
        _ => Err(anyhow!(ending)),
    }
}
