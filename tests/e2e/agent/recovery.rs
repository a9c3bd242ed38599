//! What survives the death of an agent, a supervisor or a link.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proffer_mesos::link::{self, to_master::Message};
use proffer_mesos::v1::TaskState::*;
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

const WAITER: &str = "echo $$ >>pid; until [ -e go ]; do sleep 0.05; done; exit 5";

/// Starts a task that waits to be released, and gives its pid.
fn waiter(mock: &mut Mock, id: &str, checkpoint: bool) -> String {
    mock.framework.checkpoint = Some(checkpoint);
    mock.launch(shell(id, WAITER));
    mock.reach(id, TaskRunning);
    mock.read(id, "pid")
}

fn release(mock: &Mock, id: &str) {
    std::fs::write(mock.sandbox(id).join("go"), "").unwrap();
}

#[test]
fn after_kill_9_tasks_exit_statuses_and_updates_are_recovered() {
    let mut mock = Mock::start(&[]);
    let [survivor, ends_meanwhile] =
        ["survivor", "meanwhile"].map(|id| waiter(&mut mock, id, true));
    mock.launch(shell("unacknowledged", "true"));
    let unacknowledged = mock.peek("unacknowledged").status;
    let fleeting = waiter(&mut mock, "fleeting", false);

    mock.agent.stop(Signal::SIGKILL);
    release(&mock, "meanwhile");
    wait_until("two tasks to end", || !is_alive(&ends_meanwhile) && !is_alive(&fleeting));
    mock.restart();

    assert_eq!(mock.registration.agent_info.id, Some("A".into()));
    assert_eq!(mock.registration.tasks.len(), 4);
    assert_eq!(mock.peek("unacknowledged").status, unacknowledged);
    assert_eq!(label(&mock.reach("meanwhile", TaskFailed)), "exit_code=5");
    assert_eq!(mock.reach("fleeting", TaskLost).reason(), Reason::AgentRestarted);
    mock.launch(shell("survivor", WAITER));
    mock.sync();
    release(&mock, "survivor");
    assert_eq!(label(&mock.reach("survivor", TaskFailed)), "exit_code=5");
    assert_eq!(mock.read("survivor", "pid"), survivor);
}

#[test]
fn a_killed_supervisor_leaves_no_orphan() {
    let mut mock = Mock::start(&[]);
    mock.launch(shell("t", "setsid sleep 600 & echo $! >child; echo $PPID >supervisor; wait"));
    let supervisor = mock.read("t", "supervisor").trim().parse().unwrap();
    kill(Pid::from_raw(supervisor), Signal::SIGKILL).unwrap();
    mock.reach("t", TaskLost);
    assert!(!is_alive(&mock.read("t", "child")));
}

#[test]
fn tasks_end_when_their_agent_stays_away() {
    let mut mock = Mock::start(&["--recovery-timeout", "100ms"]);
    let pid = waiter(&mut mock, "t", true);
    mock.agent.stop(Signal::SIGKILL);
    wait_until("the task to end", || !is_alive(&pid));
    mock.restart();
    assert!(mock.reach("t", TaskLost).message().contains("recovery timeout"));
}

#[test]
fn sigterm_spares_checkpointed_tasks_and_sigusr1_spares_none() {
    let mut mock = Mock::start(&[]);
    let (kept, fleeting) = (waiter(&mut mock, "kept", true), waiter(&mut mock, "fleeting", false));
    mock.agent.stop(Signal::SIGTERM).success();
    assert!(is_alive(&kept) && !is_alive(&fleeting));

    mock.restart();
    mock.reach("fleeting", TaskLost);
    mock.agent.stop(Signal::SIGUSR1).success();
    mock.take(|message| matches!(message, Message::Unregister(_)).then_some(()));
    assert!(!is_alive(&kept));
    mock.restart();
    assert_eq!((&mock.registration.agent_info.id, mock.registration.tasks.len()), (&None, 0));
}

#[test]
fn a_lost_link_ends_no_task_but_a_lost_id_ends_all() {
    let mut mock = Mock::start(&[]);
    let pid = waiter(&mut mock, "t", false);
    mock.send(link::Registered { agent_id: "A".into(), ping_timeout_seconds: 0.1 });
    mock.agent.process.wait_for_output("fallen silent");
    mock.reconnect();
    assert_eq!(mock.registration.tasks[0].state(), TaskRunning);
    assert!(is_alive(&pid));

    mock.send(link::Refused { message: "gone".into(), start_afresh: true });
    wait_until("the task to end", || !is_alive(&pid));
    mock.reconnect();
    assert_eq!((&mock.registration.agent_info.id, mock.registration.tasks.len()), (&None, 0));
}

#[test]
fn a_silent_link_is_closed_only_once_the_next_is_registered() {
    use std::io::{ErrorKind, Read};
    let mut mock = Mock::start(&[]);
    mock.send(link::Registered { agent_id: "A".into(), ping_timeout_seconds: 0.1 });
    let mut silent = mock.accept_next_link();
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    mock.admit();
    wait_until("the link to close", || silent.read(&mut [0]).is_ok_and(|length| length == 0));
}

#[test]
fn a_launch_under_the_id_of_an_ended_but_unacknowledged_task_is_answered() {
    let mut mock = Mock::start(&[]);
    waiter(&mut mock, "t", false);
    release(&mock, "t");
    assert_eq!(mock.peek("t").status.state(), TaskFailed);
    mock.launch(shell("t", "true"));
    let refusal = mock.take(|message| match message {
        Message::Update(update) if update.status.uuid.is_none() => Some(update.status.clone()),
        _ => None,
    });
    assert_eq!(refusal.state(), TaskLost);
    assert!(refusal.message().contains("still holds an earlier task t"), "{refusal:?}");
}
