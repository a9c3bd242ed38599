//! The commands that change an agent: its state, its reservations and its volumes.

use std::time::Duration;

use proffer_client::segment;
use proffer_mesos::duration;
use proffer_server::cluster_documents::{
    AgentState, CreateVolume, DestroyVolume, DrainAgent, Reserve, SetAgentState,
};

use super::listing::{self, Search};
use crate::complete;
use crate::policy::remote::Edit;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Stop offering an agent, while its tasks run on
    Deactivate(Agent),
    /// Offer it again
    Activate(Agent),
    /// Give an agent up for good. Its tasks end, and its id is never admitted again
    Remove(Agent),
}

#[derive(clap::Args)]
#[group(id = "one")]
struct Agent {
    /// An agent's id or host name
    #[arg(add = complete::agents())]
    agent: String,
    #[command(flatten)]
    edit: Edit,
}

impl Agent {
    async fn post(&self, what: &str, body: &impl serde::Serialize) -> anyhow::Result<()> {
        self.edit.post(&format!("agents/{}/{what}", segment(&self.agent)), body).await
    }
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let (agent, state) = match self.change {
            None => return listing::agents(self.search).await,
            Some(Change::Deactivate(agent)) => (agent, AgentState::Deactivated),
            Some(Change::Activate(agent)) => (agent, AgentState::Active),
            Some(Change::Remove(agent)) => (agent, AgentState::Gone),
        };
        agent.post("state", &SetAgentState { state }).await
    }
}

#[derive(clap::Args)]
pub struct DrainArgs {
    #[command(flatten)]
    agent: Agent,
    /// Ask its frameworks to leave, and kill only what still runs by then [default: kill every task now]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    deadline: Option<Duration>,
    /// Spare the tasks that are left, and offer the agent again
    #[arg(long, conflicts_with = "deadline")]
    cancel: bool,
}

pub async fn drain(DrainArgs { agent, deadline, cancel }: DrainArgs) -> anyhow::Result<()> {
    match cancel {
        true => agent.post("state", &SetAgentState { state: AgentState::Active }).await,
        false => {
            agent
                .post(
                    "drain",
                    &DrainAgent { deadline_seconds: deadline.map(|it| it.as_secs_f64()) },
                )
                .await
        }
    }
}

#[derive(clap::Args)]
pub struct ReserveArgs {
    #[command(flatten)]
    agent: Agent,
    /// For whom
    #[arg(add = complete::roles())]
    role: String,
    /// As in cpus:2,mem:4G
    resources: String,
}

#[derive(clap::Args)]
pub struct UnreserveArgs {
    #[command(flatten)]
    agent: Agent,
    /// Whose
    #[arg(add = complete::roles())]
    role: String,
    /// As in cpus:2,mem:4G [default: all that is in no volume]
    resources: Option<String>,
}

pub async fn reserve(ReserveArgs { agent, role, resources }: ReserveArgs) -> anyhow::Result<()> {
    agent.post("reserve", &Reserve { role, resources: Some(resources) }).await
}

pub async fn unreserve(
    UnreserveArgs { agent, role, resources }: UnreserveArgs,
) -> anyhow::Result<()> {
    agent.post("unreserve", &Reserve { role, resources }).await
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct VolumesArgs {
    #[command(subcommand)]
    change: Option<VolumeChange>,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Subcommand)]
enum VolumeChange {
    /// Make a volume of disk that is reserved for a role
    Create {
        /// What to call it
        id: String,
        /// The agent's id or host name
        #[arg(long, add = complete::agents())]
        agent: String,
        /// For whom
        #[arg(long, add = complete::roles())]
        role: String,
        /// In MB, or as in 4G
        #[arg(long)]
        size: String,
        /// Where it appears in a sandbox [default: its id]
        #[arg(long)]
        path: Option<String>,
        /// Let several tasks use it at once
        #[arg(long)]
        shared: bool,
        #[command(flatten)]
        edit: Edit,
    },
    /// Destroy a volume and its data. Its disk stays reserved
    Destroy {
        /// Its whole id
        #[arg(add = complete::volumes())]
        id: String,
        /// Its agent, if several have such a volume
        #[arg(long, add = complete::agents())]
        agent: Option<String>,
        /// Its role, if several do
        #[arg(long, add = complete::roles())]
        role: Option<String>,
        #[command(flatten)]
        edit: Edit,
    },
}

impl VolumesArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.change {
            None => listing::volumes(self.search).await,
            Some(VolumeChange::Create { id, agent, role, size, path, shared, edit }) => {
                let path = path.unwrap_or(id.clone());
                Agent { agent, edit }
                    .post("volumes", &CreateVolume { id, role, size, path, shared })
                    .await
            }
            Some(VolumeChange::Destroy { id, agent, role, edit }) => {
                edit.post(
                    &format!("volumes/{}/destroy", segment(&id)),
                    &DestroyVolume { agent, role },
                )
                .await
            }
        }
    }
}
