use super::record::Record;
use super::{Agent, Framework, Resources, Role};

/// An offer that the master could make.
#[derive(Clone, Copy)]
pub struct Offer<'a>(pub(crate) Record<'a>);

impl<'a> Offer<'a> {
    /// What would be offered: the agent's free resources that reservations, quota and the
    /// framework's capabilities allow.
    #[inline]
    pub fn resources(&self) -> Resources<'a> {
        Resources::at(self.0.memory, field!(self.0, Offer.resources))
    }

    /// Where the resources are.
    #[inline]
    pub fn agent(&self) -> Agent<'a> {
        Agent(self.0.follow(field!(self.0, Offer.agent)))
    }

    /// Who would get them.
    #[inline]
    pub fn framework(&self) -> Framework<'a> {
        Framework(self.0.follow(field!(self.0, Offer.framework)))
    }

    /// The role that they would be charged to.
    #[inline]
    pub fn role(&self) -> Role<'a> {
        self.framework().role()
    }

    /// How many custom executors the framework runs on this agent.
    pub fn executors(&self) -> u32 {
        field!(self.0, Offer.executors)
    }

    /// How many tasks the framework runs on this agent.
    pub fn tasks(&self) -> u32 {
        field!(self.0, Offer.tasks)
    }

    /// How many of the framework's tasks have failed on this agent.
    pub fn failures(&self) -> u32 {
        field!(self.0, Offer.failures)
    }

    /// How many offers from this agent the framework has declined since it last used one or
    /// revived.
    pub fn declines(&self) -> u32 {
        field!(self.0, Offer.declines)
    }
}
