//! The host stays in charge of what a policy takes back.

use std::sync::Arc;

use proffer_allocator::native::Native;
use proffer_mesos::v1::TaskState;
use proffer_rollout::{LoadedPolicy, PolicyId};
use proffer_sdk::{Claim, Policy, Rank, Round, Task};
use serde_json::json;

use crate::json::*;
use crate::maintenance::kills;

/// Claims everything for everyone in `prod`, and names every task.
struct Greedy;

impl Policy for Greedy {
    fn claim(&self, _: &Round, framework: &proffer_sdk::Framework) -> Claim {
        Claim::room_for(if framework.role().path() == "prod" { u32::MAX } else { 0 }, 10.0)
    }

    fn rank_victim(&self, _: &Round, _: &proffer_sdk::Framework, task: &Task) -> Option<Rank> {
        Some(Rank::new(task.resources().cpus()))
    }
}

struct Full {
    cluster: Cluster,
    agent: Agent,
    batch: Framework,
}

impl Full {
    /// One agent, which tasks of these cpus fill.
    fn new(share: f64, tasks: &[u32]) -> Self {
        let mut cluster = Cluster::with(|config| config.preemption_budget.share = share);
        let mut agent = cluster.agent(&format!("cpus:{}", tasks.iter().sum::<u32>()));
        let batch = cluster
            .subscribe(json!({"role": "batch", "checkpoint": true, "failover_timeout": 1e6}));
        let offer = cluster.offer(&batch);
        let tasks = tasks
            .iter()
            .enumerate()
            .map(|(at, cpus)| task(&offer, &format!("t{at}"), &format!("cpus:{cpus}")));
        cluster.accept(&batch, &[&offer], &[launch(&Vec::from_iter(tasks))]);
        cluster.obey(&mut agent);
        let mut full = Full { cluster, agent, batch };
        full.activate(true);
        full
    }

    fn activate(&mut self, allow_preemption: bool) {
        let id = PolicyId { name: "greedy".into(), allow_preemption, ..PolicyId::default() };
        let policy = LoadedPolicy { id, module: Arc::new(Native(Greedy)) };
        self.cluster.harness.change_policy(|it, now| it.activate_unguarded(policy, now)).unwrap();
    }

    fn claimant(&mut self, cpus: u32) -> Framework {
        let minimum = json!({"quantities": [{"quantities": {"cpus": {"value": cpus}}}]});
        self.cluster.subscribe(json!({"role": "prod", "offer_filters": {"prod": {"min_allocatable_resources": minimum}}}))
    }

    /// Ends each task that is killed, and has the claimant use all that it is offered. Gives the victims.
    fn play(&mut self, claimant: Option<&Framework>, seconds: u32) -> Vec<String> {
        let mut victims = Vec::new();
        for second in 0..seconds {
            self.cluster.pass(1.0);
            for (task, _) in kills(&mut self.cluster, &self.agent) {
                self.cluster.report(&self.agent, &self.batch, &task, TaskState::TaskKilled);
                self.agent.report.tasks.retain(|it| it.task_id.value != task);
                victims.push(task);
            }
            let Some(claimant) = claimant else { continue };
            for offer in self.cluster.offers(claimant) {
                let id = format!("{}-{second}", self.cluster.harness.now.as_secs());
                self.cluster.accept(claimant, &[&offer], &[launch(&[task(&offer, &id, "cpus:1")])]);
            }
        }
        victims
    }
}

#[test]
fn a_victim_is_warned_and_killed_by_the_end_of_its_grace_and_the_claimant_gets_the_room() {
    let Full { cluster, agent, batch } = &mut Full::new(0.1, &[1, 1, 2]);
    let minimum = json!({"quantities": [{"quantities": {"cpus": {"value": 2}}}]});
    // Its role's name comes first, so it would win a tie.
    let rival = cluster.subscribe(json!({"role": "a"}));
    let prod = cluster.subscribe(
        json!({"role": "prod", "offer_filters": {"prod": {"min_allocatable_resources": minimum}}}),
    );
    let warning =
        cluster.events(batch.stream, "INVERSE_OFFERS").remove(0)["inverse_offers"][0].take();
    // The two that rank first would be over the budget, which always admits one.
    assert_eq!(shown(&warning["resources"]), "cpus:2");
    assert_eq!(warning["unavailability"]["start"]["nanoseconds"], 1_010_000_000_000_i64);
    cluster.pass(6.9);
    assert_eq!(kills(cluster, agent), []);
    cluster.pass(0.1);
    assert_eq!(kills(cluster, agent), [("t2".into(), 3)]);
    cluster.report(agent, batch, "t2", TaskState::TaskKilled);
    assert_eq!((cluster.offers(&prod).len(), cluster.offers(&rival).len()), (1, 0));
    assert_eq!(cluster.events(batch.stream, "RESCIND_INVERSE_OFFER").len(), 1);
}

#[test]
fn a_policy_that_names_every_task_stays_within_the_budget_across_a_failover() {
    let mut full = Full::new(0.25, &[1; 20]);
    let prod = full.claimant(1);
    assert_eq!(full.play(Some(&prod), 300).len(), 5);

    full.cluster.restart();
    full.agent.report.tasks.iter_mut().for_each(|task| task.state = TaskState::TaskRunning.into());
    full.agent = full.cluster.join(full.agent.report.clone());
    full.activate(true);
    let prod = full.claimant(1);
    // What its earlier tasks held is free again, and it takes that first.
    assert_eq!(full.play(Some(&prod), 290).len(), 0);
    assert_eq!(full.play(Some(&prod), 300).len(), 5);
}

#[test]
fn it_takes_no_role_below_its_guarantee() {
    let mut full = Full::new(1.0, &[1; 20]);
    let quota = json!({"role": "batch", "guarantees": {"cpus": {"value": 13.5}}});
    full.cluster.operate("UPDATE_QUOTA", json!({"quota_configs": [quota]})).unwrap();
    let prod = full.claimant(1);
    assert_eq!(full.play(Some(&prod), 900).len(), 6);
    let proposals = &full.cluster.harness.rollout.turn().claiming.proposals;
    assert!(proposals.last().unwrap().refusal.as_ref().unwrap().contains("guarantee"));
}

#[test]
fn a_framework_that_does_not_use_the_room_earns_no_more_for_a_while() {
    let mut full = Full::new(1.0, &[1; 4]);
    let prod = full.claimant(1);
    assert_eq!(full.play(None, 10).len(), 1);
    let offer = full.cluster.offer(&prod);
    full.cluster.decline(&prod, &offer, 5.0);
    full.cluster.pass(2.0);
    full.cluster.run(&full.batch, &mut full.agent, "again", "cpus:1");
    assert_eq!([300, 60].map(|seconds| full.play(None, seconds).len()), [0, 1]);
}

#[test]
fn victims_are_spared_if_the_claimant_stops_waiting_or_the_leave_is_withdrawn() {
    for withdraws in [false, true] {
        let mut full = Full::new(1.0, &[1; 4]);
        let prod = full.claimant(1);
        assert_eq!(full.cluster.events(full.batch.stream, "INVERSE_OFFERS").len(), 1);
        match withdraws {
            true => full.activate(false),
            false => full.cluster.call(&prod, "SUPPRESS", json!({})),
        }
        assert_eq!(full.play(None, 60).len(), 0);
        assert_eq!(full.cluster.events(full.batch.stream, "RESCIND_INVERSE_OFFER").len(), 1);
    }
}
