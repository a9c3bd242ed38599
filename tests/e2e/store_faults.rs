//! Other programs' locks on the stores of a master and an agent, and a limit on their size.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::harness::*;

/// Holds a read transaction, as a backup does.
fn reader(file: &Path) -> Connection {
    let reader = Connection::open(file).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0)).unwrap();
    reader
}

fn set_weight(master: &Daemon) -> Reply {
    let weights = json!({"weight_infos": [{"role": "web", "weight": 2}]});
    master.post("/api/v1", &json!({"type": "UPDATE_WEIGHTS", "update_weights": weights}))
}

/// The daemon's command once more, to be started by the test.
fn again(daemon: &Daemon) -> Command {
    let mut command = proffer(&[]);
    command.args(&daemon.arguments).args(["--port", "0", "--work-dir"]).arg(daemon.work_dir());
    command
}

/// Starts `command` with files limited to `bytes`. Its output is in files too.
fn limited(bytes: u64, command: &Command) -> Process {
    let mut limited = Command::new("prlimit");
    limited.arg(format!("--fsize={bytes}")).arg(command.get_program()).args(command.get_args());
    Process::start(&mut limited)
}

fn limit_running(daemon: &Daemon, bytes: &str) {
    let limit = [format!("--pid={}", daemon.process.pid()), format!("--fsize={bytes}:")];
    Process::start(Command::new("prlimit").args(limit)).finish().success();
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_master_outlives_a_reader_of_its_store_and_stops_only_when_all_is_written() {
    let mut master = master(&[]);
    let file = master.work_dir().join("store/proffer.sqlite");
    let backup = reader(&file);
    set_weight(&master).expect(503, "locked, so nothing was changed");
    assert_eq!(master.get("/weights").json(), json!([]));
    drop(backup);
    set_weight(&master).expect(200, "");

    let mut framework = Scheduler::subscribe(&master, json!({"failover_timeout": 0}));
    let _agent = FakeAgent::start(&master, "cpus:1;mem:64");
    framework.offer();
    let backup = reader(&file);
    // The framework's removal is written in the background.
    let id = framework.id.clone();
    drop(framework);
    wait_until("the framework to end", || {
        master.get("/frameworks").json()["frameworks"] == json!([])
    });
    master.process.signal(Signal::SIGTERM);
    master.process.wait_for_output("waiting to store the last changes");
    drop(backup);
    master.process.finish().success();
    let select = "SELECT CAST(value AS TEXT) FROM records WHERE key = ?";
    let key = format!("master/framework/{id}");
    let record: String = reader(&file).query_row(select, [key], |row| row.get(0)).unwrap();
    assert!(record.contains("removed-framework"), "{record}");
}

#[test]
fn an_agent_waits_for_a_reader_of_its_store() {
    let master = master(&[]);
    let mut agent = agent(&master, "cpus:1;mem:256", &[]);
    agent.stop(Signal::SIGTERM).success();
    let backup = reader(&agent.work_dir().join("meta/agent.db"));
    agent.process = Process::start(&mut again(&agent));
    agent.process.wait_for_output("waiting for another program");
    drop(backup);
    assert_eq!(master.run(&["run", "--", "echo", "stored"]).success(), "stored\n");
}

#[test]
fn a_write_past_the_limit_on_a_files_size_is_refused_with_that_cause() {
    let mut master = master(&[]);
    let size = fs::metadata(master.work_dir().join("store/proffer.sqlite")).unwrap().len();
    limit_running(&master, &size.to_string());
    master.run(&["policy", "activate", "pack"]).fails_with("ulimit -f");
    // Now the log cannot be written either.
    limit_running(&master, "1");
    set_weight(&master).expect(503, "ulimit -f");
    master.process.signal(Signal::SIGHUP);
    set_weight(&master).expect(503, "ulimit -f");
    limit_running(&master, "unlimited");
    master.run(&["policy", "activate", "pack"]).success();
    master.restart();
    assert_eq!(master.get("/proffer/v1/policy").json()["active"]["name"], "pack");
    assert_eq!(master.get("/weights").json(), json!([]));
}

#[test]
fn a_daemon_that_cannot_make_its_store_under_that_limit_says_so() {
    let running = master(&[]);
    for daemon in [&["master"][..], &["agent", "--master", &running.address]] {
        let work_dir = TempDir::new().unwrap();
        let mut command = proffer(daemon);
        command.args(["--port", "0", "--work-dir"]).arg(work_dir.path());
        limited(4096, &command).finish().fails_with("ulimit -f");
    }
}

#[test]
fn no_other_user_can_open_what_a_daemon_locks() {
    let mut master = master(&[]);
    let mut agent = agent(&master, "cpus:1;mem:256", &[]);
    assert_eq!(mode(&master.work_dir().join("master.lock")), 0o600);
    // As a restore from a backup may leave them.
    for (daemon, directory) in [(&mut master, "store"), (&mut agent, "meta")] {
        let directory = daemon.work_dir().join(directory);
        assert_eq!(mode(&directory), 0o700);
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        daemon.restart();
        assert_eq!(mode(&directory) & 0o007, 0);
    }
}

#[test]
fn a_lock_that_was_left_open_to_all_keeps_out_a_master_only_for_another_master() {
    let mut master = master(&[]);
    master.stop(Signal::SIGTERM).success();
    let path = master.work_dir().join("master.lock");
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();

    let earlier_release = File::create(&path).unwrap();
    earlier_release.lock().unwrap();
    Process::start(&mut again(&master)).finish().fails_with("another master is using");
    drop(earlier_release);

    let other_user = File::open(&path).unwrap();
    other_user.lock().unwrap();
    master.restart();
    assert_eq!(mode(&path), 0o600);
    Process::start(&mut again(&master)).finish().fails_with("another master is using");
}

#[test]
fn a_reader_that_locks_a_recording_keeps_out_no_master() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("cluster.jsonl");
    fs::write(&path, "").unwrap();
    let other_user = File::open(&path).unwrap();
    other_user.lock().unwrap();
    let master = master(&["--record", path.to_str().unwrap()]);
    Process::start(&mut again(&master)).finish().fails_with("another master is recording");
}
