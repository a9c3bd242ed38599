//! What each link of a chain has of its own: its settings, its state, and what it says of itself.

use std::sync::Arc;

use proffer_sdk::abi::{self, MAX_STATE_BYTES, MAX_SUMMARY_BYTES, Span};

use super::Planned;
use super::arena::{at, nth};
use super::fault::{Hook, Question};
use super::tables::Tables;
use super::warnings::Warnings;
use crate::Time;
use crate::guest::{Fault, Ranked};
use crate::text::printable;

/// A link's state earns as much fuel as a record for each this many bytes, to be decoded with.
const STATE_BYTES_PER_RECORD: usize = 8;

/// What is kept of a policy between rounds. It starts empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PolicyState {
    /// By link, or empty if none keeps anything.
    pub links: Vec<LinkState>,
    /// What the operator should know.
    pub warnings: Warnings,
}

/// What one link keeps between rounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LinkState {
    /// Only the link reads these.
    pub bytes: Arc<[u8]>,
    /// The start of it in words that the link chose, for an operator.
    pub summary: Arc<str>,
}

/// What a link has shown of itself in a round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinkTraits {
    /// Whether it gives only its own opinion. Any other module answers every question.
    pub is_link: bool,
    /// Whether it keeps a state.
    pub remembers: bool,
    /// The fuel that it used.
    pub fuel: u64,
    /// How many offers it skipped. Those of the last link include the skips by Mesos's rules.
    pub skips: u64,
    pub(super) abstains: u32,
}

impl LinkTraits {
    /// False once it has said that it has no opinion on these.
    #[inline]
    pub fn may_answer(&self, what: Ranked) -> bool {
        self.abstains & what.bit() == 0
    }
}

impl PolicyState {
    fn bytes_of(&self, link: usize) -> &[u8] {
        self.links.get(link).map_or(&[], |state| &state.bytes)
    }
}

impl Tables<'_> {
    /// Starts each link's round.
    pub fn begin(&mut self) -> Result<(), Fault> {
        let (count, state) = (self.arena.links.len(), self.state);
        let size = |link: usize| self.arena.links[link].settings.len() + state.bytes_of(link).len();
        let room = self.arena.reserve::<u8>((0..count).map(size).max().unwrap_or(0))?;
        self.arena.copy_to_all_links();
        for link in 0..count {
            let (settings, state) = (self.arena.links[link].settings, state.bytes_of(link));
            let mut memory = self.arena.memory_of(link);
            let fields = [at!(self.round, Round.settings), at!(self.round, Round.state)];
            let mut address = room;
            for (field, bytes) in fields.into_iter().zip([settings, state]) {
                memory.write_all(address, bytes);
                memory.write(field, Span { address, len: bytes.len() as u32 });
                address += bytes.len() as u32;
            }
            if link + 1 == count {
                memory.update(at!(self.round, Round.flags), |it: u32| it | abi::ROUND_LAST_LINK);
            }
            let records = self.records + state.len() / STATE_BYTES_PER_RECORD;
            let (round, host) = (self.round, self.lookups.host_of(link));
            let begun = self.link(link, 0).begin(round, records, host);
            let abstains = begun.inspect_err(|_| self.failed = Question::of(Hook::Begin, None))?;
            let reply = self.reply_of(link);
            self.traits.push(LinkTraits {
                is_link: reply.flags & abi::REPLY_LINK != 0,
                remembers: reply.flags & abi::REPLY_REMEMBERS != 0,
                skips: 0,
                fuel: 0,
                abstains: abstains | reply.abstains,
            });
        }
        Ok(())
    }

    /// Shows the plan to each link that keeps a state, and gives the next round's.
    pub fn remember(&mut self, offers: &[Planned]) -> Result<Vec<LinkState>, Fault> {
        if !self.traits.iter().any(|link| link.remembers) {
            return Ok(Vec::new());
        }
        let plan = self.write_plan(offers)?;
        let items = (offers.len() + self.agents.len()) as u32;
        let mut next = self.state.links.clone();
        next.resize(self.traits.len(), LinkState::default());
        self.failed = Question::of(Hook::Remember, None);
        for (link, state) in next.iter_mut().enumerate() {
            if !self.traits[link].remembers {
                continue;
            }
            self.questions += u64::from(items);
            // It may read the old state, and write the largest new one.
            self.link(link, 2 * MAX_STATE_BYTES as u64).remember(plan, items)?;
            let reply = self.reply_of(link);
            if reply.flags & abi::REPLY_NEW_STATE == 0 {
                continue;
            } else if reply.state.len as usize > MAX_STATE_BYTES {
                let (size, most) = (reply.state.len, MAX_STATE_BYTES);
                let cause = format!("its state takes {size} bytes, and the limit is {most}");
                return Err(Fault::BadAnswer(cause));
            }
            let memory = self.arena.memory_of(link);
            let summary = memory.follow::<u8>(reply.summary, "its state's summary")?;
            let summary = String::from_utf8_lossy(&summary[..summary.len().min(MAX_SUMMARY_BYTES)]);
            state.summary = printable(&summary).into();
            state.bytes = memory.follow::<u8>(reply.state, "its state")?.into();
        }
        Ok(next)
    }

    /// The earliest time at which a link would make an offer that it has held back.
    pub fn wake_at(&mut self) -> Option<Time> {
        let times = (0..self.traits.len()).map(|link| self.reply_of(link).wake_at);
        times.filter(|time| *time > 0.0).filter_map(|it| Time::try_from_secs_f64(it).ok()).min()
    }

    /// A link's name, if the chain has others.
    pub fn name_in_chain(&self, link: usize) -> Option<Arc<str>> {
        (self.arena.links.len() > 1).then(|| self.arena.links[link].name.into())
    }

    fn reply_of(&mut self, link: usize) -> abi::Reply {
        self.arena.memory_of(link).read(self.reply)
    }

    fn write_plan(&mut self, offers: &[Planned]) -> Result<u32, Fault> {
        let first_offer = self.arena.reserve::<abi::Offer>(offers.len())?;
        let first_amounts = self.arena.reserve::<abi::Amounts>(offers.len())?;
        let members = self.members.iter().map(|member| (member.membership, member));
        let members = rustc_hash::FxHashMap::from_iter(members);
        for (position, planned) in offers.iter().enumerate() {
            let agent = &self.agents[self.agents.partition_point(|it| it.key < planned.agent)];
            let resources = nth::<abi::Amounts>(first_amounts, position);
            let amounts = self.arena.amounts(&planned.resources.quantities())?;
            let mut memory = self.arena.memory();
            memory.write(resources, amounts);
            let offer = agent.offer(members[&planned.membership], resources);
            memory.write(nth::<abi::Offer>(first_offer, position), offer);
        }
        let agents = Vec::from_iter(self.agents.iter().map(|agent| agent.address));
        let plan = abi::Plan {
            offers: self.arena.list::<abi::Offer>(first_offer, offers.len())?,
            agents: self.arena.put(&agents)?,
        };
        Ok(self.arena.put(&[plan])?.address)
    }
}
