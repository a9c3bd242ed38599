//! The endpoints that changed a cluster before Mesos's v1 API.

use super::*;

#[test]
fn each_does_what_its_operator_call_does() {
    let master = master(&[]);
    let _agent = FakeAgent::start(&master, "cpus:4;mem:64;disk:100");
    let agent = json_of(&master, "agents")[0]["id"].as_str().unwrap().to_owned();
    let form = |path: &str, list: &str, resource: &Value| {
        let resources = proffer_client::segment(&json!([resource]).to_string());
        master.request("POST", path).body(format!("slaveId={agent}&{list}={resources}")).send()
    };
    // This is the format of resources that such clients write.
    let mut disk = scalar("disk", 10.0);
    (disk["role"], disk["reservation"]) = ("db".into(), json!({"principal": "ann"}));
    let mut volume = disk.clone();
    volume["disk"] =
        json!({"persistence": {"id": "v"}, "volume": {"container_path": "v", "mode": "RW"}});
    form("/master/reserve", "resource", &disk).expect(400, "Unknown parameter 'resource'");
    form("/master/reserve", "source", &disk).expect(400, "Missing 'resources'");
    form("/master/reserve", "resources", &disk).expect(202, "");
    form("/create-volumes", "volumes", &volume).expect(202, "");
    assert_eq!(column(&json_of(&master, "volumes"), "id"), ["v"]);
    form("/unreserve", "resources", &disk).expect(409, "");
    form("/destroy-volumes", "volumes", &volume).expect(202, "");
    form("/unreserve", "resources", &disk).expect(202, "");
    assert_eq!(json_of(&master, "reservations"), json!([]));

    let weights = json!([{"role": "web", "weight": 2.0}]);
    master.request("PUT", "/master/weights").json(&weights).send().expect(200, "");
    assert_eq!(master.get("/weights").json(), weights);
    master.post("/weights", &weights).expect(405, "PUT");
    master.post("/quota", &json!({"role": "eng/web", "guarantees": []})).expect(400, "guarantees");
    master
        .post("/quota", &json!({"role": "eng/web", "guarantee": [scalar("cpus", 2.0)]}))
        .expect(200, "");
    assert_eq!(master.get("/quota/any").json()["infos"][0]["role"], "eng/web");
    master.request("DELETE", "/master/quota/eng/web").send().expect(200, "");
    master.request("DELETE", "/quota/eng/web").send().expect(400, "no quota");

    let framework = Scheduler::subscribe(&master, json!({}));
    master.get("/teardown").expect(405, "");
    let teardown = master.request("POST", "/master/teardown");
    teardown.body(format!("frameworkId={}", framework.id)).send().expect(200, "");
    assert_eq!(json_of(&master, "frameworks"), json!([]));
    assert_eq!(actions(&master).len(), 8);
}
