//! How much work tenants' data has made for a round.
//!
//! Limits bound the frameworks and the agents, but not their product: every role of every framework
//! may be asked about every agent. So a round counts its work, and once that passes
//! [`Config::round_steps`](crate::Config::round_steps) it leaves the other agents to the next. What
//! a policy spends of its own accord is not counted, so a slow policy still meets its deadline.

use std::cell::Cell;

use proffer_sdk::abi;

use super::arena::GuestArena;
use crate::cluster::Membership;
use crate::{Agent, Cluster};

/// The fuel that every question earns covers this much of the data that it is about.
const USUAL_BYTES: usize = 512;

/// What takes about as long as one step, which is one framework considered for one agent.
const BYTES_PER_STEP: u64 = 16;
const FUEL_PER_STEP: u64 = 50;

/// The steps that copying one entry of a bundle counts as.
pub(super) const STEPS_PER_ENTRY: u64 = 8;

/// The work of the stage in hand.
#[derive(Default)]
pub(super) struct Effort {
    steps: Cell<u64>,
    /// In the whole round.
    pub bytes_shown: u64,
    bytes_before: u64,
    fuel_before: u64,
}

impl Effort {
    pub fn start_stage(&mut self, arena: &GuestArena) {
        self.steps.set(0);
        (self.bytes_before, self.fuel_before) = (self.bytes_shown, arena.fuel_used());
    }

    #[inline]
    pub fn add_steps(&self, steps: u64) {
        self.steps.set(self.steps.get() + steps);
    }

    /// Data that was shown counts only if the policy has used the fuel to read it.
    #[inline]
    pub fn exceeds(&self, steps: u64, arena: &GuestArena) -> bool {
        self.steps.get() > steps
            || ((self.bytes_shown - self.bytes_before) / BYTES_PER_STEP > steps
                && arena.fuel_used().saturating_sub(self.fuel_before) / FUEL_PER_STEP > steps)
    }
}

/// Measures how many bytes beyond the usual a policy may read to answer one question.
#[derive(Clone, Copy)]
pub(super) struct ReadingSizes {
    /// To find one uncommon resource, a policy may compare its name with all of the cluster's.
    lookup: usize,
    /// A share looks up each resource that is held.
    share: usize,
}

impl ReadingSizes {
    pub fn new(cluster: &Cluster) -> Self {
        let names = cluster.total.others();
        let lookup = names.iter().map(|(name, _)| size_of::<abi::Amount>() + name.len()).sum();
        Self { lookup, share: lookup * names.len() }
    }

    pub fn of_role(self) -> u32 {
        beyond_usual(self.share)
    }

    #[inline]
    pub fn of_agent(self, agent: &Agent) -> u32 {
        beyond_usual(self.share + agent.texts.bytes.len())
    }

    #[inline]
    pub fn of_framework(self, membership: &Membership) -> u32 {
        let minimums = membership.subscription.iter().flat_map(|it| it.minimums.iter().flatten());
        let amounts = minimums.chain([&membership.profile.demand]).map(|amounts| {
            let names = amounts.others().iter();
            let names = names.map(|(name, _)| size_of::<abi::Amount>() + name.len() + self.lookup);
            size_of::<abi::Amounts>() + names.sum::<usize>()
        });
        beyond_usual(self.share + membership.profile.texts.bytes.len() + amounts.sum::<usize>())
    }
}

#[inline]
fn beyond_usual(bytes: usize) -> u32 {
    bytes.saturating_sub(USUAL_BYTES).try_into().unwrap_or(u32::MAX)
}
