//! GPUs by device, and parts of them.

use proffer_mesos::link::Register;
use proffer_mesos::text;
use proffer_mesos::v1::TaskState;
use serde_json::{Value, json};

use crate::json::*;

fn sharing_agent(cluster: &mut Cluster) -> Agent {
    let info = json!({"hostname": "h", "resources": resources("cpus:8;gpus:2")});
    let mut report = Register { agent_info: decode(&info), ..Default::default() };
    report.agent_info.attributes = text::parse_attributes("gpu_sharing:true").unwrap();
    cluster.join(report)
}

fn gpu_task(offer: &Value, id: &str, gpus: f64) -> Value {
    let resources = json!([{"name": "gpus", "type": "SCALAR", "scalar": {"value": gpus}}]);
    with(task(offer, id, "cpus:1"), json!({"resources": resources}))
}

/// The devices that each task's label names.
fn devices(agent: &Agent) -> Vec<String> {
    let labels = agent.report.tasks.iter().flat_map(|task| &task.labels).flat_map(|it| &it.labels);
    labels.map(|label| label.value().into()).collect()
}

/// Takes back whatever is on offer, and gives the one offer of all that is then free.
fn whole_offer(cluster: &mut Cluster, framework: &Framework) -> Value {
    cluster.offers(framework).iter().for_each(|offer| cluster.decline(framework, offer, 0.0));
    cluster.call(framework, "REVIVE", json!({}));
    cluster.pass(2.0);
    cluster.offer(framework)
}

#[test]
fn parts_share_the_fullest_device_and_a_whole_gpu_on_offer_is_whole() {
    let mut cluster = Cluster::new();
    let mut agent = sharing_agent(&mut cluster);
    let framework = cluster.subscribe(capable(&["GPU_RESOURCES"]));
    let offer = cluster.offer(&framework);
    let tasks =
        [("a", 0.3), ("b", 0.75), ("c", 0.125)].map(|(id, gpus)| gpu_task(&offer, id, gpus));
    cluster.accept(&framework, &[&offer], &[launch(&tasks)]);
    cluster.obey(&mut agent);
    assert_eq!(devices(&agent), ["0", "1", "1"]);

    cluster.report(&agent, &framework, "c", TaskState::TaskFinished);
    agent.report.tasks.pop();
    // In all 0.95 is free, and no task could have more than 0.7.
    assert_eq!(shown(&whole_offer(&mut cluster, &framework)["resources"]), "cpus:8;gpus:0.7");

    // The other order would put each on the other's device, but for their labels.
    cluster.restart();
    agent.report.tasks.reverse();
    let mut agent = cluster.join(agent.report.clone());
    let info = with(capable(&["GPU_RESOURCES"]), json!({"id": {"value": framework.id}}));
    let framework = cluster.subscribe(info);
    let offer = whole_offer(&mut cluster, &framework);
    cluster.accept(&framework, &[&offer], &[launch(&[gpu_task(&offer, "d", 0.5)])]);
    cluster.obey(&mut agent);
    assert_eq!(devices(&agent), ["1", "0", "0"]);
}

#[test]
fn what_no_device_can_hold_is_refused_with_its_cause() {
    for (amounts, cause) in [(&[0.6, 0.6, 0.6][..], "No GPU has room"), (&[1.5], "is neither")] {
        let mut cluster = Cluster::new();
        sharing_agent(&mut cluster);
        let framework = cluster.subscribe(capable(&["GPU_RESOURCES"]));
        let offer = cluster.offer(&framework);
        let tasks =
            amounts.iter().zip(["a", "b", "c"]).map(|(gpus, id)| gpu_task(&offer, id, *gpus));
        cluster.accept(&framework, &[&offer], &[launch(&Vec::from_iter(tasks))]);
        let [refused] = &cluster.statuses(&framework)[..] else { panic!() };
        assert_says(refused, cause);
    }
}
