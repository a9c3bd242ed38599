//! Which policy decides: activation and rollback, fallback after a fault, and the three ways to
//! try a policy on a live cluster.
//!
//! A [`Rollout`] starts no thread and stores nothing. Its driver runs each [`Comparison`] elsewhere
//! and hands the result back, and stores what [`Rollout::take_unsaved`] gives it.

mod changes;
mod comparison;
mod experiment;
mod faults;
mod guard;
mod shadow;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use changes::{ChangeError, Operator};
pub use comparison::{Compared, Comparison, Difference};
pub use experiment::{Arm, Experiment, Finding, Results};
pub use faults::{EJECTION_FAULTS, EJECTION_WINDOW, FaultRecord};
pub use guard::{Guard, GuardTerms};
use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{Cluster, Plan, Request};
pub use shadow::{Balance, Shadow};
pub use state::{Action, Entry, PolicyId, State};

use crate::{Counters, Time};

/// How often running figures, such as a shadow's, are worth storing.
const SAVE_FIGURES_EVERY: Duration = Duration::from_secs(10);

/// A policy that is ready to decide.
#[derive(Clone)]
pub struct Policy {
    /// Which one it is.
    pub id: PolicyId,
    /// Its code and settings.
    pub module: Arc<dyn Module>,
}

/// What all policies have cost since the master started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Rounds that a policy planned.
    pub rounds: u64,
    /// Used by those rounds.
    pub fuel: u64,
    /// Plans dropped. A shadow's are not among them.
    pub faults: u64,
    /// The same, for each of [`Fault::KINDS`].
    pub faults_by_kind: [u64; Fault::KINDS.len()],
    /// Rounds that no policy could plan.
    pub failed_rounds: u64,
}

/// Whether a guard or an experiment has lived through a change of master.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Continuity {
    Unbroken,
    /// It was read from the store, and the cluster has yet to return.
    #[default]
    Broken,
    Resumed,
}

/// The policies of one master.
#[derive(Clone)]
pub struct Rollout {
    state: State,
    /// The modules of every policy that `state` names.
    loaded: Vec<Policy>,
    /// The last resort. It belongs to this release, so it is not stored.
    stock: Option<Policy>,
    totals: Totals,
    /// Whether the latest round had no policy left to try.
    alarm: bool,
    round_is_due: bool,
    /// Set by a change, until the next round says how the deciding policy did.
    is_unproven: bool,
    first_fault: Option<Fault>,
    comparisons: comparison::Queue,
    history: Vec<Entry>,
    must_save: bool,
    figures_saved: Time,
}

impl Rollout {
    /// A rollout with no past. When `active` faults, `stock` plans the round, if there is one.
    pub fn new(active: Policy, stock: Option<Policy>) -> Self {
        Self::resume(State::new(active.id.clone()), vec![active], stock)
    }

    /// Goes on from a stored state. `loaded` should hold each of its [`State::policies`].
    pub fn resume(state: State, loaded: Vec<Policy>, stock: Option<Policy>) -> Self {
        Self {
            state,
            loaded,
            stock,
            totals: Totals::default(),
            alarm: false,
            round_is_due: false,
            is_unproven: false,
            first_fault: None,
            comparisons: comparison::Queue::default(),
            history: Vec::new(),
            must_save: false,
            figures_saved: Time::ZERO,
        }
    }

    /// All that is stored, which is also all there is to show.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The policy that plans the next round.
    pub fn deciding(&self) -> Option<&Policy> {
        self.policy(self.state.deciding())
    }

    /// A policy that the state names, or the stock one.
    pub fn policy(&self, id: &PolicyId) -> Option<&Policy> {
        self.loaded.iter().chain(&self.stock).find(|policy| policy.id == *id)
    }

    /// Rounds, fuel and faults so far.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Whether every policy failed the latest round, so that nothing is being offered.
    pub fn alarm(&self) -> bool {
        self.alarm
    }

