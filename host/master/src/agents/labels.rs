//! Attributes that an operator sets on a running agent, over those that it declares itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use proffer_allocator::AgentKey;
use proffer_allocator::text::printable;
use proffer_mesos::{legacy, text, v1};
use serde::{Deserialize, Serialize};

use super::AgentAddress;
use crate::durable::{Json, KnownAgent, Standing};
use crate::limits::agent::check_info;
use crate::lookup::{self, Named};
use crate::{Master, RefusedCall, Time};

/// By name, an attribute that takes the place of the agent's own, or `None` to hide that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Labels(BTreeMap<String, Option<Json<v1::Attribute>>>);

/// The attributes that operators have set on an agent.
#[allow(missing_docs)]
pub struct AgentLabels {
    pub id: v1::AgentId,
    pub hostname: String,
    pub is_registered: bool,
    /// Each value as it is typed, or `None` where the agent's own is hidden.
    pub labels: BTreeMap<String, Option<String>>,
}

impl Labels {
    pub fn texts(&self) -> BTreeMap<String, Option<String>> {
        let text = |Json(attribute): &Json<v1::Attribute>| {
            let value = &legacy::attributes(std::slice::from_ref(attribute))[&attribute.name];
            value
                .as_f64()
                .map_or_else(|| value.as_str().unwrap_or_default().into(), |it| it.to_string())
        };
        self.0
            .iter()
            .map(|(name, attribute)| (name.clone(), attribute.as_ref().map(text)))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The agent as frameworks and policies see it.
    pub fn apply(&self, declared: &Arc<AgentAddress>) -> Arc<AgentAddress> {
        if self.is_empty() {
            return declared.clone();
        }
        let info = self.apply_to(declared.info.clone());
        Arc::new(AgentAddress { info, ..AgentAddress::clone(declared) })
    }

    fn apply_to(&self, mut info: v1::AgentInfo) -> v1::AgentInfo {
        info.attributes.retain(|attribute| !self.0.contains_key(&attribute.name));
        info.attributes.extend(self.0.values().flatten().map(|attribute| attribute.0.clone()));
        info
    }

    /// Where the agent declares the same itself, its flags decide again from then on.
    fn set(&mut self, name: String, attribute: Option<v1::Attribute>, declared: &v1::AgentInfo) {
        let own = declared.attributes.iter().filter(|attribute| attribute.name == name);
        if own.eq(&attribute) {
            self.0.remove(&name);
        } else {
            self.0.insert(name, attribute.map(Json));
        }
    }
}

impl KnownAgent {
    /// The same agent with these attributes set or, for `None`, removed.
    pub(crate) fn labelled(
        mut self,
        changes: BTreeMap<String, Option<String>>,
    ) -> Result<Self, RefusedCall> {
        for (name, value) in changes {
            let attribute = value.map(|value| parse(&name, &value)).transpose()?;
            self.labels.set(name, attribute, &self.info.0);
        }
        let info = self.labels.apply_to(self.info.0.clone());
        check_info(&info, "", "").map(|()| self).map_err(RefusedCall::bad_request)
    }
}

/// As an agent reads its `--attributes`, so that constraints see a number as a number.
fn parse(name: &str, value: &str) -> Result<v1::Attribute, RefusedCall> {
    if value.is_empty() {
        let name = printable(name);
        return Err(RefusedCall::bad_request(format!("give {name:.100} a value, or remove it")));
    } else if value.parse::<f64>().is_ok_and(|number| number.to_string() != value) {
        // As a number, the version 1.10 would become 1.1.
        let text = Some(v1::value::Text { value: value.into() });
        return Ok(v1::Attribute { text, ..parse(name, "text")? });
    }
    let parsed = text::parse_attributes(&format!("{name}:{value}"));
    match parsed.map_err(|why| RefusedCall::bad_request(why.to_string()))?.as_slice() {
        [attribute] if attribute.name == name => Ok(attribute.clone()),
        _ => Err(RefusedCall::bad_request(format!(
            "{:.100} is no attribute: leave out `;`, and any `:` or space in its name",
            printable(&format!("{name}={value}"))
        ))),
    }
}

impl Master {
    /// The books of the registered agent that has this id.
    pub fn agent_books(&self, id: &v1::AgentId) -> Option<&proffer_allocator::Agent> {
        Some(self.allocator.agent(self.agents.key(id)?))
    }

    /// Every agent that has not gone for good, and whether it is registered.
    fn all_agents(&self) -> impl Iterator<Item = (&v1::AgentId, &str, &Labels, bool)> {
        let registered = self.agents.iter().map(|(_, agent)| {
            (&agent.address.id, &*agent.address.info.hostname, &agent.labels, true)
        });
        let away = self.awaited.values().chain(self.absent.values());
        let away = away.filter(|known| !matches!(known.standing, Standing::Gone { .. }));
        registered.chain(away.filter_map(|known| {
            Some((known.info.0.id.as_ref()?, &*known.info.0.hostname, &known.labels, false))
        }))
    }

    /// The agent that an operator means, as [`lookup::find`] has it. It may be away.
    pub fn find_agent(&self, typed: &str) -> Result<v1::AgentId, RefusedCall> {
        // Lists tell agents of one host apart by their ports.
        if let Some((host, Ok(port))) = typed.rsplit_once(':').map(|it| (it.0, it.1.parse::<i32>()))
        {
            let addresses = self.agents.iter().map(|(_, agent)| &agent.address);
            let mut there =
                addresses.filter(|it| it.info.hostname == host && it.info.port() == port);
            if let (Some(only), None) = (there.next(), there.next()) {
                return Ok(only.id.clone());
            }
        }
        let all = self.all_agents().map(|(item, name, _, is_current)| Named {
            item,
            id: &item.value,
            name,
            is_current,
        });
        lookup::find("agent", typed, all).cloned()
    }

    /// An agent as frameworks and policies see it, or would on its return.
    pub fn labelled_info(&self, id: &v1::AgentId) -> Option<v1::AgentInfo> {
        self.agent_record(id).map(|known| known.labels.apply_to(known.info.0))
    }

    /// What operators have set on each agent that has not gone for good.
    pub fn agent_labels(&self) -> Vec<AgentLabels> {
        let describe =
            |(id, hostname, labels, is_registered): (&v1::AgentId, &str, &Labels, _)| AgentLabels {
                id: id.clone(),
                hostname: hostname.into(),
                is_registered,
                labels: labels.texts(),
            };
        self.all_agents().map(describe).collect()
    }

    /// Its tasks run on. Its offers are rescinded, since they show the attributes that it had.
    pub(crate) fn relabel(&mut self, key: AgentKey, labels: Labels, now: Time) {
        if std::mem::replace(&mut self.agents[key].labels, labels) != self.agents[key].labels {
            self.describe_anew(key, self.allocator.agent(key).total().clone(), now);
            self.count_agent(key);
            self.schedule.agent(key);
        }
        self.persist_agent(key);
    }
}
