//! What an operator labels an agent with, and the label of a framework that has been left to run.

use proffer_master::{DETACHED_LABEL, RefusedCall};
use proffer_mesos::v1::TaskState;
use proffer_mesos::{legacy, text};
use serde_json::{Value, json};

use crate::json::*;

fn label(cluster: &mut Cluster, name: &str, value: Option<&str>) -> Result<u16, RefusedCall> {
    let id = cluster.harness.master.find_agent("h")?;
    let answer = cluster.harness.label(&id, [(name.into(), value.map(Into::into))].into());
    cluster.pass(0.0);
    answer
}

fn attributes(cluster: &Cluster) -> Value {
    let master = &cluster.harness.master;
    legacy::attributes(&master.labelled_info(&master.find_agent("h").unwrap()).unwrap().attributes)
}

#[test]
fn labels_outlast_restarts_of_master_and_agent_and_tasks_run_on() {
    let mut cluster = Cluster::new();
    let mut report = proffer_mesos::link::Register {
        agent_info: decode(&json!({"hostname": "h", "resources": resources("cpus:4")})),
        ..Default::default()
    };
    report.agent_info.attributes = text::parse_attributes("rack:r1;os:old").unwrap();
    let (mut agent, framework) = (cluster.join(report), cluster.subscribe(json!({})));
    cluster.run(&framework, &mut agent, "t", "cpus:1");
    for (name, value) in [("rack", Some("r2")), ("os", None), ("floor", Some("3"))] {
        assert_eq!(label(&mut cluster, name, value), Ok(200));
    }
    let labelled = json!({"rack": "r2", "floor": 3.0});
    assert_eq!((attributes(&cluster), cluster.used()), (labelled.clone(), "cpus:1".into()));
    let offer = cluster.offers(&framework).pop().unwrap();
    assert_eq!(offer["attributes"].as_array().unwrap().len(), 2);
    assert_refused(label(&mut cluster, "a", Some("b;c:d")), 400, "is no attribute");
    assert_refused(label(&mut cluster, "a", Some(&"b".repeat(2000))), 400, "An attribute's value");

    cluster.restart();
    cluster.join(agent.report.clone());
    assert_eq!(attributes(&cluster), labelled);

    // Once it is set to what the agent declares, the agent's flags decide again.
    label(&mut cluster, "rack", Some("r1")).unwrap();
    agent.report.agent_info.attributes = text::parse_attributes("rack:r3;os:new").unwrap();
    cluster.join(agent.report.clone());
    assert_eq!(attributes(&cluster), json!({"rack": "r3", "floor": 3.0}));
}

#[test]
fn a_detached_framework_is_removed_once_its_last_task_has_ended() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:4");
    let labels = json!({"labels": [{"key": DETACHED_LABEL}]});
    let framework =
        cluster.subscribe(json!({"name": "f", "failover_timeout": 1e9, "labels": labels}));
    cluster.run(&framework, &mut agent, "a", "cpus:1");
    cluster.pass(10.0);
    cluster.run(&framework, &mut agent, "b", "cpus:1");
    cluster.disconnect(framework.stream);
    for (task, remains) in [("a", true), ("b", false)] {
        cluster.report(&agent, &framework, task, TaskState::TaskFinished);
        cluster.pass(61.0);
        assert_eq!(cluster.harness.master.find_framework("f").is_ok(), remains);
    }
}
