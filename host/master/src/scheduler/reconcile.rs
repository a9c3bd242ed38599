//! Telling a framework what the master knows of its tasks and operations.

use std::collections::BTreeSet;
use std::time::Duration;

use proffer_allocator::FrameworkKey;
use proffer_mesos::scheduler::{call, event};
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, OperationState, TaskState};

use crate::durable::Standing;
use crate::tasks::MasterStatus;
use crate::{Master, Time};

/// How long a new master allows for an agent that its predecessor admitted, but never stored.
const UNSTORED_AGENTS_RETURN: Duration = Duration::from_secs(30);

impl Master {
    /// With no tasks named, answers for all that are on the books.
    pub(super) fn reconcile(
        &mut self,
        key: FrameworkKey,
        asked: Vec<call::reconcile::Task>,
        now: Time,
    ) {
        if asked.is_empty() {
            let framework = &self.frameworks[key];
            for status in framework.tasks.values().map(|task| task.reconciled(now)) {
                self.outbox.tell_scheduler(framework.connection(), event::Update { status });
            }
        }
        for call::reconcile::Task { task_id, agent_id } in asked {
            if let Some(task) = self.frameworks[key].tasks.get(&task_id) {
                self.send_status(key, task.reconciled(now));
            } else if let Some(verdict) = self.judge_unknown_task(key, agent_id.as_ref(), now) {
                self.send_verdict(key, &task_id, agent_id.as_ref(), verdict, now);
            }
        }
    }

    /// `None` while an agent that may have the task has yet to return.
    fn judge_unknown_task(
        &self,
        framework: FrameworkKey,
        agent: Option<&v1::AgentId>,
        now: Time,
    ) -> Option<MasterStatus<'static>> {
        let verdict =
            |state, message| Some(MasterStatus::new(state, Reason::Reconciliation, message));
        let unknown = verdict(TaskState::TaskUnknown, "Reconciliation: Task is unknown");
        let is_early = now < self.after_running_for(UNSTORED_AGENTS_RETURN);
        let Some(agent) = agent else {
            let has_past = self.is_another_masters(&self.frameworks[framework].id.value);
            let may_turn_up = !self.awaited.is_empty() || (is_early && has_past);
            return unknown.filter(|_| !may_turn_up);
        };
        if self.agents.key(agent).is_some() {
            return verdict(TaskState::TaskGone, "Reconciliation: Task is unknown to the agent");
        }
        match self.recall(agent).map(|known| known.standing) {
            None if is_early && self.is_another_masters(&agent.value) => None,
            None => unknown,
            Some(Standing::Registered) => None,
            Some(Standing::Gone { .. }) => {
                verdict(TaskState::TaskGoneByOperator, "Reconciliation: Task is gone")
            }
            Some(Standing::Unreachable { since }) => {
                let message = "Reconciliation: Task is unreachable";
                Some(MasterStatus::unreachable(Reason::Reconciliation, message, since))
            }
        }
    }

    /// A master's ids are its own, a dash and a number.
    fn is_another_masters(&self, id: &str) -> bool {
        id.rsplit_once('-').is_some_and(|(master, _)| *master != *self.id)
    }

    /// With no operations named, answers for all that are not acknowledged. No answer has a uuid.
    pub(super) fn reconcile_operations(
        &mut self,
        key: FrameworkKey,
        call: call::ReconcileOperations,
    ) {
        let framework = &self.frameworks[key].id;
        let mut answers = Vec::new();
        if call.operations.is_empty() {
            answers.extend(self.operations.all(framework).cloned());
        }
        let mut answered = BTreeSet::new();
        for asked in call.operations {
            match self.operations.find(framework, &asked.operation_id) {
                // A status may be large, so naming it many times does not multiply it.
                Some(status) => {
                    answers.extend(answered.insert(asked.operation_id).then(|| status.clone()))
                }
                None => answers.push(self.judge_unknown_operation(asked)),
            }
        }
        for status in answers {
            self.send_operation_status(key, v1::OperationStatus { uuid: None, ..status });
        }
    }

    fn judge_unknown_operation(
        &self,
        asked: call::reconcile_operations::Operation,
    ) -> v1::OperationStatus {
        use OperationState::*;
        let known = asked.agent_id.as_ref().and_then(|agent| self.recall(agent));
        let (state, why) = match known.map(|known| known.standing) {
            None => (OperationUnknown, "Operation is unknown"),
            Some(Standing::Registered) => {
                (OperationRecovering, "Agent is recovered but has not re-registered")
            }
            Some(Standing::Unreachable { .. }) => (OperationUnreachable, "Agent is unreachable"),
            Some(Standing::Gone { .. }) => {
                (OperationGoneByOperator, "Agent marked gone by operator")
            }
        };
        v1::OperationStatus {
            operation_id: Some(asked.operation_id),
            state: state.into(),
            message: Some(format!("Reconciliation: {why}")),
            agent_id: asked.agent_id,
            resource_provider_id: asked.resource_provider_id,
            ..Default::default()
        }
    }
}
