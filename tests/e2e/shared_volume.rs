//! MESOS-4431, all the way to disk.

use crate::harness::*;

/// The next offer that holds the volume. Any before it are declined.
fn offer_with_volume(scheduler: &mut Scheduler) -> Value {
    loop {
        let offer = scheduler.offer();
        if offer["resources"].as_array().unwrap().iter().any(|it| it.get("shared").is_some())
            && amount(&offer, "cpus") > 0.0
        {
            return offer;
        }
        scheduler.decline(&offer, 0.0);
    }
}

#[test]
fn two_frameworks_write_to_one_volume_which_cannot_be_destroyed_under_them() {
    let master = master(&["--allocation-interval", "100ms"]);
    let agent = agent(&master, "cpus:2;mem:1024;disk(db):100", &[]);
    let mut volume = scalar("disk", 10.0);
    volume["reservations"] = json!([{"type": "STATIC", "role": "db"}]);
    volume["shared"] = json!({});
    volume["disk"] =
        json!({"persistence": {"id": "v"}, "volume": {"container_path": "data", "mode": "RW"}});
    let subscribe = |name: &str| {
        let capabilities =
            ["SHARED_RESOURCES", "RESERVATION_REFINEMENT"].map(|it| json!({"type": it}));
        Scheduler::subscribe(
            &master,
            json!({"name": name, "role": "db", "capabilities": capabilities}),
        )
    };
    let writer = |offer: &Value, name: &str| {
        let command = format!("echo {name} >>data/log; until [ -e data/go ]; do sleep 0.05; done");
        let mut task = task(offer, name, &command);
        task["resources"].as_array_mut().unwrap().push(volume.clone());
        json!({"type": "LAUNCH", "launch": {"task_infos": [task]}})
    };
    let directory = agent.work_dir().join("volumes/roles/db/v");
    let log = || std::fs::read_to_string(directory.join("log")).unwrap_or_default();

    let mut first = subscribe("first");
    let offer = first.offer();
    first.call("SUPPRESS", json!({}));
    let create = json!({"type": "CREATE", "create": {"volumes": [volume]}});
    first.accept(&offer, &[create, writer(&offer, "one")]);
    wait_until("the first task to write", || log() == "one\n");
    let mut second = subscribe("second");
    let offer = offer_with_volume(&mut second);
    second.accept(&offer, &[writer(&offer, "two")]);
    wait_until("the second task to write", || log() == "one\ntwo\n");

    let destroy = [json!({"type": "DESTROY", "destroy": {"volumes": [volume]}})];
    let offer = offer_with_volume(&mut second);
    second.accept(&offer, &destroy);
    let held = offer_with_volume(&mut second);
    std::fs::write(directory.join("go"), "").unwrap();
    // The first framework asks for offers again, so that it gets what its task frees.
    first.call("REVIVE", json!({}));
    first.wait_for_state("one", "TASK_FINISHED");
    second.wait_for_state("two", "TASK_FINISHED");
    assert_eq!(log(), "one\ntwo\n");

    let offer = offer_with_volume(&mut first);
    first.accept(&offer, &destroy);
    while second.wait_for("RESCIND")["offer_id"] != held["id"] {}
    wait_until("the volume to be deleted", || !directory.exists());
}
