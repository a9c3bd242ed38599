//! Which policy decides: activation and rollback, fallback after a fault, and the three ways to
//! try a policy on a live cluster.
//!
//! A [`Rollout`] keeps the accounts, and never runs a policy itself, so it always answers at once. It
//! starts no thread and stores nothing. Its driver runs each [`RoundJob`] and [`Comparison`], on other
//! threads or inline, and hands the result back. It also stores what [`Rollout::take_unsaved`] gives.

mod capture;
mod changes;
mod comparison;
mod confinement;
mod driving;
mod experiment;
pub mod explain;
mod fallback;
mod faults;
mod goal;
mod guard;
mod history;
mod lineup;
mod preemption;
mod round;
mod shadow;
mod state;
mod storing;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use capture::RoundRecord;
pub use changes::{ChangeError, Operator};
pub use comparison::{Compared, Comparison, Difference};
pub use confinement::MAX_SET_ASIDE;
pub use experiment::{Arm, Experiment, ExperimentTerms, Finding, Results};
pub use faults::{EJECTION_FAULTS, EJECTION_WINDOW, FaultRecord};
pub use goal::{GoalError, LiveGoal, Threshold, offer_waits};
pub use guard::{Guard, GuardTerms};
pub use history::{Action, Entry};
pub use lineup::{ChargedFault, Lineup, RoundResult, SetAside};
pub use preemption::{Claiming, Proposal};
use proffer_allocator::data::Data;
use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{Cluster, PolicyState, Skips, Time};
use proffer_master::Counters;
pub use round::{FinishedRound, RoundJob};
pub use shadow::{Balance, Shadow, ShadowTotals};
pub use state::{OnFault, PolicyId, State};
pub use tables::Published;

/// A policy that is ready to decide.
#[derive(Clone)]
pub struct LoadedPolicy {
    /// Which one it is.
    pub id: PolicyId,
    /// Its code and settings.
    pub module: Arc<dyn Module>,
}

impl LoadedPolicy {
    /// For a test or a benchmark, where nobody reads its name.
    pub fn unnamed(module: Arc<dyn Module>) -> Self {
        Self { id: PolicyId::default(), module }
    }
}

/// How many names of links have totals of their own.
const MAX_LINKS_COUNTED: usize = 1_000;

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
    /// For each of [`Skips::REASONS`].
    pub skips: [u64; Skips::REASONS.len()],
    /// Guards that took an activation back.
    pub guard_trips: u64,
    /// Policies that faulted too often.
    pub ejections: u64,
}

/// What the deciding policy has done since it began to decide under this master.
#[derive(Clone, Debug)]
pub struct Turn {
    policy: PolicyId,
    /// Rounds that it planned. Those that a fallback planned for it are not among them.
    pub rounds: u64,
    /// Used by those rounds.
    pub fuel: u64,
    /// The frameworks and agents on which it faults, each with the time at which it is tried again.
    pub set_aside: Vec<(SetAside, Time)>,
    /// What its last round left it, and what it warns of.
    pub state: PolicyState,
    /// By link.
    pub links: Vec<LinkTotals>,
    /// The work that it wanted taken back.
    pub claiming: Claiming,
}

/// What one link has cost.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct LinkTotals {
    pub fuel: u64,
    pub faults: u64,
    pub skips: u64,
}

impl Turn {
    fn new(policy: PolicyId) -> Self {
        let links = vec![LinkTotals::default(); policy.modules().len()];
        let (rounds, fuel, set_aside, state, claiming) = Default::default();
        Self { policy, rounds, fuel, set_aside, state, links, claiming }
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
    loaded: Vec<LoadedPolicy>,
    /// The tables that `state` names.
    data: Data,
    /// The last resort. It belongs to this release, so it is not stored.
    stock: Option<LoadedPolicy>,
    /// Why each barred module, by digest, may not run. Each master has its own keys to judge by.
    untrusted: BTreeMap<String, String>,
    totals: Totals,
    turn: Turn,
    /// What links cost in the turns before, by name.
    earlier_links: BTreeMap<String, LinkTotals>,
    /// Whether the latest round had no policy left to try.
    alarm: bool,
    round_is_due: bool,
    /// Rounds handed out so far, for the log.
    rounds_begun: u64,
    /// Cancels the round that is being planned.
    in_flight: Option<Arc<AtomicBool>>,
    proof: changes::Proof,
    captures: capture::Captures,
    comparisons: comparison::Queue,
    history: Vec<Entry>,
    must_save: bool,
    stores_decisions_first: bool,
    pending: Option<storing::Pending>,
    figures_saved: Time,
}

impl Rollout {
    /// A rollout with no past. When `active` faults, `stock` plans the round, if there is one.
    pub fn new(active: LoadedPolicy, stock: Option<LoadedPolicy>) -> Self {
        Self::resume(State::new(active.id.clone()), vec![active], stock)
    }

