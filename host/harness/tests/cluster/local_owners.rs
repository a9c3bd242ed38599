//! Frameworks that local users subscribe.

use proffer_master::{Caller, RefusedCall};
use proffer_mesos::link::to_agent::Message as Frame;
use proffer_mesos::scheduler::Call;
use proffer_mesos::v1::LocalOwner;
use serde_json::{Value, json};

use crate::json::*;

/// `proffer` runs the master.
fn user(name: &str) -> LocalOwner {
    let uid = ["root", "proffer", "ann", "bob"].iter().position(|it| *it == name).unwrap() as u32;
    LocalOwner { uid, name: name.into(), is_operator: uid < 2 }
}

fn subscribe(cluster: &mut Cluster, who: &str, info: Value) -> Result<Framework, RefusedCall> {
    let info = with(json!({"user": "", "name": "test", "failover_timeout": 600}), info);
    let body = json!({"framework_info": info});
    let mut call: Call =
        decode(&json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": body}));
    call.subscribe.as_mut().unwrap().framework_info.local_owner = Some(user(who));
    let (stream, caller) = (cluster.connect(), Caller::default());
    cluster.harness.master.handle_subscribe(
        stream,
        stream.0.to_string(),
        call,
        caller,
        cluster.harness.now,
    )?;
    cluster.pass(0.0);
    let subscribed = cluster.events(stream, "SUBSCRIBED").remove(0);
    Ok(Framework { stream, id: subscribed["framework_id"]["value"].as_str().unwrap().into() })
}

fn take_up(cluster: &mut Cluster, who: &str, id: &str) -> Result<Framework, RefusedCall> {
    subscribe(cluster, who, json!({"id": {"value": id}}))
}

#[track_caller]
fn assert_denied<T>(outcome: Result<T, RefusedCall>, status: u16, cause: &str) {
    assert_refused(outcome.map(|_| 200), status, cause);
}

#[test]
fn a_framework_names_its_own_user_or_none_and_stays_that_user() {
    let mut cluster = Cluster::new();
    assert_denied(subscribe(&mut cluster, "ann", json!({"user": "root"})), 403, "only as itself");
    let ann = subscribe(&mut cluster, "ann", json!({})).unwrap();
    let mut update = |user: &str| {
        let info = json!({"id": {"value": ann.id}, "user": user, "name": "test"});
        cluster.try_call(&ann, "UPDATE_FRAMEWORK", json!({"framework_info": info}))
    };
    assert_refused(update("root"), 400, "FrameworkInfo.user");
    assert_eq!([update(""), update("ann")], [Ok(200), Ok(200)]);
    let (_, info) = cluster.harness.master.find_framework(&ann.id).unwrap();
    assert_eq!((&*info.user, &info.local_owner), ("ann", &Some(user("ann"))));
    for who in ["root", "proffer"] {
        assert!(subscribe(&mut cluster, who, json!({"user": "bob"})).is_ok());
    }
}

#[test]
fn no_command_of_a_task_an_executor_or_a_group_names_another_user() {
    for (who, named, runs_as) in
        [("ann", "root", None), ("ann", "", Some("ann")), ("root", "bob", Some("bob"))]
    {
        for door in ["task", "executor", "member", "group's executor"] {
            let mut cluster = Cluster::new();
            let agent = cluster.agent("cpus:2;mem:128;disk:10");
            let framework = subscribe(&mut cluster, who, json!({})).unwrap();
            let offer = cluster.offer(&framework);
            let command = json!({"command": {"value": "true", "user": named}});
            let plain = task(&offer, "t", "cpus:1");
            let executor = json!({"executor_id": {"value": "e"}, "type": "DEFAULT", "resources": resources("cpus:1;mem:32;disk:1")});
            let custom = with(with(executor.clone(), command.clone()), json!({"type": "CUSTOM"}));
            let group = |executor, task| {
                let group = json!({"executor": executor, "task_group": {"tasks": [task]}});
                json!({"type": "LAUNCH_GROUP", "launch_group": group})
            };
            let operation = match door {
                "task" => launch(&[with(plain, command)]),
                "executor" => launch(&[with(plain, json!({"command": null, "executor": custom}))]),
                "member" => group(executor, with(plain, command)),
                _ => group(custom, plain),
            };
            cluster.accept(&framework, &[&offer], &[operation]);
            let sent = cluster.frames(&agent).into_iter().find_map(|frame| match frame {
                Frame::Launch(it) => it.task.command.or_else(|| it.task.executor?.command),
                Frame::LaunchGroup(it) => {
                    it.executor.command.or(it.task_group.tasks[0].command.clone())
                }
                _ => None,
            });
            assert_eq!(sent.as_ref().map(|it| it.user()), runs_as, "{who}'s {door}");
            if runs_as.is_none() {
                assert_says(&cluster.statuses(&framework)[0], "only as itself");
            }
        }
    }
}

#[test]
fn only_its_owner_and_root_act_for_a_framework_or_take_it_up() {
    let mut cluster = Cluster::new();
    let ann = subscribe(&mut cluster, "ann", json!({})).unwrap();
    let teardown = decode(&json!({"type": "TEARDOWN", "framework_id": {"value": ann.id}}));
    let check = |who| cluster.harness.master.check_local_caller(&teardown, user(who).uid);
    assert_refused(check("bob"), 403, r#"belongs to the user "ann""#);
    assert_eq!(["ann", "root"].map(check), [Ok(()), Ok(())]);
    for _ in 0..2 {
        for who in ["bob", "proffer"] {
            assert_denied(take_up(&mut cluster, who, &ann.id), 403, "belongs to");
        }
        for who in ["root", "ann"] {
            assert!(take_up(&mut cluster, who, &ann.id).is_ok(), "{who}");
        }
        cluster.restart();
    }
}

#[test]
fn an_agent_that_reports_no_owner_does_not_erase_the_stored_one() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let roots = subscribe(&mut cluster, "root", json!({"user": "bob"})).unwrap();
    cluster.run(&roots, &mut agent, "t", "cpus:1");
    cluster.restart();
    agent.report.frameworks[0].local_owner = None;
    cluster.join(agent.report);
    assert_denied(take_up(&mut cluster, "bob", &roots.id), 403, "belongs to");
}

#[test]
fn a_framework_from_before_owners_were_kept_goes_to_the_user_that_it_names() {
    let mut cluster = Cluster::new();
    let mut agent = cluster.agent("cpus:2");
    let old = cluster.subscribe(json!({"user": "ann", "failover_timeout": 600}));
    cluster.run(&old, &mut agent, "t", "cpus:1");
    cluster.restart();
    assert_denied(take_up(&mut cluster, "bob", &old.id), 503, "try again");
    cluster.join(agent.report);
    assert_denied(take_up(&mut cluster, "bob", &old.id), 403, "belongs to");
    assert!(take_up(&mut cluster, "ann", &old.id).is_ok());
    assert!(take_up(&mut cluster, "bob", "of-its-own-choosing").is_ok());
    cluster.restart();
    assert_denied(take_up(&mut cluster, "bob", &old.id), 403, "belongs to");
}

#[test]
fn only_the_frameworks_of_root_and_the_masters_user_change_reservations_and_volumes() {
    for (who, may) in [("root", true), ("proffer", true), ("ann", false)] {
        let mut cluster = Cluster::new();
        cluster.agent("cpus:2;disk:10");
        let info = with(capable(&["RESERVATION_REFINEMENT"]), json!({"role": "db"}));
        let framework = subscribe(&mut cluster, who, info).unwrap();
        let (offer, disk) = (cluster.offer(&framework), reserved("disk:5", "db"));
        let mut volume = disk.clone();
        volume[0]["disk"] =
            json!({"persistence": {"id": "v"}, "volume": {"container_path": "v", "mode": "RW"}});
        let operations = ["RESERVE", "CREATE", "DESTROY", "UNRESERVE"].map(|kind| {
            let body = json!({"resources": disk, "volumes": volume});
            json!({"type": kind, "id": {"value": kind}, kind.to_lowercase(): body})
        });
        cluster.accept(&framework, &[&offer], &operations);
        let updates = cluster.events(framework.stream, "UPDATE_OPERATION_STATUS");
        let failed = updates.iter().filter(|it| it["status"]["state"] == "OPERATION_ERROR");
        let causes = failed.inspect(|it| assert_says(&it["status"], "only root"));
        assert_eq!(causes.count(), if may { 0 } else { 4 }, "{who}: {updates:?}");
    }
}

#[test]
fn a_local_user_cannot_pass_its_limits_by_inventing_principals() {
    let mut cluster =
        Cluster::with(|config| config.limits.principal[proffer_master::Total::Frameworks] = 1);
    subscribe(&mut cluster, "ann", json!({"principal": "one"})).unwrap();
    subscribe(&mut cluster, "bob", json!({"principal": "one"})).unwrap();
    let body = json!({"framework_info": {"user": "ann", "name": "test", "principal": "two"}});
    let mut call: Call = decode(&json!({"type": "SUBSCRIBE", "subscribe": body}));
    call.subscribe.as_mut().unwrap().framework_info.local_owner = Some(user("ann"));
    let stream = cluster.connect();
    cluster
        .harness
        .master
        .handle_subscribe(stream, "s".into(), call, Caller::default(), cluster.harness.now)
        .unwrap();
    cluster.pass(0.0);
    assert_says(&cluster.events(stream, "ERROR")[0], "Principal \"ann\"");
}
