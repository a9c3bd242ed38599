//! What the driver stores, and the changes that wait until it has.
//!
//! An operator's change is answered once it is stored. Nobody waits for an answer to a change that
//! the rollout decides on alone, so such a [`Decision`] is stored first and takes effect afterwards.
//! Rounds go on meanwhile.

use std::time::Duration;

use crate::Time;
use crate::{Entry, PolicyId, Rollout, State};

/// After this long a decision takes effect unstored, so that a full disk keeps no bad policy in
/// power.
pub(crate) const STORE_PATIENCE: Duration = Duration::from_secs(30);

/// How often running figures, such as a shadow's, are worth storing.
const SAVE_FIGURES_EVERY: Duration = Duration::from_secs(10);

/// A change that no operator asked for.
#[derive(Clone)]
pub(crate) enum Decision {
    PassGuard,
    TripGuard { why: String },
    Eject { policy: PolicyId, why: String },
    EndExperiment { why: String },
}

/// A decision that waits for the store.
#[derive(Clone)]
pub(crate) struct Pending {
    decision: Decision,
    at: Time,
    /// The policy whose fault led to it. It is not asked again meanwhile.
    faulted: Option<PolicyId>,
    /// Whether it is part of what the driver is writing.
    is_taken: bool,
}

impl Pending {
    pub fn deadline(&self) -> Time {
        self.at.saturating_add(STORE_PATIENCE)
    }
}

impl Rollout {
    /// For a driver that has a store: an ejection, the end of a guard, and a fault's ending of an
    /// experiment then take effect only at [`Self::confirm_saved`].
    pub fn store_decisions_first(&mut self) {
        self.stores_decisions_first = true;
    }

    /// Whether there is anything to store.
    pub fn has_unsaved(&self) -> bool {
        self.must_save
    }

    /// Whether a change waits for the store before it takes effect.
    pub fn awaits_store(&self) -> bool {
        self.pending.is_some()
    }

    /// The state, and the history since the last call, to be stored together. Call
    /// [`Self::confirm_saved`] or [`Self::return_unsaved`] before an operator's next change.
    pub fn take_unsaved(&mut self) -> (State, Vec<Entry>) {
        let mut ahead = self.scratch_copy();
        ahead.enact_pending();
        self.pending.iter_mut().for_each(|pending| pending.is_taken = true);
        (self.must_save, self.history) = (false, Vec::new());
        (ahead.state, ahead.history)
    }

    /// What [`Self::take_unsaved`] last gave is durable.
    pub fn confirm_saved(&mut self) {
        if self.pending.as_ref().is_some_and(|pending| pending.is_taken) {
            let (must_save, unsaved) = (self.must_save, self.history.len());
            self.enact_pending();
            self.history.truncate(unsaved);
            self.must_save = must_save;
        }
    }

    /// Takes back history that could not be stored, to give it again next time.
    pub fn return_unsaved(&mut self, mut history: Vec<Entry>) {
        let next = self.history.first().map_or(self.state.revision + 1, |entry| entry.revision);
        history.retain(|entry| entry.revision < next);
        self.history.splice(..0, history);
        self.pending.iter_mut().for_each(|pending| pending.is_taken = false);
        self.must_save = true;
    }

    /// One decision waits at a time. The cause of another shows again if it outlasts the first.
    pub(crate) fn decide(&mut self, decision: Decision, faulted: Option<PolicyId>, at: Time) {
        if self.pending.is_none() {
            self.pending = Some(Pending { decision, at, faulted, is_taken: false });
            self.must_save = true;
        }
        if !self.stores_decisions_first {
            self.enact_pending();
        }
    }

    /// Whether the store is about to record that this policy has faulted once too often.
    pub(crate) fn is_on_its_way_out(&self, id: &PolicyId) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.faulted.as_ref() == Some(id))
    }

    pub(crate) fn enact_pending(&mut self) {
        let Some(Pending { decision, at, .. }) = self.pending.take() else { return };
        match decision {
            Decision::PassGuard => self.pass_guard(at),
            Decision::TripGuard { why } => self.trip_guard(why, at),
            Decision::Eject { policy, why } => self.eject(policy, why, at),
            Decision::EndExperiment { why } => self.abandon_experiment(why, at),
        }
    }

    pub(crate) fn figures_changed(&mut self, now: Time) {
        if now.saturating_sub(self.figures_saved) >= SAVE_FIGURES_EVERY {
            (self.must_save, self.figures_saved) = (true, now);
        }
    }
}
