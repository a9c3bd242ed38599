//! The candidates of one call to `filter`.

use proffer_sdk::abi::{self, Span};

use super::arena::{GuestArena, at, nth};
use super::tables::{RoundAgent, Tables};
use crate::Resources;
use crate::cluster::Counts;
use crate::guest::Fault;

/// Most often the first candidate passes, so batches start at one and grow to this.
pub(super) const MAX_BATCH: usize = 64;

pub(super) struct Batch {
    pub candidates: Vec<Candidate>,
    pub bundles: Vec<Bundle>,
    /// The bundle of any role that has no quota, on an agent that has no reservations.
    pub usual: Option<usize>,
    /// In the module's memory: room for a verdict, the offers, their amounts, and a list of them.
    pub verdict: u32,
    offers: u32,
    amounts: u32,
    list: u32,
    /// For each candidate, room for its uncommon resources.
    room: [Span; MAX_BATCH],
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub member: u32,
    pub bundle: u32,
    /// Where to go on from if this one is made an offer.
    pub after: Cursor,
}

/// A place in the order: which leaf, and which of its members.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub leaf: u32,
    pub member: u32,
}

/// What some candidates of a batch would be offered.
pub(super) struct Bundle {
    /// `None` for all that is free, which is not copied until it is offered.
    part: Option<Resources>,
    /// Of a part's amounts in the module's memory, once they are there.
    address: Option<u32>,
}

impl Bundle {
    pub fn is_all_that_is_free(&self) -> bool {
        self.part.is_none()
    }

    #[inline]
    pub fn resources<'a>(&'a self, agent: &'a RoundAgent) -> &'a Resources {
        self.part.as_ref().unwrap_or(&agent.free)
    }
}

impl Batch {
    pub fn new(arena: &mut GuestArena) -> Result<Self, Fault> {
        let offers = arena.reserve::<abi::Offer>(MAX_BATCH)?;
        Ok(Self {
            candidates: Vec::with_capacity(MAX_BATCH),
            bundles: Vec::new(),
            usual: None,
            verdict: arena.reserve::<abi::Verdict>(1)?,
            offers,
            amounts: arena.reserve::<abi::Amounts>(MAX_BATCH)?,
            list: arena.list::<abi::Offer>(offers, MAX_BATCH)?.address,
            room: [Span::default(); MAX_BATCH],
        })
    }

    #[inline]
    pub fn clear(&mut self) {
        self.candidates.clear();
        self.bundles.clear();
        self.usual = None;
    }

    #[inline]
    pub fn add_bundle(&mut self, part: Option<Resources>) -> usize {
        self.bundles.push(Bundle { part, address: None });
        self.bundles.len() - 1
    }

    /// Writes the candidates as offers, and gives the list of them.
    #[inline]
    pub fn show(&mut self, tables: &mut Tables, agent: usize) -> Result<Span, Fault> {
        if self.bundles.iter().any(|bundle| bundle.part.is_some()) {
            self.show_parts(&mut tables.arena)?;
        }
        let (agent, mut memory) = (&tables.agents[agent], tables.arena.memory());
        let counts = agent.framework_state.map(|it| &it.counts).filter(|counts| !counts.is_empty());
        let mut bytes = 0;
        for (position, candidate) in self.candidates.iter().enumerate() {
            let member = &tables.members[candidate.member as usize];
            bytes += u64::from(member.reading) + u64::from(agent.reading);
            let Counts { executors, tasks, failures, declines } = counts
                .and_then(|counts| counts.get(&member.membership))
                .copied()
                .unwrap_or_default();
            let resources = self.bundles[candidate.bundle as usize].address;
            let offer = abi::Offer {
                size: size_of::<abi::Offer>() as u32,
                agent: agent.address,
                framework: member.address,
                resources: resources.unwrap_or(at!(agent.address, Agent.free)),
                executors,
                tasks,
                failures,
                declines,
            };
            memory.write(nth::<abi::Offer>(self.offers, position), offer);
        }
        tables.effort.show(tables.arena.guest, bytes);
        Ok(Span { address: self.list, len: self.candidates.len() as u32 })
    }

    /// A list of the last candidate alone, as if nothing had been kept from it.
    pub fn show_last_with_all_that_is_free(&self, tables: &mut Tables, agent: usize) -> Span {
        let position = self.candidates.len() - 1;
        let offer = nth::<abi::Offer>(self.offers, position);
        let free = at!(tables.agents[agent].address, Agent.free);
        tables.arena.memory().write(at!(offer, Offer.resources), free);
        let member = &tables.members[self.candidates[position].member as usize];
        let bytes = u64::from(member.reading) + u64::from(tables.agents[agent].reading);
        tables.effort.show(tables.arena.guest, bytes);
        Span { address: nth::<u32>(self.list, position), len: 1 }
    }

    fn show_parts(&mut self, arena: &mut GuestArena) -> Result<(), Fault> {
        for (position, candidate) in self.candidates.iter().enumerate() {
            let bundle = &mut self.bundles[candidate.bundle as usize];
            if let (Some(part), None) = (&bundle.part, bundle.address) {
                let amounts =
                    arena.amounts_reusing(&part.quantities(), &mut self.room[position])?;
                let address = *bundle.address.insert(nth::<abi::Amounts>(self.amounts, position));
                arena.memory().write(address, amounts);
            }
        }
        Ok(())
    }
}
