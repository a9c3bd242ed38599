//! Quota, weights, reservations, volumes and the state of agents.

use super::*;

#[test]
fn a_quota_changes_only_in_the_part_that_is_named() {
    let master = master(&[]);
    let _agent = FakeAgent::start(&master, "cpus:8;mem:8192");
    run_line(&master, "quota set eng/web --guarantee cpus:2,mem:1G").success();
    let said = run_line(&master, "quota set eng/web --limit cpus:4").success();
    assert!(said.ends_with("to guarantee cpus:2; mem:1024 and limit cpus:4.\n"), "{said}");
    run_line(&master, "quota set eng/web --limit cpu:3").fails_with("did you mean `cpus`");
    run_line(&master, "quota set ops --guarantee cpus:7").fails_with("exceed cluster capacity");
    run_line(&master, "weight set eng/web 2.5").success();
    let role = json_of(&master, "quota list")[0].take();
    assert_eq!(
        [&role["name"], &role["weight"], &role["limits"]],
        [&json!("eng/web"), &json!(2.5), &json!({"cpus": 4.0})]
    );
    let mut framework = Scheduler::subscribe(&master, json!({"role": "eng/web/eu"}));
    assert_eq!(amount(&framework.offer(), "cpus"), 4.0);
    run_line(&master, "quota remove eng/web").success();
    assert_eq!(json_of(&master, "quota list"), json!([]));
    assert_eq!(actions(&master), ["quota_set", "quota_set", "weight_set", "quota_set"]);
}

#[test]
fn reservations_and_volumes_go_by_role_and_amount_whoever_made_them() {
    let master = master(&[]);
    let agent = agent(&master, "cpus:4;mem:64;disk:2048;ports:[1-9]", &[]);
    let mut labelled = scalar("cpus", 1.0);
    labelled["reservations"] = json!([{"type": "DYNAMIC", "role": "db", "principal": "ann"}]);
    let id = json!({"value": json_of(&master, "agents")[0]["id"]});
    let call = json!({"type": "RESERVE_RESOURCES", "reserve_resources": {"agent_id": id, "resources": [labelled]}});
    master.post("/api/v1", &call).expect(202, "");

    let create = "volumes create rows --agent 127.0.0.1 --role db --size 512";
    run_line(&master, create).fails_with("`proffer reserve");
    run_line(&master, "reserve 127.0.0.1 db cpus:9").fails_with("do not contain");
    run_line(&master, "reserve 127.0.0.1 db cpus:1,disk:1G,ports:[1-2,5-6]").success();
    run_line(&master, create).success();
    let directory = agent.work_dir().join("volumes/roles/db/rows");
    wait_until("the volume's directory", || directory.exists());
    assert_eq!(column(&json_of(&master, "volumes"), "size"), [512.0]);

    run_line(&master, "unreserve S0 db cpus:3").fails_with("come to only");
    run_line(&master, "unreserve S0 db cpus:1.5").success();
    run_line(&master, "unreserve S0 db").success();
    assert_eq!(column(&json_of(&master, "reservations"), "resources"), ["disk:512"]);
    run_line(&master, "volumes destroy row").fails_with("no volume");
    run_line(&master, "volumes destroy rows").success();
    wait_until("the volume's end", || !directory.exists());
    let all =
        ["reserved", "reserved", "volume_created", "unreserved", "unreserved", "volume_destroyed"];
    assert_eq!(actions(&master), all);
}

#[test]
fn an_agent_is_deactivated_activated_and_removed() {
    let master = master(&[]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:64");
    for (verb, states) in
        [("deactivate", &["deactivated"][..]), ("activate", &["active"]), ("remove", &[])]
    {
        run_line(&master, &format!("agents {verb} S0")).success();
        assert_eq!(column(&json_of(&master, "agents"), "state"), states.to_vec());
    }
    assert_eq!(actions(&master), ["agent_deactivated", "agent_reactivated", "agent_removed"]);
}
