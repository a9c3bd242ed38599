//! Supervisors that are killed or stopped.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proffer_mesos::v1::TaskState::*;
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

/// Starts a daemon that keeps neither its parent, its session nor its environment.
const DAEMON: &str = "(setsid env -i sh -c 'echo $$ >daemon; exec sleep 600' &); \
                      echo $PPID >supervisor; sleep 600";

/// Launches [`DAEMON`], and gives the daemon's pid.
fn launch(mock: &mut Mock, task: &str) -> String {
    mock.launch(shell(task, DAEMON));
    mock.reach(task, TaskRunning);
    mock.read(task, "daemon")
}

fn signal_supervisor(mock: &Mock, task: &str, signal: Signal) {
    kill(Pid::from_raw(mock.read(task, "supervisor").trim().parse().unwrap()), signal).unwrap();
}

#[test]
fn a_daemon_ends_with_its_killed_supervisor_and_no_other_does() {
    let mut mock = Mock::start(&[]);
    let [first, second, spared] = ["first", "second", "spared"].map(|id| launch(&mut mock, id));
    signal_supervisor(&mock, "first", Signal::SIGKILL);
    mock.reach("first", TaskLost);
    assert!(!is_alive(&first) && is_alive(&second));

    mock.agent.stop(Signal::SIGKILL);
    signal_supervisor(&mock, "second", Signal::SIGKILL);
    mock.restart();
    mock.reach("second", TaskLost);
    assert!(!is_alive(&second) && is_alive(&spared));
}

#[test]
fn a_stopped_supervisor_still_enforces_the_time_limit() {
    let mut mock = Mock::start(&[]);
    let limit = json!({"max_completion_time": {"nanoseconds": 1_000_000_000}});
    let status = mock.run(with(shell("t", "kill -STOP $PPID; sleep 600"), limit));
    assert_eq!((status.state(), status.reason()), (TaskFailed, Reason::MaxCompletionTimeReached));
}

#[test]
fn a_stopped_supervisor_still_kills_even_for_a_later_agent() {
    let mut mock = Mock::start(&[]);
    let daemons = ["before", "after"].map(|id| launch(&mut mock, id));
    signal_supervisor(&mock, "before", Signal::SIGSTOP);
    mock.kill("before");
    mock.reach("before", TaskKilled);

    mock.agent.stop(Signal::SIGKILL);
    signal_supervisor(&mock, "after", Signal::SIGSTOP);
    mock.restart();
    mock.kill("after");
    mock.reach("after", TaskKilled);
    assert!(!daemons.iter().any(|daemon| is_alive(daemon)));
}

#[test]
fn a_task_that_keeps_its_supervisor_stopped_still_ends() {
    let mut mock = Mock::start(&[]);
    mock.launch(shell("t", "kill -STOP $PPID; echo $$ >pid; while kill -STOP $PPID; do :; done"));
    let pid = mock.read("t", "pid");
    mock.kill("t");
    // The supervisor may get a moment in which to do it itself.
    assert!(matches!(mock.end("t").state(), TaskKilled | TaskLost));
    assert!(!is_alive(&pid));
}
