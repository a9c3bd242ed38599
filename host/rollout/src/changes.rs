//! What an operator can do to a master's policies.

use proffer_allocator::RoundFault;
use proffer_allocator::data::MAX_TABLES;

use crate::Time;
use crate::explain::span;
use crate::{
    Action, Arm, Experiment, ExperimentTerms, GoalError, Guard, GuardTerms, LoadedPolicy, PolicyId,
    Rollout, Shadow, State,
};

/// How many rollbacks in a row are possible.
const MAX_EARLIER: usize = 10;

/// Who makes a change, and what they believe they are changing.
#[derive(Clone, Debug, Default)]
pub struct Operator {
    /// For the history.
    pub name: Option<String>,
    /// For the history too.
    pub message: Option<String>,
    /// The change is refused if the rollout has moved on from this revision.
    pub if_revision: Option<u64>,
}

/// Why a change was refused. Nothing was changed.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChangeError {
    #[error(
        "the policies changed meanwhile: you saw revision {seen}, and at revision {revision} \
         {deciding} decides. Look at the history, then try again"
    )]
    Stale { seen: u64, revision: u64, deciding: String },
    #[error("there is no earlier policy to roll back to: activate one by name")]
    NothingEarlier,
    #[error(
        "cannot roll back to {policy}, which is no longer trusted: {why}. Sign it with a trusted \
         key and activate the file, or activate another policy"
    )]
    Untrusted { policy: String, why: String },
    #[error("the history has no revision {0}: `proffer history` shows those that it keeps")]
    NoRevision(u64),
    #[error("an experiment is running: stop it or promote one of its policies first")]
    ExperimentRunning,
    #[error("no experiment is running")]
    NoExperiment,
    #[error("no policy is in shadow")]
    NoShadow,
    #[error(
        "{0} is still under guard: wait for the guard to pass, or end it with `proffer policy activate --no-guard`"
    )]
    Guarded(String),
    #[error("{0} is active already, so a guard would have nothing to return to")]
    NothingToGuard(String),
    #[error("{0}")]
    Terms(&'static str),
    #[error(transparent)]
    Goal(#[from] GoalError),
    #[error("{policy} failed its first round, and {kept} still decides: {fault}")]
    FirstRound { policy: String, kept: String, fault: Box<RoundFault> },
    #[error(
        "{policy} failed its first round after this change, so the tables stay as they were: {fault}"
    )]
    FailsOnTables { policy: String, fault: Box<RoundFault> },
    #[error("there is no table `{0}`: `proffer policy data list` shows those that there are")]
    NoTable(String),
    #[error(
        "a master keeps at most {MAX_TABLES} tables: make room with `proffer policy data remove`"
    )]
    TooManyTables,
}

/// A change that puts another policy in charge is proved by that policy's first round.
#[derive(Clone)]
pub(crate) enum Proof {
    None,
    Awaited {
        /// What to go back to.
        before: Box<Rollout>,
        /// The change's span, within which its first round is logged.
        span: tracing::Span,
    },
    Failed(ChangeError),
}

impl Proof {
    /// Such a change is made because of a fault, so that fault must not fail it.
    pub fn changes_only_on_fault(&self, to: &PolicyId) -> bool {
        let Self::Awaited { before, .. } = self else { return false };
        PolicyId { on_fault: to.on_fault, ..before.state.deciding().clone() } == *to
    }
}

