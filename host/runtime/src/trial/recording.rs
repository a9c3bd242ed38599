//! Stands between the planner and a policy, and notes what the policy answers.

use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use proffer_allocator::Hook;
use proffer_allocator::guest::{Fault, Guest, Host, Link, Module, Ranked};
use proffer_sdk::abi::{self, Span};

use crate::instance::ADDRESS_BYTES;
use crate::memory::bytes_at;

/// How the planner's lists are put to the policy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asking {
    AsGiven,
    /// Each item alone, last first, and twice. A policy with no state cannot tell the difference.
    OneAtATime,
}

pub(super) struct RecordingModule<'a> {
    pub policy: &'a dyn Module,
    asking: Asking,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub has_planned: bool,
    pub answers: Vec<Answer>,
    pub items: u64,
    pub fuel_in_hooks: u64,
}

#[derive(PartialEq, Eq)]
pub(super) struct Answer {
    pub hook: &'static str,
    bytes: Vec<u8>,
}

impl<'a> RecordingModule<'a> {
    pub fn new(policy: &'a dyn Module, asking: Asking) -> Self {
        Self { policy, asking, notes: Mutex::default() }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Module for RecordingModule<'_> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let links = self.policy.instantiate()?.into_iter();
        let record = |guest| RecordingGuest { guest, recorder: self, fuel_noted: 0 };
        Ok(links.map(|link| link.wrap(record)).collect())
    }
}

struct RecordingGuest<'a> {
    guest: Box<dyn Guest + 'a>,
    recorder: &'a RecordingModule<'a>,
    fuel_noted: u64,
}

impl RecordingGuest<'_> {
    fn note(&mut self, hook: &'static str, items: u32, bytes: Vec<u8>) {
        let mut notes = self.recorder.notes();
        notes.answers.push(Answer { hook, bytes });
        notes.items += u64::from(items);
        notes.fuel_in_hooks += self.guest.fuel_used() - self.fuel_noted;
        self.fuel_noted = self.guest.fuel_used();
    }

    /// The planner checks where answers point; here a bad pointer is just an empty answer.
    fn read(&mut self, address: u32, len: usize) -> &[u8] {
        bytes_at(self.guest.memory(), address, len as u32).unwrap_or_default()
    }

    fn passes_alone(&mut self, offers: Span, position: u32, verdict: u32) -> Result<bool, Fault> {
        self.guest.memory()[verdict as usize..][..size_of::<abi::Verdict>()].fill(0);
        Ok(self.guest.filter(item(offers, position), verdict)? == 0)
    }

    /// The terms of a verdict, without the addresses, which may differ between equal verdicts.
    fn terms(&mut self, verdict: u32) -> Vec<u8> {
        const MOST_CAPS: u32 = 64;
        let verdict: abi::Verdict =
            bytemuck::pod_read_unaligned(self.read(verdict, size_of::<abi::Verdict>()));
        let caps = verdict.caps.len.min(MOST_CAPS) as usize * size_of::<abi::Cap>();
        let amounts = self
            .read(verdict.caps.address, caps)
            .chunks_exact(size_of::<abi::Cap>())
            .map(|cap| bytemuck::pod_read_unaligned::<abi::Cap>(cap).amount);
        let counts = [verdict.flags, verdict.at_most_tasks, verdict.waives].map(f64::from);
        let numbers = counts.into_iter().chain([verdict.expires_in, verdict.refusal_at_most]);
        numbers.chain(amounts).flat_map(f64::to_le_bytes).collect()
    }
}

impl Guest for RecordingGuest<'_> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        self.guest.claim(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.guest.memory()
    }

    fn begin(&mut self, round: u32, records: usize, host: Rc<dyn Host>) -> Result<u32, Fault> {
        self.guest.begin(round, records, host).inspect(|_| self.fuel_noted = self.guest.fuel_used())
    }

    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault> {
        self.guest.remember(plan, items)
    }

    fn allow_reading(&mut self, bytes: u64) {
        self.guest.allow_reading(bytes);
    }

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        if self.recorder.asking == Asking::AsGiven {
            self.guest.rank(what, list, ranks)?;
        } else {
            for position in (0..list.len).rev().flat_map(|position| [position; 2]) {
                self.guest.rank(
                    what,
                    item(list, position),
                    ranks + position * what.answer_bytes(),
                )?;
            }
        }
        let bytes = self.read(ranks, (list.len * what.answer_bytes()) as usize).to_vec();
        self.note(Hook::Rank(what).name(), list.len, bytes);
        Ok(())
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        let mut first = offers.len;
        if self.recorder.asking == Asking::AsGiven {
            first = self.guest.filter(offers, verdict)?;
        } else {
            for position in (0..offers.len).rev() {
                if self.passes_alone(offers, position, verdict)? {
                    first = position;
                }
            }
            // Leaves the verdict that counts in place.
            if first < offers.len && !self.passes_alone(offers, first, verdict)? {
                return Err(Fault::BadAnswer("it changed its mind".into()));
            }
        }
        let mut bytes = first.to_le_bytes().to_vec();
        if first < offers.len {
            bytes.extend(self.terms(verdict));
        }
        self.note("filter", offers.len.min(first + 1), bytes);
        Ok(first)
    }

    fn fuel_used(&self) -> u64 {
        self.guest.fuel_used()
    }
}

fn item(list: Span, position: u32) -> Span {
    Span { address: list.address + position * ADDRESS_BYTES, len: 1 }
}
