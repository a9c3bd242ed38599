use proffer_mesos::v1::TaskState::{TaskRunning, TaskStarting};

use super::*;

fn state_with(records: Records) -> State {
    let settings = Settings {
        ip: [127, 0, 0, 1].into(),
        subscription_timeout: Duration::from_secs(60),
        shutdown_grace: Duration::ZERO,
        first_retry: Duration::ZERO,
        new_uuid: Box::new(uuid::Uuid::new_v4),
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

#[test]
fn changed_resources_are_refused_with_the_old_ones_as_they_can_be_typed() {
    let typed = "cpus:8;mem(web):0.5;ports:[1-2, 4-9];cards:{a, b}";
    let [old, new] = [typed, "cpus:9"].map(|it| proffer_mesos::text::parse_resources(it).unwrap());
    let info =
        |resources: &[_]| v1::AgentInfo { resources: resources.into(), ..Default::default() };
    let mut records = Records::default();
    records.adopt(info(&old), &old).unwrap();
    let dynamic = Some(v1::resource::reservation_info::Type::Dynamic.into());
    records.identity.total[1].reservations[0].r#type = dynamic;
    let refusal = records.adopt(info(&new), &new).unwrap_err().to_string();
    assert!(refusal.contains(&format!("--resources was '{typed}'")), "{refusal}");
}
