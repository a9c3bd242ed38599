use std::collections::BTreeMap;

use proffer_allocator::Quantities;
use proffer_mesos::v1::TaskState::{self, *};

const END_STATES: [TaskState; 8] = [
    TaskFinished,
    TaskFailed,
    TaskKilled,
    TaskLost,
    TaskError,
    TaskDropped,
    TaskGone,
    TaskGoneByOperator,
];

/// Running totals since the master started.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Counters {
    pub rounds: u64,
    /// Each is open, or is counted once among the four outcomes below.
    pub offers_made: u64,
    pub offers_accepted: u64,
    pub offers_declined: u64,
    /// Also those withdrawn from a framework that left.
    pub offers_rescinded: u64,
    pub offers_expired: u64,
    /// Planned, but not made, because the books had changed by the time of the commit.
    pub offers_stale: u64,
    pub inverse_offers_made: u64,
    pub tasks_launched: u64,
    /// Those that were sent a kill to make room for another framework.
    pub tasks_preempted: u64,
    /// By last state, tasks that were turned down included.
    pub tasks_ended: BTreeMap<TaskState, u64>,
    pub agent_registrations: u64,
    pub agent_reregistrations: u64,
    pub agent_removals: u64,
    /// Calls and frames, under the names that end Mesos's `master/messages_` metrics.
    pub messages: BTreeMap<&'static str, u64>,
    /// What the agents have now.
    pub total: Quantities,
    /// What tasks and executors use now. A shared volume counts once.
    pub used: Quantities,
}

impl Counters {
    /// [`Self::tasks_ended`] with its zeros, without which a monitor misses the first rise.
    pub fn every_end(&self) -> [(TaskState, u64); END_STATES.len()] {
        END_STATES.map(|state| (state, self.tasks_ended.get(&state).copied().unwrap_or(0)))
    }

    pub(crate) fn count_message(&mut self, name: &'static str) {
        *self.messages.entry(name).or_default() += 1;
    }

    pub(crate) fn count_end(&mut self, state: TaskState) {
        *self.tasks_ended.entry(state).or_default() += 1;
    }
}
