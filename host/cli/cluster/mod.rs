//! The commands that look at a running cluster, and change it.

mod agents;
mod file;
mod label;
mod listing;
mod logs;
mod roles;
mod tasks;

use listing::Search;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List agents; or deactivate, activate or remove one
    Agents(agents::Args),
    /// List frameworks
    Frameworks(listing::FrameworksArgs),
    /// List tasks
    Tasks(listing::TasksArgs),
    /// List roles, with their weights, quota and use
    Roles(Search),
    /// Show a task: its command, and each of its statuses
    Task(tasks::ShowArgs),
    /// Print a task's output, or any file of its sandbox
    Logs(logs::Args),
    /// List the files in a task's sandbox
    Files(logs::FilesArgs),
    /// Kill a task, and wait for its end
    Kill(tasks::KillArgs),
    /// Remove a framework, and kill its tasks
    Teardown(tasks::TeardownArgs),
    /// Guarantee resources to a role, or limit it
    #[command(subcommand)]
    Quota(roles::Quota),
    /// Give a role a larger or a smaller share
    #[command(subcommand)]
    Weight(roles::Weight),
    /// Set or remove attributes of an agent, while its tasks run on
    Label(label::Args),
    /// Empty an agent, and offer it no more until --cancel
    Drain(agents::DrainArgs),
    /// Keep resources of an agent for a role
    Reserve(agents::ReserveArgs),
    /// Give reserved resources back
    Unreserve(agents::UnreserveArgs),
    /// List reservations
    Reservations(Search),
    /// List persistent volumes; or create or destroy one
    #[command(alias = "volume")]
    Volumes(agents::VolumesArgs),
    /// Print the chain, tables, weights, quota and attributes as a file
    Export(file::ExportArgs),
    /// Make the cluster as such a file says, wholly or not at all
    Apply(file::ApplyArgs),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Agents(args) => args.run().await,
            Self::Frameworks(args) => listing::frameworks(args).await,
            Self::Tasks(args) => listing::tasks(args).await,
            Self::Roles(search) => listing::roles(search, |_| true).await,
            Self::Task(args) => tasks::show(args).await,
            Self::Logs(args) => logs::print(args).await,
            Self::Files(args) => logs::list(args).await,
            Self::Kill(args) => tasks::kill(args).await,
            Self::Teardown(args) => tasks::teardown(args).await,
            Self::Quota(command) => command.run().await,
            Self::Weight(command) => command.run().await,
            Self::Label(args) => label::run(args).await,
            Self::Drain(args) => agents::drain(args).await,
            Self::Reserve(args) => agents::reserve(args).await,
            Self::Unreserve(args) => agents::unreserve(args).await,
            Self::Reservations(search) => listing::reservations(search).await,
            Self::Volumes(args) => args.run().await,
            Self::Export(args) => file::export(args).await,
            Self::Apply(args) => file::apply(args).await,
        }
    }
}
