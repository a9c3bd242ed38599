//! A checkpointing framework that launches short tasks without end, and outlasts every master.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use proffer_client::scheduler::{self, Calls};
use proffer_client::{Client, Error};
use proffer_mesos::scalar;
use proffer_mesos::scheduler::Call;
use proffer_mesos::v1::{self, TaskState, TaskStatus};
use tokio::runtime::Runtime;

/// The first task to start, which must run through every crash.
pub const STEADY: &str = "steady";

#[derive(Clone, Default)]
pub struct Framework(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    /// Each task adds its id to this file as it starts.
    starts: PathBuf,
    unended: BTreeMap<String, v1::AgentId>,
    ends: BTreeMap<String, TaskStatus>,
    is_done: bool,
}

impl Framework {
    pub fn start(runtime: &Runtime, client: Client, starts: &Path) -> Self {
        let framework = Framework::default();
        framework.book().starts = starts.into();
        let running = framework.clone();
        let mut info = v1::FrameworkInfo {
            name: "churn".into(),
            checkpoint: Some(true),
            failover_timeout: Some(3600.0),
            ..Default::default()
        };
        runtime.spawn(async move {
            loop {
                let _ = running.converse(&client, &mut info).await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        framework
    }

    pub fn stop_launching(&self) {
        self.book().is_done = true;
    }

    pub fn unended(&self) -> Vec<String> {
        self.book().unended.keys().cloned().collect()
    }

    pub fn ends(&self) -> BTreeMap<String, TaskStatus> {
        self.book().ends.clone()
    }

    pub fn count(&self, state: TaskState) -> usize {
        self.book().ends.values().filter(|end| end.state() == state).count()
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap()
    }

    async fn converse(&self, client: &Client, info: &mut v1::FrameworkInfo) -> Result<(), Error> {
        let (calls, mut events) = scheduler::subscribe(client, info.clone()).await?;
        info.id = Some(calls.framework_id().clone());
        let mut reconciliations = tokio::time::interval(Duration::from_secs(1));
        loop {
            let event = tokio::select! {
                event = events.next() => event?,
                _ = reconciliations.tick() => {
                    let tasks = self.book().unended.clone().into_iter();
                    let tasks = tasks.map(|(task, agent)| (task.into(), Some(agent)));
                    calls.send(Call::reconcile(tasks)).await?;
                    continue;
                }
            };
            for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
                self.answer(&calls, offer).await?;
            }
            if let Some(update) = event.update {
                self.book().record(&update.status);
                calls.acknowledge(&update.status).await?;
            }
        }
    }

    async fn answer(&self, calls: &Calls, offer: &v1::Offer) -> Result<(), Error> {
        let task = self.book().next_task(offer);
        calls.send(Call::launch(&offer.id, Vec::from_iter(task), Duration::ZERO)).await
    }
}

impl Book {
    fn next_task(&mut self, offer: &v1::Offer) -> Option<v1::TaskInfo> {
        let resources =
            offer.carve(&[scalar("cpus", 0.5), scalar("mem", 64.0)]).filter(|_| !self.is_done)?;
        let number = self.unended.len() + self.ends.len();
        let (name, seconds) = match number {
            0 => (STEADY.to_owned(), 86_400.0),
            _ => (format!("task-{number}"), (number % 10) as f64 / 10.0),
        };
        self.unended.insert(name.clone(), offer.agent_id.clone());
        let value = Some(format!("echo {name} >>{:?}; sleep {seconds}", self.starts));
        Some(v1::TaskInfo {
            task_id: name.clone().into(),
            name,
            agent_id: offer.agent_id.clone(),
            resources,
            command: Some(v1::CommandInfo { value, ..Default::default() }),
            ..Default::default()
        })
    }

    fn record(&mut self, status: &TaskStatus) {
        let task = &status.task_id.value;
        if status.state().is_terminal() && self.unended.remove(task).is_some() {
            self.ends.insert(task.clone(), status.clone());
        }
    }
}
