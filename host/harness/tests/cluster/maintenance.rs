//! Schedules, inverse offers and draining.

use proffer_mesos::link::to_agent::Message as Frame;
use proffer_mesos::v1::TaskState;
use serde_json::{Value, json};

use crate::json::*;

fn machine(agent: &Agent) -> Value {
    json!({"hostname": agent.report.agent_info.hostname.to_uppercase()})
}

fn schedule(machines: &[Value]) -> Value {
    json!({"schedule": {"windows": [{"machine_ids": machines, "unavailability": window()}]}})
}

fn window() -> Value {
    json!({"start": {"nanoseconds": 2_000_000_000_000_i64}, "duration": {"nanoseconds": 60_000_000_000_i64}})
}

/// The grace period of each kill, in seconds.
pub fn kills(cluster: &mut Cluster, agent: &Agent) -> Vec<(String, i64)> {
    let kill = |frame| match frame {
        Frame::Kill(it) => {
            Some((it.task_id.value, it.kill_policy?.grace_period?.nanoseconds / 1_000_000_000))
        }
        _ => None,
    };
    cluster.frames(agent).into_iter().filter_map(kill).collect()
}

#[test]
fn a_schedule_shows_in_offers_and_frameworks_are_asked_to_leave_until_it_ends() {
    let mut cluster = Cluster::new();
    let (mut agent, framework) = (cluster.agent("cpus:2"), cluster.subscribe(json!({})));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    cluster.pass(10.0);
    assert_eq!(cluster.offer(&framework)["unavailability"], Value::Null);
    assert_eq!(
        cluster.operate("UPDATE_MAINTENANCE_SCHEDULE", schedule(&[machine(&agent)])),
        Ok(200)
    );
    assert_eq!(cluster.events(framework.stream, "RESCIND").len(), 1);
    assert_eq!(cluster.offer(&framework)["unavailability"], window());
    let books = cluster.harness.master.agent_books(&agent.id.as_str().into()).unwrap();
    assert_eq!(books.condition().maintenance, Some([2000.0, 2060.0]));

    cluster.pass(5.0);
    let asked = cluster.events(framework.stream, "INVERSE_OFFERS");
    assert_eq!((asked.len(), &asked[0]["inverse_offers"][0]["unavailability"]), (1, &window()));
    let answer = json!({"inverse_offer_ids": [asked[0]["inverse_offers"][0]["id"]], "filters": {"refuse_seconds": 30}});
    cluster.call(&framework, "DECLINE_INVERSE_OFFERS", answer);
    let status = cluster.read("GET_MAINTENANCE_STATUS");
    assert_eq!(
        status["status"]["draining_machines"][0]["statuses"][0]["status"], "DECLINE",
        "{status}"
    );
    let asked_within = [29.0, 2.0].map(|wait| {
        cluster.pass(wait);
        cluster.events(framework.stream, "INVERSE_OFFERS").len()
    });
    assert_eq!(asked_within, [0, 1]);
    assert_eq!(cluster.operate("UPDATE_MAINTENANCE_SCHEDULE", json!({"schedule": {}})), Ok(200));
    assert_eq!(cluster.events(framework.stream, "RESCIND_INVERSE_OFFER").len(), 1);
}

#[test]
fn a_machine_that_is_down_has_no_agent_even_under_the_next_master() {
    let mut cluster = Cluster::new();
    let (mut agent, framework) = (cluster.agent("cpus:1"), cluster.subscribe(json!({})));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    let (one, machines) = (machine(&agent), json!({"machines": [machine(&agent)]}));
    assert_refused(
        cluster.operate("START_MAINTENANCE", machines.clone()),
        400,
        "not part of a maintenance schedule",
    );
    for (machines, why) in [
        ([one.clone(), one.clone()], "more than once"),
        ([json!({}), one.clone()], "are empty"),
        ([json!({"ip": "x"}), one.clone()], "no IP"),
    ] {
        assert_refused(
            cluster.operate("UPDATE_MAINTENANCE_SCHEDULE", schedule(&machines)),
            400,
            why,
        );
    }
    cluster.operate("UPDATE_MAINTENANCE_SCHEDULE", schedule(&[one])).unwrap();
    cluster.operate("START_MAINTENANCE", machines.clone()).unwrap();
    assert_eq!(cluster.statuses(&framework)[0]["state"], "TASK_LOST");
    assert_refused(
        cluster.operate("UPDATE_MAINTENANCE_SCHEDULE", json!({"schedule": {}})),
        400,
        "is down",
    );

    cluster.restart();
    (agent.report.agent_info.id, agent.report.tasks) = (None, Vec::new());
    assert!(
        cluster.try_join(agent.report.clone()).is_err_and(|it| it.message.contains("maintenance"))
    );
    cluster.operate("STOP_MAINTENANCE", machines).unwrap();
    cluster.join(agent.report);
    assert_eq!(cluster.read("GET_MAINTENANCE_SCHEDULE"), json!({"schedule": {}}));
}

#[test]
fn a_drain_goes_on_under_the_next_master() {
    let mut cluster = Cluster::new();
    let (mut agent, framework) = (
        cluster.agent("cpus:2"),
        cluster.subscribe(json!({"checkpoint": true, "failover_timeout": 600})),
    );
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    let drain = json!({"agent_id": {"value": agent.id}, "max_grace_period": {"seconds": 1}});
    cluster.operate("DRAIN_AGENT", drain).unwrap();
    cluster.pass(5.0);
    assert_eq!(kills(&mut cluster, &agent), [("t".into(), 1)]);

    cluster.restart();
    let agent = cluster.join(agent.report);
    assert_eq!(kills(&mut cluster, &agent), [("t".into(), 1)]);
    let state =
        |cluster: &Cluster| cluster.read("GET_AGENTS")["agents"][0]["drain_info"]["state"].clone();
    assert_eq!(state(&cluster), "DRAINING");
    let framework = cluster.subscribe(
        json!({"id": {"value": framework.id}, "checkpoint": true, "failover_timeout": 600}),
    );
    cluster.report(&agent, &framework, "t", TaskState::TaskKilled);
    let last = cluster.statuses(&framework).remove(0);
    cluster.acknowledge(&framework, &last);
    cluster.pass(5.0);
    assert_eq!((state(&cluster), cluster.offers(&framework).len()), (json!("DRAINED"), 0));
    cluster.operate("REACTIVATE_AGENT", json!({"agent_id": {"value": agent.id}})).unwrap();
    assert_eq!((state(&cluster), cluster.offers(&framework).len()), (Value::Null, 1));
}
