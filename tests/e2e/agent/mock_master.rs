//! A master that says only what its test tells it to, with one real agent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytes::BytesMut;
use proffer_mesos::link::{self, MasterCodec, to_master::Message};
use proffer_mesos::v1::{self, TaskState, TaskStatus};
use proffer_mesos::{Encoding, text};
use tempfile::TempDir;
use tokio_util::codec::{Decoder, Encoder};

use crate::harness::*;

pub struct Mock {
    pub agent: Daemon,
    pub framework: v1::FrameworkInfo,
    /// What the agent said when it last joined.
    pub registration: link::Register,
    listener: TcpListener,
    link: TcpStream,
    unread: BytesMut,
    passed_over: Vec<Message>,
}

impl Mock {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags)
    }

    pub fn start_in(work_dir: TempDir, flags: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let own = ["agent", "--master", &address, "--resources", "cpus:2;mem:1024;disk:100"];
        let agent = Daemon::start_in(work_dir, &[&own, flags].concat());
        let mut mock = Mock {
            agent,
            framework: parse(
                json!({"id": {"value": "F"}, "name": "f", "user": "", "checkpoint": true}),
            ),
            registration: link::Register::default(),
            link: accept(&listener),
            listener,
            unread: BytesMut::new(),
            passed_over: Vec::new(),
        };
        mock.admit();
        mock
    }

    /// Drops the link, and admits the agent when it comes back.
    pub fn reconnect(&mut self) {
        let _ = self.link.shutdown(std::net::Shutdown::Both);
        self.accept_next_link();
        self.admit();
    }

    /// Returns the link that the agent had before.
    pub fn accept_next_link(&mut self) -> TcpStream {
        self.unread.clear();
        self.passed_over.clear();
        std::mem::replace(&mut self.link, accept(&self.listener))
    }

    /// `kill -9`, and a new agent in the same work directory.
    pub fn restart(&mut self) {
        self.agent.restart();
        self.reconnect();
    }

    pub fn admit(&mut self) {
        self.registration = self.take(|message| match message {
            Message::Register(register) => Some(register.clone()),
            _ => None,
        });
        let agent_id = self.registration.agent_info.id.clone().unwrap_or("A".into());
        self.send(link::Registered { agent_id, ping_timeout_seconds: 600.0 });
        self.sync();
    }

    pub fn send(&mut self, message: impl Into<link::ToAgent>) {
        let mut frame = BytesMut::new();
        MasterCodec::default().encode(message.into(), &mut frame).unwrap();
        self.link.write_all(&frame).unwrap();
    }

    /// Returns once the agent has handled all that was sent.
    pub fn sync(&mut self) {
        self.send(link::Ping {});
        self.take(|message| matches!(message, Message::Pong(_)).then_some(()));
    }

    pub fn launch(&mut self, task: Value) {
        let (framework, task) = (self.framework.clone(), parse(task));
        self.send(link::Launch { framework, task, reuses_executor: None });
    }

    /// Launches a task, and gives its last status.
    #[track_caller]
    pub fn run(&mut self, task: Value) -> TaskStatus {
        self.launch(task.clone());
        self.end(task["task_id"]["value"].as_str().unwrap())
    }

    pub fn kill(&mut self, task: &str) {
        self.send(link::Kill { framework_id: "F".into(), task_id: task.into(), ..<_>::default() });
    }

    pub fn checkpoint(&mut self, generation: u64, volumes: &[Value]) {
        let mut total = text::parse_resources("cpus:2;mem:1024").unwrap();
        total.extend(volumes.iter().cloned().map(parse::<v1::Resource>));
        self.send(link::Checkpoint { total, generation: Some(generation) });
        self.sync();
    }

    /// The task's next update, which is not acknowledged.
    #[track_caller]
    pub fn peek(&mut self, task: &str) -> link::Update {
        self.take(|message| match message {
            Message::Update(update) if update.status.task_id.value == task => Some(update.clone()),
            _ => None,
        })
    }

    pub fn acknowledge(&mut self, status: &TaskStatus) {
        let (task_id, uuid) = (status.task_id.clone(), status.uuid().to_vec());
        self.send(link::Acknowledge { framework_id: "F".into(), task_id, uuid });
    }

    /// Acknowledges the task's updates up to one that is `wanted`, or its last.
    #[track_caller]
    fn until(&mut self, task: &str, wanted: Option<TaskState>) -> TaskStatus {
        loop {
            let status = self.peek(task).status;
            self.acknowledge(&status);
            if Some(status.state()) == wanted || status.state().is_terminal() {
                self.sync();
                return status;
            }
        }
    }

    #[track_caller]
    pub fn reach(&mut self, task: &str, state: TaskState) -> TaskStatus {
        let status = self.until(task, Some(state));
        assert_eq!(status.state(), state, "{status:?}");
        status
    }

    #[track_caller]
    pub fn end(&mut self, task: &str) -> TaskStatus {
        self.until(task, None)
    }

    #[track_caller]
    pub fn executor_exit(&mut self) -> i32 {
        self.take(|message| match message {
            Message::ExecutorExited(exited) => Some(exited.status),
            _ => None,
        })
    }

    /// The oldest message that `pick` takes. The others are kept for later.
    #[track_caller]
    pub fn take<T>(&mut self, pick: impl Fn(&Message) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(index) = self.passed_over.iter().position(|it| pick(it).is_some()) {
                return pick(&self.passed_over.remove(index)).unwrap();
            }
            if let Some(frame) = MasterCodec::default().decode(&mut self.unread).unwrap() {
                self.passed_over.extend(frame.message);
                continue;
            }
            let mut chunk = [0; 4096];
            let length = self.link.read(&mut chunk).unwrap_or(0);
            assert!(
                length > 0 && start.elapsed() < PATIENCE,
                "the agent has said only {:#?}",
                self.passed_over
            );
            self.unread.extend_from_slice(&chunk[..length]);
        }
    }

    pub fn sandbox(&self, executor: &str) -> PathBuf {
        self.agent
            .work_dir()
            .join(format!("slaves/A/frameworks/F/executors/{executor}/runs/latest"))
    }

    /// A file of a sandbox, once it ends with a whole line.
    #[track_caller]
    pub fn read(&self, executor: &str, file: &str) -> String {
        let path = self.sandbox(executor).join(file);
        wait_for(file, || std::fs::read_to_string(&path).ok().filter(|text| text.ends_with('\n')))
    }
}

