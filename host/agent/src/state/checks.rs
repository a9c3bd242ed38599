//! Turns what supervisors find with health checks and checks into updates.

use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, TaskState, check_info, check_status_info};

use super::updates::executor_status;
use super::{Checked, Health, State, Task, TaskKey};

/// While this many updates await a scheduler, a finding replaces the last one of its kind.
const MAX_PENDING_FINDINGS: usize = 10;

impl State {
    /// May be told the same finding more than once.
    pub fn handle_health(&mut self, process: &str, health: &Health) {
        let is_new = |task: &Task| task.health_findings < health.number;
        let Some(key) = self.checked_task(process, is_new) else { return };
        self.task_mut(&key).into_iter().for_each(|task| task.health_findings = health.number);
        let status = v1::TaskStatus {
            healthy: Some(health.problem.is_none()),
            message: health.problem.as_ref().map(|it| format!("Health check failed: {it}")),
            ..executor_status(TaskState::TaskRunning)
        };
        self.report_finding(&key, Reason::TaskHealthCheckStatusUpdated, status);
    }

    /// Likewise.
    pub fn handle_checked(&mut self, process: &str, checked: Checked) {
        let Some(key) = self.checked_task(process, |_| true) else { return };
        let task = &self.records.tasks[&key];
        let check_status =
            task.info.check.as_ref().map(|check| check_status(check, checked.result));
        if check_status != task.check_status() {
            let status = v1::TaskStatus { check_status, ..executor_status(TaskState::TaskRunning) };
            self.report_finding(&key, Reason::TaskCheckStatusUpdated, status);
        }
    }

    fn checked_task(&self, process: &str, wanted: impl Fn(&Task) -> bool) -> Option<TaskKey> {
        let is_running =
            |task: &Task| task.state() == TaskState::TaskRunning && task.kill.is_none();
        self.tasks_where(|task| task.process == process && is_running(task) && wanted(task)).pop()
    }

    fn report_finding(&mut self, key: &TaskKey, reason: Reason, mut status: v1::TaskStatus) {
        let Some(task) = self.task_mut(key) else { return };
        if task.pending.len() >= MAX_PENDING_FINDINGS
            && let Some(at @ 1..) = task.pending.iter().rposition(|it| it.reason() == reason)
        {
            task.pending.remove(at);
        }
        status.set_reason(reason);
        status.healthy = status.healthy.or(task.statuses.last().and_then(|last| last.healthy));
        self.report(key, status);
    }
}

impl Task {
    /// As in Mesos, every status of a task that has a check gives the latest result, or none yet.
    pub(super) fn check_status(&self) -> Option<v1::CheckStatusInfo> {
        let empty = self.info.check.as_ref().map(|check| check_status(check, None))?;
        Some(self.statuses.last().and_then(|last| last.check_status).unwrap_or(empty))
    }
}

fn check_status(check: &v1::CheckInfo, result: Option<i32>) -> v1::CheckStatusInfo {
    use check_status_info::{Command, Http, Tcp};
    let mut status = v1::CheckStatusInfo { r#type: check.r#type, ..Default::default() };
    match check.r#type() {
        check_info::Type::Command => status.command = Some(Command { exit_code: result }),
        check_info::Type::Http => {
            status.http = Some(Http { status_code: result.map(i32::cast_unsigned) });
        }
        _ => status.tcp = Some(Tcp { succeeded: result.map(|made| made == 1) }),
    }
    status
}
