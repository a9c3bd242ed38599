//! SIGHUP, on which a master or an agent reads its credentials and certificates again.

use std::fs;

use nix::sys::signal::Signal;

use super::{Files, SECRET, get_as};
use crate::harness::*;

/// Sends SIGHUP, and waits for one more line with `outcome`.
#[track_caller]
fn reload(daemon: &mut Daemon, outcome: &str) {
    let before = daemon.log().matches(outcome).count();
    daemon.process.signal(Signal::SIGHUP);
    wait_until(outcome, || {
        assert!(daemon.process.is_running(), "SIGHUP ended it");
        daemon.log().matches(outcome).count() > before
    });
}

#[test]
fn a_daemon_with_nothing_to_reload_outlives_sighup() {
    let mut master = master(&[]);
    let mut agent = agent(&master, "cpus:1;mem:256", &[]);
    reload(&mut master, "SIGHUP");
    reload(&mut agent, "SIGHUP");
    assert_eq!(master.run(&["run", "--", "echo", "alive"]).success(), "alive\n");
}

#[test]
fn sighup_replaces_who_is_admitted_unless_the_file_is_bad() {
    let files = Files::new();
    let master = files.master(&[]);
    let agent = files.agent(&master.address, &[]);
    let mut daemons = [master, agent];
    let admitted = |daemon: &Daemon| ["root", "new"].map(|it| get_as(daemon, it, "/state").status);

    fs::write(files.path("all"), format!("new {SECRET} misplaced\n")).unwrap();
    for daemon in &mut daemons {
        reload(daemon, "kept the earlier --credentials: cannot use the credentials in");
        assert_eq!(admitted(daemon), [200, 401]);
        assert!(!daemon.log().contains(SECRET));
    }
    fs::write(files.path("all"), format!("new {SECRET}\nagent {SECRET}\n")).unwrap();
    for daemon in &mut daemons {
        reload(daemon, "reloaded --credentials");
        assert_eq!(admitted(daemon), [401, 200]);
    }
}

#[test]
fn sighup_replaces_the_certificate_unless_it_does_not_match_its_key() {
    let files = Files::new();
    ["old", "new"].into_iter().for_each(|name| files.certify(name));
    let install = |from: &str, to: &str| fs::copy(files.path(from), files.path(to)).unwrap();
    install("old.pem", "own.pem");
    install("old.key", "own.key");
    let [certificate, key] = ["own.pem", "own.key"].map(|name| files.path(name));
    let tls = ["--tls-cert", &certificate, "--tls-key", &key];
    let master = master(&tls);
    let agent = ["agent", "--master", &master.address, "--ca-file", &certificate];
    let agent = Daemon::start(&[&agent[..], &tls].concat());
    let mut daemons = [master, agent];
    let trusted = |daemon: &Daemon| {
        ["old.pem", "new.pem"].map(|issuer| {
            let mut curl = std::process::Command::new("curl");
            curl.args(["-sS", "--noproxy", "*", "--cacert", &files.path(issuer)]);
            curl.arg(format!("https://{}/health", daemon.address));
            Process::start(&mut curl).finish().status.success()
        })
    };

    install("new.pem", "own.pem");
    for daemon in &mut daemons {
        reload(daemon, "kept the earlier --tls-cert and --tls-key: the key in");
        assert_eq!(trusted(daemon), [true, false]);
    }
    install("new.key", "own.key");
    for daemon in &mut daemons {
        reload(daemon, "reloaded --tls-cert and --tls-key");
        assert_eq!(trusted(daemon), [false, true]);
    }
}

#[test]
fn an_agent_rejoins_with_the_credential_and_the_issuer_that_it_has_reloaded() {
    let files = Files::new();
    files.certify("own");
    let [certificate, key] = ["own.pem", "own.key"].map(|name| files.path(name));
    let mut master = files.master(&["--tls-cert", &certificate, "--tls-key", &key]);
    let mut agent = files.agent(&master.address, &["--ca-file", &certificate]);
    agent.process.wait_for_output("registered with");

    fs::write(files.path("agent"), "agent").unwrap();
    reload(&mut agent, "kept the earlier --credential and --ca-file");
    files.certify("own");
    for file in ["agent", "all"] {
        fs::write(files.path(file), "agent rotated\n").unwrap();
    }
    reload(&mut agent, "reloaded --credential and --ca-file");
    master.restart();
    wait_until("the agent to rejoin", || agent.log().matches("registered with").count() == 2);
}
