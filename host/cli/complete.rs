//! Completion in the shell. Its script calls this program, which asks the master for names.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, FromArgMatches};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::{CompleteEnv, Shells};
use serde_json::Value;

use crate::{connect, output};

/// The shell's script sets it.
const VARIABLE: &str = "PROFFER_COMPLETE";

/// A shell is stuck while it waits.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn print_script(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("that shell is not supported")?;
    completer.write_registration(VARIABLE, "proffer", "proffer", "proffer", &mut script)?;
    output::verbatim(String::from_utf8_lossy(&script).trim_end());
    Ok(ExitCode::SUCCESS)
}

/// Exits, if the shell has called.
pub fn answer_if_asked(command: fn() -> clap::Command) {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

pub fn agents() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("agents", &["name", "id"]))
}

pub fn frameworks() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("frameworks", &["name", "id"]))
}

pub fn tasks() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("tasks", &["name", "id"]))
}

pub fn roles() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("roles", &["name"]))
}

pub fn volumes() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("volumes", &["id"]))
}

/// These fields of a table's newest rows. A master that cannot be asked gives none.
fn names(table: &str, fields: &[&str]) -> Vec<CompletionCandidate> {
    let path =
        format!("/proffer/v1/cluster/{table}?ended=true&sort=since&descending=true&limit=1000");
    let ask = async {
        Ok(tokio::time::timeout(PATIENCE, master()?.client()?.get::<Value>(&path)).await??)
    };
    let page = connect::block_on(ask).unwrap_or_default();
    let rows = page["rows"].as_array().into_iter().flatten();
    let names = rows.flat_map(|row| fields.iter().filter_map(|field| row[field].as_str()));
    // Bash puts a candidate on the command line as it is, and any framework can choose a name.
    let is_plain = |name: &&str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "-./_".contains(c))
    };
    let names = std::collections::BTreeSet::from_iter(names.filter(is_plain));
    names.into_iter().map(CompletionCandidate::new).collect()
}

/// The master that the line being completed names, or else the environment.
fn master() -> anyhow::Result<connect::Args> {
    let command = connect::Args::augment_args(clap::Command::new("proffer").no_binary_name(true));
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let mut flags = Vec::new();
    for name in
        command.get_arguments().filter_map(clap::Arg::get_long).map(|name| format!("--{name}"))
    {
        let apart =
            words.windows(2).find(|pair| pair[0] == name).map(|pair| format!("{name}={}", pair[1]));
        flags.extend(
            apart.or_else(|| {
                words.iter().find(|word| word.starts_with(&format!("{name}="))).cloned()
            }),
        );
    }
    Ok(connect::Args::from_arg_matches(&command.try_get_matches_from(flags)?)?)
}
