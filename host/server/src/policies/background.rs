//! What the rollout asks for but must not wait for: storing it, and its shadow and guard's plans.

use std::sync::Arc;
use std::time::Duration;

use proffer_rollout::{Comparison, Entry, Rollout, State};
use tokio::sync::mpsc;

use super::{Policies, records};
use crate::blocking;
use crate::engine::Engine;
use crate::http::json_error::JsonError;

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The receiving ends. The tasks end with the engine, which holds the others.
pub(crate) struct Background {
    unsaved: mpsc::Receiver<()>,
    /// The shadow's and the guard's. The rollout bounds how many wait.
    comparisons: [mpsc::UnboundedReceiver<Comparison>; 2],
}

impl Background {
    /// Also gives what the engine must run after each round.
    pub fn new() -> (Self, impl FnMut(&mut Rollout) + Send + 'static) {
        let (save, unsaved) = mpsc::channel(1);
        let [(for_shadow, shadow), (for_guard, guard)] =
            [(); 2].map(|()| mpsc::unbounded_channel());
        let watch = move |rollout: &mut Rollout| {
            for comparison in rollout.take_comparisons() {
                let queue = if comparison.is_for_guard() { &for_guard } else { &for_shadow };
                let _ = queue.send(comparison);
            }
            if rollout.has_unsaved() {
                let _ = save.try_send(());
            }
        };
        (Self { unsaved, comparisons: [shadow, guard] }, watch)
    }

    pub fn start(self, engine: &Engine, policies: Arc<Policies>) {
        for queue in self.comparisons {
            tokio::spawn(compare(queue, engine.clone()));
        }
        tokio::spawn(keep_saved(self.unsaved, engine.clone(), policies));
    }
}

async fn compare(mut queue: mpsc::UnboundedReceiver<Comparison>, engine: Engine) {
    while let Some(comparison) = queue.recv().await {
        let compared = blocking(move || comparison.run()).await;
        let _ =
            engine.with_rollout(|rollout, _, now| rollout.finish_comparison(compared, now)).await;
    }
}

async fn keep_saved(mut unsaved: mpsc::Receiver<()>, engine: Engine, policies: Arc<Policies>) {
    while unsaved.recv().await.is_some() {
        let turn = policies.changing.lock().await;
        let saved = save(&engine, &policies).await;
        drop(turn);
        if let Some(error) = saved.err().filter(|_| !unsaved.is_closed()) {
            tracing::error!("cannot store the state of the policies: {error}");
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

/// Stores the rollout if it has changed, lets what waited for that take effect, and logs the history
/// that is then durable. The caller holds `changing`.
pub(super) async fn save(engine: &Engine, policies: &Policies) -> Result<(), JsonError> {
    write(engine, policies, engine.with_rollout(|rollout, _, _| take_unsaved(rollout)).await?).await
}

pub(super) type Unsaved = Option<(State, Vec<Entry>)>;

pub(super) fn take_unsaved(rollout: &mut Rollout) -> Unsaved {
    rollout.has_unsaved().then(|| rollout.take_unsaved())
}

/// The second half of [`save`].
pub(super) async fn write(
    engine: &Engine,
    policies: &Policies,
    unsaved: Unsaved,
) -> Result<(), JsonError> {
    let Some((state, history)) = unsaved else { return Ok(()) };
    let (store, batch) = (policies.store.clone(), records::put_state(&state, &history));
    if let Err(error) = blocking(move || store.write(batch)).await {
        let _ = engine.with_rollout(|rollout, _, _| rollout.return_unsaved(history)).await;
        return Err(error.into());
    }
    engine.tell_rollout(Rollout::confirm_saved).await?;
    for entry in history {
        let (by, detail) = (entry.by.as_deref(), entry.detail.as_deref());
        tracing::info!(revision = entry.revision, policy = %entry.policy, by, detail, "{}", entry.action);
    }
    Ok(())
}
