//! The job of MESOS-1688: its executor holds all of an agent's memory, and its tasks need only cpus.

use std::time::Duration;

use anyhow::{Context, ensure};
use proffer_client::Client;
use proffer_client::scheduler::{self, Calls, Events};
use proffer_mesos::scalar;
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::{self, TaskState};

use crate::output;

pub const NAME: &str = "demo-job";
pub const TASKS: u32 = 4;

const REFUSAL: Duration = Duration::from_millis(100);

pub struct Job {
    calls: Calls,
    events: Events,
    executor: v1::ExecutorInfo,
    launched: u32,
    finished: u32,
}

impl Job {
    pub async fn subscribe(client: &Client) -> anyhow::Result<Self> {
        let program = std::env::current_exe()?.into_os_string().into_string().ok();
        let command = v1::CommandInfo {
            shell: Some(false),
            value: Some(program.context("this program's path is not UTF-8")?),
            arguments: ["proffer", "demo", "--executor"].map(Into::into).into(),
            ..Default::default()
        };
        let executor = v1::ExecutorInfo {
            executor_id: "memory-holder".into(),
            command: Some(command),
            resources: vec![scalar("cpus", 0.1), scalar("mem", 1024.0)],
            ..Default::default()
        };
        let framework = v1::FrameworkInfo { name: NAME.into(), ..Default::default() };
        let (calls, events) = scheduler::subscribe(client, framework).await?;
        Ok(Job { calls, events, executor, launched: 0, finished: 0 })
    }

    /// Takes whatever offers come until one more task has finished.
    pub async fn finish_a_task(&mut self) -> anyhow::Result<()> {
        loop {
            let event = self.events.next().await?;
            for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
                self.answer(offer).await?;
            }
            let Some(status) = event.update.map(|update| update.status) else { continue };
            self.calls.acknowledge(&status).await?;
            if status.state().is_terminal() {
                let is_finished = status.state() == TaskState::TaskFinished;
                ensure!(is_finished, "a task failed: {}", status.message());
                self.finished += 1;
                output::print(format!("  task {} of {TASKS} finished", self.finished));
                return Ok(());
            }
        }
    }

    pub async fn leave(self) -> anyhow::Result<()> {
        Ok(self.calls.send(Call::of_type(call::Type::Teardown)).await?)
    }

    async fn answer(&mut self, offer: &v1::Offer) -> anyhow::Result<()> {
        let Some(resources) = offer.carve(&[scalar("cpus", 1.0)]).filter(|_| self.launched < TASKS)
        else {
            return Ok(self.calls.send(Call::decline([offer.id.clone()], REFUSAL)).await?);
        };
        self.launched += 1;
        let name = format!("task-{}", self.launched);
        let task = v1::TaskInfo {
            task_id: name.clone().into(),
            name,
            agent_id: offer.agent_id.clone(),
            executor: Some(self.executor.clone()),
            resources,
            ..Default::default()
        };
        Ok(self.calls.send(Call::launch(&offer.id, vec![task], REFUSAL)).await?)
    }
}
