//! Asks the module, and checks what it answers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use proffer_sdk::abi::{self, Span};

use super::arena::{Memory, nth};
use super::fault::{Hook, Question};
use super::tables::{RANKS_PER_CALL, Tables};
use crate::guest::{Fault, Ranked, sanitize_guest_text};
use crate::{Name, to_thousandths};

/// The most `at_most` terms in one verdict, and the longest name in one.
const MAX_CAPS: u32 = 64;
const MAX_NAME_BYTES: u32 = 1024;

/// How a policy narrowed an offer.
#[derive(Default)]
pub(super) struct OfferTerms {
    pub caps: Vec<(Name, i64)>,
    pub expires_in: Option<Duration>,
    pub refusal_at_most: Option<Duration>,
}

impl Tables<'_> {
    /// Ranks `items`, and hands each with its rank to `keep`.
    #[inline]
    pub fn rank(
        &mut self,
        what: Ranked,
        items: &[u32],
        mut keep: impl FnMut(u32, abi::Rank),
    ) -> Result<(), Fault> {
        for items in items.chunks(RANKS_PER_CALL) {
            let (mut memory, mut bytes) = (self.arena.memory(), 0);
            for (position, item) in items.iter().map(|item| *item as usize).enumerate() {
                let (address, reading) = match what {
                    Ranked::Agents => (self.agents[item].address, self.agents[item].reading),
                    Ranked::Roles => (self.nodes[item].address, self.reading.of_role()),
                    Ranked::Frameworks => (self.members[item].address, self.members[item].reading),
                };
                memory.write(nth::<u32>(self.rank_list, position), address);
                bytes += u64::from(reading);
            }
            self.effort.show(self.arena.guest, bytes);
            let list = Span { address: self.rank_list, len: items.len() as u32 };
            self.questions += items.len() as u64;
            let ranked = match self.next_call()? {
                Call::Whole => {
                    self.arena.guest.rank(what, list, self.ranks).map_err(|it| (it, only(list)))
                }
                Call::Split => self.rank_one_by_one(what, list),
            };
            if let Err((fault, position)) = ranked {
                self.failed = Question::of_rank(what, items, position);
                return Err(fault);
            }
            let memory = self.arena.memory();
            for (position, &item) in items.iter().enumerate() {
                let rank: abi::Rank = memory.read(nth::<abi::Rank>(self.ranks, position));
                if rank.iter().fold(false, |any, number| any | number.is_nan()) {
                    self.failed = Question::of_rank(what, items, Some(position));
                    return Err(not_a_number(what));
                }
                keep(item, rank);
            }
        }
        Ok(())
    }

    /// The position of the first offer that the policy passes.
    #[inline]
    pub fn filter(&mut self, offers: Span, verdict: u32) -> Result<Option<usize>, Fault> {
        // Whatever an older module does not know to write must read as zero.
        self.arena.memory().write(verdict, abi::Verdict::default());
        let answer = match self.next_call()? {
            Call::Whole => {
                self.arena.guest.filter(offers, verdict).map_err(|it| (it, only(offers)))
            }
            Call::Split => self.filter_one_by_one(offers, verdict),
        };
        let (fault, position) = match answer {
            Ok(position) if position <= offers.len => {
                self.questions += u64::from(offers.len.min(position + 1));
                return Ok((position < offers.len).then_some(position as usize));
            }
            Ok(position) => {
                let cause = format!("it chose offer {position} of {}", offers.len);
                (Fault::BadAnswer(cause), only(offers))
            }
            Err(failure) => failure,
        };
        self.failed = Question::of(Hook::Filter, position);
        Err(fault)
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

    #[cold]
    fn rank_one_by_one(&mut self, what: Ranked, list: Span) -> Result<(), Failure> {
        (0..list.len as usize).try_for_each(|at| {
            let rank = nth::<abi::Rank>(self.ranks, at);
            self.arena.guest.rank(what, item(list, at), rank).map_err(|fault| (fault, Some(at)))
        })
    }

    #[cold]
    fn filter_one_by_one(&mut self, offers: Span, verdict: u32) -> Result<u32, Failure> {
        for at in 0..offers.len as usize {
            if self.arena.guest.filter(item(offers, at), verdict).map_err(|it| (it, Some(at)))? == 0
            {
                return Ok(at as u32);
            }
        }
        Ok(offers.len)
    }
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

impl Memory<'_> {
    /// The reason in the verdict at `address`.
    pub fn reason(&self, address: u32) -> Result<String, Fault> {
        Ok(sanitize_guest_text(
            self.follow::<u8>(self.read::<abi::Verdict>(address).reason, "its reason")?,
        ))
    }

    /// The terms of the verdict at `address`.
    #[inline]
    pub fn terms(&self, address: u32) -> Result<OfferTerms, Fault> {
        let verdict: abi::Verdict = self.read(address);
        if verdict.flags == 0 && verdict.caps.len == 0 {
            return Ok(OfferTerms::default());
        }
        if verdict.flags & !(abi::VERDICT_EXPIRES | abi::VERDICT_BOUNDS_REFUSAL) != 0 {
            return Err(Fault::BadAnswer(format!(
                "its verdict has unknown flags {:#x}",
                verdict.flags
            )));
        }
        let time = |flag: u32, seconds: f64, what| match verdict.flags & flag {
            0 => Ok(None),
            // A time too long to count is no limit at all.
            _ => Ok(Duration::try_from_secs_f64(amount(seconds, what)?).ok()),
        };
        Ok(OfferTerms {
            caps: self.caps(verdict.caps)?,
            expires_in: time(abi::VERDICT_EXPIRES, verdict.expires_in, "expires_in")?,
            refusal_at_most: time(
                abi::VERDICT_BOUNDS_REFUSAL,
                verdict.refusal_at_most,
                "refusal_at_most",
            )?,
        })
    }

    fn caps(&self, caps: Span) -> Result<Vec<(Name, i64)>, Fault> {
        if caps.len > MAX_CAPS {
            return Err(Fault::BadAnswer(format!("it set more than {MAX_CAPS} at_most terms")));
        }
        let records = self.follow::<abi::Cap>(caps, "its list of at_most terms")?;
        let cap = |record| {
            let cap: abi::Cap = bytemuck::pod_read_unaligned(record);
            let name = self.follow::<u8>(cap.name, "a name in at_most")?;
            match Some(name).filter(|_| cap.name.len <= MAX_NAME_BYTES).map(str::from_utf8) {
                Some(Ok(name)) => Ok((name.into(), to_thousandths(amount(cap.amount, "at_most")?))),
                _ => Err(Fault::BadAnswer("a name in at_most is too long, or not UTF-8".into())),
            }
        };
        records.chunks_exact(size_of::<abi::Cap>()).map(cap).collect()
    }
}

/// Less than nothing is nothing, so that a policy can subtract without a second thought.
fn amount(number: f64, what: &str) -> Result<f64, Fault> {
    match number.is_nan() {
        true => Err(Fault::BadAnswer(format!("{what} was given NaN"))),
        false => Ok(if number > 0.0 { number } else { 0.0 }),
    }
}

#[cold]
fn not_a_number(what: Ranked) -> Fault {
    Fault::BadAnswer(format!("{} gave NaN: look for 0.0 / 0.0", Hook::Rank(what).name()))
}
