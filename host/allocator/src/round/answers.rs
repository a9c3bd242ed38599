//! Asks the links of a chain, and checks what they answer.

use std::sync::atomic::Ordering;

use bytemuck::Pod;
use proffer_sdk::abi::{self, Span};

use super::arena::{at, nth};
use super::batch::Shown;
use super::fault::{Hook, Question};
use super::ranks::Ranks;
use super::tables::{RANKS_PER_CALL, Tables};
use super::terms::OfferTerms;
use crate::guest::{Fault, Guest, Ranked};
use crate::scramble;

const ALL_RULES: u32 = abi::RULE_MINIMUMS | abi::RULE_GPU_AGENTS;

impl Tables<'_> {
    /// Replaces `ranks` with those of `items`, by their positions.
    #[inline]
    pub fn rank(&mut self, what: Ranked, items: &[u32], ranks: &mut Ranks) -> Result<(), Fault> {
        ranks.columns.resize_with(self.traits.len(), Vec::new);
        for (link, column) in ranks.columns.iter_mut().enumerate() {
            self.ask(link, what, items, column)?;
            let is_nan = |rank: &abi::Rank| rank.iter().fold(false, |any, it| any | it.is_nan());
            if let Some(position) = column.iter().position(is_nan) {
                self.failed = Question::of_rank(what, items, Some(position), self.placing);
                return Err(not_a_number(what));
            }
        }
        Ok(())
    }

    /// Says which member the next ranks of placements are for.
    #[inline]
    pub fn set_placing(&mut self, member: u32) {
        self.placing = member;
        let address = self.members[member as usize].address;
        self.arena.memory().write(at!(self.round, Round.placing), address);
    }

    /// Whether any link ranks agents for a framework. Only a question shows that.
    pub fn has_placement(&mut self, member: u32, agent: u32) -> Result<bool, Fault> {
        self.set_placing(member);
        self.rank(Ranked::Placements, &[agent], &mut Ranks::default())?;
        Ok(self.traits.iter().any(|link| link.may_answer(Ranked::Placements)))
    }

    /// For each item a number that those alike to every link that places share, or else zero.
    pub fn classify(&mut self, what: Ranked, items: &[u32]) -> Result<Vec<u64>, Fault> {
        let (mut classes, mut own) = (vec![1; items.len()], Vec::<u64>::new());
        for link in 0..self.traits.len() {
            if self.traits[link].may_answer(Ranked::Placements) {
                self.ask(link, what, items, &mut own)?;
                own.resize(items.len(), 0);
                for (class, own) in classes.iter_mut().zip(&own) {
                    let has_none = *class == 0 || *own == 0;
                    *class = if has_none { 0 } else { scramble(scramble(*class) ^ own) };
                }
            }
        }
        Ok(classes)
    }

    /// The position and the terms of the first offer that every link passes. If there is none, the
    /// link last [asked](Self::asked) has skipped the last.
    #[inline]
    pub fn filter(&mut self, shown: Shown) -> Result<Option<(usize, OfferTerms)>, Fault> {
        self.effort.bytes_shown += shown.bytes * self.traits.len() as u64;
        let mut from = 0;
        'offers: while from < shown.offers.len as usize {
            let Some(position) = self.first_passed(0, shown, from, shown.offers.len)? else {
                break;
            };
            let (mut terms, mut waived) = (self.terms(0, shown, position)?, 0);
            from = position + 1;
            for link in 1..self.traits.len() {
                // A module that is no link has applied Mesos's rules as it saw fit.
                waived |= match self.traits[link - 1].is_link {
                    true => self.arena.memory_of(link - 1).read(at!(shown.verdict, Verdict.waives)),
                    false => ALL_RULES,
                };
                self.arena.memory_of(link).write(at!(self.round, Round.waived), waived);
                if self.first_passed(link, shown, position, from as u32)?.is_none() {
                    continue 'offers;
                }
                terms.narrow(self.terms(link, shown, position)?, link);
            }
            return Ok(Some((position, terms)));
        }
        Ok(None)
    }

    /// The link that is about to be asked about this many more bytes of data than is usual.
    #[inline]
    pub fn link(&mut self, link: usize, bytes: u64) -> &mut dyn Guest {
        self.asked = link;
        let guest = &mut *self.arena.links[link].guest;
        if bytes > 0 {
            guest.allow_reading(bytes);
        }
        guest
    }

    /// Replaces `answers` with the link's about each item, or with none if it abstains.
    #[inline]
    fn ask<T: Pod>(
        &mut self,
        link: usize,
        what: Ranked,
        items: &[u32],
        answers: &mut Vec<T>,
    ) -> Result<(), Fault> {
        answers.clear();
        if !self.traits[link].may_answer(what) {
            return Ok(());
        }
        answers.reserve(items.len());
        for items in items.chunks(RANKS_PER_CALL) {
            let bytes = self.write_list(link, what, items);
            let (list, room) =
                (Span { address: self.rank_list, len: items.len() as u32 }, self.ranks);
            self.effort.bytes_shown += bytes;
            self.questions += items.len() as u64;
            let call = self.next_call()?;
            let guest = self.link(link, bytes);
            let answered = match call {
                Call::Whole => guest.rank(what, list, room).map_err(|it| (it, only(list))),
                Call::Split => rank_one_by_one(guest, what, list, room),
            };
            if let Err((fault, position)) = answered {
                self.failed = Question::of_rank(what, items, position, self.placing);
                return Err(fault);
            }
            let memory = self.arena.memory_of(link);
            if memory.read::<u32>(at!(self.reply, Reply.abstains)) & what.bit() != 0 {
                self.traits[link].abstains |= what.bit();
                answers.clear();
                break;
            }
            answers.extend((0..items.len()).map(|at| memory.read::<T>(nth::<T>(room, at))));
        }
        Ok(())
    }

    /// Gives the bytes beyond the usual that the items are about.
    #[inline]
    fn write_list(&mut self, link: usize, what: Ranked, items: &[u32]) -> u64 {
        let (mut memory, mut bytes) = (self.arena.memory_of(link), 0);
        for (position, item) in items.iter().map(|item| *item as usize).enumerate() {
            let (address, reading) = match what {
                Ranked::Agents | Ranked::AgentClasses | Ranked::Placements => {
                    (self.agents[item].address, self.agents[item].reading)
                }
                Ranked::Roles => (self.nodes[item].address, self.reading.of_role()),
                Ranked::Victims => self.victims[item],
                Ranked::Frameworks | Ranked::FrameworkClasses | Ranked::Claims => {
                    (self.members[item].address, self.members[item].reading)
                }
            };
            memory.write(nth::<u32>(self.rank_list, position), address);
            bytes += u64::from(reading);
        }
        if matches!(what, Ranked::Placements | Ranked::Victims) {
            bytes += u64::from(self.members[self.placing as usize].reading) * items.len() as u64;
        }
        bytes
    }

    /// The position of the first offer in `from..to` that one link passes.
    #[inline]
    fn first_passed(
        &mut self,
        link: usize,
        Shown { offers, verdict, bytes }: Shown,
        from: usize,
        to: u32,
    ) -> Result<Option<usize>, Fault> {
        let offers = Span { address: nth::<u32>(offers.address, from), len: to - from as u32 };
        // Whatever an older module does not know to write must read as zero.
        self.arena.memory_of(link).write(verdict, abi::Verdict::default());
        let call = self.next_call()?;
        let guest = self.link(link, bytes);
        let answer = match call {
            Call::Whole => guest.filter(offers, verdict).map_err(|it| (it, only(offers))),
            Call::Split => filter_one_by_one(guest, offers, verdict),
        };
        let (fault, position) = match answer {
            Ok(position) if position <= offers.len => {
                self.questions += u64::from(offers.len.min(position + 1));
                self.traits[link].skips += u64::from(position);
                return Ok((position < offers.len).then_some(from + position as usize));
            }
            Ok(position) => {
                let cause = format!("it chose offer {position} of {}", offers.len);
                (Fault::BadAnswer(cause), only(offers))
            }
            Err(failure) => failure,
        };
        self.failed = Question::of(Hook::Filter, position.map(|position| from + position));
        Err(fault)
    }

    /// The terms on which a link has just passed the offer at this position.
    #[inline]
    fn terms(&mut self, link: usize, shown: Shown, position: usize) -> Result<OfferTerms, Fault> {
        let terms = self.arena.memory_of(link).terms(shown.verdict);
        let terms =
            terms.inspect_err(|_| self.failed = Question::of(Hook::Filter, Some(position)))?;
        for (name, _) in terms.caps.iter().filter(|(name, _)| name.common_index().is_none()) {
            self.lookups.expect(link, abi::EXPECT_RESOURCE, name.as_str());
        }
        Ok(terms)
    }

    /// Fuel keeps each call short, so a round that is cancelled between calls ends promptly.
    #[inline]
    fn next_call(&mut self) -> Result<Call, Fault> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Fault::Cancelled);
        }
        self.calls += 1;
        Ok(if self.calls == self.split_call { Call::Split } else { Call::Whole })
    }
}

