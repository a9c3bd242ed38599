//! Without credentials, a caller is the user who owns its socket.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use tempfile::NamedTempFile;

use super::nobody::{Nobody, shared_agent};
use super::routes;
use crate::harness::*;

const QUICK: [&str; 2] = ["--allocation-interval", "100ms"];

fn weights() -> Value {
    let weights = json!({"weight_infos": [{"role": "web", "weight": 2}]});
    json!({"type": "UPDATE_WEIGHTS", "update_weights": weights})
}

fn subscribe(master: &Daemon, info: Value) -> Request {
    let body = json!({"framework_info": info});
    let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": body});
    master.request("POST", "/api/v1/scheduler").json(&call)
}

#[track_caller]
fn expect_forbidden(request: Request, cause: &str) {
    let response = request.open();
    assert_eq!(response.status(), 403, "for {cause:?}");
    Reply::read(response).expect(403, cause);
}

#[test]
fn a_local_user_runs_tasks_only_as_itself_and_root_as_anyone() {
    let Some(nobody) = Nobody::new() else { return };
    let master = master(&QUICK);
    let _agent = shared_agent(&master, &[]);
    let run =
        |flags: &[&str]| nobody.run(&master.address, &[&["run"], flags, &["id -un"]].concat());
    run(&["--user", "root"]).fails_with(r#""nobody" may run tasks only as itself, not as "root""#);
    assert_eq!(run(&[]).success(), "nobody\n");
    assert_eq!(run(&["--user", ""]).success(), "nobody\n");
    assert_eq!(master.run(&["run", "--user", "nobody", "id -un"]).success(), "nobody\n");

    let secret = NamedTempFile::new().unwrap();
    // The fetcher's own environment may hold the password of a proxy.
    for path in [secret.path().to_str().unwrap(), "/proc/self/environ"] {
        run(&["--uri", path]).fails_with("Permission denied");
    }
}

#[test]
fn an_agent_that_does_not_switch_user_lends_its_own_to_no_other() {
    let Some(nobody) = Nobody::new() else { return };
    let master = master(&QUICK);
    let _agent = shared_agent(&master, &["--no-switch-user"]);
    nobody.run(&master.address, &["run", "id -un"]).fails_with("without --no-switch-user");
}

#[test]
fn a_user_has_the_whole_of_its_own_cluster() {
    let Some(nobody) = Nobody::new() else { return };
    let (_master, address) = nobody.master(0);
    let mut agent = nobody.agent(&address, &["--no-switch-user"]);
    agent.wait_for_output("registered with");
    // mesoshttp names root unless it is told otherwise.
    for flags in [&[][..], &["--user", "root"]] {
        let ended = nobody.run(&address, &[&["run"], flags, &["id -un"]].concat());
        assert_eq!(ended.success(), "nobody\n");
    }
    nobody.run(&address, &["policy", "activate", "pack"]).success();
    run(&["policy", "rollback", "--master", &address]).success();
}

#[test]
fn the_masters_user_does_not_become_root_through_an_agent() {
    let Some(nobody) = Nobody::new() else { return };
    let (_master, address) = nobody.master(0);
    let _agent = Daemon::start(&["agent", "--master", &address]);
    nobody.run(&address, &["run", "--user", "root", "id -un"]).fails_with("only as itself");
}

#[test]
fn an_agent_does_not_obey_another_user_who_takes_its_masters_port() {
    let Some(nobody) = Nobody::new() else { return };
    let mut master = master(&[]);
    let agent = shared_agent(&master, &[]);
    wait_until("the agent to join", || agent.log().contains("registered with"));
    master.stop(Signal::SIGKILL);
    let impostor = nobody.master(master.port());
    let joins = || agent.log().matches("registered with").count();
    wait_until("the agent to find it", || {
        joins() > 1 || agent.log().contains("restart this agent")
    });
    assert_eq!(joins(), 1);
    drop(impostor);
    master.restart();
    wait_until("the agent to rejoin", || joins() == 2);
}

#[test]
fn another_user_reads_state_and_changes_nothing() {
    let Some(nobody) = Nobody::new() else { return };
    let mut master = master(&[]);
    nobody.at(&mut master, |master| {
        for [needs, method, path] in routes::MASTER {
            let request = master.request(&method.replace("ANY", "GET"), path);
            match *needs {
                "operate" | "agent" => expect_forbidden(request, "only root"),
                _ => assert_ne!(request.open().status(), 403, "{method} {path}"),
            }
        }
        master.post("/api/v1", &weights()).expect(403, "nobody");
        master.post("/api/v1", &json!({"type": "GET_STATE"})).expect(200, "");
        let overview = master.get("/proffer/v1/cluster").json();
        assert_eq!(
            [&overview["may_operate"], &overview["user"]],
            [&json!(false), &json!("nobody")]
        );
    });
    nobody.agent(&master.address, &[]).finish().fails_with("only root");
    nobody.run(&master.address, &["load"]).fails_with("only root");
}

#[test]
fn a_user_is_known_over_ipv6_and_through_mapped_addresses() {
    let Some(nobody) = Nobody::new() else { return };
    let mapped = "[::ffff:127.0.0.1]";
    for (ip, host) in [("::1", "[::1]"), ("::ffff:127.0.0.1", "127.0.0.1"), ("127.0.0.1", mapped)] {
        let mut master = master(&["--ip", ip]);
        master.address = format!("{host}:{}", master.port());
        master.post("/api/v1", &weights()).expect(200, "");
        nobody.at(&mut master, |master| master.post("/api/v1", &weights()).expect(403, "nobody"));
    }
}

#[test]
fn a_forwarded_request_only_reads_state() {
    let master = master(&QUICK);
    let agent = shared_agent(&master, &[]);
    master.run(&["run", "echo private"]).success();
    let sandboxes = agent.get("/files/debug").json();
    let sandbox = sandboxes.as_object().unwrap().keys().next().unwrap();
    for header in ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"] {
        for server in [&master, &agent] {
            server.request("GET", "/state").header(header, "proxy").send().expect(200, "");
        }
        for request in [
            master.request("POST", "/api/v1").json(&weights()),
            master.request("POST", "/proffer/v1/policy/rollback"),
            subscribe(&master, json!({"user": "", "name": "n"})),
            agent.request("GET", &format!("/files/download?path={sandbox}/stdout")),
            agent.request("GET", "/files/debug"),
        ] {
            expect_forbidden(request.header(header, "proxy"), "forwarded");
        }
    }
}

