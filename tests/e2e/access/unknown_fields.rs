//! A change with a field that is not understood is refused, since it may mean something else.

use proffer_mesos::{Encoding, operator};

use crate::harness::*;

fn quota(config: Value) -> Value {
    json!({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [config]}})
}

#[test]
fn a_misspelt_field_of_a_quota_is_named_and_deletes_nothing() {
    let master = master(&[]);
    let cpus = json!({"cpus": {"value": 4}});
    master.post("/api/v1", &quota(json!({"role": "ml", "limits": cpus}))).expect(200, "");
    let stored = || master.post("/api/v1", &json!({"type": "GET_QUOTA"})).json();
    let before = stored();

    let refusal = master.post("/api/v1", &quota(json!({"role": "ml", "limit": cpus})));
    refusal.expect(400, "'update_quota.quota_configs[0].limit'");
    refusal.expect(400, "'limits'");

    let call = quota(json!({"role": "ml", "limits": cpus})).to_string();
    let mut body = Encoding::Protobuf
        .encode(&Encoding::Json.decode::<operator::Call>(call.as_bytes()).unwrap());
    // The key that follows the role is that of `limits`. This makes its number 4.
    let role = body.windows(2).position(|pair| pair == b"ml").unwrap();
    body[role + 2] += 1 << 3;
    let request =
        master.request("POST", "/api/v1").header("Content-Type", "application/x-protobuf");
    request.body(body).send().expect(400, "'update_quota.quota_configs[0].4'");
    assert_eq!(stored(), before);
}

#[test]
fn every_operator_call_that_changes_something_refuses_an_unknown_field() {
    let master = master(&[]);
    for kind in (1..100).filter_map(|number| operator::call::Type::try_from(number).ok()) {
        let name = kind.as_str_name();
        let call = json!({"type": name, "dry_run": true});
        let response = master.request("POST", "/api/v1").json(&call).open();
        if name.starts_with("GET_") || name == "SUBSCRIBE" {
            assert_ne!(response.status(), 400, "{name}");
        } else {
            Reply::read(response).expect(400, "'dry_run'");
        }
    }
    let grow = json!({"type": "GROW_VOLUME", "grow_volume": {"agent_id": {"value": "a"}}});
    master.post("/api/v1", &grow).expect(501, "GROW_VOLUME");
    Scheduler::subscribe(&master, json!({"colour": "red"})).call("REVIVE", json!({"hard": true}));
}

#[test]
fn every_route_that_changes_something_refuses_an_unknown_field_or_parameter() {
    let master = master(&[]);
    for [_, method, path] in super::routes::MASTER.iter().filter(|route| route[0] == "operate") {
        master.request(method, &format!("{path}?rehearse=1")).send().expect(400, "rehearse");
        // The body of these is a module or a table, which has no fields of ours.
        let is_upload = path.ends_with("/modules") || path.ends_with("/data/{table}");
        if *method == "POST" && !is_upload {
            master.post(path, &json!({"rehearse": true})).expect(400, "rehearse");
        }
    }
}