impl Rollout {
    /// Makes one change to the policies, and returns the rollout as it was, for [`Self::undo`].
    /// Once [`Self::awaits_proof`] is false, call [`Self::conclude_change`].
    pub fn change<E: From<ChangeError>>(
        &mut self,
        operator: &Operator,
        change: impl FnOnce(&mut Rollout) -> Result<(), E>,
    ) -> Result<Rollout, E> {
        self.enact_pending();
        let revision = self.state.revision;
        // A job that replaces a table every minute must not make an operator's change stale.
        let current = self.state.policy_revision()..=revision;
        if let Some(seen) = operator.if_revision.filter(|seen| !current.contains(seen)) {
            let deciding = self.state.deciding().to_string();
            return Err(ChangeError::Stale { seen, revision, deciding }.into());
        }
        self.proof = Proof::None;
        let before = self.clone();
        // One change may have several parts, and a later one may be refused.
        change(self).inspect_err(|_| *self = before.clone())?;
        self.sign(revision, operator);
        if self.round_is_due && !before.round_is_due
            || self.state.deciding() != before.state.deciding()
            || self.state.tables != before.state.tables
        {
            self.proof =
                Proof::Awaited { before: before.clone().into(), span: tracing::Span::current() };
        }
        Ok(before)
    }

    /// A copy to try a change on. It cannot cancel the round in flight.
    #[must_use]
    pub fn scratch_copy(&self) -> Self {
        Self { in_flight: None, ..self.clone() }
    }

    /// Whether the policy that the latest change put in charge has yet to finish a round.
    pub fn awaits_proof(&self) -> bool {
        matches!(self.proof, Proof::Awaited { .. })
    }

    /// Says why, if the latest change failed its first round and was taken back. If that round is
    /// still to come, the change stands, and a fault in it counts like any other.
    pub fn conclude_change(&mut self) -> Result<(), ChangeError> {
        match std::mem::replace(&mut self.proof, Proof::None) {
            Proof::Failed(error) => Err(error),
            Proof::Awaited { .. } | Proof::None => Ok(()),
        }
    }

    /// The first round after a change has ended, with this fault if it failed.
    pub(crate) fn settle_proof(&mut self, policy: &PolicyId, fault: Option<RoundFault>) {
        let (Proof::Awaited { before, .. }, Some(fault)) =
            (std::mem::replace(&mut self.proof, Proof::None), fault)
        else {
            return;
        };
        let changed_tables = self.state.tables != before.state.tables;
        self.undo(*before);
        let (policy, kept, fault) =
            (policy.to_string(), self.state.deciding().to_string(), fault.into());
        self.proof = Proof::Failed(match changed_tables {
            true => ChangeError::FailsOnTables { policy, fault },
            false => ChangeError::FirstRound { policy, kept, fault },
        });
    }

    /// Notes in the history of an empty store what the master starts with.
    pub fn record_start(&mut self, now: Time) {
        let detail = Some("the master's first policy".into());
        self.record(Action::Activate, self.state.active.clone(), detail, now);
        self.state.activation = self.history.last().cloned();
    }

    /// Makes a policy the active one, ejected or not. Without `terms`, a guard over a policy of
    /// the same name goes on, and one over another policy ends.
    pub fn activate(
        &mut self,
        policy: LoadedPolicy,
        terms: Option<GuardTerms>,
        now: Time,
    ) -> Result<(), ChangeError> {
        self.refuse_during_experiment()?;
        let State { active, guard, .. } = &self.state;
        // What is still under guard has not earned the place of the last good policy.
        let previous = guard.as_ref().map_or(active, |guard| &guard.previous);
        let (guard, detail) = match (terms, guard) {
            (Some(_), _) if *previous == policy.id => {
                return Err(ChangeError::NothingToGuard(previous.to_string()));
            }
            (Some(terms), _) => {
                let detail = terms.to_string();
                (Guard::new(previous.clone(), terms, now)?, detail)
            }
            (None, Some(guard)) if active.name == policy.id.name && *previous != policy.id => {
                let is_changed = *active != policy.id;
                let guard = if is_changed { guard.clone().carry_over(now) } else { guard.clone() };
                (guard, format!("the guard goes on, and still returns to {previous}"))
            }
            (None, _) => return self.activate_unguarded(policy, now),
        };
        let id = self.load(policy);
        self.step_forward(Action::Activate, id, Some(detail), now);
        self.state.guard = Some(guard);
        self.unload_unused();
        Ok(())
    }

