//! `proffer task`, `kill` and `teardown`.

use std::time::{Duration, Instant};

use anyhow::bail;
use proffer_client::{Client, Method, segment};
use proffer_mesos::duration;
use proffer_server::cluster_documents::Done;
use proffer_server::task_documents::{Kill, TaskDetails, TaskStatus};

use super::listing::{amounts, state};
use crate::policy::remote::{Edit, Query};
use crate::policy::status::field;
use crate::{complete, output};

/// How long a kill waits beyond any grace period that it gives.
const KILL_PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The task that a command is about.
#[derive(clap::Args)]
#[group(id = "which")]
pub struct Which {
    /// A task's id or name, or the start of either
    #[arg(add = complete::tasks())]
    task: String,
    /// Its framework, if several have such a task
    #[arg(long, add = complete::frameworks())]
    framework: Option<String>,
}

impl Which {
    pub async fn find(&self, client: &Client) -> anyhow::Result<TaskDetails> {
        let path = format!("/proffer/v1/cluster/tasks/{}", segment(&self.task));
        Ok(client
            .json(Method::GET, &path, |it| it.query(&[("framework", &self.framework)]))
            .await?)
    }

    /// Once it is found, no later task of the same name can take its place.
    pub fn exactly(task: &TaskDetails) -> Self {
        Self { task: task.row.id.clone(), framework: Some(task.row.framework_id.clone()) }
    }
}

#[derive(clap::Args)]
pub struct ShowArgs {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    query: Query,
}

pub async fn show(ShowArgs { which, query }: ShowArgs) -> anyhow::Result<()> {
    query.show(&which.find(&query.connect.client()?).await?, |task| {
        let TaskDetails { row, user, executor_id, labels, command, statuses, .. } = task;
        field("task", format!("{} ({})", row.name, row.id));
        field("state", state(&row.state));
        field("framework", format!("{} ({})", row.framework, row.framework_id));
        field("role", &row.role);
        field("agent", format!("{} ({})", row.agent.as_deref().unwrap_or("gone"), row.agent_id));
        field("user", if user.is_empty() { "the agent's" } else { user });
        field("resources", amounts(&row.resources));
        executor_id.iter().for_each(|id| field("executor", id));
        labels.iter().for_each(|label| field("label", label));
        command.iter().for_each(|command| field("command", command));
        output::line("");
        let row = |status: &TaskStatus| {
            let TaskStatus { at, reason, message, .. } = status.clone();
            let reason = reason.unwrap_or_default().trim_start_matches("REASON_").to_lowercase();
            [
                at.map(output::moment).unwrap_or_default(),
                state(&status.state),
                reason,
                message.unwrap_or_default(),
            ]
        };
        output::table(&["TIME", "STATE", "REASON", "MESSAGE"], statuses.iter().map(row));
    })
}

#[derive(clap::Args)]
pub struct KillArgs {
    #[command(flatten)]
    which: Which,
    /// The time from SIGTERM to SIGKILL [default: the task's own, or 3s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    grace: Option<Duration>,
    /// Do not wait for its end
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    edit: Edit,
}

pub async fn kill(KillArgs { which, grace, detach, edit }: KillArgs) -> anyhow::Result<()> {
    let client = edit.client()?;
    let which = Which::exactly(&which.find(&client).await?);
    let kill = Kill {
        framework: which.framework.clone(),
        grace_seconds: grace.map(|it| it.as_secs_f64()),
    };
    let _: Done = client
        .post(&format!("/proffer/v1/cluster/tasks/{}/kill", segment(&which.task)), &kill)
        .await?;
    let (began, mut task) = (Instant::now(), which.find(&client).await?);
    while !task.has_ended && !detach {
        if began.elapsed() > KILL_PATIENCE + grace.unwrap_or_default() {
            bail!(
                "{} has been told to end, and is still {}: its agent may be away, or its executor slow",
                task.row.id,
                state(&task.row.state)
            );
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        task = which.find(&client).await?;
    }
    edit.query.show(&task, |TaskDetails { row, has_ended, .. }| {
        let outcome = if *has_ended {
            format!("has ended as {}", state(&row.state))
        } else {
            "is being killed".into()
        };
        output::line(format!("{} ({}) {outcome}.", row.name, row.id));
    })
}

#[derive(clap::Args)]
pub struct TeardownArgs {
    /// A framework's id or name, or the start of either
    #[arg(add = complete::frameworks())]
    framework: String,
    #[command(flatten)]
    edit: Edit,
}

pub async fn teardown(TeardownArgs { framework, edit }: TeardownArgs) -> anyhow::Result<()> {
    edit.post(&format!("frameworks/{}/teardown", segment(&framework)), &serde_json::json!({})).await
}
