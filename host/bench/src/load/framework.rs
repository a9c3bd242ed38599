//! A framework that launches a task on every offer, and acknowledges every update.

use std::sync::Arc;

use proffer_client::scheduler;
use proffer_mesos::scheduler::Event;
use proffer_mesos::v1::{FrameworkId, TaskState};

use super::calls::Pipeline;
use super::{LoadError, Run};
use crate::messages;

/// Subscribes, and gives the rest of the framework's life.
pub(super) async fn subscribe(
    run: Arc<Run>,
    index: usize,
) -> Result<impl Future<Output = Result<(), LoadError>>, LoadError> {
    let mut info = messages::framework(index, "load".into());
    info.user.clone_from(&run.load.user);
    let (subscription, mut events) = scheduler::subscribe(&run.client, info).await?;
    let mut calls = Pipeline::new(run.load.master, subscription.stream_id());
    Ok(async move {
        loop {
            tokio::select! {
                biased;
                event = events.next() => {
                    answer(&run, subscription.framework_id(), event?, &mut calls).await?;
                }
                ends_task = calls.accepted() => run.tally().tasks += u64::from(ends_task?),
            }
        }
    })
}

/// Notes with each call whether it is the last of a task.
async fn answer(
    run: &Run,
    framework: &FrameworkId,
    event: Event,
    calls: &mut Pipeline<bool>,
) -> Result<(), LoadError> {
    for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
        if let Some(index) = messages::agent_index(&offer.hostname) {
            let tally = &mut *run.tally();
            let freed = tally.freed.get_mut(index).and_then(Option::take);
            tally.reoffers.extend(freed.map(|freed| freed.elapsed()));
        }
        calls.queue(&messages::accept(offer, vec![messages::task(offer)], 0.0), false).await?;
    }
    let Some(update) = event.update else { return Ok(()) };
    let ends_task = update.status.state() == TaskState::TaskFinished;
    match messages::acknowledge(framework, update.status) {
        Some(call) => calls.queue(&call, ends_task).await,
        None => Ok(()),
    }
}
