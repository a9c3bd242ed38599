//! The agents in a saved `/state`, `/state-summary` or `/slaves`.

use std::collections::BTreeMap;
use std::io::BufReader;

use proffer_mesos::{mistyped, text, v1};
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::table::text_attribute;
use proffer_input::Notes;
use proffer_input::{Input, InputError, Tally};

type Values = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct State {
    /// Each is read by itself, so that a bad one costs no other.
    slaves: Vec<Value>,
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

impl Saved {
    /// What no role has reserved, if the state tells it apart from the total.
    fn unreserved(&self) -> Option<&Values> {
        let is_filled = |it: &&Values| !it.is_empty() || !self.reserved_resources.is_empty();
        self.unreserved_resources.as_ref().filter(is_filled)
    }

    fn note_left_out(&self, notes: &mut Notes) {
        if self.unreserved().is_none() && !self.reserved_resources.is_empty() {
            let cause = "agent with no unreserved_resources, whose reservations are ignored";
            notes.adjust(cause, &self.hostname);
        }
        let lists = self.unreserved_resources.iter().chain(self.reserved_resources.values());
        let mut all = lists.chain([&self.resources]).flatten();
        if all.any(|(name, amount)| is_revocable(name) && amount.as_f64() != Some(0.0)) {
            notes.adjust("agent whose revocable resources are left out", &self.hostname);
        }
    }
}

fn is_revocable(name: &str) -> bool {
    name.ends_with("_revocable")
}

impl TryFrom<&Saved> for v1::AgentInfo {
    type Error = text::ParseError;

    fn try_from(saved: &Saved) -> Result<Self, Self::Error> {
        let mut parts = Vec::new();
        let mut describe = |role: &str, values: &Values| {
            let lasting = values.iter().filter(|(name, _)| !is_revocable(name));
            parts.extend(lasting.map(|(name, value)| format!("{name}({role}):{}", plain(value))));
        };
        describe("*", saved.unreserved().unwrap_or(&saved.resources));
        if saved.unreserved().is_some() {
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
            hostname: saved.hostname.clone(),
            resources: text::parse_resources(&parts.join(";"))?,
            attributes,
            domain: saved
                .domain
                .as_ref()
                .map(|it| text::parse_domain(&it.to_string()))
                .transpose()?,
            ..<_>::default()
        })
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(super) fn read(input: Input) -> Result<Cluster, InputError> {
    let file = &input.name;
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(input.stream));
    let state: State = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let problem = mistyped::describe(error.path(), &mistyped::without_place(error.inner()));
        InputError::at(file, error.inner().line() as u64, error.inner().column(), problem)
    })?;
    json.end().map_err(|error| InputError::of(file, error))?;
    let (mut cluster, mut tally) = (Cluster::default(), Tally::default());
    for (number, agent) in (1..).zip(&state.slaves) {
        cluster.check_room(1).map_err(|problem| InputError::of(file, problem))?;
        // A saved state is often one line, so the agent's name says more than a position.
        let name = agent["hostname"].as_str().map_or_else(|| format!("{number}"), String::from);
        tally.count(add(&mut cluster, agent).map_err(|problem| {
            InputError::of(file, format!("agent {name}: {problem}"))
                .costing("agent that cannot be read")
        }))?;
    }
    cluster.notes.append(tally.finish()?);
    Ok(cluster)
}

fn add(cluster: &mut Cluster, agent: &Value) -> Result<(), String> {
    let saved: Saved = mistyped::from_value(agent)?;
    if saved.active == Some(false) {
        cluster.notes.skip("inactive agent", saved.hostname);
        return Ok(());
    }
    cluster.add(v1::AgentInfo::try_from(&saved).map_err(|error| error.to_string())?, 1)?;
    saved.note_left_out(&mut cluster.notes);
    Ok(())
}
