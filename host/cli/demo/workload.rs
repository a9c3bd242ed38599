//! What keeps the cluster of `demo --keep` busy. The tasks sleep, so the machine stays idle.

use std::time::Duration;

use proffer_client::Client;
use proffer_client::scheduler::{self, Calls};
use proffer_mesos::scheduler::Call;
use proffer_mesos::{scalar, v1};
use tokio::task::JoinSet;
use tokio::time::interval;

/// The resources and the rack of each further agent.
pub const AGENTS: [(&str, &str); 3] =
    [("cpus:4;mem:8192", "a"), ("cpus:8;mem:8192", "b"), ("cpus:4;mem:16384", "b")];

/// Their periods share no factor, so the mix keeps changing.
pub const FRAMEWORKS: [Model; 4] = [
    Model {
        name: "web",
        role: "services",
        cpus: 0.5,
        mem: 512.0,
        period: 7,
        batch: 1,
        seconds: 30,
    },
    Model { name: "builds", role: "ci", cpus: 1.0, mem: 1024.0, period: 5, batch: 2, seconds: 7 },
    Model { name: "etl", role: "batch", cpus: 1.0, mem: 2048.0, period: 47, batch: 20, seconds: 9 },
    Model {
        name: "training",
        role: "batch",
        cpus: 3.0,
        mem: 6144.0,
        period: 31,
        batch: 1,
        seconds: 20,
    },
];

/// A starved framework lets its queue grow no longer than this many batches.
const MAX_BATCHES: u32 = 3;

const REFUSAL: Duration = Duration::from_secs(2);

/// A framework that gets `batch` tasks every `period` seconds, each of about `seconds`.
pub struct Model {
    name: &'static str,
    role: &'static str,
    cpus: f64,
    mem: f64,
    period: u64,
    batch: u32,
    seconds: u32,
}

/// Returns only if the master fails. A framework that an operator tears down stays away.
pub async fn run(client: &Client) -> anyhow::Result<()> {
    let mut frameworks = JoinSet::from_iter(FRAMEWORKS.map(|model| model.play(client.clone())));
    let mut last = Ok(());
    while let Some(ended) = frameworks.join_next().await {
        last = ended?;
    }
    last
}

impl Model {
    async fn play(self, client: Client) -> anyhow::Result<()> {
        let (name, role) = (self.name.into(), Some(self.role.into()));
        let framework = v1::FrameworkInfo { name, role, ..Default::default() };
        let (calls, mut events) = scheduler::subscribe(&client, framework).await?;
        let mut arrivals = interval(Duration::from_secs(self.period));
        let (mut queued, mut launched) = (0, 0);
        loop {
            let event = tokio::select! {
                event = events.next() => event?,
                _ = arrivals.tick() => {
                    queued = (queued + self.batch).min(self.batch * MAX_BATCHES);
                    calls.send(Call::revive(Vec::new())).await?;
                    continue;
                }
            };
            for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
                let taken = self.answer(&calls, offer, queued, launched).await?;
                (queued, launched) = (queued - taken, launched + taken);
            }
            if let Some(update) = event.update {
                calls.acknowledge(&update.status).await?;
            }
        }
    }

    /// Launches as many queued tasks as fit, and says how many that was.
    async fn answer(
        &self,
        calls: &Calls,
        offer: &v1::Offer,
        queued: u32,
        launched: u32,
    ) -> anyhow::Result<u32> {
        let needs = |count| [scalar("cpus", self.cpus * count), scalar("mem", self.mem * count)];
        let Some(count) =
            (1..=queued).rfind(|count| offer.carve(&needs(f64::from(*count))).is_some())
        else {
            calls.send(Call::decline([offer.id.clone()], REFUSAL)).await?;
            return Ok(0);
        };
        let task = |number: u32| {
            let name = format!("{}-{number}", self.name);
            // From half the usual time to half as much again.
            let seconds = self.seconds / 2 + number.wrapping_mul(13) % (self.seconds + 1);
            let value = Some(format!("echo {name} works for {seconds} s; exec sleep {seconds}"));
            v1::TaskInfo {
                task_id: name.clone().into(),
                name,
                agent_id: offer.agent_id.clone(),
                resources: needs(1.0).into(),
                command: Some(v1::CommandInfo { value, ..Default::default() }),
                ..Default::default()
            }
        };
        let tasks = (launched..launched + count).map(task).collect();
        calls.send(Call::launch(&offer.id, tasks, REFUSAL)).await?;
        Ok(count)
    }
}
