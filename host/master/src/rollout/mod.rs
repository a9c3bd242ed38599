//! Which policy decides: activation and rollback, fallback after a fault, and the three ways to
//! try a policy on a live cluster.
//!
//! A [`Rollout`] starts no thread and stores nothing. Its driver runs each [`Comparison`] elsewhere
//! and hands the result back, and stores what [`Rollout::take_unsaved`] gives it.

mod changes;
mod comparison;
mod experiment;
mod fallback;
mod faults;
mod guard;
mod shadow;
mod state;
mod storing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use changes::{ChangeError, Operator};
pub use comparison::{Compared, Comparison, Difference};
pub use experiment::{Arm, Experiment, Finding, Results};
pub use faults::{EJECTION_FAULTS, EJECTION_WINDOW, FaultRecord};
pub use guard::{Guard, GuardTerms};
use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{Cluster, Plan, Request};
pub use shadow::{Balance, Shadow, ShadowTotals};
pub use state::{Action, Entry, PolicyId, State};

use crate::{Counters, Time};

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

/// What the deciding policy has done since it began to decide under this master.
#[derive(Clone, Debug)]
pub struct Turn {
    policy: PolicyId,
    /// Rounds that it planned. Those that a fallback planned for it are not among them.
    pub rounds: u64,
    /// Used by those rounds.
    pub fuel: u64,
}

impl Turn {
    fn new(policy: PolicyId) -> Self {
        Self { policy, rounds: 0, fuel: 0 }
    }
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
    /// Why each barred module, by digest, may not run. Each master has its own keys to judge by.
    untrusted: BTreeMap<String, String>,
    totals: Totals,
    turn: Turn,
    /// Whether the latest round had no policy left to try.
    alarm: bool,
    round_is_due: bool,
    /// Set by a change, until the next round says how the deciding policy did.
    is_unproven: bool,
    first_fault: Option<Fault>,
    comparisons: comparison::Queue,
    history: Vec<Entry>,
    must_save: bool,
    stores_decisions_first: bool,
    pending: Option<storing::Pending>,
    figures_saved: Time,
}

impl Rollout {
    /// A rollout with no past. When `active` faults, `stock` plans the round, if there is one.
    pub fn new(active: Policy, stock: Option<Policy>) -> Self {
        Self::resume(State::new(active.id.clone()), vec![active], stock)
    }

    /// Goes on from a stored state. `loaded` should hold each of its [`State::policies`].
    pub fn resume(mut state: State, loaded: Vec<Policy>, stock: Option<Policy>) -> Self {
        state.infer_shadow_baseline();
        Self {
            turn: Turn::new(state.deciding().clone()),
            state,
            loaded,
            stock,
            untrusted: BTreeMap::new(),
            totals: Totals::default(),
            alarm: false,
            round_is_due: false,
            is_unproven: false,
            first_fault: None,
            comparisons: comparison::Queue::default(),
            history: Vec::new(),
            must_save: false,
            stores_decisions_first: false,
            pending: None,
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

    /// A trusted policy that the state names, or the stock one.
    pub fn policy(&self, id: &PolicyId) -> Option<&Policy> {
        let known = self.loaded.iter().chain(&self.stock).find(|policy| policy.id == *id);
        known.filter(|_| self.why_untrusted(id).is_none())
    }

    /// Rounds, fuel and faults so far, of all policies together.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// The deciding policy's own rounds and fuel.
    pub fn turn(&self) -> &Turn {
        &self.turn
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
        let deciding = self.state.deciding();
        let is_asked = !self.is_on_its_way_out(deciding);
        let plan = match is_asked.then(|| self.try_policy(deciding, cluster, request)) {
            Some(Ok(plan)) => {
                self.turn.rounds += 1;
                self.turn.fuel += plan.fuel;
                self.compare(cluster, request, &plan);
                plan
            }
            failed => {
                let fault = failed.and_then(Result::err);
                self.first_fault = fault.clone().filter(|_| is_first);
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
        if self.pending.as_ref().is_some_and(|pending| pending.deadline() <= now) {
            tracing::error!(
                "the store is not taking a change of policy, which takes effect anyway"
            );
            self.enact_pending();
        }
        self.advance_guard(cluster, is_whole, now);
        // While its end is being stored, a fallback may plan in its place.
        if let Some(experiment) = self.state.experiment.as_mut().filter(|_| self.pending.is_none())
        {
            let went_back = experiment.resume(is_whole);
            let went_on = experiment.advance(cluster, counters, now);
            if went_back || went_on {
                (self.round_is_due, self.must_save) = (true, true);
            }
        }
        self.follow_deciding(now);
    }

    /// When [`Self::advance`] must next be called.
    pub fn next_deadline(&self) -> Option<Time> {
        let pending = self.pending.as_ref().map(storing::Pending::deadline);
        let experiment = || self.state.experiment.as_ref().map(Experiment::next_deadline);
        pending.or_else(|| self.guard_passes_at()).or_else(experiment)
    }

    /// Whether a full round is due because the deciding policy has changed. True once per change.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.round_is_due)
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

    /// Starts the figures that are about the deciding policy again, if that is now another.
    fn follow_deciding(&mut self, now: Time) {
        if self.turn.policy != *self.state.deciding() {
            self.turn = Turn::new(self.state.deciding().clone());
        }
        if let Some(shadow) = &mut self.state.shadow {
            self.must_save |= shadow.set_baseline(&self.turn.policy, now);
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