#[test]
fn allow_unauthenticated_lets_everyone_do_everything() {
    let Some(nobody) = Nobody::new() else { return };
    let master = master(&["--allow-unauthenticated"]);
    let _agent = shared_agent(&master, &["--allow-unauthenticated"]);
    assert_eq!(
        nobody.run(&master.address, &["run", "--user", "root", "id -un"]).success(),
        "root\n"
    );
    nobody.run(&master.address, &["policy", "activate", "pack"]).success();
    master
        .request("POST", "/api/v1")
        .header("Via", "proxy")
        .json(&weights())
        .send()
        .expect(200, "");
}

#[test]
fn another_user_cannot_act_for_a_framework_even_after_a_restart() {
    let Some(nobody) = Nobody::new() else { return };
    let mut master = master(&[]);
    let roots = Scheduler::subscribe(&master, json!({"user": "nobody", "failover_timeout": 600}));
    let info = json!({"user": "nobody", "name": "n", "id": {"value": roots.id}});
    nobody.at(&mut master, |master| {
        let call = json!({"type": "TEARDOWN", "framework_id": {"value": roots.id}});
        let request = master.request("POST", "/api/v1/scheduler").json(&call);
        expect_forbidden(request.header("Mesos-Stream-Id", &roots.stream_id), "belongs to");
        expect_forbidden(subscribe(master, info.clone()), "belongs to");
    });
    roots.call("REVIVE", json!({}));
    master.stop(Signal::SIGTERM);
    master.restart();
    nobody
        .at(&mut master, |master| expect_forbidden(subscribe(master, info.clone()), "belongs to"));
    Scheduler::subscribe(&master, info);
}

