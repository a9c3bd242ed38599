//! Copying a task's standard output and error from its sandbox to ours.

use std::time::Duration;

use proffer_client::{Client, Method, StatusCode, tls_problem};
use tokio::io::{self, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::SignalKind;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::job::Interruption;
use super::note;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long an agent may be silent, and how long to wait for it once the task has ended.
const PATIENCE: Duration = Duration::from_secs(10);

type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Follower {
    has_ended: watch::Sender<bool>,
    copies: JoinSet<()>,
}

impl Follower {
    pub fn start(
        client: Client,
        agent: String,
        sandbox: String,
        interruption: Interruption,
    ) -> Self {
        let has_ended = watch::Sender::new(false);
        let mut copies = JoinSet::new();
        let outputs: [(_, Output); 2] =
            [("stdout", Box::new(io::stdout())), ("stderr", Box::new(io::stderr()))];
        for (name, output) in outputs {
            let (client, agent, path) =
                (client.clone(), agent.clone(), format!("{sandbox}/{name}"));
            let mut tail = Tail { client, agent, path, output, offset: 0 };
            let (has_ended, interruption) = (has_ended.subscribe(), interruption.clone());
            copies.spawn(async move {
                match tail.follow(has_ended).await {
                    Ok(()) => {}
                    Err(Failure::Agent(cause) | Failure::Refused(cause)) => {
                        note(format_args!("cannot show the task's {name}: {cause}"));
                    }
                    // As in a pipeline, where a command ends when its reader does.
                    Err(Failure::Output) => _ = interruption.send_replace(Some(SignalKind::pipe())),
                }
            });
        }
        Follower { has_ended, copies }
    }

    /// Copies the rest of the output of a task that has ended.
    pub async fn finish(self) {
        self.has_ended.send_replace(true);
        self.copies.join_all().await;
    }
}

struct Tail {
    client: Client,
    agent: String,
    path: String,
    output: Output,
    offset: usize,
}

enum Failure {
    /// It may be restarting.
    Agent(String),
    Refused(String),
    Output,
}

impl Tail {
    async fn follow(&mut self, mut has_ended: watch::Receiver<bool>) -> Result<(), Failure> {
        while !*has_ended.borrow() {
            match self.catch_up().await {
                Ok(()) | Err(Failure::Agent(_)) => {}
                failure => return failure,
            }
            let _ = timeout(POLL_INTERVAL, has_ended.changed()).await;
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.catch_up().await {
                Err(Failure::Agent(_)) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
                result => return result,
            }
        }
    }

    async fn catch_up(&mut self) -> Result<(), Failure> {
        let request = self.client.agent_request(Method::GET, &self.agent, "/files/download");
        let request = request.query(&[("path", &self.path), ("offset", &self.offset.to_string())]);
        let lost = || Failure::Agent(format!("the agent at {} does not answer", self.agent));
        let response = timeout(PATIENCE, request.send()).await.map_err(|_| lost())?;
        let mut response = response.map_err(|error| match tls_problem(&error) {
            Some(cause) => Failure::Refused(format!(
                "the agent at {} {cause}: give --tls-cert to the master and every agent, or to none",
                self.agent
            )),
            None => lost(),
        })?;
        match response.status() {
            StatusCode::OK => {}
            // The command has not started yet, or never did.
            StatusCode::NOT_FOUND => return Ok(()),
            // An agent without credentials says in plain text whose the sandbox is not.
            StatusCode::FORBIDDEN if is_text(&response) => {
                let cause = timeout(PATIENCE, response.text()).await.ok().and_then(Result::ok);
                return Err(Failure::Refused(cause.ok_or_else(lost)?));
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let cure = "it takes a credential with the right `read` on that agent";
                return Err(Failure::Refused(cure.into()));
            }
            status => return Err(Failure::Refused(format!("the agent answers {status}"))),
        }
        loop {
            let chunk = timeout(PATIENCE, response.chunk()).await;
            let Some(chunk) = chunk.ok().and_then(Result::ok).ok_or_else(lost)? else {
                return Ok(());
            };
            self.offset += chunk.len();
            self.output.write_all(&chunk).await.map_err(|_| Failure::Output)?;
            self.output.flush().await.map_err(|_| Failure::Output)?;
        }
    }
}

fn is_text(response: &reqwest::Response) -> bool {
    let media_type = response.headers().get(reqwest::header::CONTENT_TYPE);
    media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/plain"))
}
