//! Operating policies on a live master, through the command line.

mod changes;
mod diagnosis;
mod durability;
mod experiment;
mod shadow_and_guard;
mod trust;

use crate::harness::*;
use crate::sandbox::File;
use crate::sandbox::specimens::{VICTIM, ejectable};

fn status(master: &Daemon) -> Value {
    master.run(&["policy", "status", "--json"]).json()
}

/// Each entry's action and policy, oldest first.
fn history(master: &Daemon) -> Vec<String> {
    let entries = master.run(&["policy", "history", "--json"]).json();
    let line = |entry: &Value| {
        [&entry["action"], &entry["policy"]["name"]].map(|it| it.as_str().unwrap()).join(" ")
    };
    entries.as_array().unwrap().iter().rev().map(line).collect()
}

/// A module that passes its trial, and faults in any round that has a framework named `victim`.
fn faulty_module() -> File {
    File::new(&ejectable())
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in\n{text}");
    }
}
