//! Reads a file of a task's sandbox through the master, from where it last stopped.

use std::time::Duration;

use proffer_client::{Client, Method, StatusCode, segment, successful};
use proffer_server::task_documents::OFFSET_HEADER;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// Longer than a master waits for an agent, or a client for an election.
const PATIENCE: Duration = Duration::from_secs(30);

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

pub struct TaskFile {
    client: Client,
    route: String,
    /// A negative one counts from the end.
    pub offset: i64,
    pause: Duration,
}

#[derive(Debug)]
pub enum Failure {
    /// The task has not started, or has no such file.
    Missing(String),
    /// The master or the agent may be restarting.
    Away(String),
    Refused(String),
    /// Whoever reads our output has gone.
    Output,
}

impl TaskFile {
    pub fn new(client: Client, framework: &str, task: &str, path: &str) -> Self {
        let [framework, task, path] = [framework, task, path].map(segment);
        let route =
            format!("/proffer/v1/cluster/tasks/{task}/file?framework={framework}&path={path}");
        Self { client, route, offset: 0, pause: SHORTEST_PAUSE }
    }

    /// How long to wait before the next look. It grows while the file does not.
    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// Copies what the file has gained.
    pub async fn catch_up(
        &mut self,
        output: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Failure> {
        self.pause = (self.pause + SHORTEST_PAUSE / 4).min(LONGEST_PAUSE);
        let lost = || Failure::Away("the master or the task's agent has stopped answering".into());
        let route = format!("{}&offset={}", self.route, self.offset);
        let open =
            async { successful(self.client.send(Method::GET, &route, |it| it).await?).await };
        let mut response = timeout(PATIENCE, open).await.map_err(|_| lost())?.map_err(|error| {
            match error.status() {
                Some(StatusCode::NOT_FOUND) => Failure::Missing(error.to_string()),
                _ if error.is_transient() => Failure::Away(error.to_string()),
                _ => Failure::Refused(error.to_string()),
            }
        })?;
        let start =
            response.headers().get(OFFSET_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
        if let Some(start) = start.filter(|start| (0..*start).contains(&self.offset)) {
            let lost = start - self.offset;
            eprintln!(
                "proffer: {lost} bytes are missing here: the agent keeps only the latest output"
            );
        }
        self.offset = start.unwrap_or(self.offset);
        while let Some(chunk) =
            timeout(PATIENCE, response.chunk()).await.ok().and_then(Result::ok).ok_or_else(lost)?
        {
            (self.offset, self.pause) = (self.offset + chunk.len() as i64, SHORTEST_PAUSE);
            output.write_all(&chunk).await.map_err(|_| Failure::Output)?;
            output.flush().await.map_err(|_| Failure::Output)?;
        }
        Ok(())
    }
}
