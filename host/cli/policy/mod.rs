//! `proffer policy`: write, try out and operate policies.

mod build;
mod check;
pub mod local;
mod new;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a crate with a small policy, a unit test and a script
    New(new::Args),
    /// Compile a policy, and print the path of its module
    Build(build::Args),
    /// Check a policy as a master would, and show its settings and what it costs
    Check(check::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::New(args) => args.run(),
            Self::Build(args) => args.run(),
            Self::Check(args) => check::run(args),
        }
    }
}