fn accept(listener: &TcpListener) -> TcpStream {
    let (mut link, _) = wait_for("the agent to connect", || listener.accept().ok());
    link.set_read_timeout(Some(PATIENCE)).unwrap();
    link.set_nodelay(true).unwrap();
    let head = BufReader::new(&link).lines().map(Result::unwrap);
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    assert!(head.contains(&format!("upgrade: {}", link::PROTOCOL)), "{head:?}");
    let answer = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade";
    write!(link, "{answer}: {}\r\n\r\n", link::PROTOCOL).unwrap();
    link
}

pub fn parse<M: proffer_mesos::Message>(json: Value) -> M {
    Encoding::Json.decode(json.to_string().as_bytes()).unwrap()
}

pub fn shell(id: &str, command: &str) -> Value {
    task(&json!({"agent_id": {"value": "A"}}), id, command)
}

/// `task` with more fields.
pub fn with(mut task: Value, fields: Value) -> Value {
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

/// A task of the custom executor `executor`, which runs `command`.
pub fn custom(id: &str, executor: &str, command: &str) -> Value {
    let executor = json!({"executor_id": {"value": executor}, "command": {"value": command}});
    with(shell(id, ""), json!({"command": null, "executor": executor, "data": "aGk="}))
}

pub fn pymesos(id: &str, executor: &str) -> Value {
    let python = python_client("pymesos_executor.py");
    let script = python.get_args().next().unwrap();
    custom(id, executor, &format!("exec {:?} {script:?}", python.get_program()))
}

pub fn volume(id: &str, path: &str) -> Value {
    let disk = json!({"persistence": {"id": id}, "volume": {"container_path": path, "mode": "RW"}});
    let reservations = json!([{"type": "DYNAMIC", "role": "a/b"}]);
    with(scalar("disk", 10.0), json!({"disk": disk, "reservations": reservations}))
}

/// The one label of a command's last status, as `key=value`.
pub fn label(status: &TaskStatus) -> String {
    let label = &status.labels.as_ref().unwrap_or_else(|| panic!("{status:?}")).labels[0];
    format!("{}={}", label.key, label.value())
}

/// Whether a process exists, other than as a zombie.
pub fn is_alive(pid: &str) -> bool {
    Path::new(&format!("/proc/{}/cwd", pid.trim())).read_link().is_ok()
}
