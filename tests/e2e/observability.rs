//! Metrics, spans, the cluster's tables and the description of our own routes.

use std::collections::{BTreeMap, BTreeSet};

use proffer_mesos::text;
use proffer_mesos::v1::TaskState;

use crate::harness::*;
use crate::sandbox::specimens::looping;

fn scrape(master: &Daemon) -> BTreeMap<String, f64> {
    let reply = master.get("/metrics");
    assert_eq!(reply.header("Content-Type"), Some("text/plain; version=0.0.4; charset=utf-8"));
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.strip_prefix("proffer_").unwrap().to_owned(), value.parse().unwrap())
    };
    reply.text().lines().filter(|line| !line.starts_with('#')).map(sample).collect()
}

pub fn named_agent(master: &Daemon, name: &str, resources: &str, attributes: &str) -> FakeAgent {
    let mut registration = FakeAgent::registration(resources);
    registration.agent_info.hostname = name.into();
    registration.agent_info.attributes = text::parse_attributes(attributes).unwrap();
    FakeAgent::register(master, registration)
}

#[test]
fn metrics_count_offers_and_hold_nothing_that_users_name_but_roles() {
    let master = master(&[]);
    let mut agent = named_agent(&master, "mine", "cpus:2;mem:1024;mine:1", "mine:mine");
    let name = "mine\"} 1\nproffer_up 1";
    let labels = json!({"labels": [{"key": name, "value": name}]});
    let info = json!({"name": name, "role": "we\"b\\", "labels": labels});
    let mut framework = Scheduler::subscribe(&master, info);
    let offer = framework.offer();
    assert_eq!(scrape(&master)[r#"resources{resource="cpus",part="offered"}"#], 2.0);
    framework.launch(&offer, &[task(&offer, "mine", "true")]);
    agent.launched();
    let rest = framework.offer();
    framework.decline(&rest, 3600.0);

    let metrics = scrape(&master);
    let digest = master.get("/proffer/v1/policy").json()["active"]["digest"].take();
    let active = |series: &&String| series.starts_with(r#"policy_info{mode="active",name="drf","#);
    assert!(metrics.keys().find(active).unwrap().ends_with(&format!("digest={digest}}}")));
    for (series, value) in [
        ("leading", 1.0),
        ("policy_alarm", 0.0),
        ("offers_made_total", 2.0),
        (r#"offers_ended_total{outcome="accepted"}"#, 1.0),
        (r#"offers_ended_total{outcome="declined"}"#, 1.0),
        (r#"offers_ended_total{outcome="expired"}"#, 0.0),
        ("offers_open", 0.0),
        (r#"tasks_ended_total{state="TASK_LOST"}"#, 0.0),
        ("tasks", 1.0),
        (r#"resources{resource="cpus",part="used"}"#, 0.1),
        (r#"resources{resource="mem",part="total"}"#, 1024.0),
        (r#"role_share{role="we\"b\\"}"#, 0.05),
        (r#"role_resources{role="we\"b\\",resource="cpus",part="consumed"}"#, 0.1),
    ] {
        assert_eq!(metrics[series], value, "{series}");
    }
    assert!(metrics["policy_fuel_total"] > 0.0);
    assert!(metrics[r#"round_duration_seconds_bucket{le="+Inf"}"#] >= 2.0);
    assert!(!master.get("/metrics").text().contains("mine"));
    assert_promtool_accepts(&master);
    wait_until("a skip", || scrape(&master)[r#"offer_skips_total{reason="decline_filter"}"#] > 0.0);
}

fn assert_promtool_accepts(server: &Daemon) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, server.get("/metrics").body).unwrap();
    let checked =
        venv("promtool").args(["check", "metrics"]).stdin(file.reopen().unwrap()).output();
    assert!(checked.as_ref().unwrap().status.success(), "{checked:?}");
}

#[test]
fn roles_have_a_bounded_number_of_series_and_those_with_quota_come_first() {
    let master = master(&["--policy", "cpu-and-mem"]);
    let _agent = FakeAgent::start(&master, "cpus:2");
    master.run(&["quota", "set", "zz", "--guarantee", "cpus:1", "--limit", "cpus:2"]).success();
    let roles = Vec::from_iter((0..300).map(|number| format!("r{number}")));
    let info = json!({"roles": roles, "capabilities": [{"type": "MULTI_ROLE"}]});
    let _framework = Scheduler::subscribe(&master, info);
    wait_until("the policy's skips", || {
        scrape(&master)[r#"policy_link_skips_total{link="cpu-and-mem"}"#] >= 300.0
    });
    let metrics = scrape(&master);
    assert_eq!(metrics.keys().filter(|series| series.starts_with("role_share")).count(), 100);
    assert_eq!(metrics["roles_left_out"], 201.0);
    assert_eq!(metrics[r#"role_resources{role="zz",resource="cpus",part="limit"}"#], 2.0);
    assert!(metrics[r#"role_offer_wait_seconds{role="r0"}"#] > 0.0);
    assert_eq!(metrics[r#"offer_skips_total{reason="policy"}"#] % 300.0, 0.0);
}

#[test]
fn every_metric_that_an_alert_names_is_served() {
    let master = master(&[]);
    let agent = agent(&master, "cpus:1;mem:64", &[]);
    master.run(&["quota", "set", "web", "--limit", "cpus:1"]).success();
    assert_promtool_accepts(&agent);
    let served =
        BTreeSet::from_iter([&master, &agent].into_iter().flat_map(|it| scrape(it).into_keys()));
    let rules = std::fs::read_to_string(repository("packaging/alerts.yml")).unwrap();
    for rest in rules.split("proffer_").skip(1) {
        let name = rest.split(|char: char| !char.is_ascii_lowercase() && char != '_').next();
        assert!(served.iter().any(|series| series.split('{').next() == name), "{name:?}");
    }
    assert_eq!(scrape(&agent)["agent_connected"], 1.0);
    drop(master);
    wait_until("the agent to miss its master", || scrape(&agent)["agent_connected"] == 0.0);
}

#[test]
fn a_fault_is_counted_by_kind_and_logged_within_its_round() {
    let master = master(&["--log-format", "json"]);
    let with_seven_agents = "(i32.eq (i32.load offset=12 (local.get $round)) (i32.const 7))";
    let upload = master.request("POST", "/proffer/v1/modules").body(looping(with_seven_agents));
    upload.send().json();
    master.post("/proffer/v1/policy/activate", &json!({"policy": "looping"})).json();
    let _agents: Vec<_> = (0..7).map(|_| FakeAgent::start(&master, "cpus:1;mem:64")).collect();
    let mut framework = Scheduler::subscribe(&master, json!({}));
    framework.offer();

    let metrics = scrape(&master);
    assert!(metrics[r#"policy_faults_total{kind="fuel"}"#] >= 1.0, "{metrics:#?}");
    assert_eq!(metrics[r#"policy_faults_total{kind="trap"}"#], 0.0);
    let log = master.log();
    let line = log.lines().find(|line| line.contains("dropped a plan")).unwrap();
    let span = serde_json::from_str::<Value>(line).unwrap()["span"].take();
    assert_eq!(
        json!([span["name"], span["policy"], span["agents"]]),
        json!(["round", "looping", 7])
    );
}

#[test]
fn the_first_round_of_a_policy_is_logged_within_its_swap() {
    let master = master(&["--log-format", "json", "--log", "info,proffer_master=debug"]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:64");
    let mut framework = Scheduler::subscribe(&master, json!({}));
    let offer = framework.offer();
    framework.decline(&offer, 3600.0);
    master.post("/proffer/v1/policy/activate", &json!({"policy": "spread"})).json();

    let first_round = || {
        let log = master.log();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["span"]["policy"] == "spread")
    };
    wait_until("a round under the new policy", || first_round().is_some());
    let spans = first_round().unwrap()["spans"].take();
    assert_eq!([&spans[0]["name"], &spans[1]["name"]], ["swap", "round"]);
}

#[test]
fn a_change_from_an_old_revision_is_refused_on_every_route() {
    let master = master(&[]);
    let seen = master.get("/proffer/v1/policy").json()["revision"].take();
    let first = json!({"policy": "pack", "if_revision": seen});
    let revision = master.post("/proffer/v1/policy/activate", &first).json()["revision"].take();
    let spread = json!({"policy": "spread"});
    for (route, mut body) in [
        ("policy/activate", spread.clone()),
        ("policy/rollback", json!({})),
        ("shadow/start", spread.clone()),
        ("shadow/stop", json!({})),
        ("experiment/start", json!({"a": spread, "b": spread, "period_seconds": 60})),
        ("experiment/stop", json!({})),
        ("experiment/promote", json!({})),
    ] {
        body["if_revision"] = seen.clone();
        master.post(&format!("/proffer/v1/{route}"), &body).expect(409, "pack");
    }
    assert_eq!(master.get("/proffer/v1/policy").json()["revision"], revision);
}

#[test]
fn tables_are_searched_sorted_and_paged_by_the_master() {
    let master = master(&[]);
    let start = |number: usize| {
        let attributes = format!("rack:r{};floor:2", number % 2);
        named_agent(&master, &format!("Node{number}"), "cpus:2;mem:1024;ports:[1-9]", &attributes)
    };
    let mut agents: Vec<_> = (1..=12).map(start).collect();
    let table = |query: &str| master.get(&format!("/proffer/v1/cluster/{query}")).json();
    let names = |query: &str| {
        let page = table(query);
        let names = page["rows"].as_array().unwrap().iter().map(|row| &row["name"]);
        json!([page["count"], names.collect::<Vec<_>>()])
    };
    assert_eq!(names("agents?offset=8&limit=2"), json!([12, ["Node9", "Node10"]]));
    assert_eq!(
        names("agents?search=node1+RACK:r0&descending=true"),
        json!([2, ["Node12", "Node10"]])
    );
    assert_eq!(names("agents?offset=99"), json!([12, []]));
    master.get("/proffer/v1/cluster/agents?sort=size").expect(400, "`cpus`");

    let mut framework = Scheduler::subscribe(&master, json!({"name": "batch", "role": "a/b"}));
    let offer = std::iter::repeat_with(|| framework.offer()).find(|it| it["hostname"] == "Node7");
    let offer = offer.unwrap();
    assert_eq!(table("offers")["count"], 12);
    assert_eq!(
        table(&format!("offers?agent={}", agents[6].id))["rows"][0]["id"],
        offer["id"]["value"]
    );
    framework.launch(&offer, &[task(&offer, "short", "true"), task(&offer, "long", "true")]);
    let short = agents[6].launched();
    agents[6].report(&short, TaskState::TaskFinished);
    framework.wait_for_state("short", "TASK_FINISHED");

    assert_eq!(names("tasks"), json!([1, ["long"]]));
    assert_eq!(names("tasks?ended=true&search=node7"), json!([2, ["long", "short"]]));
    assert_eq!(names("tasks?framework=another"), json!([0, []]));
    assert_eq!(names("roles"), json!([2, ["a", "a/b"]]));
    let used = json!({"cpus": 0.1, "mem": 32.0});
    for busiest in ["agents?sort=cpus&descending=true", "frameworks", "roles"] {
        assert_eq!(table(busiest)["rows"][0]["used"], used, "{busiest}");
    }
    assert_eq!(table("agents")["rows"][0]["attributes"], json!(["floor:2", "rack:r1"]));
    wait_until("a sample with the task in it", || {
        let points = table("utilisation")["points"].take();
        points.as_array().unwrap().iter().any(|point| point["used"]["cpus"] == 0.1 / 24.0)
    });
}

#[test]
fn the_description_has_each_of_our_routes_and_no_other() {
    let master = master(&[]);
    let description = master.get("/proffer/v1/openapi.json").json();
    let mut described = BTreeSet::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let needs = &operation["security"][0]["basic"][0];
            described.insert(format!("{} {path} {needs}", method.to_uppercase()));
        }
    }
    let routes = master.get("/proffer/v1/routes").json();
    let served = routes.as_array().unwrap().iter().filter_map(|route| {
        let [method, path] = ["method", "path"].map(|field| route[field].as_str().unwrap());
        path.starts_with("/proffer/v1/").then(|| format!("{method} {path} {}", route["needs"]))
    });
    assert_eq!(described, served.collect());

    for reference in description.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "nothing at {pointer}");
    }
    let schemas = &description["components"]["schemas"];
    assert_eq!(schemas["Activate"]["required"], Value::Null);
    assert_eq!(schemas["StartShadow"]["required"], json!(["policy"]));
    let status = master.get("/proffer/v1/policy").json();
    let fields = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(fields(&schemas["Status"]["properties"]), fields(&status));
}
