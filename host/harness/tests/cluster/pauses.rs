//! A master that stops running for a while, as under SIGSTOP or in a frozen machine.

use std::time::Duration;

use proffer_mesos::link::{self, to_agent::Message as Frame};
use serde_json::json;

use crate::agents::{lasting, resubscribe, running};
use crate::json::*;

fn pause(cluster: &mut Cluster, seconds: u64) {
    let length = Duration::from_secs(seconds);
    cluster.harness.now += length;
    cluster.harness.master.handle_pause(length, cluster.harness.now);
    cluster.pass(0.0);
}

#[test]
fn an_agent_that_hung_up_on_a_paused_master_keeps_its_tasks() {
    let (mut cluster, agent, framework) = running(json!({}));
    pause(&mut cluster, 100);
    cluster.disconnect(agent.link);
    cluster.pass(30.0);
    let agent = cluster.join(agent.report);
    cluster.pass(60.0);
    assert_eq!(cluster.updates(&framework), [""; 0]);
    assert!(!cluster.frames(&agent).iter().any(|frame| matches!(frame, Frame::Kill(_))));
    assert_eq!(cluster.used(), "cpus:1");

    // The pause excuses nothing that happens long after it.
    cluster.disconnect(agent.link);
    assert_eq!(cluster.updates(&framework), ["t LOST AGENT_DISCONNECTED"]);
}

#[test]
fn an_agent_that_died_during_a_pause_loses_its_tasks_a_little_later() {
    for (paused, waited) in [(10, 10.0), (1000, 60.0)] {
        let (mut cluster, agent, framework) = running(json!({}));
        pause(&mut cluster, paused);
        cluster.disconnect(agent.link);
        cluster.pass(waited - 1.0);
        assert_eq!(cluster.updates(&framework), [""; 0]);
        cluster.pass(1.0);
        assert_eq!(cluster.updates(&framework), ["t LOST AGENT_DISCONNECTED"]);
    }
}

#[test]
fn the_answer_to_a_last_ping_is_read_before_the_agent_is_judged() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.pass(75.0);
    pause(&mut cluster, 100);
    cluster.send(&agent, link::Pong {});
    cluster.pass(60.0);
    assert_eq!(cluster.updates(&framework), [""; 0]);
}

#[test]
fn a_framework_that_hung_up_on_a_paused_master_may_return_without_a_failover_timeout() {
    for returns in [true, false] {
        let mut cluster = Cluster::new();
        let mut agent = cluster.agent("cpus:4");
        let framework = cluster.subscribe(json!({}));
        cluster.run(&framework, &mut agent, "t", "cpus:1");
        pause(&mut cluster, 100);
        cluster.disconnect(framework.stream);
        cluster.pass(59.0);
        assert_eq!(cluster.used(), "cpus:1");
        if returns {
            resubscribe(&mut cluster, &framework);
        }
        cluster.pass(1.0);
        assert_eq!(cluster.used(), if returns { "cpus:1" } else { "" });
    }
}

#[test]
fn a_failover_timeout_stands_still_during_a_pause() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:4");
    let framework = cluster.subscribe(lasting());
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.disconnect(framework.stream);
    cluster.pass(100.0);
    pause(&mut cluster, 1000);
    cluster.pass(499.0);
    assert_eq!(cluster.used(), "cpus:1");
    cluster.pass(1.0);
    assert_eq!(cluster.used(), "");
}

#[test]
fn an_offers_timeout_stands_still_during_a_pause() {
    let mut cluster =
        Cluster::with(|it| it.allocator.offer_timeout = Some(Duration::from_secs(30)));
    cluster.agent("cpus:4");
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    pause(&mut cluster, 100);
    cluster.pass(29.0);
    assert!(cluster.events(framework.stream, "RESCIND").is_empty());
    cluster.pass(1.0);
    assert_eq!(cluster.events(framework.stream, "RESCIND"), [json!({"offer_id": offer["id"]})]);
}

#[test]
fn the_time_for_agents_to_return_to_a_new_master_stands_still_during_a_pause() {
    let (mut cluster, agent, framework) = running(lasting());
    cluster.restart();
    let framework = resubscribe(&mut cluster, &framework);
    pause(&mut cluster, 1000);
    assert_eq!(cluster.reconcile(&framework, "t", Some(&agent.id)), [""; 0]);
    assert_eq!(cluster.reconcile(&framework, "t", Some("master-S7")), [""; 0]);
    cluster.pass(600.0);
    assert_eq!(cluster.events(framework.stream, "FAILURE").len(), 1);
}

#[test]
fn the_time_for_a_framework_to_return_to_a_new_master_stands_still_during_a_pause() {
    let (mut cluster, agent, _) = running(json!({}));
    cluster.restart();
    pause(&mut cluster, 1000);
    cluster.join(agent.report);
    cluster.pass(60.0);
    assert_eq!(cluster.used(), "cpus:1");
}
