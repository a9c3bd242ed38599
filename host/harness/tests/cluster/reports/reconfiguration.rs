//! Quota and policy change while the cluster runs.

use super::world::admit;
use super::{FOREVER, Framework, World};
use crate::specimens::looping;
use serde_json::{Value, json};

fn set_quota(world: &mut World, role: &str, guarantee: Option<f64>, limit: Option<f64>) {
    let cpus = |it: Option<f64>| it.map_or(json!({}), |value| json!({"cpus": {"value": value}}));
    let config: Value = json!({"role": role, "guarantees": cpus(guarantee), "limits": cpus(limit)});
    world.operate("UPDATE_QUOTA", json!({"force": true, "quota_configs": [config]}));
    world.run_for(10.0);
}

/// <https://www.linux.com/news/using-mesos-quotas-control-resource-allocation/>
#[test]
fn what_a_guarantee_keeps_idle_is_told_and_can_be_lent() {
    let mut world = World::new("drf", &["cpus:10"]);
    set_quota(&mut world, "web", Some(4.0), None);
    let batch =
        world.subscribe(Framework { role: "batch", ..Framework::busy("batch", 10, "cpus:1") });
    world.run_for(60.0);
    assert_eq!(world[batch].launched(), 6);
    let why = world.explain(batch, "agent-0");
    assert!(why.contains("quota guarantee of web: cpus:4"), "{why}");

    set_quota(&mut world, "batch", None, Some(8.0));
    set_quota(&mut world, "web", None, Some(4.0));
    assert_eq!(world[batch].launched(), 8, "a limit on web keeps nothing idle");

    set_quota(&mut world, "web", Some(4.0), Some(4.0));
    let web = world.subscribe(Framework { role: "web", ..Framework::busy("web", 4, "cpus:1") });
    world.run_for(60.0);
    assert_eq!((world[web].launched(), world[batch].finished()), (2, 0), "a loan is not recalled");
}

/// <https://mesos.apache.org/documentation/latest/allocation-module/>
///
/// [`World`] fails a test in which a stream is closed or an agent is told to end a task.
#[test]
fn policies_change_and_fail_without_touching_tasks_or_offers() {
    let mut world = World::new("drf", &["cpus:10"; 5]);
    let service = world.subscribe(Framework::busy("service", 50, "cpus:1"));
    world.run_for(1.0);
    world.call(service, "SUPPRESS", json!({}));
    let holder = world.subscribe(Framework { keeps_offers: FOREVER, ..Framework::idle("holder") });
    world.add_agent("cpus:1");
    world.run_for(1.0);
    world.call(holder, "SUPPRESS", json!({}));
    world.add_agent("cpus:1;gpus:1");
    let chain = world
        .subscribe(Framework { task_seconds: 1.0, ..Framework::busy("chain", 1000, "cpus:1") });
    world.run_for(8.0);
    assert_eq!((world[service].launched(), world[chain].launched()), (50, 0));

    world.activate("gpu-guard:cpus_per_gpu=0");
    assert_eq!(world[chain].launched(), 1, "the swap decides the very next round");
    let good = world.harness.rollout.state().active.clone();

    let refusal = admit(&looping("(i32.const 1)"), "").err().unwrap().to_string();
    assert!(refusal.contains("endless loop"), "{refusal}");

    // This one passes its trial: it loops only with seven agents, from the twentieth second on.
    let late = looping(
        "(i32.and (i32.eq (i32.load offset=12 (local.get $round)) (i32.const 7))
                  (f64.ge (f64.load offset=16 (local.get $round)) (f64.const 20)))",
    );
    let late = admit(&late, "").unwrap();
    world.change_policy(|rollout, now| rollout.activate(late.clone(), None, now));
    world.run_for(10.0);
    let state = world.harness.rollout.state();
    assert_eq!((&state.active, &*state.faults[0].kind), (&late.id, "fuel"));
    world.change_policy(|rollout, now| rollout.rollback(now));
    assert_eq!(world.harness.rollout.state().active, good, "one step goes back");

    world.run_for(10.0);
    assert_eq!(world[chain].launched(), 21, "a task a second, the round of the fault included");
    assert!(world[service].record.updates.is_empty());
    assert_eq!((world[holder].record.held.len(), world[holder].record.rescinded), (1, 0));
}
