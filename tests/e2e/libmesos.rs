//! Mesos's own Java bindings on the library that `proffer libmesos` writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::harness::*;

/// `Probe.java`, compiled, and the library beside it.
struct Probe {
    directory: TempDir,
    class_path: String,
}

impl Probe {
    fn build() -> Self {
        let directory = TempDir::new().unwrap();
        let jar = spark_home().join("jars/mesos-1.4.3-shaded-protobuf.jar");
        let class_path = format!("{}:{}", jar.display(), directory.path().display());
        let mut javac = Command::new("javac");
        javac.args([
            "-J-XX:TieredStopAtLevel=1",
            "-Xlint:all",
            "-Werror",
            "-cp",
            &class_path,
            "-d",
        ]);
        javac.arg(directory.path()).arg(repository("tests/clients/Probe.java"));
        Process::start(&mut javac).finish().success();
        Self { directory, class_path }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut java = java_framework(Command::new("java"), self.directory.path());
        // The JVM then reports any misuse of JNI.
        java.args(["-Xcheck:jni", "-cp", &self.class_path, "Probe"]).args(arguments);
        java
    }

    fn start(&self, arguments: &[&str]) -> Process {
        Process::start(&mut self.command(arguments))
    }
}

/// What a probe printed once it had registered, and what the library told the user.
#[track_caller]
fn outcome(mut probe: Process) -> (Vec<String>, String) {
    let output = probe.finish();
    let told = output.stderr.clone();
    let printed = output.success();
    assert!(!printed.contains("WARNING"), "{printed}");
    let lines = printed.lines().skip_while(|line| !line.starts_with("registered")).skip(1);
    (lines.map(Into::into).collect(), told)
}

fn frameworks(master: &Daemon) -> Vec<Value> {
    master.get("/frameworks").json()["frameworks"].as_array().unwrap().clone()
}

#[test]
fn a_scheduler_runs_its_task_and_every_failure_reaches_the_terminal_with_its_cause() {
    let (probe, master) = (Probe::build(), master(&["--allocation-interval", "100ms"]));
    let _agent = agent(&master, "cpus:2;mem:256", &[]);
    let run = |mode| outcome(probe.start(&[mode, &master.address]));
    for mode in ["implicit", "explicit"] {
        let states = ["STARTING", "RUNNING", "FINISHED"].map(|it| format!("update TASK_{it}"));
        assert_eq!(run(mode).0, [&states[..], &["ended DRIVER_STOPPED".into()]].concat());
    }
    for (mode, cause) in [("large", "20.0 MiB, and a master reads 16.0"), ("greedy", "more than")] {
        let (printed, told) = run(mode);
        assert_eq!(printed, ["update TASK_ERROR", "ended DRIVER_STOPPED"]);
        assert!(told.contains("task t is TASK_ERROR") && told.contains(cause), "{told}");
    }
    assert_eq!(frameworks(&master), [] as [Value; 0], "stop() should remove each");

    for (mode, cause) in [("throws", "IllegalStateException: no thanks"), ("null", "given null")] {
        let (printed, told) = run(mode);
        assert!(printed[0].contains(cause) && told.contains(cause), "{printed:?} {told}");
        assert_eq!(printed[1..], ["ended DRIVER_ABORTED"]);
    }

    let mut idle = probe.start(&["idle", &master.address]);
    let id = idle.wait_for_output("registered ");
    assert!(idle.stdout().starts_with("version 1.11.0\nbefore DRIVER_NOT_STARTED\n"));
    let teardown = json!({"type": "TEARDOWN", "teardown": {"framework_id": {"value": id}}});
    master.post("/api/v1", &teardown).expect(200, "");
    let (printed, told) = outcome(idle);
    assert_eq!(printed.last().unwrap(), "ended DRIVER_ABORTED");
    assert!(told.contains("removed"), "{told}");
}

#[test]
fn a_scheduler_and_its_executor_outlive_their_master_and_their_agent() {
    let (probe, mut master) = (Probe::build(), master(&["--allocation-interval", "100ms"]));
    let mut agent = agent(&master, "cpus:2;mem:256", &[]);
    let mut scheduler = probe.start(&["own-executor", &master.address]);
    scheduler.wait_for_output("update TASK_RUNNING ping");
    master.restart();
    scheduler.wait_for_output("reregistered");
    agent.restart();
    scheduler.wait_for_output("update TASK_RUNNING meanwhile");
    scheduler.wait_for_output("message echo");
    let (printed, _) = outcome(scheduler);
    assert_eq!(printed[printed.len() - 2..], ["update TASK_KILLED", "ended DRIVER_STOPPED"]);
}

#[test]
fn a_scheduler_finds_each_leader_through_zookeeper_and_keeps_its_id() {
    let (probe, zookeeper) = (Probe::build(), ZooKeeper::start());
    let url = zookeeper.url("java");
    let mut scheduler = probe.start(&["idle", &url]);
    let flags = ["--zk", &url, "--zk-session-timeout", "4s"];
    let mut first = master(&flags);
    let id = scheduler.wait_for_output("registered ");
    let second = master(&flags);
    first.stop(Signal::SIGKILL);
    scheduler.wait_for_output("reregistered");
    let known = frameworks(&second);
    assert_eq!((known.len(), &known[0]["id"], &known[0]["active"]), (1, &json!(id), &json!(true)));
}

#[test]
fn a_scheduler_gives_its_credential_over_tls_and_is_told_of_a_wrong_one() {
    let probe = Probe::build();
    let path = |name: &str| probe.directory.path().join(name).display().to_string();
    let mut openssl = Command::new("openssl");
    openssl.args([
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]);
    openssl.args(["-subj", "/CN=m", "-addext", "subjectAltName=IP:127.0.0.1"]);
    openssl.args([
        "-addext",
        "basicConstraints=CA:FALSE",
        "-keyout",
        &path("key"),
        "-out",
        &path("pem"),
    ]);
    Process::start(&mut openssl).finish().success();
    fs::write(path("all"), "java sesame\n").unwrap();
    let master = master(&[
        "--credentials",
        &path("all"),
        "--tls-cert",
        &path("pem"),
        "--tls-key",
        &path("key"),
    ]);
    let start = |secret| {
        let mut java = probe.command(&["idle", &master.address, "java", secret]);
        Process::start(java.env("PROFFER_CA_FILE", path("pem")))
    };
    start("sesame").wait_for_output("registered ");
    let refused = start("wrong").finish();
    assert!(refused.stderr.contains("credential"), "{refused:?}");
    assert!(refused.success().ends_with("ended DRIVER_ABORTED\n"));
}

#[test]
fn the_library_is_put_where_all_can_read_it_and_only_its_owner_can_change_it() {
    let parent = TempDir::new().unwrap();
    let directory = parent.path().join("lib");
    let write = || run(&["libmesos", "--dir", directory.to_str().unwrap()]);
    let path = write().success().trim_end().to_owned();
    let library = fs::read(&path).unwrap();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (&library[..4], mode(path.as_ref()), mode(&directory)),
        (&b"\x7fELF"[..], 0o444, 0o755)
    );

    fs::remove_file(&path).unwrap();
    fs::write(&path, "of another release").unwrap();
    write().success();
    assert!(fs::read(&path).unwrap() == library);

    fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
    write().fails_with("another user could change");
}
