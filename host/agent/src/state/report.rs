//! Keeps what a joining agent reports within one frame of the link.

use proffer_mesos::link;
use proffer_mesos::v1::{self, TaskStatus};
use prost::Message;

/// The latest statuses that a master would keep. Of those that repeat a state, it keeps the last.
pub(super) fn reported_statuses(statuses: &[TaskStatus]) -> Vec<TaskStatus> {
    let mut kept: Vec<_> = statuses.iter().rev().map(TaskStatus::abridged).collect();
    kept.dedup_by_key(|status| status.state);
    let mut bytes = 0;
    kept.retain(|status| {
        bytes += status.encoded_len();
        bytes <= TaskStatus::MAX_HISTORY_BYTES
    });
    kept.reverse();
    kept
}

/// Leaves out what is only ever shown, largest first, until the report is within `limit` bytes.
///
/// A master admits no more than fits, but an earlier release did, and a framework's description
/// can grow after its tasks have started. Without this, such an agent could never join again.
pub(super) fn shrink_to_fit(report: &mut link::Register, limit: usize) {
    let mut largest = limit / 4;
    while report.encoded_len() > limit && largest > 0 {
        for task in report.tasks.iter_mut().filter(|it| it.encoded_len() > largest) {
            (task.labels, task.discovery, task.container, task.command_line) = Default::default();
            task.health_check = None;
            task.name.clone_from(&task.task_id.value);
            task.statuses.drain(..task.statuses.len().saturating_sub(1));
        }
        for executor in report.executors.iter_mut().filter(|it| it.encoded_len() > largest) {
            let v1::ExecutorInfo { executor_id, framework_id, r#type, resources, .. } =
                std::mem::take(executor);
            *executor = v1::ExecutorInfo {
                executor_id,
                framework_id,
                r#type,
                resources,
                ..Default::default()
            };
        }
        // A framework says all this again when it subscribes.
        for framework in report.frameworks.iter_mut().filter(|it| it.encoded_len() > largest) {
            (framework.labels, framework.webui_url, framework.hostname) = (None, None, None);
            framework.name.truncate(framework.name.floor_char_boundary(256));
            framework.offer_filters.clear();
            framework.roles.truncate(1);
        }
        largest /= 4;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(id: &str, label_bytes: usize) -> v1::Task {
        let label = v1::Label { key: "k".into(), value: Some("v".repeat(label_bytes)) };
        v1::Task {
            task_id: id.into(),
            labels: Some(v1::Labels { labels: vec![label] }),
            resources: vec![proffer_mesos::scalar("cpus", 1.0)],
            ..Default::default()
        }
    }

    #[test]
    fn a_report_that_is_too_large_keeps_every_task_and_the_labels_of_the_small_ones() {
        let large = (0..5).map(|at| task(&format!("large-{at}"), 14 << 20));
        let executor = v1::ExecutorInfo { data: Some(vec![0; 15 << 20]), ..Default::default() };
        let mut report = link::Register {
            tasks: large.chain([task("small", 100)]).collect(),
            executors: vec![executor; 5],
            ..Default::default()
        };
        shrink_to_fit(&mut report, link::MAX_FRAME);
        assert!(report.encoded_len() <= link::MAX_FRAME);
        assert_eq!((report.tasks.len(), report.executors.len()), (6, 5));
        assert!(report.tasks.iter().all(|task| task.resources.len() == 1));
        assert_eq!(report.tasks[5], task("small", 100));
    }

    #[test]
    fn statuses_are_reported_within_what_the_master_has_allowed_for() {
        let status = |at: i32| TaskStatus {
            state: at % 2,
            timestamp: Some(at.into()),
            message: Some("m".repeat(1 << 20)),
            ..Default::default()
        };
        let reported = reported_statuses(&Vec::from_iter((0..20).map(status)));
        assert_eq!(Vec::from_iter(reported.iter().map(TaskStatus::timestamp)), [17.0, 18.0, 19.0]);
    }
}
