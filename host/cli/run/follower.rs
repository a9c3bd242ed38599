//! Copying a task's standard output and error from its sandbox to ours.

use std::time::Duration;

use proffer_client::Client;
use proffer_mesos::v1;
use tokio::io::{self, AsyncWrite};
use tokio::signal::unix::SignalKind;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::job::Interruption;
use super::note;
use crate::task_file::{Failure, TaskFile};

/// How long to wait for the master or the agent once the task has ended.
const PATIENCE: Duration = Duration::from_secs(10);

type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Follower {
    has_ended: watch::Sender<bool>,
    copies: JoinSet<()>,
}

impl Follower {
    pub fn start(
        client: &Client,
        framework: &v1::FrameworkId,
        task: &v1::TaskId,
        interruption: Interruption,
    ) -> Self {
        let has_ended = watch::Sender::new(false);
        let mut copies = JoinSet::new();
        let outputs: [(_, Output); 2] =
            [("stdout", Box::new(io::stdout())), ("stderr", Box::new(io::stderr()))];
        for (name, output) in outputs {
            let file = TaskFile::new(client.clone(), &framework.value, &task.value, name);
            let (has_ended, interruption) = (has_ended.subscribe(), interruption.clone());
            copies.spawn(async move {
                match follow(file, output, has_ended).await {
                    Ok(()) | Err(Failure::Missing(_)) => {}
                    Err(Failure::Away(cause) | Failure::Refused(cause)) => {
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

async fn follow(
    mut file: TaskFile,
    mut output: Output,
    mut has_ended: watch::Receiver<bool>,
) -> Result<(), Failure> {
    while !*has_ended.borrow() {
        match file.catch_up(&mut output).await {
            Ok(()) | Err(Failure::Away(_) | Failure::Missing(_)) => {}
            failure => return failure,
        }
        let _ = timeout(file.pause(), has_ended.changed()).await;
    }
    let deadline = Instant::now() + PATIENCE;
    loop {
        match file.catch_up(&mut output).await {
            Err(Failure::Away(_)) if Instant::now() < deadline => sleep(file.pause()).await,
            result => return result,
        }
    }
}
