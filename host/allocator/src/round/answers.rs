//! Asks the module, and checks what it answers.

use std::time::Duration;

use proffer_sdk::abi::{self, Span};

use super::board::{Memory, nth};
use super::tables::{RANKS_PER_CALL, Tables};
use crate::guest::{Fault, Ranked, tame};
use crate::{Name, to_thousandths};

/// The most `at_most` terms in one verdict, and the longest name in one.
const MAX_CAPS: u32 = 64;
const MAX_NAME_BYTES: u32 = 1024;

/// How a policy narrowed an offer.
#[derive(Default)]
pub(super) struct Terms {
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
            let (mut memory, mut bytes) = (self.board.memory(), 0);
            for (position, item) in items.iter().map(|item| *item as usize).enumerate() {
                let (address, reading) = match what {
                    Ranked::Agents => (self.sites[item].address, self.sites[item].reading),
                    Ranked::Roles => (self.nodes[item].address, self.reading.of_role()),
                    Ranked::Frameworks => (self.members[item].address, self.members[item].reading),
                };
                memory.write(nth::<u32>(self.rank_list, position), address);
                bytes += u64::from(reading);
            }
            self.effort.show(self.board.guest, bytes);
            let list = Span { address: self.rank_list, len: items.len() as u32 };
            self.board.guest.rank(what, list, self.ranks)?;
            let memory = self.board.memory();
            for (position, &item) in items.iter().enumerate() {
                let rank: abi::Rank = memory.read(nth::<abi::Rank>(self.ranks, position));
                if rank.iter().fold(false, |any, number| any | number.is_nan()) {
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
        self.board.memory().write(verdict, abi::Verdict::default());
        match self.board.guest.filter(offers, verdict)? {
            position if position <= offers.len => {
                Ok((position < offers.len).then_some(position as usize))
            }
            position => {
                Err(Fault::BadAnswer(format!("it chose offer {position} of {}", offers.len)))
            }
        }
    }
}

impl Memory<'_> {
    /// The reason in the verdict at `address`.
    pub fn reason(&self, address: u32) -> Result<String, Fault> {
        Ok(tame(self.follow::<u8>(self.read::<abi::Verdict>(address).reason, "its reason")?))
    }

    /// The terms of the verdict at `address`.
    #[inline]
    pub fn terms(&self, address: u32) -> Result<Terms, Fault> {
        let verdict: abi::Verdict = self.read(address);
        if verdict.flags == 0 && verdict.caps.len == 0 {
            return Ok(Terms::default());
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
        Ok(Terms {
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
    let hook = match what {
        Ranked::Agents => "rank_agent",
        Ranked::Roles => "rank_role",
        Ranked::Frameworks => "rank_framework",
    };
    Fault::BadAnswer(format!("{hook} gave NaN: look for 0.0 / 0.0"))
}
