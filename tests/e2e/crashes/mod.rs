//! Rounds of `kill -9` on a master or an agent, while tasks run and an operator makes changes.
//!
//! `PROFFER_CRASH_ROUNDS` sets how many, and `PROFFER_CRASH_SEED` whom they hit and when.

mod framework;
mod operator;

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use proffer_client::{Client, Options};
use proffer_mesos::v1::TaskState;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::framework::{Framework, STEADY};
use self::operator::Operator;
use crate::harness::*;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn no_crash_loses_a_change_repeats_a_task_or_leaks_a_resource() {
    let (rounds, seed) = (setting("PROFFER_CRASH_ROUNDS", 6), setting("PROFFER_CRASH_SEED", 1));
    let mut random = StdRng::seed_from_u64(seed);
    let mut master = master(&["--allocation-interval", "100ms"]);
    let mut agent = agent(&master, "cpus:4;mem:4096;disk:100000", &[]);
    let client = Client::new(Options::new(master.address.parse().unwrap())).unwrap();
    let starts = tempfile::NamedTempFile::new().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let framework = Framework::start(&runtime, client.clone(), starts.path());
    let operator = Operator::start(&runtime, client, &master);

    for round in 0..rounds {
        let tasks = framework.count(TaskState::TaskFinished);
        wait_until("a task to finish", || framework.count(TaskState::TaskFinished) > tasks);
        operator.get_busy();
        let mut victims = match random.random_range(0..5) {
            0 | 1 => vec![&mut master],
            2 | 3 => vec![&mut agent],
            _ => vec![&mut master, &mut agent],
        };
        let mut pause = || std::thread::sleep(Duration::from_millis(random.random_range(0..400)));
        let names: Vec<_> = victims.iter().map(|victim| &victim.arguments[0]).collect();
        println!("seed {seed}, round {round}: killing {names:?}");
        pause();
        victims.iter_mut().for_each(|victim| victim.process.signal(Signal::SIGKILL));
        pause();
        victims.iter_mut().for_each(|victim| victim.restart());
        operator.check_nothing_is_lost(&master);
        check_resources_add_up(&master);
    }

    framework.stop_launching();
    wait_until("all but the steady task to end", || framework.unended() == [STEADY]);
    wait_until("their resources to be freed", || check_resources_add_up(&master) == 500);
    let starts = std::fs::read_to_string(starts.path()).unwrap();
    let started: BTreeSet<_> = starts.lines().collect();
    assert_eq!(started.len(), starts.lines().count(), "a task started twice:\n{starts}");
    for (task, end) in framework.ends() {
        let finished = end.state() == TaskState::TaskFinished;
        assert_eq!(started.contains(&*task), finished, "{end:?}");
    }
    let (tasks, finished) = (framework.ends().len(), framework.count(TaskState::TaskFinished));
    println!("{finished} of {tasks} tasks ran; {} changes were acknowledged", operator.count());
}

/// Gives the thousandths of a cpu that are in use.
fn check_resources_add_up(master: &Daemon) -> i64 {
    let state = wait_for("the agent to rejoin", || {
        Some(master.get("/state").json()).filter(|state| state["slaves"][0]["active"] == true)
    });
    let cpus = |resources: &Value| (resources["cpus"].as_f64().unwrap() * 1000.0).round() as i64;
    let [agent] = &state["slaves"].as_array().unwrap()[..] else { panic!("{state:#}") };
    let frameworks = state["frameworks"].as_array().unwrap().iter();
    let tasks = frameworks.flat_map(|framework| framework["tasks"].as_array().unwrap());
    let state_of =
        |task: &Value| TaskState::from_str_name(task["state"].as_str().unwrap()).unwrap();
    let live = tasks.filter(|task| !state_of(task).is_terminal());
    let used = cpus(&agent["used_resources"]);
    assert_eq!(used, live.map(|task| cpus(&task["resources"])).sum::<i64>(), "{state:#}");
    assert_eq!(cpus(&agent["resources"]), 4000);
    assert!(used + cpus(&agent["offered_resources"]) <= 4000, "{agent:#}");
    used
}
