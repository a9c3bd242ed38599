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
    /// Return to the policy that was active before this one, or end an experiment
    Rollback(remote::Change),
    /// Have a policy plan each round beside the active one, and offer nothing
    Shadow(rollout::ShadowArgs),
    /// Show the active policy, its faults, and any guard or shadow
    Status(remote::Query),
    /// Show who changed the policy, when and why
    History(status::HistoryArgs),
    /// Show the stock policies, and those that the master has stored
    List(remote::Query),
    /// Remove a stored module that is not in use
    Remove(modules::RemoveArgs),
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
            Self::Rollback(change) => succeed(rollout::rollback(change)),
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
