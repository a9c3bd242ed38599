//! The connection to the leading master, made again whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper_util::client::legacy::connect::HttpInfo;
use proffer_access::{LocalSocket, LocalUser};
use proffer_client::{Client, Method, StatusCode, running_timeout};
use proffer_mesos::link::{self, AgentCodec, to_agent::Message};
use reqwest::{Upgraded, Url, header};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::engine::Agent;
use crate::state::State;
use crate::{Error, sandbox_reads};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How long a master has to accept the link, and then to answer the registration.
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// Why there is no link.
enum Broken {
    /// Another try may succeed.
    ForNow(String),
    ForGood(Error),
}

/// Returns once the agent has left the cluster, or the master will never have it.
pub async fn maintain(agent: &Arc<Agent>, client: &Client) -> Result<(), Error> {
    let mut link = Link {
        agent,
        client,
        pause: FIRST_PAUSE,
        has_joined: false,
        told: None,
        abandoned: None,
        masters_user: None,
    };
    loop {
        match link.run().await {
            _ if agent.read(State::has_left) => return Ok(()),
            Broken::ForGood(error) => return Err(error),
            Broken::ForNow(cause) if link.told.as_ref() == Some(&cause) => {}
            Broken::ForNow(cause) => {
                tracing::warn!(cause, "no link to a master; trying on");
                link.told = Some(cause);
            }
        }
        // Spread out, so that a whole cluster does not return to a new master at one instant.
        let fraction = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
        sleep(link.pause.mul_f64(0.5 + fraction)).await;
        link.pause = (link.pause * 2).min(LONGEST_PAUSE);
    }
}

struct Link<'a> {
    agent: &'a Arc<Agent>,
    client: &'a Client,
    pause: Duration,
    has_joined: bool,
    /// The last problem logged, so that an absent master takes one line.
    told: Option<String>,
    /// Who runs the first master that it found on loopback.
    masters_user: Option<LocalUser>,
    /// The last link, kept open until the next is registered. A master that saw it close would
    /// take the agent for dead, and give up the tasks of frameworks that do not checkpoint.
    abandoned: Option<Upgraded>,
}

impl Link<'_> {
    async fn run(&mut self) -> Broken {
        let (mut socket, url) = match running_timeout(ANSWER_TIME, self.connect()).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(broken)) => return broken,
            Err(_) => return Broken::ForNow("the master does not answer".into()),
        };
        if self.agent.read(State::has_left) {
            return Broken::ForNow("the agent has left".into());
        }
        let (reader, writer) = tokio::io::split(&mut socket);
        let (queue, client) = (self.agent.open_link(), self.client);
        let broken = tokio::select! {
            broken = self.receive(reader, &url) => broken,
            cause = send(writer, queue) => Broken::ForNow(cause),
            () = client.leader_changed(&url) => Broken::ForNow("another master leads".into()),
        };
        self.abandoned = Some(socket);
        broken
    }

    async fn connect(&mut self) -> Result<(Upgraded, Url), Broken> {
        let response = self.client.send(Method::GET, link::PATH, |request| {
            request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, link::PROTOCOL)
        });
        let response = response.await.map_err(|error| self.judge(error))?;
        let url = response.url().clone();
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            proffer_client::successful(response).await.map_err(|error| self.judge(error))?;
            return Err(Broken::ForNow(format!("{url} is not a Proffer master's")));
        }
        self.check_masters_user(&response).map_err(Broken::ForNow)?;
        let socket = response.upgrade().await.map_err(|error| Broken::ForNow(error.to_string()))?;
        Ok((socket, url))
    }

    /// While a master is down, any local user can listen on its port. Only TLS would tell.
    fn check_masters_user(&mut self, response: &reqwest::Response) -> Result<(), String> {
        let Some(ends) = response.extensions().get::<HttpInfo>() else { return Ok(()) };
        let (master, own) = (ends.remote_addr(), ends.local_addr());
        let is_exposed =
            master.ip().to_canonical().is_loopback() && response.url().scheme() == "http";
        if !is_exposed || self.agent.host.config.listen.allow_unauthenticated {
            return Ok(());
        }
        let found = LocalSocket::find(master, own).map(|socket| socket.owner);
        match self.masters_user {
            None => self.masters_user = found,
            Some(first) if found.is_some_and(|it| it == first || it.controls_this_process()) => {}
            Some(first) => {
                return Err(format!(
                    "what listens at {master} is not run by {first}, as the master was: \
                     stop it, or restart this agent if it is the right master"
                ));
            }
        }
        Ok(())
    }

    /// A wrong flag should stop a new agent. One with tasks to look after outlasts a wrong master.
    fn judge(&self, error: proffer_client::Error) -> Broken {
        if error.is_transient() || self.has_joined {
            return Broken::ForNow(error.to_string());
        }
        Broken::ForGood(error.into())
    }

    async fn receive(&mut self, reader: impl AsyncRead + Unpin, url: &Url) -> Broken {
        let mut frames = FramedRead::new(reader, AgentCodec::default());
        let mut silence = ANSWER_TIME;
        loop {
            let frame = match running_timeout(silence, frames.next()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(Some(Err(error))) => return Broken::ForNow(error.to_string()),
                Ok(None) => return Broken::ForNow("the master closed the link".into()),
                Err(_) => return Broken::ForNow("the master has fallen silent".into()),
            };
            match frame.message.filter(|_| !self.agent.read(State::has_left)) {
                Some(Message::Registered(link::Registered { agent_id, ping_timeout_seconds })) => {
                    if let Err(error) = proffer_mesos::validate_id(&agent_id.value) {
                        return Broken::ForNow(format!("the master gave a bad id: {error}"));
                    }
                    let limit = Duration::try_from_secs_f64(ping_timeout_seconds).ok();
                    silence = limit.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
                    (self.pause, self.has_joined, self.told) = (FIRST_PAUSE, true, None);
                    self.abandoned = None;
                    self.agent.apply(|state| state.handle_registered(agent_id.clone()));
                    let master = url.origin().ascii_serialization();
                    tracing::info!("registered with {master} as {agent_id}");
                }
                Some(Message::Refused(link::Refused { message, start_afresh: true })) => {
                    self.agent.apply(State::start_afresh);
                    return Broken::ForNow(format!("{message}; ending all tasks to join anew"));
                }
                Some(Message::Refused(link::Refused { message, .. })) if self.has_joined => {
                    return Broken::ForNow(message);
                }
                Some(Message::Refused(no)) => return Broken::ForGood(Error::Refused(no.message)),
                Some(Message::ReadSandbox(read)) => sandbox_reads::start(self.agent.clone(), read),
                Some(message) => self.agent.apply(|state| state.handle_message(message)),
                None => {}
            }
        }
    }
}

/// Returns why it can send no more.
async fn send(
    writer: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<link::ToMaster>,
) -> String {
    let mut frames = FramedWrite::new(writer, AgentCodec::default());
    while let Some(message) = queue.recv().await {
        if let Err(error) = frames.send(message).await {
            return error.to_string();
        }
    }
    "the master does not keep up".into()
}
