//! Reads a link's verdict, and joins it with the others'.

use std::time::Duration;

use proffer_sdk::abi::{self, Span};

use super::arena::Memory;
use crate::cluster::Membership;
use crate::guest::{Fault, sanitize_guest_text};
use crate::{Name, to_thousandths};

/// The most `at_most` terms in one verdict, and the longest name in one.
const MAX_CAPS: u32 = 64;
const MAX_NAME_BYTES: u32 = 1024;

const TERM_FLAGS: u32 =
    abi::VERDICT_EXPIRES | abi::VERDICT_BOUNDS_REFUSAL | abi::VERDICT_BOUNDS_TASKS;

/// How a policy narrowed an offer.
#[derive(Default)]
pub(super) struct OfferTerms {
    pub caps: Vec<(Name, i64)>,
    pub expires_in: Option<Duration>,
    pub refusal_at_most: Option<Duration>,
    pub at_most_tasks: Option<u32>,
    /// The last link that set a cap.
    pub capped_by: usize,
}

impl OfferTerms {
    /// Takes the least of each term.
    #[inline]
    pub fn narrow(&mut self, mut other: Self, link: usize) {
        if !other.caps.is_empty() || other.at_most_tasks.is_some() {
            self.capped_by = link;
        }
        self.caps.append(&mut other.caps);
        self.expires_in = least(self.expires_in, other.expires_in);
        self.refusal_at_most = least(self.refusal_at_most, other.refusal_at_most);
        self.at_most_tasks = least(self.at_most_tasks, other.at_most_tasks);
    }

    /// Turns a number of tasks into caps.
    #[inline]
    pub fn cap_tasks_of(&mut self, membership: &Membership) {
        let Some(count) = self.at_most_tasks.take() else { return };
        let minimum = membership.first_minimum().filter(|_| count > 0);
        self.caps.extend(membership.usual_task().iter().map(|(name, amount)| {
            let floor = minimum.map_or(0, |minimum| minimum.get(&name));
            (name, amount.saturating_mul(count.into()).max(floor))
        }));
    }
}

#[inline]
pub(super) fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

impl Memory<'_, '_> {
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
        if verdict.flags & !TERM_FLAGS != 0 {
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
            at_most_tasks: (verdict.flags & abi::VERDICT_BOUNDS_TASKS != 0)
                .then_some(verdict.at_most_tasks),
            capped_by: 0,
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
