//! One round: the job that plans it, and the accounts that are kept of its result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use proffer_allocator::guest::{Fault, Link, Module};
use proffer_allocator::{Cluster, FrameworkKey, Plan, PolicyState, RoundFault, RoundInput};

use crate::changes::Proof;
use crate::preemption::Claimed;
use crate::{
    ChargedFault, Lineup, LoadedPolicy, PolicyId, Rollout, RoundRecord, RoundResult, Time, Turn,
};

/// The longest that a framework or an agent stays set aside before the policy is asked about it again.
pub(crate) const SET_ASIDE_FOR: Duration = Duration::from_secs(60);

/// Work for another thread: [`run`](Self::run) it, and give [`Rollout::finish_round`] the result.
pub struct RoundJob {
    input: RoundInput,
    lineup: Lineup,
    /// False while the store is recording the deciding policy's ejection.
    asks_deciding: bool,
    /// A guard's previous policy, and the frameworks that are due its offers in place of this round.
    probe: Option<(LoadedPolicy, Vec<FrameworkKey>)>,
    wants_record: bool,
    cancelled: Arc<AtomicBool>,
    span: tracing::Span,
}

/// What a [`RoundJob`] came to.
pub struct FinishedRound {
    policy: PolicyId,
    result: RoundResult,
    is_probe: bool,
    /// Whether everything that could have had an offer is set aside.
    serves_nobody: bool,
    began: Time,
    claimed: Option<Claimed>,
    record: Option<Arc<RoundRecord>>,
    span: tracing::Span,
}

impl RoundJob {
    /// Runs the policies, for as long as they take.
    pub fn run(self) -> FinishedRound {
        let span = self.span.clone();
        let _in_round = span.enter();
        let probe = self.plan_probe();
        let Self { input, lineup, cancelled, .. } = self;
        let is_probe = probe.is_some();
        let mut result = match probe {
            Some(plan) => RoundResult { plan: Some(plan), ..RoundResult::default() },
            None if self.asks_deciding => lineup.plan(&input, &cancelled),
            None => lineup.fall_back(&input, &cancelled, Vec::new()),
        };
        let own = result.plan.as_mut().filter(|_| result.is_own);
        let claimed = own.and_then(|plan| Claimed::take(&input, plan));
        let has_faults = !result.faults.is_empty();
        let serves_nobody =
            has_faults && lineup.knowing(&result.faults).serves_nobody(&input.cluster);
        let (policy, began) = (lineup.policy.id.clone(), input.now);
        // Otherwise the snapshot ends here, and the commit need not copy what it changes.
        let record = (self.wants_record || has_faults)
            .then(|| Arc::new(RoundRecord::new(input, lineup, &result)));
        FinishedRound {
            policy,
            result,
            is_probe,
            serves_nobody,
            began,
            claimed,
            record,
            span: self.span,
        }
    }

    fn plan_probe(&self) -> Option<Plan> {
        let (previous, due) = self.probe.as_ref().filter(|it| it.0.module.prepare())?;
        let mut plan = Lineup::alone(previous.clone(), PolicyState::default())
            .plan_for_the_rest(&self.input, &self.cancelled)
            .ok()?;
        plan.offers.retain(|offer| due.contains(&offer.framework));
        Some(plan).filter(|plan| !plan.offers.is_empty())
    }
}

/// A fault that cost little to find is looked for again sooner, so a mended label soon counts.
fn set_aside_for(fault: &RoundFault) -> Duration {
    Duration::from_nanos(fault.fuel.saturating_mul(100))
        .clamp(Duration::from_secs(5), SET_ASIDE_FOR)
}

/// Stands in for a module that is barred or missing.
struct NotLoaded;

impl Module for NotLoaded {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        Err(Fault::Host("its module is not loaded".into()))
    }
}

impl Turn {
    /// Counts a round that the policy has planned, and keeps its state for the next.
    fn add(&mut self, plan: &Plan, is_live: bool) {
        self.rounds += 1;
        self.fuel += plan.fuel;
        for (link, used) in self.links.iter_mut().zip(&plan.links) {
            (link.fuel, link.skips) = (link.fuel + used.fuel, link.skips + used.skips);
        }
        // A simulation or a script reports the warnings itself.
        for warning in plan.state.warnings.iter().filter(|_| is_live) {
            if !self.state.warnings.iter().any(|known| known.repeats(&warning)) {
                tracing::warn!(target: "policy", "{}", self.policy.tell_one(&warning));
            }
        }
        self.state = plan.state.clone();
    }
}

