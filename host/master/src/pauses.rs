//! Time in which the master did not run says nothing about its peers.

use std::time::Duration;

use crate::timers::Timer;
use crate::{Master, Time};

/// Peers that hung up during a pause have as long as it lasted to return, but no more than this.
const LONGEST_GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Pauses {
    total: Duration,
    grace_ends: Time,
}

impl Pauses {
    /// Until when to wait for a peer whose connection has closed, perhaps for the master's silence.
    pub fn grace(&self, now: Time) -> Option<Time> {
        Some(self.grace_ends).filter(|end| *end > now)
    }
}

impl Master {
    /// The master has not run for `length`, which ended `now`: it was stopped, swapped out or busy.
    /// Call this before passing on what has happened meanwhile.
    pub fn handle_pause(&mut self, length: Duration, now: Time) {
        let Pauses { total, grace_ends } = &mut self.pauses;
        *total = total.saturating_add(length);
        *grace_ends = now.saturating_add(length.min(LONGEST_GRACE)).max(*grace_ends);
        self.allocator.postpone_offer_expiries(length);
        // What tells peers that the master lives is overdue. Only judgements wait.
        self.timers.postpone(length, |timer| match timer {
            Timer::Heartbeat(_) | Timer::Operation(..) => false,
            Timer::Ping(agent) => self.agents[agent].has_had_last_ping(&self.config),
            _ => true,
        });
    }

    /// The moment at which this master has run for `length`, unless it is paused again.
    pub(crate) fn after_running_for(&self, length: Duration) -> Time {
        self.started.saturating_add(self.pauses.total).saturating_add(length)
    }
}
