//! Time and rounds.

use proffer_allocator::guest::Fault;
use proffer_allocator::{FrameworkKey, RoundFault};
use proffer_master::Time;
use proffer_rollout::explain::{self, Report};
use proffer_rollout::{ChangeError, FaultRecord, Operator, Rollout, RoundJob};

use crate::Harness;

impl Harness {
    /// When [`Self::step`] next has something to do.
    pub fn next_deadline(&self) -> Option<Time> {
        match self.in_flight {
            Some((arrives, _)) => self.master.next_deadline().into_iter().chain([arrives]).min(),
            None => self.rollout.next_deadline(&self.master),
        }
    }

    /// Takes a plan that has arrived, acts on the timers that are due, and starts any round that is.
    pub fn step(&mut self) {
        if self.in_flight.as_ref().is_some_and(|(arrives, _)| *arrives <= self.now) {
            self.finish_round();
        }
        self.rollout.handle_timeout(&mut self.master, self.now);
        let job = self.rollout.start_round(&mut self.master, self.now);
        self.plan(job);
        if self.plan_delay.is_zero() {
            self.finish_round();
        }
    }

    /// Moves to the next deadline and takes that step, or else moves to `end` and returns false.
    pub fn step_before(&mut self, end: Time) -> bool {
        let deadline = self.next_deadline().filter(|deadline| *deadline <= end);
        self.now = self.now.max(deadline.unwrap_or(end));
        deadline.inspect(|_| self.step()).is_some()
    }

    /// Runs a round over all agents now, due or not, and as many more as it takes to reach each.
    pub fn run_round(&mut self) {
        self.finish_round();
        let mut job = self.rollout.start_full_round(&mut self.master, self.now);
        loop {
            self.plan(job);
            self.finish_round();
            if !self.master.has_unplanned_agents() {
                return;
            }
            job = self.rollout.start_round(&mut self.master, self.now);
        }
    }

    /// Whether a full round at a later time would make any offer, if nothing else changed.
    pub fn would_offer_at(&self, time: Time) -> bool {
        let cluster = self.master.allocator().cluster();
        let input = self.rollout.full_round(cluster, time);
        let plan = || self.rollout.lineup(cluster, time).plan(&input, &false.into()).plan;
        input.has_work() && plan().is_some_and(|plan| !plan.offers.is_empty())
    }

    /// Makes an operator's change, and proves it by a round if another policy now decides.
    pub fn change_policy(
        &mut self,
        change: impl FnOnce(&mut Rollout, Time) -> Result<(), ChangeError>,
    ) -> Result<(), ChangeError> {
        self.rollout.change(&Operator::default(), |rollout| change(rollout, self.now))?;
        if self.rollout.awaits_proof() {
            self.run_round();
        }
        self.rollout.conclude_change()
    }

    /// The latest fault that cost a round its plan, or some of it.
    pub fn fault(&self) -> Option<&FaultRecord> {
        self.rollout.state().faults.iter().rfind(|fault| fault.kind != Fault::SLOW)
    }

    /// What the deciding policy warns of.
    pub fn warnings(&self) -> Vec<String> {
        self.rollout.state().deciding().tell(&self.rollout.turn().state.warnings)
    }

    /// What `proffer explain` would say.
    pub fn explain(
        &self,
        framework: FrameworkKey,
        agents_listed: usize,
    ) -> Result<Report, RoundFault> {
        let cluster = self.master.allocator().cluster();
        let lineup = self.rollout.lineup(cluster, self.now);
        explain::report(
            &self.rollout.full_round(cluster, self.now),
            &lineup,
            framework,
            agents_listed,
        )
    }

    fn plan(&mut self, job: Option<RoundJob>) {
        if let Some(job) = job {
            self.in_flight = Some((self.now.saturating_add(self.plan_delay), job.run()));
        }
    }

    fn finish_round(&mut self) {
        let Some((_, round)) = self.in_flight.take() else { return };
        self.rollout.finish_round(&mut self.master, round, self.now);
        for comparison in self.rollout.take_comparisons() {
            self.rollout.finish_comparison(comparison.run(), self.now);
        }
    }
}