    /// Goes on from a stored state. `loaded` should hold each of its [`State::policies`].
    pub fn resume(
        mut state: State,
        loaded: Vec<LoadedPolicy>,
        stock: Option<LoadedPolicy>,
    ) -> Self {
        state.infer_shadow_baseline();
        Self {
            turn: Turn::new(state.deciding().clone()),
            state,
            loaded,
            data: Data::default(),
            stock,
            untrusted: BTreeMap::new(),
            totals: Totals::default(),
            earlier_links: BTreeMap::new(),
            alarm: false,
            round_is_due: false,
            rounds_begun: 0,
            in_flight: None,
            proof: changes::Proof::None,
            captures: capture::Captures::default(),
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
    pub fn deciding(&self) -> Option<&LoadedPolicy> {
        self.policy(self.state.deciding())
    }

    /// A trusted policy that the state names, or the stock one.
    pub fn policy(&self, id: &PolicyId) -> Option<&LoadedPolicy> {
        let known = self.loaded.iter().chain(&self.stock).find(|policy| policy.id == *id);
        known.filter(|_| self.why_untrusted(id).is_none())
    }

    /// Rounds, fuel and faults so far, of all policies together.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// What each link has cost since the master started, by name.
    pub fn link_totals(&self) -> BTreeMap<String, LinkTotals> {
        let mut totals = self.earlier_links.clone();
        for (id, link) in self.turn.policy.modules().iter().zip(&self.turn.links) {
            if totals.len() < MAX_LINKS_COUNTED || totals.contains_key(&id.name) {
                let total = totals.entry(id.name.clone()).or_default();
                (total.fuel, total.faults) = (total.fuel + link.fuel, total.faults + link.faults);
                total.skips += link.skips;
            }
        }
        totals
    }

    /// The deciding policy's own rounds and fuel.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// Whether every policy failed the latest round, so that nothing is being offered.
    pub fn alarm(&self) -> bool {
        self.alarm
    }

    /// Runs the timers of a guard or an experiment, and takes their measurements. One that an earlier
    /// master began makes no progress until the cluster `is_whole`, though a guard may trip.
    fn advance(&mut self, cluster: &Cluster, is_whole: bool, counters: &Counters, now: Time) {
        if self.pending.as_ref().is_some_and(|pending| pending.deadline() <= now) {
            tracing::error!(
                "the store is not taking a change of policy, which takes effect anyway"
            );
            self.enact_pending();
        }
        self.advance_guard(cluster, is_whole, counters, now);
        // While its end is being stored, a fallback may plan in its place.
        if let Some(experiment) = self.state.experiment.as_mut().filter(|_| self.pending.is_none())
        {
            let went_back = experiment.resume(is_whole);
            let went_on = experiment.advance(cluster, counters, now);
            if went_back || went_on {
                (self.round_is_due, self.must_save) = (true, true);
            }
            if let Some(why) = went_on.then(|| experiment.why_over(now)).flatten() {
                self.decide(storing::Decision::EndExperiment { why }, None, now);
            }
        }
        self.follow_deciding(now);
    }

    /// When [`Self::advance`] must next be called.
    fn next_timer(&self) -> Option<Time> {
        let pending = self.pending.as_ref().map(storing::Pending::deadline);
        let experiment = || self.state.experiment.as_ref().map(Experiment::next_deadline);
        let sample = self.state.guard.as_ref().and_then(Guard::next_sample);
        pending
            .or_else(|| self.guard_passes_at().into_iter().chain(sample).min())
            .or_else(experiment)
    }

    /// Another policy decides from now on, so the round in flight is cancelled and a full one is due.
    fn start_over(&mut self) {
        self.round_is_due = true;
        self.in_flight.iter().for_each(|cancelled| cancelled.store(true, Ordering::Relaxed));
    }

    /// Starts the figures that are about the deciding policy again, if that is now another.
    fn follow_deciding(&mut self, now: Time) {
        if self.turn.policy != *self.state.deciding() {
            self.earlier_links = self.link_totals();
            self.turn = Turn::new(self.state.deciding().clone());
        }
        if let Some(shadow) = &mut self.state.shadow {
            self.must_save |= shadow.set_baseline(&self.turn.policy, now);
        }
    }
}

/// Stored times are seconds, which JSON carries well.
fn moment(seconds: f64) -> Time {
    Time::try_from_secs_f64(seconds).unwrap_or(Time::MAX)
}
