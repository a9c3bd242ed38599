//! The agents that a workload runs on.

mod mesos;
mod table;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::path::Path;

use proffer_allocator::{GPU_MODEL, GPU_SHARING, Quantities, is_within, to_thousandths};
use proffer_mesos::{text, v1};

use crate::workload::Profile;
use proffer_input::Notes;
use proffer_input::{Input, InputError};

/// The most agents in a simulation.
pub const MAX_AGENTS: usize = 100_000;

/// A list of agents.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub(crate) agents: Vec<v1::AgentInfo>,
    pub(crate) notes: Notes,
}

impl Cluster {
    /// Reads a CSV file, a saved `/state` or `/slaves`, or text such as `50x cpus:8;mem:4096`.
    pub fn read(file_or_text: &str) -> Result<Self, InputError> {
        let path = Path::new(file_or_text);
        if file_or_text.contains(':') && !path.exists() {
            return Self::parse(file_or_text).map_err(|error| InputError::of("--cluster", error));
        }
        Self::from_input(Input::open(path)?)
    }

    pub(crate) fn from_input(input: Input) -> Result<Self, InputError> {
        let (name, is_json) = (input.name.clone(), input.head.trim_start().starts_with('{'));
        let cluster = if is_json { mesos::read(input) } else { table::read(input) }?;
        if cluster.agents.is_empty() {
            return Err(InputError::of(&name, "it has no agents").with(&cluster.notes.0));
        }
        Ok(cluster)
    }

    /// Reads groups such as `4x cpus:8`, joined by ` + `.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut cluster = Self::default();
        for group in text.split('+').map(str::trim) {
            let rest = group.trim_start_matches(|c: char| c.is_ascii_digit());
            let count = group[..group.len() - rest.len()].parse().ok().filter(|count| *count > 0);
            let (count, resources) = count
                .zip(rest.trim_start().strip_prefix(['x', 'X', '×']))
                .ok_or("write a number of agents and what each has, as in '50x cpus:8;mem:4096'")?;
            let resources = text::parse_resources(resources).map_err(|error| error.to_string())?;
            cluster.add(v1::AgentInfo { resources, ..<_>::default() }, count)?;
        }
        Ok(cluster)
    }

    pub(crate) fn check_room(&self, count: usize) -> Result<(), String> {
        if count > MAX_AGENTS - self.agents.len() {
            return Err(format!("a cluster may have at most {MAX_AGENTS} agents"));
        }
        Ok(())
    }

    /// Adds `count` copies, numbered where they have no names of their own.
    pub(crate) fn add(&mut self, mut agent: v1::AgentInfo, count: usize) -> Result<(), String> {
        self.check_room(count)?;
        agent.resources.retain(|resource| resource.scalar.is_none_or(|it| it.value > 0.0));
        if agent.resources.is_empty() {
            return Err("an agent must have some resources".into());
        }
        for copy in 1..=count {
            let hostname = match (agent.hostname.as_str(), count) {
                ("", _) => format!("agent-{}", self.agents.len() + 1),
                (name, 1) => name.to_owned(),
                (name, _) => format!("{name}-{copy}"),
            };
            self.agents.push(v1::AgentInfo { hostname, ..agent.clone() });
        }
        Ok(())
    }

    /// Keeps `count` agents, evenly spaced, so that the mix of kinds stays much the same.
    pub(crate) fn shrink(&mut self, count: usize) {
        let (all, count) = (self.agents.len(), count.min(self.agents.len()));
        self.agents = (0..count).map(|at| self.agents[at * all / count].clone()).collect();
    }

    /// The scalar resources of all agents.
    pub(crate) fn total(&self) -> Quantities {
        quantities(self.agents.iter().flat_map(|agent| &agent.resources))
    }

    /// What each kind of agent has for a framework, and how many there are of it.
    pub(crate) fn sizes_for(
        &self,
        Profile { role, gpu_models, .. }: &Profile,
    ) -> Vec<(Quantities, f64)> {
        let is_for_role =
            |it: &&v1::Resource| it.reserved_role().is_none_or(|owner| is_within(role, owner));
        let size = |agent: &v1::AgentInfo| quantities(agent.resources.iter().filter(is_for_role));
        let suits = |agent: &&v1::AgentInfo| {
            let model = || attribute(agent, GPU_MODEL);
            gpu_models.is_empty() || model().is_some_and(|it| gpu_models.contains(&it.into()))
        };
        let sizes: Vec<Quantities> = self.agents.iter().filter(suits).map(size).collect();
        sizes.chunk_by(|a, b| a == b).map(|alike| (alike[0].clone(), alike.len() as f64)).collect()
    }

    /// Lets tasks hold parts of every GPU.
    pub(crate) fn share_gpus(&mut self) {
        for agent in &mut self.agents {
            agent.attributes.retain(|it| it.name != GPU_SHARING);
            agent.attributes.push(table::text_attribute(GPU_SHARING, "true".into()));
        }
    }

    /// The agents that a host name or `ATTRIBUTE:VALUE` means.
    pub(crate) fn select(&self, which: &str) -> impl Iterator<Item = u32> {
        let (name, value) = which.split_once([':', '=']).unwrap_or(("hostname", which));
        let matches = move |it: &v1::AgentInfo| attribute(it, name).is_some_and(|it| it == value);
        (0..).zip(&self.agents).filter(move |(_, agent)| matches(agent)).map(|(index, _)| index)
    }
}

/// As a policy sees it, but for the letter case of its name, which a spreadsheet's title may have.
pub(crate) fn attribute<'a>(agent: &'a v1::AgentInfo, name: &str) -> Option<Cow<'a, str>> {
    let domain = || agent.domain.as_ref()?.fault_domain.as_ref();
    match (agent.attributes.iter().find(|it| it.name.eq_ignore_ascii_case(name)), name) {
        (Some(v1::Attribute { text: Some(text), .. }), _) => Some(text.value.as_str().into()),
        (Some(own), _) => own.scalar.map(|number| number.value.to_string().into()),
        (None, "hostname") => Some(agent.hostname.as_str().into()),
        (None, "zone") => Some(domain()?.zone.name.as_str().into()),
        (None, "region") => Some(domain()?.region.name.as_str().into()),
        (None, _) => None,
    }
}

/// The scalars among `resources`.
pub(crate) fn quantities<'a>(resources: impl IntoIterator<Item = &'a v1::Resource>) -> Quantities {
    amounts(resources.into_iter().filter_map(|it| Some((it.name.as_str(), it.scalar?.value))))
}

/// From amounts in their own units.
pub(crate) fn amounts<'a>(amounts: impl IntoIterator<Item = (&'a str, f64)>) -> Quantities {
    let thousandths = |(name, amount): (&str, f64)| (name.into(), to_thousandths(amount));
    amounts.into_iter().map(thousandths).collect()
}
