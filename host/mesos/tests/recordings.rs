//! The codec against a recorded conversation with a real Mesos master.

use std::fmt::Debug;
use std::path::Path;

use bytes::BytesMut;
use proffer_mesos::{Encoding, Message, legacy, operator, recordio, scheduler, to_json_value};
use serde_json::Value;
use tokio_util::codec::Decoder;

fn recordings() -> Vec<(String, Vec<u8>)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/wire");
    let files = std::fs::read_dir(directory).unwrap().map(Result::unwrap);
    files
        .map(|f| (f.file_name().into_string().unwrap(), std::fs::read(f.path()).unwrap()))
        .collect()
}

fn recording(number: &str) -> Vec<u8> {
    recordings().into_iter().find(|(name, _)| name.starts_with(number)).unwrap().1
}

fn split<'a>(bytes: &'a [u8], at: &str) -> (&'a [u8], &'a [u8]) {
    match bytes.windows(at.len()).position(|window| window == at.as_bytes()) {
        Some(index) => (&bytes[..index], &bytes[index + at.len()..]),
        None => (bytes, &[]),
    }
}

/// The head and body of the `request` or the `response`.
fn part<'a>(recording: &'a [u8], name: &str) -> (&'a str, &'a [u8]) {
    let section = split(split(recording, &format!("##### {name}\n")).1, "\n##### ").0;
    let (head, body) = split(section, "\r\n\r\n");
    (std::str::from_utf8(head).unwrap(), body)
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// Drops what Mesos writes although its v1 schema or its own JSON rules would not.
fn without_strays(value: &mut Value) {
    match value {
        Value::Object(object) => {
            if let Some(Value::Object(agent)) = object.get_mut("agent_info") {
                agent.remove("checkpoint");
            }
            object.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
            object.values_mut().for_each(without_strays);
        }
        Value::Array(list) => list.iter_mut().for_each(without_strays),
        _ => {}
    }
}

fn assert_rewritten_alike<M: Message + PartialEq + Debug>(name: &str, json: &[u8]) {
    let message: M = Encoding::Json.decode(json).unwrap_or_else(|error| panic!("{name}: {error}"));
    let mut recorded: Value = serde_json::from_slice(json).unwrap();
    without_strays(&mut recorded);
    assert_eq!(to_json_value(&message), recorded, "{name}");
    let protobuf = Encoding::Protobuf.encode(&message);
    assert_eq!(Encoding::Protobuf.decode::<M>(&protobuf).unwrap(), message, "{name}");
}

#[test]
fn every_json_event_and_response_is_written_as_mesos_wrote_it() {
    let mut checked = 0;
    for (name, bytes) in recordings() {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let section;
            (section, rest) = split(rest, "\n##### ");
            let title = split(section, "\n").0;
            let to_operator =
                title.ends_with(b"by 01") || (title == b"response" && name.contains("_operator_"));
            let lines = section.split(|&byte| byte == b'\n');
            for json in lines.filter(|line| line.starts_with(b"{\"type\":\"")) {
                match (to_operator, json.starts_with(b"{\"type\":\"GET_")) {
                    (true, true) => assert_rewritten_alike::<operator::Response>(&name, json),
                    (true, false) => assert_rewritten_alike::<operator::Event>(&name, json),
                    (false, _) => assert_rewritten_alike::<scheduler::Event>(&name, json),
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "only {checked} messages were found");
}

#[test]
fn every_call_that_mesos_took_is_read() {
    let mut checked = 0;
    for (name, bytes) in recordings() {
        let ((head, body), (reply, _)) = (part(&bytes, "request"), part(&bytes, "response"));
        if !head.starts_with("POST /api/v1") || !reply.starts_with("HTTP/1.1 20") {
            continue;
        }
        let encoding = Encoding::from_content_type(header(head, "Content-Type")).unwrap();
        let r#type = match head.starts_with("POST /api/v1/scheduler") {
            true => encoding.decode::<scheduler::Call>(body).unwrap().r#type,
            false => encoding.decode::<operator::Call>(body).unwrap().r#type,
        };
        assert!(r#type.is_some(), "{name}");
        checked += 1;
    }
    assert!(checked > 30, "only {checked} calls were found");
}

#[test]
fn protobuf_events_are_written_byte_for_byte() {
    let bytes = recording("79");
    let (mut chunks, mut stream) = (part(&bytes, "response").1, BytesMut::new());
    while !chunks.is_empty() {
        let (size, rest) = split(chunks, "\r\n");
        let size = usize::from_str_radix(std::str::from_utf8(size).unwrap(), 16).unwrap();
        stream.extend(&rest[..size]);
        chunks = &rest[size + 2..];
    }
    let mut types = Vec::new();
    while let Some(record) = recordio::Decoder::default().decode(&mut stream).unwrap() {
        let event: scheduler::Event = Encoding::Protobuf.decode(&record).unwrap();
        assert_eq!(Encoding::Protobuf.encode(&event), record);
        types.push(event.r#type().as_str_name());
    }
    assert_eq!(types, ["SUBSCRIBED", "HEARTBEAT", "OFFERS"]);
}

#[test]
fn refusals_have_the_status_and_text_of_mesos() {
    for number in ["57", "61", "62", "64", "66"] {
        let bytes = recording(number);
        let ((head, body), (reply, text)) = (part(&bytes, "request"), part(&bytes, "response"));
        let encoding = Encoding::from_accept(header(head, "Accept"))
            .and(Encoding::from_content_type(header(head, "Content-Type")));
        let (status, error) = match encoding {
            Ok(encoding) => {
                (400, encoding.decode::<scheduler::Call>(body).unwrap_err().to_string())
            }
            Err(error) => (error.status(), error.to_string()),
        };
        assert_eq!(error, String::from_utf8_lossy(text).trim_end(), "{number}");
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{number}");
    }
}

#[test]
fn the_older_forms_match_the_slaves_endpoint() {
    let response: operator::Response =
        Encoding::Json.decode(part(&recording("20"), "response").1).unwrap();
    let agent = &response.get_agents.unwrap().agents[0];
    let slaves: Value = serde_json::from_slice(part(&recording("32"), "response").1).unwrap();
    assert_eq!(legacy::resources(&agent.total_resources), slaves["slaves"][0]["resources"]);
    assert_eq!(legacy::attributes(&agent.agent_info.attributes), slaves["slaves"][0]["attributes"]);
}
