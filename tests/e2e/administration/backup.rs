//! Backups of a running master, and their restoration.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tempfile::TempDir;

use super::*;

/// Takes a backup while weights change as fast as they are answered. Gives how many had been
/// acknowledged before it began.
fn back_up_under_load(master: &Daemon, file: &str) -> usize {
    let (acknowledged, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..5000).take_while(|_| !is_done.load(SeqCst)) {
                master
                    .post(
                        &format!("/proffer/v1/cluster/roles/r{number}/weight"),
                        &json!({"weight": 2}),
                    )
                    .json();
                acknowledged.store(number + 1, SeqCst);
            }
        });
        wait_until("some changes", || acknowledged.load(SeqCst) >= 30);
        let before = acknowledged.load(SeqCst);
        let saved = master.run(&["store", "backup", file]);
        is_done.store(true, SeqCst);
        saved.success();
        before
    })
}

#[test]
fn a_backup_under_load_restores_all_that_was_acknowledged_to_either_kind_of_store() {
    let (zookeeper, folder) = (ZooKeeper::start(), TempDir::new().unwrap());
    let (file, module) = (folder.path().join("backup"), own_module("pack"));
    let file = file.to_str().unwrap();
    let urls = ["from", "to"].map(|path| zookeeper.url(path));
    for (from, to) in [(&[][..], &["--zk", &urls[1]][..]), (&["--zk", &urls[0]], &[])] {
        let source = master(from);
        source
            .run(&["policy", "activate", module.path().to_str().unwrap(), "--set", "by=cpus"])
            .success();
        let acknowledged = back_up_under_load(&source, file);
        assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o077, 0);

        let work_dir = TempDir::new().unwrap();
        run(&[&["store", "restore", file, "--work-dir", work_dir.path().to_str().unwrap()], to]
            .concat())
        .success();
        let restored = Daemon::start_in(work_dir, &[&["master"], to].concat());
        let cluster = json_of(&restored, "export");
        assert_eq!(cluster["policy"], json_of(&source, "export")["policy"]);
        let count = cluster["weights"].as_object().unwrap().len();
        assert!(
            count >= acknowledged
                && (0..count).all(|number| cluster["weights"][format!("r{number}")] == 2.0)
        );
        // It is of one moment, so each weight has its entry and each entry its weight.
        assert_eq!(actions(&restored).len(), 1 + count);
        run_line(&restored, "policy rollback").success();
    }
    let elsewhere = folder.path().join("elsewhere");
    run(&["store", "restore", file, "--work-dir", elsewhere.to_str().unwrap(), "--zk", &urls[1]])
        .fails_with(&urls[1]);
}

#[test]
fn a_restored_master_takes_back_its_agents_with_their_tasks() {
    let (mut old, folder) = (master(&[]), TempDir::new().unwrap());
    let _agent = agent(&old, "cpus:2;mem:256", &[]);
    for line in ["run --name service --detach sleep 600", "label S0 zone=a", "reserve S0 db cpus:1"]
    {
        run_line(&old, line).success();
    }
    let file = folder.path().join("backup");
    let file = file.to_str().unwrap();
    old.run(&["store", "backup", file]).success();
    let restore = |file: &str, to: &std::path::Path| {
        run(&["store", "restore", file, "--work-dir", to.to_str().unwrap()])
    };
    restore(file, old.work_dir()).fails_with("another master");
    old.stop(nix::sys::signal::Signal::SIGKILL);
    restore(file, old.work_dir()).fails_with("already holds a store");

    let (work_dir, cut) = (TempDir::new().unwrap(), format!("{file}.cut"));
    std::fs::write(&cut, &std::fs::read(file).unwrap()[..1000]).unwrap();
    restore(&cut, work_dir.path()).fails_with("cut short");
    restore(repository("Cargo.toml").to_str().unwrap(), work_dir.path()).fails_with("not a backup");
    restore(file, work_dir.path()).success();
    let new = Daemon::start_at(old.port(), work_dir, &["master"]);
    wait_until("the task", || column(&json_of(&new, "tasks"), "state") == ["TASK_RUNNING"]);
    assert_eq!(json_of(&new, "agents")[0]["attributes"], json!(["zone:a"]));
    assert_eq!(column(&json_of(&new, "reservations"), "resources"), ["cpus:1"]);
}

#[test]
fn the_first_version_of_a_backup_is_restored() {
    let (work_dir, file) = (TempDir::new().unwrap(), repository("tests/fixtures/cluster-1.backup"));
    run(&[
        "store",
        "restore",
        file.to_str().unwrap(),
        "--work-dir",
        work_dir.path().to_str().unwrap(),
    ])
    .success();
    let master = Daemon::start_in(work_dir, &["master"]);
    assert_eq!(json_of(&master, "export")["quota"], json!({"eng/web": {"limits": {"cpus": 4}}}));
    assert_eq!(json_of(&master, "history")[0]["message"], "for the launch");
}
