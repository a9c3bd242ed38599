//! `proffer policy`: write, try out and operate policies.

mod check;
pub mod local;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a policy as a master would, and show its settings and what it costs
    Check(check::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(args) => check::run(args),
        }
    }
}
