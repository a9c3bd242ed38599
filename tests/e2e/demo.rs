//! `proffer demo`

use std::path::Path;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::harness::*;

fn start(arguments: &[&str]) -> (Process, TempDir) {
    let temporary = TempDir::new().unwrap();
    let mut command = proffer(arguments);
    command.env("TMPDIR", temporary.path()).env("PROFFER_LOG", "error");
    (Process::start(&mut command), temporary)
}

/// How many processes were started on, or work in, a directory under this one.
fn processes_in(directory: &Path) -> usize {
    let directory = directory.to_str().unwrap();
    let uses_it = |process: &Path| {
        let command = std::fs::read_to_string(process.join("cmdline")).unwrap_or_default();
        let working = process.join("cwd").read_link().unwrap_or_default();
        command.contains(directory) || working.starts_with(directory)
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter(|entry| uses_it(&entry.path())).count()
}

#[test]
fn the_job_hangs_until_the_swap_and_nothing_is_left_behind() {
    let (mut demo, temporary) = start(&["demo"]);
    let story = demo.finish().success();
    let steps =
        ["task 1 of 4", "hangs", "cpu-and-mem", "drf is active", "task 2 of 4", "task 4 of 4"];
    let tail = steps.iter().try_fold(&*story, |rest, step| Some(rest.split_once(step)?.1));
    assert!(tail.is_some(), "{story}");
    assert_eq!(processes_in(temporary.path()), 0);
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_kept_cluster_is_busy_until_interrupted() {
    let (mut demo, temporary) = start(&["demo", "--keep"]);
    let url = demo.wait_for_output("Dashboard:");
    wait_until("four frameworks to have tasks", || {
        let state = Request::new("GET", &format!("{}state", url.trim())).send().json();
        let frameworks = state["frameworks"].as_array().unwrap().iter();
        let has_run = |it: &&Value| it["tasks"].get(0).or(it["completed_tasks"].get(0)).is_some();
        frameworks.filter(has_run).count() == 4
    });
    assert!(processes_in(temporary.path()) > 5);
    demo.signal(Signal::SIGINT);
    demo.finish().success();
    assert_eq!(processes_in(temporary.path()), 0);
}

#[test]
fn even_a_killed_demo_leaves_nothing_running() {
    let (mut demo, temporary) = start(&["demo", "--keep"]);
    demo.wait_for_output("task 1 of");
    demo.signal(Signal::SIGKILL);
    wait_until("the cluster to stop", || processes_in(temporary.path()) == 0);
}
