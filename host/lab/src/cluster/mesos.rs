//! The agents in a saved `/state`, `/state-summary` or `/slaves`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::BufReader;

use proffer_mesos::{text, v1};
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::table::text_attribute;
use crate::input::{Input, InputError};

type Values = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct State {
    slaves: Vec<Saved>,
}

#[derive(Deserialize)]
struct Saved {
    hostname: String,
    resources: Values,
    unreserved_resources: Option<Values>,
    #[serde(default)]
    reserved_resources: BTreeMap<String, Values>,
    #[serde(default)]
    attributes: Values,
    domain: Option<Value>,
    active: Option<bool>,
}

impl TryFrom<Saved> for v1::AgentInfo {
    type Error = text::ParseError;

    fn try_from(saved: Saved) -> Result<Self, Self::Error> {
        let mut parts = Vec::new();
        let mut describe = |role: &str, values: &Values| {
            let lasting = values.iter().filter(|(name, _)| !name.ends_with("_revocable"));
            parts.extend(lasting.map(|(name, value)| format!("{name}({role}):{}", plain(value))));
        };
        describe("*", saved.unreserved_resources.as_ref().unwrap_or(&saved.resources));
        if saved.unreserved_resources.is_some() {
            saved.reserved_resources.iter().for_each(|(role, values)| describe(role, values));
        }
        let mut attributes = Vec::new();
        for (name, value) in &saved.attributes {
            match value {
                Value::Number(_) => {
                    attributes.extend(text::parse_attributes(&format!("{name}:{value}"))?)
                }
                _ => attributes.push(text_attribute(name, plain(value))),
            }
        }
        Ok(Self {
            hostname: saved.hostname,
            resources: text::parse_resources(&parts.join(";"))?,
            attributes,
            domain: saved.domain.map(|it| text::parse_domain(&it.to_string())).transpose()?,
            ..<_>::default()
        })
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(super) fn read(input: Input) -> Result<Cluster, InputError> {
    let file = &input.name;
    let state: State = serde_json::from_reader(BufReader::new(input.stream))
        .map_err(|error| InputError::json(file, 1, &error))?;
    let mut cluster = Cluster::default();
    for saved in state.slaves {
        let name = saved.hostname.clone();
        if saved.active == Some(false) {
            cluster.notes.skip("inactive agent", name);
            continue;
        }
        // A saved state is often one line, so the agent's name says more than a position.
        let blame = |error: &dyn Display| InputError::of(file, format!("agent {name}: {error}"));
        let info = saved.try_into().map_err(|error| blame(&error))?;
        cluster.add(info, 1).map_err(|error| blame(&error))?;
    }
    Ok(cluster)
}
