//! Health checks and checks.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use proffer_mesos::v1::TaskState::{TaskKilled, TaskRunning};
use proffer_mesos::v1::TaskStatus;
use proffer_mesos::v1::task_status::Reason;

use super::mock_master::*;
use crate::harness::*;

fn checked(field: &str, check: Value) -> Value {
    let quick = json!({"delay_seconds": 0, "interval_seconds": 0.1});
    with(shell("t", "echo $$; exec sleep 600"), json!({field: with(quick, check)}))
}

fn next(mock: &mut Mock) -> TaskStatus {
    mock.reach("t", TaskRunning)
}

#[test]
fn failures_count_only_after_the_first_success_and_kill_at_the_number_given() {
    let mut mock = Mock::start(&[]);
    let command = json!({"value": "echo >>tries; test -e $FILE", "environment": {"variables": [{"name": "FILE", "value": "ok"}]}});
    let check = json!({"type": "COMMAND", "command": command, "grace_period_seconds": 600, "consecutive_failures": 4});
    mock.launch(checked("health_check", check));
    assert_eq!(next(&mut mock).healthy, None);
    wait_until("more failures than would kill", || mock.read("t", "tries").len() > 5);
    std::fs::write(mock.sandbox("t").join("ok"), "").unwrap();
    let first = next(&mut mock);
    assert_eq!((first.healthy, first.reason()), (Some(true), Reason::TaskHealthCheckStatusUpdated));

    std::fs::remove_file(mock.sandbox("t").join("ok")).unwrap();
    for _ in 0..4 {
        let failure = next(&mut mock);
        assert_eq!(failure.healthy, Some(false));
        assert_eq!(failure.message(), "Health check failed: its command exited with status 1");
    }
    let last = mock.peek("t").status;
    assert_eq!((last.state(), last.healthy), (TaskKilled, Some(false)));
}

#[test]
fn a_health_check_goes_on_across_the_agents_restart_and_one_that_hangs_is_ended() {
    let mut mock = Mock::start(&[]);
    let command = json!({"value": "test ! -e hang || { echo $$ >check; exec sleep 600; }"});
    let check = json!({"type": "COMMAND", "command": command, "timeout_seconds": 2, "consecutive_failures": 1});
    mock.launch(checked("health_check", check));
    assert_eq!([next(&mut mock).healthy, next(&mut mock).healthy], [None, Some(true)]);
    mock.restart();
    std::fs::write(mock.sandbox("t").join("hang"), "").unwrap();
    assert_eq!(next(&mut mock).message(), "Health check failed: it timed out after 2secs");
    assert_eq!(mock.end("t").state(), TaskKilled);
    assert!(!is_alive(&mock.read("t", "check")));
}

#[test]
fn http_and_tcp_are_probed_on_loopback_and_a_check_reports_only_changes() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (answer, answers)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    let server = std::thread::spawn(move || {
        for status in answers {
            let mut request = [0; 1024];
            let (mut caller, _) = listener.accept().unwrap();
            assert!(caller.read(&mut request).unwrap() > 0 && request.starts_with(b"GET /ready "));
            write!(caller, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
        }
    });
    let (mut mock, http) =
        (Mock::start(&[]), json!({"type": "HTTP", "http": {"port": port, "path": "/ready"}}));
    let code = |status: TaskStatus| status.check_status.unwrap().http.unwrap().status_code;
    mock.launch(checked("check", http.clone()));
    [503, 503, 200].into_iter().for_each(|status| answer.send(status).unwrap());
    assert_eq!([(); 3].map(|()| code(next(&mut mock))), [None, Some(503), Some(200)]);
    mock.kill("t");
    assert_eq!(code(mock.end("t")), Some(200));
    drop(answer);
    server.join().unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tcp = json!({"type": "TCP", "tcp": {"port": listener.local_addr().unwrap().port()}});
    mock.launch(checked("health_check", tcp));
    assert_eq!([next(&mut mock).healthy, next(&mut mock).healthy], [None, Some(true)]);
    drop(listener);
    assert_eq!(mock.end("t").healthy, Some(false));

    mock.launch(checked("health_check", with(http, json!({"grace_period_seconds": 0}))));
    next(&mut mock);
    assert!(next(&mut mock).message().contains("Connection refused"));
}
