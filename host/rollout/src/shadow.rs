//! The running account of a policy that plans but never offers.

use std::collections::BTreeMap;

use proffer_allocator::guest::Fault;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::comparison::Receipt;
use crate::{ChargedFault, Claiming, Compared, Difference, FaultRecord, PolicyId, Proposal};

/// How many frameworks have a balance. The one that gained or lost least makes way.
const MAX_BALANCES: usize = 200;

/// A policy in shadow, and how its plans have differed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shadow {
    /// Which policy.
    pub policy: PolicyId,
    /// The entry of the history that started it.
    pub revision: u64,
    /// The deciding policy that every figure here compares it with. When another decides, they
    /// start again.
    pub baseline: Option<PolicyId>,
    /// When the figures began, in seconds since the epoch.
    pub since: f64,
    /// Rounds that both policies planned.
    pub rounds: u64,
    /// Those in which any offer, or its terms, differed.
    pub rounds_differing: u64,
    /// Rounds that it was too slow for, or that the host could not run.
    pub rounds_skipped: u64,
    /// Used in the rounds that it planned.
    pub fuel: u64,
    /// Rounds that it failed, or was slow in.
    pub faults: u64,
    /// The latest fault, its own or the host's.
    pub last_fault: Option<FaultRecord>,
    /// What it warned of in its latest round.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Where the plans first parted.
    pub first_difference: Option<Difference>,
    /// Each framework whose offers have differed, by id.
    pub frameworks: Vec<Balance>,
    /// The latest work that it wanted taken back. None of it is.
    #[serde(default)]
    pub preemption: Vec<Proposal>,
    #[serde(skip)]
    pub(crate) claiming: Claiming,
    #[serde(skip)]
    against_earlier_baselines: ShadowTotals,
}

/// A shadow's rounds against all of its baselines. They only rise.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct ShadowTotals {
    pub same: u64,
    pub different: u64,
    pub skipped: u64,
    pub failed: u64,
    pub fuel: u64,
}

/// What a framework would have gained under the shadow. A loss is negative.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    /// The framework's id.
    pub id: String,
    /// The framework's name.
    pub name: String,
    /// In number of offers.
    pub offers: i64,
    /// In the amounts of those offers.
    pub resources: BTreeMap<String, f64>,
}

impl Shadow {
    pub(crate) fn new(policy: PolicyId, baseline: PolicyId, revision: u64, now: Time) -> Self {
        Self {
            policy,
            revision,
            baseline: Some(baseline),
            since: now.as_secs_f64(),
            rounds: 0,
            rounds_differing: 0,
            rounds_skipped: 0,
            fuel: 0,
            faults: 0,
            last_fault: None,
            warnings: Vec::new(),
            first_difference: None,
            frameworks: Vec::new(),
            preemption: Vec::new(),
            claiming: Claiming::default(),
            against_earlier_baselines: ShadowTotals::default(),
        }
    }

    /// Its rounds and fuel, whatever the baseline was.
    pub fn totals(&self) -> ShadowTotals {
        let earlier = self.against_earlier_baselines;
        ShadowTotals {
            same: earlier.same + self.rounds - self.rounds_differing,
            different: earlier.different + self.rounds_differing,
            skipped: earlier.skipped + self.rounds_skipped,
            failed: earlier.failed + self.faults,
            fuel: earlier.fuel + self.fuel,
        }
    }

    /// Starts the figures again if the baseline is a new one, and says whether it is.
    pub(crate) fn set_baseline(&mut self, baseline: &PolicyId, now: Time) -> bool {
        let is_new = self.baseline.as_ref() != Some(baseline);
        if is_new {
            let fresh = Self::new(self.policy.clone(), baseline.clone(), self.revision, now);
            *self = Self { against_earlier_baselines: self.totals(), ..fresh };
        }
        is_new
    }

    /// Says whether this is the first difference or the first fault.
    pub(crate) fn add(&mut self, compared: Compared) -> bool {
        let outcome = match compared.outcome {
            Ok(outcome) => outcome,
            Err(charged) => {
                match charged.fault.cause {
                    Fault::Host(_) => self.rounds_skipped += 1,
                    _ => self.faults += 1,
                }
                return self.note_fault(&charged, compared.at);
            }
        };
        self.rounds += 1;
        self.rounds_differing += u64::from(outcome.differs);
        self.fuel += outcome.fuel;
        self.warnings = outcome.warnings;
        if let Some(claimed) = outcome.claimed {
            self.claiming.add(claimed);
            self.preemption.clone_from(&self.claiming.proposals);
        }
        outcome.receipts.iter().for_each(|receipt| receipt.settle(&mut self.frameworks));
        if self.frameworks.len() > MAX_BALANCES {
            self.frameworks.sort_by_key(|balance| -balance.offers.abs());
            self.frameworks.truncate(MAX_BALANCES);
            self.frameworks.sort_by(|a, b| a.id.cmp(&b.id));
        }
        let is_first = self.first_difference.is_none() && outcome.differs;
        self.faults += u64::from(outcome.slowness.is_some());
        let is_first_fault =
            outcome.slowness.is_some_and(|slow| self.note_fault(&slow, compared.at));
        self.first_difference = self.first_difference.take().or(outcome.difference);
        is_first || is_first_fault
    }

    /// Says whether it is the first.
    fn note_fault(&mut self, fault: &ChargedFault, at: Time) -> bool {
        self.last_fault
            .replace(FaultRecord { counts: false, ..FaultRecord::new(fault, at) })
            .is_none()
    }
}

impl Receipt {
    /// Adds what the framework gained, if anything, to balances that are sorted by id.
    pub(crate) fn settle(&self, balances: &mut Vec<Balance>) {
        if self.offers[0] == self.offers[1] && self.amounts[0] == self.amounts[1] {
            return;
        }
        let found = balances.binary_search_by(|balance| balance.id.as_str().cmp(&self.id));
        let at = found.unwrap_or_else(|at| {
            let (id, name) = (self.id.to_string(), self.name.clone());
            balances.insert(at, Balance { id, name, offers: 0, resources: BTreeMap::new() });
            at
        });
        let balance = &mut balances[at];
        balance.offers += self.offers[1] as i64 - self.offers[0] as i64;
        for (amounts, sign) in self.amounts.iter().zip([-1.0, 1.0]) {
            for (name, thousandths) in amounts.iter() {
                let sum = balance.resources.entry(name.to_string()).or_default();
                *sum = (*sum * 1000.0 + sign * thousandths as f64).round() / 1000.0;
            }
        }
        balance.resources.retain(|_, sum| *sum != 0.0);
    }
}
