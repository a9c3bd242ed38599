//! The bodies of a module's exports.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;

use serde::de::DeserializeOwned;

use super::Memory;
use super::imports::fail;
use crate::abi::{self, Span};
use crate::{Policy, Round, Verdict};

/// All that an instance keeps between the calls of its one round.
pub struct Instance<P>(UnsafeCell<Option<State<P>>>);

struct State<P> {
    policy: P,
    round: Round<'static>,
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
        let round = Round::at(Memory::LINEAR, round);
        let policy = super::configure(&round).unwrap_or_else(|message| fail(&message));
        let state = State { policy, round, verdict: Verdict::offer(), caps: Vec::new() };
        // SAFETY: no import calls back into the module, so exports never overlap.
        unsafe { *self.0.get() = Some(state) };
    }

    /// `proffer_rank_agents`, `proffer_rank_roles` and `proffer_rank_frameworks`
    #[inline]
    pub fn rank(&self, list: Span, ranks: u32, hook: impl Fn(&P, &Round, u32) -> abi::Rank) {
        self.with_state(|state| {
            for (index, address) in super::addresses(&state.round, list).enumerate() {
                let rank = hook(&state.policy, &state.round, address);
                // SAFETY: the host set aside an aligned rank for each address, and no view points
                // there.
                unsafe { (ranks as *mut abi::Rank).add(index).write(rank) };
            }
        });
    }

    /// `proffer_filter`
    #[inline]
    pub fn filter(&self, offers: Span, answer: u32) -> u32 {
        self.with_state(|state| {
            let (position, verdict) = super::filter(&state.policy, &state.round, offers);
            state.verdict = verdict;
            let record = super::encode(&state.verdict, &mut state.caps, span_of);
            // SAFETY: the host set aside an aligned verdict of at least ABI 1's size, and no view
            // points there.
            unsafe { (answer as *mut abi::Verdict).write(record) };
            position
        })
    }

    #[inline]
    fn with_state<T>(&self, run: impl FnOnce(&mut State<P>) -> T) -> T {
        // SAFETY: as in `begin`.
        match unsafe { &mut *self.0.get() } {
            Some(state) => run(state),
            None => fail("a hook was called before proffer_begin"),
        }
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

fn span_of(bytes: &[u8]) -> Span {
    Span { address: bytes.as_ptr() as u32, len: bytes.len() as u32 }
}