    /// Makes a policy the active one, and ends any guard.
    pub fn activate_unguarded(
        &mut self,
        policy: LoadedPolicy,
        now: Time,
    ) -> Result<(), ChangeError> {
        self.refuse_during_experiment()?;
        let State { active, guard, .. } = &self.state;
        let detail =
            guard.as_ref().map(|_| format!("ends the guard over {active}, which had not passed"));
        let id = self.load(policy);
        self.step_forward(Action::Activate, id, detail, now);
        self.unload_unused();
        Ok(())
    }

    /// Returns to the policy before the active one, or from an experiment to the active one.
    pub fn rollback(&mut self, now: Time) -> Result<(), ChangeError> {
        if self.state.experiment.is_some() {
            return self.stop_experiment(now);
        }
        let earlier = self.state.previous().cloned().ok_or(ChangeError::NothingEarlier)?;
        if let Some(why) = self.why_untrusted(&earlier) {
            return Err(ChangeError::Untrusted { policy: earlier.to_string(), why: why.into() });
        }
        self.step_back(Action::Rollback, earlier, None, now);
        Ok(())
    }

    /// Activates the policy that was active at an earlier revision.
    pub fn roll_back_to(
        &mut self,
        revision: u64,
        policy: LoadedPolicy,
        now: Time,
    ) -> Result<(), ChangeError> {
        self.refuse_during_experiment()?;
        let id = self.load(policy);
        self.step_forward(Action::Rollback, id, Some(format!("to revision {revision}")), now);
        self.unload_unused();
        Ok(())
    }

    /// Has a policy plan each round beside the deciding one, in place of any other shadow.
    pub fn start_shadow(&mut self, policy: LoadedPolicy, now: Time) {
        let id = self.load(policy);
        self.record(Action::ShadowStarted, id.clone(), None, now);
        let baseline = self.state.deciding().clone();
        self.state.shadow = Some(Shadow::new(id, baseline, self.state.revision, now));
        self.unload_unused();
    }

    /// Ends the shadow.
    pub fn stop_shadow(&mut self, now: Time) -> Result<(), ChangeError> {
        let shadow = self.state.shadow.as_ref().ok_or(ChangeError::NoShadow)?;
        let Shadow { rounds, rounds_differing, .. } = shadow;
        let baseline = self.state.deciding();
        self.end_shadow(
            format!("{rounds_differing} of {rounds} rounds differed from {baseline}"),
            now,
        );
        Ok(())
    }

    /// Alternates two policies, in an order that `seed` fixes.
    pub fn start_experiment(
        &mut self,
        [a, b]: [LoadedPolicy; 2],
        terms: ExperimentTerms,
        seed: u64,
        now: Time,
    ) -> Result<(), ChangeError> {
        self.refuse_during_experiment()?;
        if self.state.guard.is_some() {
            return Err(ChangeError::Guarded(self.state.active.to_string()));
        }
        let detail = format!("against {}, in periods of {}", a.id, span(terms.period));
        let experiment = Experiment::new([a.id.clone(), b.id.clone()], terms, seed, now)?;
        self.load(a);
        let b = self.load(b);
        self.record(Action::ExperimentStarted, b, Some(detail), now);
        self.state.experiment = Some(experiment);
        self.start_over();
        self.follow_deciding(now);
        Ok(())
    }

    /// Ends the experiment, and returns to the active policy.
    pub fn stop_experiment(&mut self, now: Time) -> Result<(), ChangeError> {
        let experiment = self.state.experiment.as_ref().ok_or(ChangeError::NoExperiment)?;
        self.abandon_experiment(experiment.results().summary, now);
        Ok(())
    }

    /// Ends the experiment, and activates one of its policies: the one named, or else the clear
    /// winner, or else the second.
    pub fn promote(&mut self, arm: Option<Arm>, now: Time) -> Result<(), ChangeError> {
        let experiment = self.state.experiment.take().ok_or(ChangeError::NoExperiment)?;
        let results = experiment.results();
        let id = experiment.policy(arm.or(results.winner).unwrap_or(Arm::B)).clone();
        self.state.ended_experiment = Some(experiment);
        self.step_forward(Action::Promote, id, Some(results.summary), now);
        self.unload_unused();
        Ok(())
    }

