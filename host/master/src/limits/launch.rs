//! How much one ACCEPT may do, and how many tasks the master and each agent take.

use std::sync::Arc;

use proffer_allocator::{AgentKey, FrameworkKey, Offer};
use proffer_mesos::scheduler::call;
use proffer_mesos::v1::{self, offer::operation::Type};
use prost::Message;

use super::{KIB, MIB, Total, check_bytes, size};
use crate::executors::Executor;
use crate::refusal::ensure;
use crate::{Master, Task};

const MAX_OPERATIONS: usize = 10_000;
/// Each of these has the agent's whole list of resources stored and sent.
const MAX_CONVERSIONS: usize = 256;
const MAX_TASKS: usize = 10_000;

const MAX_TASK_BYTES: u64 = 256 * KIB;
/// The ended tasks of one framework. Its history outlives it, and then counts in no total.
const MAX_HISTORY_BYTES: u64 = 8 * MIB;

/// What an agent's report of a task adds to the task itself: its statuses, ids and framing.
const REPORT_BYTES_PER_TASK: u64 = v1::TaskStatus::MAX_HISTORY_BYTES as u64 + KIB;

pub(crate) fn check_accept(call: &call::Accept) -> Result<(), String> {
    let operations = &call.operations;
    ensure!(
        operations.len() <= MAX_OPERATIONS,
        "An ACCEPT may have at most {MAX_OPERATIONS} operations"
    );
    let is_launch =
        |it: &&v1::offer::Operation| matches!(it.r#type(), Type::Launch | Type::LaunchGroup);
    ensure!(
        operations.len() - operations.iter().filter(is_launch).count() <= MAX_CONVERSIONS,
        "An ACCEPT may have at most {MAX_CONVERSIONS} operations besides launches. One operation \
         can reserve many resources, or create many volumes"
    );
    let tasks = operations.iter().flat_map(v1::offer::Operation::tasks).count();
    ensure!(tasks <= MAX_TASKS, "An ACCEPT may launch at most {MAX_TASKS} tasks");
    Ok(())
}

/// The size of what the master keeps of a task, and its agent reports.
pub(crate) fn kept_bytes(task: &v1::TaskInfo) -> usize {
    let command = task.command.as_ref().or_else(|| task.executor.as_ref()?.command.as_ref());
    let parts = [
        task.name.len() + task.task_id.value.len(),
        command.map_or(0, |command| command.user().len()),
        task.command_line().map_or(0, |line| line.len()),
        task.resources.iter().map(Message::encoded_len).sum(),
        task.labels.as_ref().map_or(0, Message::encoded_len),
        task.discovery.as_ref().map_or(0, Message::encoded_len),
        task.container.as_ref().map_or(0, Message::encoded_len),
    ];
    parts.into_iter().sum()
}

impl Master {
    /// Checks that there is room for these tasks, and for their executor if it is new.
    pub(crate) fn check_launch_fits(
        &self,
        offer: &Offer,
        tasks: &[v1::TaskInfo],
        executor: Option<&Executor>,
    ) -> Result<(), String> {
        let mut bytes = executor.map_or(0, |executor| executor.bytes);
        for task in tasks.iter().map(kept_bytes) {
            check_bytes("The task, without its command and data,", task, MAX_TASK_BYTES)?;
            bytes += task as u64;
        }
        let count = (tasks.len() + usize::from(executor.is_some())) as u64;
        let principal = self.totals_in_use.principal_of(offer.framework);
        self.check_room(principal, Total::Tasks, count)?;
        self.check_room(principal, Total::TaskBytes, bytes)?;

        let more = self.bytes_on_agent(offer.framework, count, bytes);
        let (mut own, mut all) = (more, more);
        for (framework, work) in &self.agents[offer.agent].work {
            let count = (work.tasks.len() + work.executors.len()) as u64;
            let bytes = self.bytes_on_agent(*framework, count, work.bytes);
            own += if self.totals_in_use.principal_of(*framework) == principal { bytes } else { 0 };
            all += bytes;
        }
        let most = self.config.limits.bytes_on_an_agent;
        for (whose, bytes, most) in [("One principal's", own, most / 2), ("The", all, most)] {
            ensure!(
                bytes <= most,
                "{whose} tasks and executors on one agent may come to {}, so that the agent can \
                 report them. Use another agent, or less in labels and executors' data",
                size(most)
            );
        }
        Ok(())
    }

    /// Each launch carries a copy of its framework's description, which the agent keeps.
    fn bytes_on_agent(&self, framework: FrameworkKey, count: u64, bytes: u64) -> u64 {
        bytes + count * (REPORT_BYTES_PER_TASK + self.frameworks[framework].info_bytes)
    }

    /// Enters a task or an executor in the totals.
    pub(crate) fn count_work(&mut self, framework: FrameworkKey, agent: AgentKey, bytes: u64) {
        self.work_on(agent, framework).bytes += bytes;
        self.totals_in_use.change(framework, |totals| {
            totals[Total::Tasks] += 1;
            totals[Total::TaskBytes] += bytes;
        });
    }

    /// Undoes [`Self::count_work`].
    pub(crate) fn discount_work(&mut self, framework: FrameworkKey, agent: AgentKey, bytes: u64) {
        self.work_on(agent, framework).bytes -= bytes;
        self.totals_in_use.change(framework, |totals| {
            totals[Total::Tasks] -= 1;
            totals[Total::TaskBytes] -= bytes;
        });
    }

    /// Adds an ended task to its framework's history. Only that framework's own make way for it.
    pub(crate) fn keep_completed(&mut self, key: FrameworkKey, mut task: Arc<Task>) {
        // A framework's tasks tend to be alike, and can then share one copy of their resources.
        let alike =
            self.frameworks[key].completed.newest().filter(|it| it.resources == task.resources);
        if let Some((alike, task)) = alike.zip(Arc::get_mut(&mut task)) {
            task.resources = alike.resources.clone();
        }
        let bytes = task.bytes_with_statuses();
        while !self.history_has_room(key, bytes) {
            let Some(oldest) = self.frameworks[key].completed.pop_oldest() else { return };
            let freed = oldest.bytes_with_statuses();
            self.totals_in_use.change(key, |totals| totals[Total::HistoryBytes] -= freed);
        }
        self.totals_in_use.change(key, |totals| totals[Total::HistoryBytes] += bytes);
        self.frameworks[key].completed.push(task);
    }

    fn history_has_room(&self, key: FrameworkKey, bytes: u64) -> bool {
        let in_use = &self.totals_in_use;
        self.frameworks[key].completed.len() < self.config.limits.completed_tasks_per_framework
            && in_use.of_framework(key)[Total::HistoryBytes] + bytes <= MAX_HISTORY_BYTES
            && self.check_room(in_use.principal_of(key), Total::HistoryBytes, bytes).is_ok()
    }
}
