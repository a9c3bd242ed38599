//! Volumes, old sandboxes, and work directories that cannot be used.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;
use proffer_mesos::v1::TaskState::*;

use super::mock_master::*;
use crate::harness::*;

/// Starts another agent like the mock's, which is expected to give up.
fn start_again(mock: &Mock, resources: Option<&str>) -> Output {
    let mut arguments = mock.agent.arguments.clone();
    resources.inspect(|resources| arguments[4] = resources.to_string());
    let mut command = proffer(&[]);
    command.args(arguments).args(["--port", "0", "--work-dir"]).arg(mock.agent.work_dir());
    Process::start(&mut command).finish()
}

fn on_volume(id: &str, command: &str, path: &str) -> Value {
    with(shell(id, command), json!({"resources": [volume("v", path)]}))
}

#[test]
fn a_volume_outlives_tasks_and_restarts_until_it_is_destroyed() {
    let mut mock = Mock::start(&[]);
    mock.checkpoint(7, &[volume("v", "data")]);
    assert_eq!(mock.run(on_volume("writer", "echo kept >data/f", "data")).state(), TaskFinished);
    mock.agent.stop(Signal::SIGKILL);
    start_again(&mock, Some("cpus:1")).fails_with("volumes that it holds");
    mock.restart();
    assert_eq!(mock.registration.generation, Some(7));
    assert_eq!(mock.registration.total[2].volume_id(), Some("v"));
    mock.run(on_volume("reader", "cat deep/er/f", "deep/er"));
    assert_eq!(mock.read("reader", "stdout"), "kept\n");
    for path in ["../out", "/tmp/out"] {
        assert!(mock.run(on_volume("t", "true", path)).message().contains("outside the sandbox"));
    }

    let directory = mock.agent.work_dir().join("volumes/roles/a b/v");
    assert!(directory.join("f").exists());
    mock.checkpoint(8, &[]);
    assert!(!directory.exists());
    // As if the crash had come between storing the change and carrying it out.
    mock.agent.stop(Signal::SIGKILL);
    fs::create_dir_all(directory.join("left")).unwrap();
    mock.restart();
    assert!(!directory.exists());
    mock.checkpoint(9, &[volume("v", "data")]);
    assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
}

#[test]
fn old_sandboxes_are_collected_but_not_running_ones_nor_their_volumes() {
    let mut mock = Mock::start(&["--gc_delay=0secs", "--disk_watch_interval=100ms"]);
    mock.checkpoint(1, &[volume("v", "data")]);
    mock.launch(shell("running", "sleep 600"));
    mock.run(on_volume("ended", "echo kept >data/f; mkdir -p a/b; chmod 500 a", "data"));
    let count = |path: &str| fs::read_dir(mock.agent.work_dir().join(path)).unwrap().count();
    wait_until("one sandbox to go", || {
        count("slaves/A/frameworks/F/executors") + count("trash") == 1
    });
    assert!(mock.sandbox("running").is_dir());
    assert_eq!(count("volumes/roles/a b/v"), 1);
}

#[test]
fn a_work_directory_in_use_damaged_or_too_new_is_refused() {
    let mut mock = Mock::start(&[]);
    mock.run(shell("t", "true"));
    start_again(&mock, None).fails_with("another agent is using");
    mock.agent.stop(Signal::SIGTERM).success();

    let store = mock.agent.work_dir().join("meta/agent.db");
    let sound = fs::read(&store).unwrap();
    let mut misspelt = sound.clone();
    let names = sound.windows(4).enumerate().filter(|(_, bytes)| bytes == b"cpus");
    names.for_each(|(at, _)| misspelt[at] = b'g');
    // SQLite keeps the format's number in bytes 60 to 63.
    for (bytes, cause) in [
        ([&sound[..63], &[99], &sound[64..]].concat(), "written by a newer Proffer"),
        (misspelt, "is damaged"),
        (sound[..5000].to_vec(), "is damaged"),
        (b"not a database, though long enough to be taken for one".repeat(9), "is damaged"),
        (Vec::new(), "is damaged"),
    ] {
        fs::write(&store, bytes).unwrap();
        start_again(&mock, None).fails_with(cause);
    }
    fs::remove_file(&store).unwrap();
    start_again(&mock, None).fails_with("it is missing");
    fs::write(&store, sound).unwrap();
    mock.restart();
    assert_eq!(mock.registration.agent_info.id, Some("A".into()));
}

#[test]
fn changed_resources_are_taken_on_while_nothing_depends_on_them() {
    let mut mock = Mock::start(&[]);
    mock.agent.arguments[4] = "cpus:7".into();
    mock.restart();
    let total = proffer_mesos::legacy::resources(&mock.registration.total);
    assert_eq!((&total["cpus"], &total["ports"]), (&json!(7.0), &json!("[31000-32000]")));
    assert!(total["mem"].as_f64().unwrap() > 0.0);
}

/// The fixture was left by `kill -9` on release 0.1.0, less its sockets and sandboxes. Add others
/// beside it, and never change it.
#[test]
fn the_first_releases_work_directory_still_opens() {
    let work_dir = tempfile::TempDir::new().unwrap();
    copy(&repository("tests/fixtures/agent-0.1.0"), work_dir.path());
    let mut mock = Mock::start_in(work_dir, &[]);
    assert_eq!(mock.registration.agent_info.id, Some("A".into()));
    assert_eq!(mock.registration.generation, Some(3));
    assert_eq!(label(&mock.reach("unacknowledged", TaskFailed)), "exit_code=3");
    assert_eq!(label(&mock.reach("ended-meanwhile", TaskFailed)), "exit_code=5");
    mock.reach("under-an-executor", TaskLost);
    mock.run(on_volume("reader", "cat data/f", "data"));
    assert_eq!(mock.read("reader", "stdout"), "kept\n");
}

fn copy(from: &Path, to: &Path) {
    let mut copy = std::process::Command::new("cp");
    assert!(copy.arg("-R").arg(from.join(".")).arg(to).status().unwrap().success());
}
