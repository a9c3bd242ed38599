use std::collections::BTreeSet;
use std::time::Duration;

use proffer_allocator::{AgentKey, FrameworkKey};
use rustc_hash::FxHashMap;

use crate::{Connection, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Timer {
    Heartbeat(Connection),
    /// A framework without a stream is removed.
    Failover(FrameworkKey),
    Ping(AgentKey),
    /// An agent that hung up on a paused master loses the tasks that cannot outlive its process.
    Relink(AgentKey),
    /// The status of the operation with this number is sent again.
    Operation(FrameworkKey, u64),
    /// The stored agents that have not returned become unreachable.
    Recovery,
    /// The agents that are scheduled or draining are looked at.
    Maintenance,
    /// So are those on which room is being made.
    Preemption,
}

#[derive(Default)]
pub(crate) struct Timers {
    queue: BTreeSet<(Time, Timer)>,
    deadlines: FxHashMap<Timer, Time>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Time) {
        self.cancel(timer);
        self.deadlines.insert(timer, at);
        self.queue.insert((at, timer));
    }

    /// Sets a timer, unless it is set for later.
    pub fn extend(&mut self, timer: Timer, at: Time) {
        if self.deadlines.get(&timer).is_none_or(|set| *set < at) {
            self.set(timer, at);
        }
    }

    /// Sets a timer, unless it is set for sooner.
    pub fn hasten(&mut self, timer: Timer, at: Time) {
        if self.deadlines.get(&timer).is_none_or(|set| *set > at) {
            self.set(timer, at);
        }
    }

    pub fn postpone(&mut self, delay: Duration, wanted: impl Fn(Timer) -> bool) {
        let moved = Vec::from_iter(self.queue.iter().filter(|(_, timer)| wanted(*timer)).copied());
        moved.into_iter().for_each(|(at, timer)| self.set(timer, at.saturating_add(delay)));
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(at) = self.deadlines.remove(&timer) {
            self.queue.remove(&(at, timer));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.queue.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let &(_, timer) = self.queue.first().filter(|(at, _)| *at <= now)?;
        self.cancel(timer);
        Some(timer)
    }
}
