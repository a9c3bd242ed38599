//! `proffer policy`: write, try out and operate policies.

mod bench;
mod build;
mod capture;
mod capture_test;
mod check;
pub mod data;
pub mod local;
mod modules;
mod new;
mod registry;
pub mod remote;
mod replay;
pub mod rollout;
pub mod status;
mod test;

use std::process::ExitCode;

use crate::connect::succeed;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a policy the one that decides, from the next round on
    Activate(rollout::ActivateArgs),
    /// Change some settings of the active policy, and keep the rest
    Set(rollout::SetArgs),
    /// Activate the policy that is in shadow, with its settings
    Promote(rollout::Terms),
    /// Return to the policy that was active before this one or at a revision, or end an experiment
    Rollback(rollout::RollbackArgs),
    /// Have a policy plan each round beside the active one, and offer nothing
    Shadow(rollout::ShadowArgs),
    /// Show the active policy, its faults, and any guard or shadow
    Status(remote::Query),
    /// Show every change to the policies and the cluster: who made it, when and why
    History(status::HistoryArgs),
    /// Show the stock policies, and those that the master has stored
    List(remote::Query),
    /// Remove a stored module that is not in use
    Remove(modules::RemoveArgs),
    /// Store a module in an OCI registry
    Push(registry::PushArgs),
    /// Fetch a module from an OCI registry, to a file
    Pull(registry::PullArgs),
    /// Publish tables for policies to read, such as prices
    #[command(subcommand)]
    Data(data::Command),
    /// Save the next full round, or the latest that faulted, to a file
    Capture(capture::Args),
    /// Plan a captured round again, under the policy that was active or under others
    Replay(replay::Args),
    /// Make a crate with a small policy, a unit test and a script
    New(new::Args),
    /// Compile a policy, and print the path of its module
    Build(build::Args),
    /// Check a policy as a master would, and show its settings and what it costs
    Check(check::Args),
    /// Play scripts under a policy, and compare its offers with those that they expect
    Test(test::Args),
    /// Time a full round under a policy, in a made-up cluster
    Bench(bench::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Activate(args) => succeed(rollout::activate(args)),
            Self::Set(args) => succeed(rollout::set(args)),
            Self::Promote(terms) => succeed(rollout::promote(terms)),
            Self::Rollback(args) => succeed(rollout::rollback(args)),
            Self::Push(args) => registry::push(args).map(|()| ExitCode::SUCCESS),
            Self::Pull(args) => registry::pull(args).map(|()| ExitCode::SUCCESS),
            Self::Shadow(args) => succeed(rollout::shadow(args)),
            Self::Status(query) => succeed(status::status(query)),
            Self::History(args) => succeed(status::history(args)),
            Self::List(query) => succeed(modules::list(query)),
            Self::Remove(args) => succeed(modules::remove(args)),
            Self::Data(command) => succeed(data::run(command)),
            Self::Capture(args) => succeed(capture::run(args)),
            Self::Replay(args) => replay::run(args),
            Self::New(args) => args.run(),
            Self::Build(args) => args.run(),
            Self::Bench(args) => bench::run(args),
            Self::Check(args) => check::run(args),
            Self::Test(args) => test::run(args),
        }
    }
}
