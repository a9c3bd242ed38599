//! The one binary: master, agent, and every operator's and author's command.

mod agent;
mod cluster;
mod compare;
mod complete;
mod connect;
mod demo;
mod experiment;
mod explain;
mod filters;
mod flags;
mod libmesos;
mod listen;
mod load;
mod logging;
mod master;
mod output;
mod policy;
mod run;
mod signals;
mod stock;
mod store;
mod study;
mod task_file;
mod tune;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// It keeps things of one size side by side and in huge pages, which a round over many agents needs.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Mesos-compatible cluster master whose offer policy is a sandboxed WebAssembly module.
#[derive(Parser)]
#[command(name = "proffer", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a job hang under one policy and finish under another, on a cluster of its own
    Demo(demo::Args),
    /// Run a master
    Master(Box<master::Args>),
    /// Run an agent, which offers this machine's resources and runs tasks on them
    Agent(Box<agent::Args>),
    #[command(name = proffer_agent::HELPER_COMMAND, hide = true)]
    AgentHelper { part: String },
    /// Run a command on the cluster, show its output, and exit with its status
    Run(Box<run::Args>),
    /// Print the path of a library for MESOS_NATIVE_JAVA_LIBRARY, which Spark and Flink need
    Libmesos(libmesos::Args),
    /// Write, try out and operate policies
    #[command(subcommand)]
    Policy(policy::Command),
    #[command(flatten)]
    Cluster(cluster::Command),
    /// Show every change to the policies and the cluster: who made it, when and why
    History(policy::status::HistoryArgs),
    /// Say why a framework has no offer from each agent
    Explain(explain::Args),
    /// List or clear decline filters
    #[command(subcommand)]
    Filters(filters::Command),
    /// Let two policies take turns on the live cluster, and see which does better
    #[command(subcommand)]
    Experiment(experiment::Command),
    /// Back up, restore or move what a master has stored
    #[command(subcommand)]
    Store(store::Command),
    /// Compare policies on a trace or a scenario, in a simulation
    Compare(Box<compare::Args>),
    /// Search a policy's settings for the best on a goal, in a simulation
    Tune(Box<tune::Args>),
    /// Put an empty master on loopback under load from simulated agents and frameworks
    Load(load::Args),
    /// Print a script that completes these commands, and the names in your cluster, in your shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Compile a module for the master that started this process
    #[command(hide = true)]
    CompileModule { seconds: u64, bytes: u64 },
}

fn main() -> ExitCode {
    complete::answer_if_asked(Cli::command);
    start().unwrap_or_else(|error| {
        eprintln!("error: {}", output::error(&error));
        ExitCode::FAILURE
    })
}

fn start() -> anyhow::Result<ExitCode> {
    let cli: Cli = flags::parse()?;
    let is_daemon = matches!(cli.command, Command::Master(_) | Command::Agent(_));
    cli.logging.start(is_daemon);
    run(cli.command)
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Libmesos(args) => libmesos::run(args),
        Command::Master(args) => args.run(),
        Command::Agent(args) => args.run(),
        Command::AgentHelper { part } => Ok(proffer_agent::run_helper(&part)),
        Command::Policy(command) => command.run(),
        Command::Load(args) => connect::succeed(load::run(args)),
        Command::Cluster(command) => connect::succeed(command.run()),
        Command::History(args) => connect::succeed(policy::status::history(args)),
        Command::Explain(args) => connect::succeed(explain::run(args)),
        Command::Filters(command) => connect::succeed(filters::run(command)),
        Command::Experiment(command) => connect::succeed(experiment::run(command)),
        Command::Compare(args) => args.run(),
        Command::Tune(args) => args.run(),
        Command::CompileModule { seconds, bytes } => {
            Ok(proffer_runtime::compile_for_parent(seconds, bytes)?)
        }
        Command::Store(command) => store::run(command),
        Command::Completions { shell } => complete::print_script(shell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        Cli::command().debug_assert();
    }
}
