//! An agent that speaks the link, runs nothing, and reports what its test tells it to.

use futures_util::{SinkExt, StreamExt};
use proffer_mesos::link::{self, ToMaster, to_agent};
use proffer_mesos::{text, v1};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::codec::Framed;

use super::{Daemon, block_on, http};

/// Answers pings by itself. Dropping it breaks the link.
pub struct FakeAgent {
    pub id: v1::AgentId,
    outgoing: UnboundedSender<ToMaster>,
    incoming: UnboundedReceiver<to_agent::Message>,
}

impl FakeAgent {
    /// Registers with resources such as `cpus:2;mem:1024`.
    #[track_caller]
    pub fn start(master: &Daemon, resources: &str) -> Self {
        Self::register(master, Self::registration(resources))
    }

    /// The first frame of a new agent, for a test to change.
    pub fn registration(resources: &str) -> link::Register {
        let total = text::parse_resources(resources).unwrap();
        let agent_info = v1::AgentInfo {
            hostname: "localhost".into(),
            port: Some(0),
            resources: total.clone(),
            ..Default::default()
        };
        let version = proffer_mesos::MESOS_VERSION.into();
        link::Register { agent_info, ip: "127.0.0.1".into(), version, total, ..Default::default() }
    }

    #[track_caller]
    pub fn register(master: &Daemon, registration: link::Register) -> Self {
        let mut agent = Self::connect(master);
        agent.send(registration);
        match agent.receive() {
            Some(to_agent::Message::Registered(registered)) => agent.id = registered.agent_id,
            other => panic!("the agent was not registered: {other:?}"),
        }
        agent
    }

    /// Opens a link, and sends nothing.
    #[track_caller]
    pub fn connect(master: &Daemon) -> Self {
        let request = master.request("GET", link::PATH).header("Connection", "upgrade");
        let response = request.header("Upgrade", link::PROTOCOL).open();
        assert_eq!(response.status(), 101);
        let connection = block_on(response.upgrade()).unwrap();
        let mut frames = Framed::new(connection, link::AgentCodec::default());
        let (outgoing, mut to_send) = unbounded_channel();
        let (received, incoming) = unbounded_channel();
        http::spawn(async move {
            loop {
                let next = tokio::select! {
                    next = to_send.recv() => next,
                    frame = frames.next() => match frame.and_then(|frame| frame.ok()?.message) {
                        Some(to_agent::Message::Ping(_)) => Some(link::Pong {}.into()),
                        Some(message) if received.send(message.clone()).is_ok() => continue,
                        _ => None,
                    },
                };
                let Some(frame) = next else { return };
                if frames.send(frame).await.is_err() {
                    return;
                }
            }
        });
        FakeAgent { id: v1::AgentId::default(), outgoing, incoming }
    }

    #[track_caller]
    pub fn send(&self, message: impl Into<ToMaster>) {
        self.outgoing.send(message.into()).expect("the link is closed");
    }

    /// The master's next message, or `None` once it has closed the link.
    #[track_caller]
    pub fn receive(&mut self) -> Option<to_agent::Message> {
        block_on(self.incoming.recv())
    }

    /// Passes over messages up to the next launch.
    #[track_caller]
    pub fn launched(&mut self) -> link::Launch {
        loop {
            if let to_agent::Message::Launch(launch) = self.receive().expect("the link is closed") {
                return launch;
            }
        }
    }

    /// Sends an update for a launched task, as its executor would.
    #[track_caller]
    pub fn report(&self, launch: &link::Launch, state: v1::TaskState) {
        let task = &launch.task;
        let own_executor = || task.task_id.value.as_str().into();
        let executor = task.executor.as_ref().map_or_else(own_executor, |e| e.executor_id.clone());
        let status = v1::TaskStatus {
            task_id: task.task_id.clone(),
            state: state.into(),
            source: Some(v1::task_status::Source::Executor.into()),
            agent_id: Some(self.id.clone()),
            executor_id: Some(executor),
            timestamp: Some(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()),
            uuid: Some(uuid::Uuid::new_v4().as_bytes().to_vec()),
            ..Default::default()
        };
        let framework_id = launch.framework.id.clone().unwrap();
        self.send(link::Update { framework_id, status, latest_state: state.into() });
    }
}
