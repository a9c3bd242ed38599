//! The bodies of a module's exports.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::imports::{fail, span_of};
use super::{Imports, Memory};
use crate::abi::{self, Ranked, Span};
use crate::{Policy, Round, Verdict};

/// All that an instance keeps between the calls of its one round.
pub struct Instance<P>(UnsafeCell<Option<State<P>>>);

struct State<P> {
    policy: P,
    round: Round<'static>,
    reply: &'static mut abi::Reply,
    /// The host reads the last verdict's texts and caps after the call has returned.
    verdict: Verdict,
    caps: Vec<abi::Cap>,
}

// SAFETY: a module has one thread; the host refuses any that uses threads.
unsafe impl<P> Sync for Instance<P> {}

impl<P: Policy + DeserializeOwned> Instance<P> {
    /// An instance whose round has not begun.
    #[allow(clippy::new_without_default, reason = "only ever a static")]
    pub const fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// `proffer_begin`
    pub fn begin(&self, round: u32) {
        report_panics();
        let round = Round::at(Memory::LINEAR, Imports(PhantomData), round);
        let policy = super::configure(&round).unwrap_or_else(|message| fail(&message));
        // SAFETY: the host set aside an aligned reply, and no view points there.
        let reply = unsafe { &mut *(round.reply() as *mut abi::Reply) };
        *reply = super::first_reply(&policy);
        let state = State { policy, round, reply, verdict: Verdict::offer(), caps: Vec::new() };
        // SAFETY: no import calls back into the module, so exports never overlap.
        unsafe { *self.0.get() = Some(state) };
    }

    /// Each `proffer_rank_*`
    #[inline(always)]
    pub fn rank(&self, what: Ranked, list: Span, ranks: u32) {
        let State { policy, round, reply, .. } = self.state();
        for (index, address) in super::addresses(round, list).enumerate() {
            let rank = super::rank(policy, round, what, address, reply);
            // SAFETY: the host set aside an aligned rank for each address, and no view points there.
            unsafe { (ranks as *mut abi::Rank).add(index).write(rank) };
        }
    }

    /// Each `proffer_classify_*`
    #[inline(always)]
    pub fn classify(&self, what: Ranked, list: Span, classes: u32) {
        let State { policy, round, .. } = self.state();
        for (index, address) in super::addresses(round, list).enumerate() {
            let class = super::class(policy, round, what, address);
            // SAFETY: the host set aside an aligned class for each address, and no view points there.
            unsafe { (classes as *mut u64).add(index).write(class) };
        }
    }

    /// `proffer_remember`
    pub fn remember(&self, plan: u32) {
        let State { policy, round, reply, .. } = self.state();
        // The host reads it after the call, and then drops the instance.
        std::mem::forget(super::remember(policy, round, plan, reply, span_of));
    }

    /// `proffer_filter`
    #[inline]
    pub fn filter(&self, offers: Span, answer: u32) -> u32 {
        let state = self.state();
        let (position, verdict) = super::filter(&state.policy, &state.round, offers, state.reply);
        state.verdict = verdict;
        let record = super::encode(&state.verdict, &mut state.caps, span_of);
        // SAFETY: the host set aside an aligned verdict of at least ABI 2's size, and no view points
        // there.
        unsafe { (answer as *mut abi::Verdict).write(record) };
        position
    }

    #[inline]
    #[allow(clippy::mut_from_ref, reason = "each export borrows it once")]
    fn state(&self) -> &mut State<P> {
        // SAFETY: as in `begin`.
        unsafe { &mut *self.0.get() }
            .as_mut()
            .unwrap_or_else(|| fail("a hook was called before proffer_begin"))
    }
}

/// `proffer_describe`: the address of a span of the text that `description` makes.
pub fn describe(description: impl FnOnce() -> String) -> u32 {
    report_panics();
    let span = span_of(description().leak().as_bytes());
    Box::into_raw(Box::new(span)) as u32
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(at) => fail(&format!("panicked at {}:{}: {message}", at.file(), at.line())),
            None => fail(message),
        }
    }));
}
