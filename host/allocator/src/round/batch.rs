//! The candidates of one call to `filter`.

use proffer_sdk::abi::{self, Span};

use super::arena::{GuestArena, at, nth};
use super::tables::{RoundAgent, Tables};
use crate::Resources;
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
    pub agent: u32,
    pub member: u32,
    pub bundle: u32,
    /// Where a visit goes on from if this one is made an offer.
    pub after: Cursor,
    /// The count when it was gathered. What was passed over after the chosen one had no turn.
    pub skips: super::Skips,
}

/// A place in the order: which leaf, and which of its members.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub leaf: u32,
    pub member: u32,
}

/// A list of offers in the links' memory, with room for a verdict.
#[derive(Clone, Copy)]
pub(super) struct Shown {
    pub offers: Span,
    pub verdict: u32,
    /// How much more data than usual they are about.
    pub bytes: u64,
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
    pub fn show(&mut self, tables: &mut Tables) -> Result<Shown, Fault> {
        if self.bundles.iter().any(|bundle| bundle.part.is_some()) {
            self.show_parts(&mut tables.arena)?;
        }
        let (mut memory, mut bytes) = (tables.arena.memory(), 0);
        for (position, candidate) in self.candidates.iter().enumerate() {
            let agent = &tables.agents[candidate.agent as usize];
            let member = &tables.members[candidate.member as usize];
            bytes += u64::from(member.reading) + u64::from(agent.reading);
            let resources = self.bundles[candidate.bundle as usize].address;
            let offer = agent.offer(member, resources.unwrap_or(at!(agent.address, Agent.free)));
            memory.write(nth::<abi::Offer>(self.offers, position), offer);
        }
        let offers = Span { address: self.list, len: self.candidates.len() as u32 };
        Ok(Shown { offers, verdict: self.verdict, bytes })
    }

    /// A list of the last candidate alone, as if nothing had been kept from it.
    pub fn show_last_with_all_that_is_free(&self, tables: &mut Tables) -> Shown {
        let position = self.candidates.len() - 1;
        let Candidate { agent, member, .. } = self.candidates[position];
        let (agent, member) = (&tables.agents[agent as usize], &tables.members[member as usize]);
        let offer = nth::<abi::Offer>(self.offers, position);
        tables.arena.memory().write(at!(offer, Offer.resources), at!(agent.address, Agent.free));
        Shown {
            offers: Span { address: nth::<u32>(self.list, position), len: 1 },
            verdict: self.verdict,
            bytes: u64::from(member.reading) + u64::from(agent.reading),
        }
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