impl Rollout {
    /// Who would plan a round of this cluster now.
    pub fn lineup(&self, cluster: &Cluster, now: Time) -> Lineup {
        let loaded = |id: &PolicyId| {
            let missing = || LoadedPolicy { id: id.clone(), module: Arc::new(NotLoaded) };
            self.policy(id).cloned().unwrap_or_else(missing)
        };
        let deciding = self.state.deciding();
        let fallbacks = self.fallbacks(deciding);
        let set_aside = self.turn.set_aside.iter().filter(|(it, until)| {
            // Its key may have gone to a newcomer.
            *until > now
                && cluster.name_of(it.subject.subject).is_some_and(|now| now.id == it.subject.id)
        });
        Lineup {
            policy: loaded(deciding),
            state: self.turn.state.clone(),
            fallbacks: fallbacks
                .iter()
                .filter(|id| !self.is_on_its_way_out(id))
                .map(loaded)
                .collect(),
            set_aside: set_aside.map(|(it, _)| it.clone()).collect(),
        }
    }

    /// The job that plans this round, unless no offer could come of it.
    pub(crate) fn begin(&mut self, mut input: RoundInput) -> Option<RoundJob> {
        input.data = self.data.clone();
        self.rounds_begun += 1;
        let is_captured = self.captures.wants(&input);
        if !self.awaits_proof() && !is_captured && !input.has_work() && input.preemptable.is_none()
        {
            return None;
        }
        let lineup = self.lineup(&input.cluster, input.now);
        self.turn
            .set_aside
            .retain(|(it, _)| lineup.set_aside.iter().any(|kept| kept.subject == it.subject));
        let swap = match &self.proof {
            Proof::Awaited { span, .. } => span.id(),
            _ => tracing::Span::current().id(),
        };
        let span = tracing::info_span!(
            parent: swap,
            "round",
            number = self.rounds_begun,
            agents = input.agents.as_ref().map_or(input.cluster.agent_count(), Vec::len),
            policy = lineup.policy.id.name,
        );
        Some(RoundJob {
            asks_deciding: !self.is_on_its_way_out(&lineup.policy.id),
            probe: self.due_probe().filter(|_| !self.awaits_proof() && !is_captured),
            wants_record: is_captured || self.state.guard.is_some() || self.state.shadow.is_some(),
            cancelled: self.in_flight.insert(Arc::default()).clone(),
            input,
            lineup,
            span,
        })
    }

    /// Enters a round in the accounts. `commit` takes its plan, and says who was offered anything.
    /// Gives what the deciding policy has claimed.
    pub(crate) fn finish(
        &mut self,
        round: FinishedRound,
        now: Time,
        commit: impl FnOnce(Option<Plan>) -> Vec<FrameworkKey>,
    ) -> Option<Claimed> {
        let FinishedRound { policy, result, is_probe, record, span, .. } = round;
        let _in_round = span.enter();
        if self.in_flight.take().is_some_and(|cancelled| cancelled.load(Ordering::Relaxed)) {
            commit(None);
            return None;
        }
        if is_probe {
            self.note_probe(&commit(result.plan));
            return None;
        }
        let RoundResult { plan, is_own, faults, .. } = result;
        let is_on_trial = self.state.guard.is_some() || self.state.experiment.is_some();
        let is_useless = round.serves_nobody && !self.proof.changes_only_on_fault(&policy);
        let fails_proof = |it: &&ChargedFault| {
            it.policy == policy
                && (is_on_trial || !is_own || (is_useless && it.confined_to.is_some()))
        };
        let first_fault: Option<RoundFault> =
            faults.iter().rfind(fails_proof).map(|it| it.fault.clone());
        if let Some(record) = &record {
            self.captures.note(record, &faults);
        }
        if let Some(plan) = plan.as_ref().filter(|_| is_own && self.turn.policy == policy) {
            self.turn.add(plan, self.stores_decisions_first);
            let until = |it: &ChargedFault| now.saturating_add(set_aside_for(&it.fault));
            self.turn
                .set_aside
                .extend(faults.iter().filter_map(|it| Some((it.set_aside()?, until(it)))));
            record.into_iter().for_each(|record| self.compare(record));
        }
        faults.into_iter().for_each(|fault| self.charge(fault, round.began));
        self.count_round(plan.as_ref());
        let offered = commit(plan);
        self.state.guard.iter_mut().for_each(|guard| guard.saw_offers(&offered));
        if self.awaits_proof() {
            self.settle_proof(&policy, first_fault);
        }
        round.claimed.filter(|_| self.turn.policy == policy)
    }

    fn count_round(&mut self, plan: Option<&Plan>) {
        let had_alarm = std::mem::replace(&mut self.alarm, plan.is_none());
        if let Some(plan) = plan {
            tracing::debug!(target: "proffer_master::rounds", offers = plan.offers.len(), fuel = plan.fuel, "planned");
            self.totals.rounds += 1;
            self.totals.fuel += plan.fuel;
            let skips = self.totals.skips.iter_mut().zip(plan.skips.0);
            skips.for_each(|(total, skips)| *total += u64::from(skips));
            return;
        }
        if !had_alarm {
            tracing::error!("no policy could plan the round, so nothing is being offered");
        }
        self.totals.failed_rounds += 1;
    }
}
