//! The rules of the encodings and of the text forms, one at a time.

use std::time::Duration;

use bytes::BytesMut;
use proffer_mesos::text::{parse_attributes, parse_domain, parse_resources};
use proffer_mesos::{
    Encoding, Message, duration, legacy, link, recordio, scheduler, to_json_value, v1, validate_id,
};
use serde_json::{Value, json};
use tokio_util::codec::{Decoder, Encoder};

fn read<M: Message>(json: Value) -> Result<M, String> {
    Encoding::Json.decode(json.to_string().as_bytes()).map_err(|error| error.to_string())
}

fn written<M: Message>(message: &M) -> String {
    String::from_utf8(Encoding::Json.encode(message)).unwrap()
}

#[test]
fn json_is_read_as_leniently_as_clients_need() {
    let framework: v1::FrameworkInfo = read(json!({
        "user": "u", "name": "n", "labels": null, "roles": "batch", "checkpoint": "true",
        "failover_timeout": "5", "capabilities": {"type": "FROM_THE_FUTURE"}, "stray": [{"a": 1}],
    }))
    .unwrap();
    let expected = json!({
        "user": "u", "name": "n", "roles": ["batch"], "checkpoint": true,
        "failover_timeout": 5.0, "capabilities": [{}],
    });
    assert_eq!(to_json_value(&framework), expected);
    let range: v1::value::Range =
        read(json!({"begin": 31000.0, "end": "18446744073709551615"})).unwrap();
    assert_eq!(written(&range), r#"{"begin":31000,"end":18446744073709551615}"#);
}

#[test]
fn a_wrong_value_names_its_field() {
    for (status, expected) in [
        (json!({"state": "TASK_NOPE"}), "Field 'state' is not a known name"),
        (json!({"uuid": "!"}), "Field 'uuid' is not base64"),
        (json!({"message": 1}), "Not expecting a JSON number for field 'message'"),
        (json!({"task_id": [{}]}), "Not expecting a JSON array for field 'task_id'"),
        (json!({"container_status": {"executor_pid": -1}}), "'executor_pid' is not within"),
        (json!({"labels": {"labels": [{"key": ""}, {}]}}), "labels.labels[1].key, task_id, state"),
    ] {
        let error = read::<v1::TaskStatus>(status).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn json_is_written_in_ascii_with_defaults_and_maps() {
    assert_eq!(written(&v1::TaskId::from("ü\n😀")), r#"{"value":"\u00fc\n\ud83d\ude00"}"#);
    assert_eq!(written(&v1::Filters::default()), r#"{"refuse_seconds":5.0}"#);
    assert_eq!(written(&v1::CommandInfo::default()), r#"{"shell":true}"#);
    let limits = json!({"quantities": {"": {"value": 0.0}, "mem": {"value": "Infinity"}}});
    let read: v1::offer_filters::ResourceQuantities = read(limits.clone()).unwrap();
    assert_eq!(to_json_value(&read), limits);
}

#[test]
fn a_double_keeps_every_digit() {
    for step in 0..1000 {
        let value = f64::from_bits(1798219931.803f64.to_bits() + step);
        let json = Encoding::Json.encode(&v1::value::Scalar { value });
        assert_eq!(Encoding::Json.decode::<v1::value::Scalar>(&json).unwrap().value, value);
    }
}

#[test]
fn an_unknown_protobuf_enum_number_is_unset() {
    let call = scheduler::Call { r#type: Some(99), ..Default::default() };
    let call: scheduler::Call =
        Encoding::Protobuf.decode(&Encoding::Protobuf.encode(&call)).unwrap();
    assert_eq!(call.r#type, None);
    let status = Encoding::Protobuf.encode(&v1::TaskStatus { state: 99, ..Default::default() });
    let error = Encoding::Protobuf.decode::<v1::TaskStatus>(&status).unwrap_err();
    assert!(error.to_string().ends_with("Missing required fields: state"), "{error}");
}

#[test]
fn nesting_and_parts_are_limited() {
    let nested = |depth| r#"{"value":"a","parent":"#.repeat(depth) + "null" + &"}".repeat(depth);
    let decode = |depth| Encoding::Json.decode::<v1::ContainerId>(nested(depth).as_bytes());
    assert!(decode(proffer_mesos::MAX_DEPTH).is_ok());
    assert!(decode(proffer_mesos::MAX_DEPTH + 1).unwrap_err().to_string().contains("deep"));
    assert!(decode(100_000).is_err());
    let operations = [0x12, 0].repeat(proffer_mesos::MAX_PARTS);
    let error = Encoding::Protobuf.decode::<scheduler::call::Accept>(&operations).unwrap_err();
    assert!(error.to_string().contains("split it"), "{error}");
}

#[test]
fn headers_choose_an_encoding() {
    let charset = Some("Application/JSON; charset=utf-8");
    assert_eq!(Encoding::from_content_type(charset), Ok(Encoding::Json));
    assert_eq!(Encoding::from_accept(None), Ok(Encoding::Json));
    assert_eq!(Encoding::from_accept(Some("application/x-protobuf, */*")), Ok(Encoding::Json));
    assert_eq!(Encoding::from_accept(Some("*/*, application/json;q=0")), Ok(Encoding::Protobuf));
}

#[test]
fn records_and_frames_survive_any_chunking_and_are_bounded() {
    let (mut input, mut records) = (BytesMut::new(), Vec::new());
    for byte in [recordio::frame(b"a\nb"), recordio::frame(b"")].concat() {
        input.extend([byte]);
        records.extend(recordio::Decoder::new(3).decode(&mut input).unwrap());
    }
    assert_eq!(records, ["a\nb", ""]);
    for bad in ["4\n", "\n", "-1\n", "000000000000000000000"] {
        assert!(recordio::Decoder::new(3).decode(&mut bad.into()).is_err(), "{bad:?}");
    }

    let (mut sent, mut frames) = (BytesMut::new(), Vec::new());
    link::MasterCodec::default().encode(link::Ping {}.into(), &mut sent).unwrap();
    for byte in sent {
        input.extend([byte]);
        frames.extend(link::AgentCodec::default().decode(&mut input).unwrap());
    }
    assert_eq!(frames, [link::Ping {}.into()]);
    assert!(link::AgentCodec::default().decode(&mut [0xff; 4][..].into()).is_err());
    let mismatch = link::check_upgrade(Some("proffer-link/2")).unwrap_err().to_string();
    assert!(mismatch.contains("proffer-link/1") && mismatch.contains("proffer-link/2"));
}

#[test]
fn resources_are_read_as_typed() {
    let text = " cpus : 2 ; mem(web):1024;mem(*):0.5\r\nports:[7-9, 1-5,6];zones:{a, b};";
    let resources = parse_resources(text).unwrap();
    let summed = json!({
        "cpus": 2.0, "mem": 1024.5, "disk": 0.0, "gpus": 0.0, "ports": "[1-9]", "zones": "{a, b}",
    });
    assert_eq!(legacy::resources(&resources), summed);
    let reservations = json!([{"type": "STATIC", "role": "web"}]);
    assert_eq!(to_json_value(&resources[1])["reservations"], reservations);
    let json = r#"[{"name": "mem", "type": "SCALAR", "scalar": {"value": 1024}, "role": "web"}]"#;
    assert_eq!(parse_resources(json).unwrap(), resources[1..2]);
}

#[test]
fn a_mistyped_resource_gets_its_cure() {
    for (text, cure) in [
        ("cpus=2", "with a colon"),
        ("mem:1GB", "megabytes"),
        ("cpus:2,mem:4", "with ';'"),
        ("cpus:2 mem:4", "with ';'"),
        ("cpus:0,5", "like 0.5"),
        ("cpus:-1", "from 0 to"),
        ("cpus:NaN", "from 0 to"),
        ("mem:1e30", "from 0 to"),
        ("cpus:1;cpus(*):2", "twice"),
        ("x:1;x(web):{a}", "two types"),
        ("gpus:0.5", "whole number"),
        ("CPUS:2", "write cpus"),
        ("ports:80", "must be ranges"),
        ("ports:[9-1]", "ends before"),
        ("ports:[1-2", "end with ']'"),
        ("mem(web:1", "NAME(ROLE)"),
        ("mem(..):1", "not a valid role"),
        (r#"[{"name": "cpus", "type": "SCALAR"}]"#, "with that value"),
    ] {
        let error = parse_resources(text).unwrap_err().to_string();
        assert!(error.contains(cure), "{text}: {error}");
    }
}

#[test]
fn attributes_and_domains_are_read_as_typed() {
    let attributes = parse_attributes("rack: r1; level:2;slots:[1-4];url:http://a;n:nan").unwrap();
    let expected =
        json!({"rack": "r1", "level": 2.0, "slots": "[1-4]", "url": "http://a", "n": "nan"});
    assert_eq!(legacy::attributes(&attributes), expected);
    assert!(parse_attributes("rack:r1,level:2").is_err());
    let json = r#"{"fault_domain": {"region": {"name": "eu"}, "zone": {"name": "a"}}}"#;
    assert_eq!(parse_domain("eu/a").unwrap(), parse_domain(json).unwrap());
}

#[test]
fn durations_take_both_spellings() {
    for (text, millis, mesos) in [
        ("1secs", 1000, "1secs"),
        ("1.5secs", 1500, "1500ms"),
        ("15mins", 900_000, "15mins"),
        ("5m", 300_000, "5mins"),
        ("2hrs", 7_200_000, "2hrs"),
        ("1weeks", 604_800_000, "1weeks"),
        ("0s", 0, "0ns"),
    ] {
        assert_eq!(duration::parse(text), Ok(Duration::from_millis(millis)));
        assert_eq!(duration::format(Duration::from_millis(millis)), mesos);
    }
    for bad in ["", "5", "-1s", "soon", "1000years"] {
        assert!(duration::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn an_id_is_one_directory_name() {
    assert_eq!(validate_id("job 1.ü"), Ok(()));
    for bad in ["", ".", "..", "a/b", "a\\b", "a\n", &"x".repeat(256)] {
        assert!(validate_id(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn a_container_passes_only_if_all_that_it_asks_for_will_be_done() {
    let check = |container: Value| {
        let executor = json!({"executor_id": {"value": "e"}, "container": container});
        read::<v1::ExecutorInfo>(executor).unwrap().check_supported().map_err(|e| e.to_string())
    };
    assert_eq!(check(json!({"type": "MESOS", "network_infos": {"port_mappings": []}})), Ok(()));
    assert_eq!(check(json!({"type": "MESOS", "linux_info": {"share_cgroups": false}})), Ok(()));
    let secret = json!([{"container_path": "s", "mode": "RO", "source": {"type": "SECRET"}}]);
    let option = json!([{"key": "privileged", "value": "true"}]);
    for (container, named) in [
        (json!({"type": "MESOS", "mesos": {"image": {"type": "APPC"}}}), "Appc"),
        (json!({"type": "MESOS", "linux_info": {"shm_size": 1}}), "linux_info"),
        (json!({"type": "MESOS", "hostname": "h"}), "hostname"),
        (json!({"type": "MESOS", "volumes": secret}), "volumes"),
        (json!({"type": "DOCKER", "docker": {"image": "x", "parameters": option}}), "parameters"),
    ] {
        assert!(check(container).unwrap_err().contains(named), "{named}");
    }
}
