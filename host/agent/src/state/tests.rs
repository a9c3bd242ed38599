use proffer_mesos::v1::TaskState::{TaskRunning, TaskStarting};

use super::*;

fn state_with(records: Records) -> State {
    let settings = Settings {
        ip: [127, 0, 0, 1].into(),
        subscription_timeout: Duration::from_secs(60),
        shutdown_grace: Duration::ZERO,
        first_retry: Duration::ZERO,
    };
    State::new(settings, records, Now { instant: Instant::now(), epoch_seconds: 0.0 })
}

/// Lets time pass between two ticks.
fn tick_after(state: &mut State, seconds: u64) {
    let instant = state.now.instant + Duration::from_secs(seconds);
    state.set_time(Now { instant, ..state.now });
    state.handle_tick();
}

#[test]
fn a_registration_has_only_the_last_of_the_statuses_that_repeat_a_state() {
    let status = |state: v1::TaskState, message: &str| v1::TaskStatus {
        state: state.into(),
        message: Some(message.into()),
        ..Default::default()
    };
    let [first, repeated, last] =
        [status(TaskStarting, "a"), status(TaskRunning, "b"), status(TaskRunning, "c")];
    let task = Task { statuses: vec![first.clone(), repeated, last.clone()], ..Task::default() };
    let mut records = Records::default();
    records.executors.insert(task.run.clone(), Executor::default());
    records.tasks.insert(Default::default(), task);
    assert_eq!(state_with(records).registration().tasks[0].statuses, [first, last]);
}

#[test]
fn the_agents_own_pause_is_not_held_against_an_executor_that_has_yet_to_subscribe() {
    let mut state = state_with(Records::default());
    let executor = Some(v1::ExecutorInfo { executor_id: "e".into(), ..Default::default() });
    state.launch_task(link::Launch {
        framework: v1::FrameworkInfo { id: Some("f".into()), ..Default::default() },
        task: v1::TaskInfo { task_id: "t".into(), executor, ..Default::default() },
        ..Default::default()
    });
    tick_after(&mut state, 100);
    (0..58).for_each(|_| tick_after(&mut state, 1));
    assert!(!state.is_stopping());
    tick_after(&mut state, 1);
    assert!(state.is_stopping());
}
