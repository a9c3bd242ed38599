//! An agent that runs nothing, but reports as one that does: each update waits for the
//! acknowledgement of the one before.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use proffer_mesos::link::{self, to_agent::Message};
use proffer_mesos::v1::TaskState;
use reqwest::{Method, StatusCode, header};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::Framed;

use super::{LoadError, Run};
use crate::messages;

type Link = Framed<reqwest::Upgraded, link::AgentCodec>;

/// Opens the link, and gives the rest of the agent's life.
pub(super) async fn join(
    run: Arc<Run>,
    index: usize,
    mut stopped: watch::Receiver<()>,
) -> Result<impl Future<Output = Result<(), LoadError>>, LoadError> {
    let upgrade = run.client.send(Method::GET, link::PATH, |request| {
        request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, link::PROTOCOL)
    });
    let answer = upgrade.await?;
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        proffer_client::successful(answer).await?;
        return Err(LoadError::broken("it did not open an agent's link"));
    }
    let connection = answer.upgrade().await.map_err(LoadError::broken)?;
    let mut link = Framed::with_capacity(connection, link::AgentCodec::default(), 1024);
    send(&mut link, messages::registration(index)).await?;
    Ok(async move {
        tokio::select! {
            ended = work(&run, index, &mut link) => return ended,
            _ = stopped.changed() => {}
        }
        send(&mut link, link::Unregister {}).await
    })
}

async fn work(run: &Run, index: usize, link: &mut Link) -> Result<(), LoadError> {
    let mut end = Instant::now() + run.beat.mul_f64(index as f64 / run.load.size.agents as f64);
    let (mut task, mut is_running, mut updates) = (None::<link::Launch>, false, 0u128);
    let mut uuid = || {
        updates += 1;
        Some(updates.to_le_bytes().to_vec())
    };
    loop {
        let frame = tokio::select! {
            frame = link.next() => frame.ok_or(LoadError::broken("an agent's link was closed"))?,
            () = sleep_until(end), if is_running => {
                is_running = false;
                run.tally().freed[index] = Some(Instant::now());
                if let Some(task) = task.take() {
                    send(link, messages::update(&task, TaskState::TaskFinished, uuid())).await?;
                }
                continue;
            }
        };
        match frame.map_err(LoadError::broken)?.message {
            Some(Message::Launch(launch)) => {
                send(link, messages::update(&launch, TaskState::TaskRunning, uuid())).await?;
                task = Some(launch);
            }
            Some(Message::Acknowledge(it))
                if task.as_ref().is_some_and(|task| task.task.task_id == it.task_id) =>
            {
                let missed = Instant::now().duration_since(end).div_duration_f64(run.beat);
                end += run.beat.mul_f64(missed.ceil());
                is_running = true;
            }
            Some(Message::Ping(_)) => send(link, link::Pong {}).await?,
            Some(Message::Refused(refused)) => return Err(LoadError::Broken(refused.message)),
            _ => {}
        }
    }
}

async fn send(link: &mut Link, message: impl Into<link::ToMaster>) -> Result<(), LoadError> {
    link.send(message.into()).await.map_err(LoadError::broken)
}
