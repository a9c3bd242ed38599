use std::any::type_name;

use crate::{Seconds, abi};

/// Asks for room to be made for a framework, by taking running work back from others.
///
/// The master acts on it only if the policy was activated with `--allow-preemption`, and only while
/// no agent has room for the framework's next task.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Claim {
    tasks: u32,
    grace: f64,
    size: [f64; 3],
    /// The policy whose hook was left out, if one was.
    unanswered_by: &'static str,
}

impl Claim {
    /// Nothing is to be taken back for this framework.
    pub fn none() -> Self {
        Self::default()
    }

    /// Room for at most `tasks` of its [usual task](crate::Framework::usual_task). The victims have
    /// `grace` to end, which is at most a day.
    pub fn room_for(tasks: u32, grace: impl Seconds) -> Self {
        Self { tasks, grace: grace.seconds(), ..Self::default() }
    }

    /// Gives the size of a task, for a framework that has no usual one or needs another.
    #[must_use]
    pub fn of_size(self, cpus: f64, mem: f64, gpus: f64) -> Self {
        Self { size: [cpus, mem, gpus], ..self }
    }

    /// For how many tasks room is wanted.
    pub fn tasks(&self) -> u32 {
        self.tasks
    }

    pub(crate) fn unanswered<P: ?Sized>() -> Self {
        Self { unanswered_by: type_name::<P>(), ..Self::default() }
    }

    pub(crate) fn is_unanswered<P>(&self) -> bool {
        self.unanswered_by == type_name::<P>()
    }

    pub(crate) fn numbers(self) -> abi::Rank {
        let [cpus, mem, gpus] = self.size;
        [self.tasks.into(), self.grace, cpus, mem, gpus, 0.0]
    }
}
