//! Past usage over a restart.

use std::ops::{Deref, DerefMut};

use proffer_master::UsageSaver;
use proffer_mesos::v1::TaskState::*;
use serde_json::{Value, json};

use crate::json::*;

const HOUR: f64 = 3600.0;

/// A cluster whose driver saves usage.
struct Saving {
    cluster: Cluster,
    saver: UsageSaver,
}

impl Saving {
    fn new() -> Self {
        Self { cluster: Cluster::new(), saver: UsageSaver::default() }
    }

    fn pass(&mut self, seconds: f64) {
        for step in std::iter::once(0.0).chain(std::iter::repeat_n(1.0, seconds as usize)) {
            self.cluster.pass(step);
            self.saver.save_if_due(&mut self.cluster.harness.master, self.cluster.harness.now);
            self.cluster.pass(0.0);
        }
    }

    fn stop(&mut self) {
        self.saver.finish(&mut self.cluster.harness.master, self.cluster.harness.now);
        self.pass(1.0);
    }
}

impl Deref for Saving {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Saving {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

/// A task of 4 cpus has just started.
fn busy() -> (Saving, Framework, Agent) {
    let mut cluster = Saving::new();
    let mut agent = cluster.agent("cpus:4");
    let framework = cluster.subscribe(json!({"role": "batch"}));
    cluster.run(&framework, &mut agent, "t", "cpus:4");
    cluster.pass(0.0);
    (cluster, framework, agent)
}

fn records(cluster: &Cluster) -> Vec<Value> {
    let usage = cluster.store.iter().filter(|(key, _)| key.starts_with("usage/"));
    usage.map(|(_, record)| serde_json::from_str(record).unwrap()).collect()
}

/// Restarts the master after an outage, and gives the seconds for which the task is then charged.
fn charged_after(cluster: &mut Saving, outage: f64) -> f64 {
    cluster.harness.now += std::time::Duration::from_secs_f64(outage);
    cluster.restart();
    cluster.saver = UsageSaver::default();
    cluster.pass(0.0);
    let account = records(cluster).into_iter().find(|it| it["principal"] == "alice").unwrap();
    let cpus = &account["resources"]["cpus"];
    assert_eq!(cpus[0], 0.0, "nothing is held until an agent says so");
    -168.0 * HOUR * (1.0 - cpus[1][3].as_f64().unwrap() / 4.0).log2()
}

#[track_caller]
fn assert_within(seconds: f64, expected: f64, margin: f64) {
    assert!((seconds - expected).abs() <= margin, "{seconds} is not {expected}");
}

#[test]
fn a_task_that_runs_on_is_charged_over_a_crash_with_no_write_meanwhile() {
    let (mut cluster, ..) = busy();
    cluster.pass(60.0);
    let before = cluster.store.clone();
    cluster.pass(HOUR - 60.0);
    assert_eq!(cluster.store, before);
    assert_within(charged_after(&mut cluster, 0.0), HOUR, 1.0);
}

#[test]
fn a_task_whose_end_a_crash_hid_is_not_charged_for_the_outage() {
    let (mut cluster, framework, agent) = busy();
    cluster.pass(5.0);
    cluster.report(&agent, &framework, "t", TaskFinished);
    assert_within(charged_after(&mut cluster, 24.0 * HOUR), 5.0, 60.0);
}

#[test]
fn a_master_that_is_stopped_loses_no_second_and_charges_none_after() {
    let (mut cluster, ..) = busy();
    cluster.pass(HOUR);
    cluster.stop();
    assert_within(charged_after(&mut cluster, 24.0 * HOUR), HOUR, 1.0);
}

#[test]
fn an_idle_master_writes_nothing_and_nor_does_its_successor() {
    let (mut cluster, framework, agent) = busy();
    cluster.pass(600.0);
    cluster.report(&agent, &framework, "t", TaskFinished);
    cluster.pass(60.0);
    let stored = std::mem::take(&mut cluster.store);
    cluster.pass(HOUR);
    cluster.stop();
    assert!(cluster.store.is_empty());

    cluster.store = stored;
    assert_within(charged_after(&mut cluster, 0.0), 600.0, 1.0);
    cluster.store.clear();
    cluster.pass(HOUR);
    assert_eq!(records(&cluster), [] as [Value; 0]);
}

#[test]
fn a_busy_master_rewrites_a_few_small_records_about_once_a_minute() {
    let (mut cluster, framework, mut agent) = busy();
    let (mut running, mut writes) = ("t".to_owned(), 0);
    for second in 0..600 {
        let before = records(&cluster);
        cluster.report(&agent, &framework, &running, TaskFinished);
        running = format!("t{second}");
        cluster.run(&framework, &mut agent, &running, "cpus:4");
        cluster.pass(1.0);
        writes += usize::from(records(&cluster) != before);
    }
    assert_eq!(writes, 12);
    assert!(json!(records(&cluster)).to_string().len() < 600, "{:?}", records(&cluster));
}

#[test]
fn format_1_is_read_and_an_account_keeps_its_key() {
    let mut cluster = Saving::new();
    let account = json!({
        "kind": "usage/1", "number": 7, "role": "batch", "principal": "alice", "as_of": 100.0,
        "resources": {"cpus": [4.0, [0.0, 0.0, 0.0, 0.0]]},
    });
    let end = json!({"kind": "usage-end/1", "at": {"secs": 400, "nanos": 0}});
    cluster.store.insert("usage/7".into(), account.to_string());
    cluster.store.insert("usage/end".into(), end.to_string());
    assert_within(charged_after(&mut cluster, 0.0), 300.0, 1.0);

    let mut agent = cluster.agent("cpus:4");
    let framework = cluster.subscribe(json!({"role": "batch"}));
    cluster.run(&framework, &mut agent, "t", "cpus:4");
    cluster.pass(120.0);
    assert_eq!(Vec::from_iter(records(&cluster).iter().map(|it| &it["number"])), [7, 8, 9]);
    assert_within(charged_after(&mut cluster, 0.0), 420.0, 1.0);
}
