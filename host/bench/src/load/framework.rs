//! A framework that launches a task on every offer, and acknowledges every update.

use std::sync::Arc;
use std::time::Duration;

use proffer_client::scheduler;
use proffer_mesos::v1::TaskState;

use super::{LoadError, Run};
use crate::messages;

/// Subscribes, and gives the rest of the framework's life.
pub(super) async fn subscribe(
    run: Arc<Run>,
    index: usize,
) -> Result<impl Future<Output = Result<(), LoadError>>, LoadError> {
    let info = messages::framework(index, "load".into());
    let (calls, mut events) = scheduler::subscribe(&run.client, &info).await?;
    Ok(async move {
        loop {
            let event = events.next().await?;
            let offers = event.offers.map(|offers| offers.offers).unwrap_or_default();
            for index in offers.iter().filter_map(|offer| messages::agent_index(&offer.hostname)) {
                let tally = &mut *run.tally();
                let freed = tally.freed.get_mut(index).and_then(Option::take);
                tally.reoffers.extend(freed.map(|freed| freed.elapsed()));
            }
            for offer in &offers {
                calls.launch(&offer.id, vec![messages::task(offer)], Duration::ZERO).await?;
            }
            if let Some(update) = event.update {
                calls.acknowledge(&update.status).await?;
                run.tally().tasks += u64::from(update.status.state() == TaskState::TaskFinished);
            }
        }
    })
}
