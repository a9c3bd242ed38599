//! Joins a rollout to its master. The server and the simulator both go through these calls.

use proffer_allocator::RoundInput;
use proffer_master::Master;

use crate::{FinishedRound, Rollout, RoundJob, Time};

impl Rollout {
    /// When to call [`Self::handle_timeout`] and then [`Self::start_round`].
    pub fn next_deadline(&self, master: &Master) -> Option<Time> {
        let round = self.round_is_due.then_some(Time::ZERO);
        [round, self.next_timer(), master.next_deadline()].into_iter().flatten().min()
    }

    /// Acts on the timers that are due, its own and the master's.
    pub fn handle_timeout(&mut self, master: &mut Master, now: Time) {
        self.advance(master.allocator(), !master.awaits_agents(), master.counters(), now);
        master.handle_timeout(now);
    }

    /// Starts a round if one is due. None starts while another is in flight, or while the deciding
    /// policy is being compiled.
    pub fn start_round(&mut self, master: &mut Master, now: Time) -> Option<RoundJob> {
        if std::mem::take(&mut self.round_is_due) {
            master.request_full_round(now);
        }
        if self.deciding().is_some_and(|policy| !policy.module.prepare()) {
            return None;
        }
        let input = master.poll_round(now)?;
        self.begin_or_skip(input, master)
    }

    /// Starts a round over all agents, due or not. No other may be in flight.
    pub fn start_full_round(&mut self, master: &mut Master, now: Time) -> Option<RoundJob> {
        self.round_is_due = false;
        let input = master.start_full_round(now);
        self.begin_or_skip(input, master)
    }

    /// Commits a round's plan, unless the round has been cancelled.
    pub fn finish_round(&mut self, master: &mut Master, round: FinishedRound, now: Time) {
        if let Some(claimed) = self.finish(round, now, |plan| master.commit(plan, now)) {
            self.act_on_claims(claimed, master, now);
        }
    }

    /// Cancels the round in flight, as when the master stops.
    pub fn cancel_round(&mut self) {
        self.start_over();
    }

    fn begin_or_skip(&mut self, mut input: RoundInput, master: &mut Master) -> Option<RoundJob> {
        let now = input.now;
        if !self.turn.policy.allow_preemption {
            master.cancel_preemption();
        }
        self.ask_for_claims(&mut input, master);
        let job = self.begin(input);
        if job.is_none() {
            master.commit(None, now);
        }
        job
    }
}