    /// Returns to an earlier clone of this rollout, as when a change could not be stored. Faults
    /// that happened meanwhile stay on record.
    pub fn undo(&mut self, mut before: Rollout) {
        before.state.faults = std::mem::take(&mut self.state.faults);
        (self.state, self.loaded, self.history) = (before.state, before.loaded, before.history);
        self.earlier_links = before.earlier_links;
        (self.turn, self.pending, self.data) = (before.turn, before.pending, before.data);
        self.must_save = true;
        self.start_over();
    }

    pub(crate) fn end_shadow(&mut self, why: String, now: Time) {
        let Some(shadow) = self.state.shadow.take() else { return };
        self.record(Action::ShadowStopped, shadow.policy, Some(why), now);
        self.unload_unused();
    }

    pub(crate) fn abandon_experiment(&mut self, why: String, now: Time) {
        self.state.ended_experiment = self.state.experiment.take();
        self.record(Action::ExperimentStopped, self.state.active.clone(), Some(why), now);
        self.start_over();
        self.follow_deciding(now);
        self.unload_unused();
    }

    /// Makes `to` active, and forgets the policies that came after it.
    pub(crate) fn step_back(
        &mut self,
        action: Action,
        to: PolicyId,
        why: Option<String>,
        now: Time,
    ) {
        let earlier = &mut self.state.earlier;
        earlier.truncate(earlier.iter().rposition(|id| *id == to).unwrap_or(earlier.len()));
        self.loaded.extend(self.stock.clone().filter(|stock| stock.id == to));
        self.replace_active(action, to, why, now);
        self.unload_unused();
    }

    fn refuse_during_experiment(&self) -> Result<(), ChangeError> {
        self.state.experiment.as_ref().map_or(Ok(()), |_| Err(ChangeError::ExperimentRunning))
    }

    fn step_forward(&mut self, action: Action, id: PolicyId, detail: Option<String>, now: Time) {
        let state = &mut self.state;
        if let Some(guard) = &state.guard {
            // A policy that leaves before its guard has passed is never returned to.
            let at = state.earlier.iter().rposition(|earlier| *earlier == guard.previous);
            state.earlier.truncate(at.map_or(usize::MAX, |at| at + 1));
            state.earlier.pop_if(|earlier| *earlier == id);
        } else if state.active != id && !state.ejected.contains(&state.active) {
            state.earlier.push(state.active.clone());
            state.earlier.drain(..state.earlier.len().saturating_sub(MAX_EARLIER));
        }
        state.ejected.retain(|ejected| *ejected != id);
        // A policy in shadow of itself would only use up a processor.
        state.shadow.take_if(|it| {
            PolicyId {
                on_fault: id.on_fault,
                allow_preemption: id.allow_preemption,
                ..it.policy.clone()
            } == id
        });
        state.faults.iter_mut().filter(|fault| fault.policy == id).for_each(|it| it.counts = false);
        self.replace_active(action, id, detail, now);
    }

    pub(crate) fn replace_active(
        &mut self,
        action: Action,
        id: PolicyId,
        detail: Option<String>,
        now: Time,
    ) {
        let replaced = std::mem::replace(&mut self.state.active, id.clone());
        self.record(action, id, detail, now);
        self.state.activation = self.history.last_mut().map(|entry| {
            entry.replaced = Some(replaced);
            entry.clone()
        });
        self.state.guard = None;
        self.start_over();
        self.follow_deciding(now);
    }

    fn load(&mut self, policy: LoadedPolicy) -> PolicyId {
        let id = policy.id.clone();
        id.modules().iter().for_each(|module| self.trust(&module.digest));
        self.loaded.retain(|loaded| loaded.id != id);
        self.loaded.push(policy);
        id
    }

    fn unload_unused(&mut self) {
        let mut needed: Vec<_> = self.state.policies().collect();
        self.loaded.retain(|policy| needed.extract_if(.., |id| **id == policy.id).count() > 0);
    }
}