    /// Plans a round under the deciding policy or, if that faults, the same round under the last
    /// good one, and then the stock one.
    pub fn plan(&mut self, cluster: &Cluster, request: &Request) -> Option<Plan> {
        if !self.is_unproven && !has_work(cluster, request) {
            return None;
        }
        if let Some(probe) = self.plan_probe(cluster, request) {
            return Some(probe);
        }
        let is_first = std::mem::take(&mut self.is_unproven);
        let plan = match self.try_policy(self.state.deciding(), cluster, request) {
            Ok(plan) => {
                self.compare(cluster, request, &plan);
                plan
            }
            Err(fault) => {
                self.first_fault = is_first.then(|| fault.clone());
                self.fall_back(fault, cluster, request)?
            }
        };
        self.alarm = false;
        self.totals.rounds += 1;
        self.totals.fuel += plan.fuel;
        if let Some(guard) = &mut self.state.guard {
            guard.saw_offers(&plan);
        }
        Some(plan)
    }

    /// Runs the timers of a guard or an experiment, and takes their measurements. One that an earlier
    /// master began makes no progress until the cluster `is_whole`, though a guard may trip.
    pub fn advance(&mut self, cluster: &Cluster, is_whole: bool, counters: &Counters, now: Time) {
        self.advance_guard(cluster, is_whole, now);
        let Some(experiment) = &mut self.state.experiment else { return };
        let went_back = experiment.resume(is_whole);
        let went_on = experiment.advance(cluster, counters, now);
        if went_back || went_on {
            (self.round_is_due, self.must_save) = (true, true);
        }
    }

    /// When [`Self::advance`] must next be called.
    pub fn next_deadline(&self) -> Option<Time> {
        let guard = self.state.guard.as_ref().map(|guard| moment(guard.until));
        guard.or_else(|| self.state.experiment.as_ref().map(Experiment::next_deadline))
    }

    /// Whether a full round is due because the deciding policy has changed. True once per change.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.round_is_due)
    }

    /// Whether there is anything to store.
    pub fn has_unsaved(&self) -> bool {
        self.must_save
    }

    /// The state, and the history since the last call, to be stored together.
    pub fn take_unsaved(&mut self) -> (State, Vec<Entry>) {
        self.must_save = false;
        (self.state.clone(), std::mem::take(&mut self.history))
    }

    /// Takes back history that could not be stored, to give it again next time.
    pub fn return_unsaved(&mut self, history: Vec<Entry>) {
        let current = history.into_iter().filter(|entry| entry.revision <= self.state.revision);
        self.history.splice(..0, current);
        self.must_save = true;
    }

    fn try_policy(
        &self,
        id: &PolicyId,
        cluster: &Cluster,
        request: &Request,
    ) -> Result<Plan, Fault> {
        let policy =
            self.policy(id).ok_or_else(|| Fault::Host("its module is not loaded".into()))?;
        plan_patiently(cluster, &*policy.module, request)
    }

    fn figures_changed(&mut self, now: Time) {
        if now.saturating_sub(self.figures_saved) >= SAVE_FIGURES_EVERY {
            (self.must_save, self.figures_saved) = (true, now);
        }
    }
}

/// A missed deadline may be the machine's fault, so it gets a second try.
fn plan_patiently(
    cluster: &Cluster,
    module: &dyn Module,
    request: &Request,
) -> Result<Plan, Fault> {
    match proffer_allocator::plan(cluster, module, request) {
        Err(Fault::Deadline) => proffer_allocator::plan(cluster, module, request),
        result => result,
    }
}

fn has_work(cluster: &Cluster, request: &Request) -> bool {
    cluster.anyone_wants_offers()
        && match request.agents {
            Some(agents) => agents.iter().any(|agent| cluster.agent(*agent).is_offerable()),
            None => cluster.agents().any(|(_, agent)| agent.is_offerable()),
        }
}

/// Stored times are seconds, which JSON carries well.
fn moment(seconds: f64) -> Time {
    Time::try_from_secs_f64(seconds).unwrap_or(Time::MAX)
}