#[test]
fn a_local_user_reads_only_its_own_sandboxes() {
    let Some(nobody) = Nobody::new() else { return };
    let mut master = master(&QUICK);
    let mut agent = shared_agent(&master, &[]);
    master.run(&["run", "--env", "KEY=hunter2", "echo $KEY"]).success();
    let sandboxes = agent.get("/files/debug").json();
    let roots = sandboxes.as_object().unwrap();
    let own = nobody.run(&master.address, &["run", "pwd"]).success().trim().to_owned();
    // As a task can do where the kernel does not protect hard links.
    let secret = NamedTempFile::new_in(agent.work_dir()).unwrap();
    fs::hard_link(&secret, format!("{own}/linked")).unwrap();

    let mut scheduler = nobody.at(&mut master, |it| Scheduler::subscribe(it, json!({"user": ""})));
    let offer = scheduler.offer();
    let resources = [scalar("cpus", 0.1), scalar("mem", 32.0), scalar("disk", 1.0)];
    let executor =
        json!({"type": "DEFAULT", "executor_id": {"value": "e"}, "resources": resources});
    let tasks = json!({"tasks": [task(&offer, "member", "id -un")]});
    let group = json!({"executor": executor, "task_group": tasks});
    scheduler.accept(&offer, &[json!({"type": "LAUNCH_GROUP", "launch_group": group})]);
    scheduler.wait_for_state("member", "TASK_FINISHED");
    let member = format!("/frameworks/{}/executors/e/runs/latest/tasks/member", scheduler.id);

    nobody.at(&mut agent, |agent| {
        let get = |route: &str, path: &str| agent.get(&format!("/files/{route}?path={path}"));
        for sandbox in roots.keys() {
            get("browse", sandbox).expect(403, "another user");
            for (route, name) in [("read", "stdout"), ("download", "stdout"), ("read", "absent")] {
                get(route, &format!("{sandbox}/{name}")).expect(403, "another user");
            }
        }
        get("download", &format!("{own}/stdout")).expect(200, &own);
        get("download", &format!("{member}/stdout")).expect(200, "nobody");
        get("download", &format!("{own}/linked")).expect(403, "another user");
        let listed = agent.get("/files/debug").json();
        assert!(listed.get(&own).is_some() && roots.keys().all(|it| listed.get(it).is_none()));
        assert!(!agent.get("/state").json().to_string().contains("hunter2"));
    });
    agent.get(&format!("/files/download?path={own}/stdout")).expect(200, &own);

    // The master's routes hold to the same rules.
    let tasks = master.run(&["tasks", "proffer-run", "--json"]).json();
    let [roots, own_task] = [0, 1].map(|at| tasks[at]["id"].as_str().unwrap());
    let run = |arguments: &[&str]| nobody.run(&master.address, arguments);
    run(&["logs", roots]).fails_with("another user");
    run(&["logs", own_task, "--file", "linked"]).fails_with("another user");
    run(&["kill", roots]).fails_with("may not change this cluster");
    assert_eq!(run(&["task", roots, "--json"]).json()["command"], Value::Null);
    assert_eq!(run(&["task", own_task, "--json"]).json()["command"], "/bin/sh -c pwd");
    assert_eq!(run(&["logs", "member"]).success(), "nobody\n");
}

#[test]
fn a_local_user_takes_no_volume_that_another_has_used() {
    let Some(nobody) = Nobody::new() else { return };
    let mut master = master(&QUICK);
    let agent = shared_agent(&master, &[]);
    let volume = |id: &str| {
        let mut volume = scalar("disk", 10.0);
        volume["role"] = "db".into();
        volume["disk"] =
            json!({"persistence": {"id": id}, "volume": {"container_path": "data", "mode": "RW"}});
        volume
    };
    let id = json!({"value": agent.get("/state").json()["id"]});
    let create = json!({"agent_id": id, "volumes": [volume("used"), volume("new")]});
    master
        .post("/api/v1", &json!({"type": "CREATE_VOLUMES", "create_volumes": create}))
        .expect(202, "");
    let write_to = |master: &Daemon, id: &str, state: &str| {
        let mut scheduler = Scheduler::subscribe(master, json!({"user": "", "role": "db"}));
        let has_volume = |offer: &Value| offer.to_string().contains(&format!(r#""id":"{id}""#));
        let offer = std::iter::repeat_with(|| scheduler.offer()).find(has_volume).unwrap();
        let mut task = task(&offer, "t", "echo rows >data/table");
        task["resources"].as_array_mut().unwrap().push(volume(id));
        scheduler.launch(&offer, &[task]);
        scheduler.wait_for_state("t", state)["message"].to_string()
    };
    write_to(&master, "used", "TASK_FINISHED");
    nobody.at(&mut master, |master| {
        assert!(write_to(master, "used", "TASK_FAILED").contains("another user"));
        write_to(master, "new", "TASK_FINISHED");
    });
    let [used, new] = ["used", "new"]
        .map(|id| agent.work_dir().join("volumes/roles/db").join(id).metadata().unwrap());
    assert_eq!([used.uid(), new.uid()], [0, nobody.user.uid.as_raw()]);
    assert_eq!(used.mode() & 0o007, 0, "other users can read the volume on disk");
}

#[test]
fn a_redirect_from_a_standby_lends_no_rights() {
    let Some(nobody) = Nobody::new() else { return };
    let zookeeper = ZooKeeper::start();
    let url = zookeeper.url("mesos");
    let leader = master(&["--zk", &url]);
    wait_until("a leader", || leader.get("/state").status == 200);
    let standby = master(&["--zk", &url, "--allow-unauthenticated"]);
    wait_until("a standby", || standby.get("/state").status == 307);
    nobody.run(&standby.address, &["policy", "status"]).success();
    nobody.run(&standby.address, &["policy", "activate", "pack"]).fails_with("only root");
    nobody.run(&standby.address, &["run", "--user", "root", "id"]).fails_with("only as itself");
    standby.run(&["policy", "activate", "pack"]).success();
}

#[test]
fn the_load_names_its_caller() {
    let master = master(&[]);
    let flags = ["--agents", "1", "--frameworks", "1", "--rate", "1", "--duration", "1h"];
    let _load = Process::start(proffer(&["load", "--master", &master.address]).args(flags));
    let user = wait_for("a framework", || {
        master.get("/frameworks").json()["frameworks"][0]["user"].as_str().map(str::to_owned)
    });
    assert_eq!(user, nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name);
}
