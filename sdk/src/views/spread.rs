use super::Agent;
use crate::guest::Imports;

/// A framework's tasks and open offers in one role, counted by an [attribute](Agent::attribute) of
/// their agents. It is kept current as offers are planned.
#[derive(Clone, Copy)]
pub struct Spread<'a, 'n> {
    pub(super) imports: Imports<'a>,
    pub(super) framework: u32,
    pub(super) by: &'n str,
}

/// What a framework has on the agents that share one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// Its tasks that have not ended.
    pub tasks: u32,
    /// Its unanswered offers, this round's included.
    pub open_offers: u32,
    /// By how many their sum exceeds the least that it has under any value of an active agent.
    pub skew: u32,
}

impl Spread<'_, '_> {
    /// What it has under one value, such as `zone-a`.
    pub fn get(&self, value: &str) -> Count {
        let crate::abi::Count { tasks, open_offers, least, .. } =
            self.imports.count(self.framework, self.by, value);
        Count { tasks, open_offers, skew: tasks.saturating_add(open_offers).saturating_sub(least) }
    }

    /// What it has under this agent's value, if the agent has one.
    pub fn at(&self, agent: &Agent) -> Option<Count> {
        agent.attribute(self.by).map(|value| self.get(value))
    }

    /// How many values the active agents have between them.
    pub fn values(&self) -> u32 {
        self.imports.count(self.framework, self.by, "").values
    }
}
