//! Running a cluster from the command line.

mod backup;
mod cluster_file;
mod older_endpoints;
mod policies;
mod registry;
mod resources;
mod tasks;

use crate::harness::*;

/// Runs a command whose words hold no space.
#[track_caller]
fn run_line(master: &Daemon, line: &str) -> Output {
    master.run(&Vec::from_iter(line.split(' ')))
}

#[track_caller]
fn json_of(master: &Daemon, line: &str) -> Value {
    run_line(master, &format!("{line} --json")).json()
}

/// The action of each entry after the master's first, oldest first.
fn actions(master: &Daemon) -> Vec<String> {
    let entries = json_of(master, "history --limit 10000");
    column(&entries, "action").iter().rev().skip(1).map(|it| it.as_str().unwrap().into()).collect()
}
