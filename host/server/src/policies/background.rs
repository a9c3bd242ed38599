//! What the rollout asks for but must not wait for: storing it, and its shadow and guard's plans.

use std::sync::Arc;
use std::time::Duration;

use proffer_rollout::{Comparison, Entry, Rollout, State};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{Policies, records};
use crate::blocking;
use crate::engine::Engine;
use crate::http::json_error::JsonError;
use crate::store::Batch;
use crate::term::Term;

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
pub(crate) async fn save(engine: &Engine, policies: &Policies) -> Result<(), JsonError> {
    let unsaved = engine.with_rollout(|rollout, _, _| take_unsaved(rollout)).await?;
    write(engine, unsaved, |batch| write_to_store(policies, batch)).await
}

pub(crate) async fn write_to_store(policies: &Policies, batch: Batch) -> Result<(), JsonError> {
    let store = policies.store.clone();
    Ok(blocking(move || store.write(batch)).await?)
}

/// Stores the rollout, in a task that a client's hanging up cannot stop half way.
pub(crate) fn catch_up(term: &Term) -> JoinHandle<()> {
    let (engine, policies) = (term.engine.clone(), term.policies.clone());
    tokio::spawn(async move {
        let _turn = policies.changing.lock().await;
        let _ = save(&engine, &policies).await;
    })
}

pub(crate) type Unsaved = Option<(State, Vec<Entry>)>;

pub(crate) fn take_unsaved(rollout: &mut Rollout) -> Unsaved {
    rollout.has_unsaved().then(|| rollout.take_unsaved())
}

/// The second half of [`save`]. `store` may write more in the same batch.
pub(crate) async fn write<Written: Future<Output = Result<(), JsonError>>>(
    engine: &Engine,
    unsaved: Unsaved,
    store: impl FnOnce(Batch) -> Written,
) -> Result<(), JsonError> {
    let Some((state, history)) = unsaved else { return Ok(()) };
    if let Err(error) = store(records::put_state(&state, &history)).await {
        let _ = engine.with_rollout(|rollout, _, _| rollout.return_unsaved(history)).await;
        return Err(error);
    }
    // If the engine has stopped, the next term starts from the store.
    let _ = engine.tell_rollout(Rollout::confirm_saved).await;
    for Entry { revision, action, policy, by, detail, message: note, .. } in history {
        let policy = action.is_about_policies().then(|| tracing::field::display(policy));
        tracing::info!(target: "audit", revision, policy, by, detail, note, "{action}");
    }
    Ok(())
}
