//! What an operator's change may not hold.

use proffer_mesos::operator::Call;
use proffer_mesos::{Encoding, to_json_value, v1};
use serde_json::{Value, json};

fn refusal(encoding: Encoding, body: &[u8]) -> String {
    encoding.decode::<Call>(body).unwrap();
    encoding.refuse_unknown_fields::<Call>(body).err().map(|it| it.to_string()).unwrap_or_default()
}

fn reserving(mut resource: Value) -> Value {
    (resource["name"], resource["type"]) = ("disk".into(), "SCALAR".into());
    json!({"reserve_resources": {"agent_id": {"value": "a"}, "resources": [resource]}})
}

#[test]
fn an_unknown_name_is_placed_and_the_nearest_is_named() {
    let quota =
        |limits| json!({"update_quota": {"quota_configs": [{"role": "a", "limits": limits}]}});
    let scalar = json!({"value": 1, "unit": "GB"});
    for (call, place, nearest) in [
        (
            json!({"update_quota": {"quotaConfigs": []}}),
            "update_quota.quotaConfigs",
            "quota_configs",
        ),
        (quota(json!({"mem": scalar})), "limits.mem.unit", "value"),
        (quota(json!([{"key": "mem", "value": scalar}])), "limits[0].value.unit", "value"),
        (reserving(json!({"share": {}})), "resources[0].share", "shared"),
        (
            reserving(json!({"reservations": [{"type": "static"}]})),
            "reservations[0].type",
            "STATIC",
        ),
        (json!({"\u{1b}tipe": null}), r"\u{1b}tipe", "type"),
    ] {
        let refusal = refusal(Encoding::Json, call.to_string().as_bytes());
        let names_both =
            refusal.contains(&format!("{place}' ")) && refusal.ends_with(&format!("'{nearest}'"));
        assert!(names_both, "{call}: {refusal}");
    }
}

#[test]
fn protobuf_is_refused_for_a_number_a_wire_type_or_a_value() {
    // Each is an `update_quota`, field 20, but the last.
    for (body, cause) in [
        (&b"\xa2\x01\x02\x18\x01"[..], "'update_quota.3' is unknown: the nearest known is 2"),
        (b"\xa2\x01\x02\x10\x01", "'update_quota.quota_configs[0]' has the wire type Varint"),
        (b"\x08\x63", "'type' has the unknown value 99"),
    ] {
        let refusal = refusal(Encoding::Protobuf, body);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn what_mesos_defines_is_taken_even_where_it_is_not_read() {
    let source = json!({"type": "MOUNT", "mount": {"root": "/mnt"}, "vendor": "v", "profile": "p"});
    let volume = json!({
        "container_path": "data",
        "mode": "RW",
        "image": {"type": "DOCKER", "docker": {"name": "busybox"}, "cached": true},
        "source": {"type": "HOST_PATH", "host_path": {"path": "/"}},
    });
    for call in [
        reserving(json!({"disk": {"source": source, "volume": volume}})),
        json!({"type": "GROW_VOLUME", "grow_volume": {}, "list_files": {"path": "/"}}),
    ] {
        assert_eq!(refusal(Encoding::Json, call.to_string().as_bytes()), "");
    }
    // GROW_VOLUME, with its field 18.
    assert_eq!(refusal(Encoding::Protobuf, b"\x08\x22\x92\x01\x02\x18\x01"), "");
}

#[test]
fn no_client_can_name_the_local_owner_of_a_framework() {
    let owner = v1::LocalOwner { uid: 0, name: "root".into(), is_operator: true };
    let info = v1::FrameworkInfo { local_owner: Some(owner), ..Default::default() };
    let mut json = to_json_value(&info);
    assert_eq!(json.get("local_owner"), None);
    json["local_owner"] = json!({"uid": 0, "name": "root", "is_operator": true});
    for (encoding, body) in [
        (Encoding::Json, json.to_string().into_bytes()),
        (Encoding::Protobuf, Encoding::Protobuf.encode(&info)),
    ] {
        assert_eq!(encoding.decode::<v1::FrameworkInfo>(&body).unwrap().local_owner, None);
    }
}