#[cold]
fn rank_one_by_one(
    guest: &mut dyn Guest,
    what: Ranked,
    list: Span,
    room: u32,
) -> Result<(), Failure> {
    (0..list.len as usize).try_for_each(|at| {
        let answer = room + at as u32 * what.answer_bytes();
        guest.rank(what, item(list, at), answer).map_err(|fault| (fault, Some(at)))
    })
}

#[cold]
fn filter_one_by_one(guest: &mut dyn Guest, offers: Span, verdict: u32) -> Result<u32, Failure> {
    for at in 0..offers.len as usize {
        if guest.filter(item(offers, at), verdict).map_err(|it| (it, Some(at)))? == 0 {
            return Ok(at as u32);
        }
    }
    Ok(offers.len)
}

/// How a list is put to the policy.
enum Call {
    Whole,
    /// Each item alone, to learn which one a fault comes from.
    Split,
}

/// A fault, and the position of the item that caused it if that is known.
type Failure = (Fault, Option<usize>);

/// The position of a list's item, if it has no other.
fn only(list: Span) -> Option<usize> {
    (list.len == 1).then_some(0)
}

fn item(list: Span, position: usize) -> Span {
    Span { address: nth::<u32>(list.address, position), len: 1 }
}

#[cold]
fn not_a_number(what: Ranked) -> Fault {
    Fault::BadAnswer(format!("{} gave NaN: look for 0.0 / 0.0", Hook::Rank(what).name()))
}
