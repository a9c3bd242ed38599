use super::record::Record;
use super::{Agent, Offer};
use crate::abi;

/// What a round has come to.
#[derive(Clone, Copy)]
pub struct Plan<'a>(pub(crate) Record<'a>);

impl<'a> Plan<'a> {
    /// The offers that it planned, each as it was cut. Some may prove stale, and never be made.
    pub fn offers(&self) -> impl ExactSizeIterator<Item = Offer<'a>> + use<'a> {
        self.0.each(self.lists().offers).map(Offer)
    }

    /// The agents that it could have offered. A round that an event starts is about few.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = Agent<'a>> + use<'a> {
        self.0.each(self.lists().agents).map(Agent)
    }

    fn lists(&self) -> abi::Plan {
        self.0.memory.read(self.0.address)
    }
}
