//! `proffer demo`: a job hangs under one policy, and finishes when another takes over.

mod cluster;
mod executor;
mod job;
mod workload;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use proffer_server::documents::{Activate, Status};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use self::cluster::Cluster;
use self::job::{Job, TASKS};
use crate::{connect, explain, output};

/// How long the job must go without an offer to count as hung. Rounds are ten times as frequent.
const STALL: Duration = Duration::from_secs(2);

/// How long the whole story may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Args {
    /// Afterwards, leave the cluster running under a workload until interrupted
    #[arg(long)]
    keep: bool,
    /// The master's port [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Be the job's executor
    #[arg(long, hide = true)]
    executor: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if self.executor {
            return connect::succeed(executor::run());
        }
        connect::block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            let mut cluster = Cluster::new()?;
            let outcome = tokio::select! {
                outcome = self.show(&mut cluster) => outcome.map(|()| ExitCode::SUCCESS),
                _ = interrupt.recv() => Ok(u8::from(!self.keep).into()),
                _ = terminate.recv() => Ok(u8::from(!self.keep).into()),
            };
            cluster.stop().await;
            outcome
        })
    }

    async fn show(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        timeout(PATIENCE, self.tell_story(cluster)).await.context("the demo is stuck")??;
        if !self.keep {
            return Ok(());
        }
        for (resources, rack) in workload::AGENTS {
            cluster.start_agent(resources, rack).await?;
        }
        let address = cluster.address();
        output::print(format!(
            "\nThe cluster now runs on, with {} agents and {} frameworks. Ctrl-C stops it.\n  \
             Dashboard:  http://{address}/\n  \
             Commands:   export PROFFER_MASTER={address}; proffer policy status",
            workload::AGENTS.len() + 1,
            workload::FRAMEWORKS.len(),
        ));
        workload::run(&cluster.client()?).await
    }

    async fn tell_story(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        cluster.start_master(self.port, "cpu-and-mem").await?;
        cluster.start_agent("cpus:2;mem:1024", "a").await?;
        output::print(format!(
            "A master is up at {} under the policy cpu-and-mem.\n\
             Its one agent has 2 cpus and 1024 MB.\n\n\
             A job has {TASKS} tasks of 1 cpu each, and an executor that takes all the memory.",
            cluster.address(),
        ));
        let client = cluster.client()?;
        let mut job = Job::subscribe(&client).await?;
        job.finish_a_task().await?;
        let progress = timeout(STALL, job.finish_a_task()).await.ok().transpose()?;
        ensure!(progress.is_none(), "the job did not hang");
        let report = explain::fetch(&client, job::NAME, 1).await?;
        let agent = report.groups.iter().find_map(|group| group.agents.first());
        let agent = agent.context("the master has lost its agent")?;
        output::print(format!("The job hangs: no offer for {} s.\n", STALL.as_secs()));
        output::print(format!("$ proffer explain {}", job::NAME));
        output::line(format!("  the agent has {} free, but", agent.free));
        output::line(format!("  {}", agent.detail));

        output::print("\n$ proffer policy activate drf");
        let started = Instant::now();
        let request = Activate { policy: "drf".into(), ..Activate::default() };
        let status: Status = client.post("/proffer/v1/policy/activate", &request).await?;
        let took = started.elapsed().as_millis();
        output::line(format!("  {} is active after {took} ms", status.active.name));
        for _ in 1..TASKS {
            job.finish_a_task().await?;
        }
        job.leave().await?;
        output::print("\nThe job is done, and no master, agent or executor was restarted.");
        Ok(())
    }
}
