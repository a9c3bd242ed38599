//! Reads of sandboxes that are under way on agents' links.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::http::StatusCode;
use proffer_master::Connection;
use proffer_mesos::link::{ReadSandbox, SandboxAnswer};
use rustc_hash::FxHashMap;
use tokio::sync::{Semaphore, oneshot};

use crate::engine::Engine;
use crate::http::json_error::JsonError;
use crate::http::text_error::status;

/// More would hold up the updates of tasks, which share the link. Further reads wait their turn.
const READS_PER_LINK: usize = 4;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Sandboxes {
    requests: AtomicU64,
    links: Mutex<FxHashMap<Connection, Weak<Reads>>>,
}

/// Those on one link. It lasts while any of them does.
struct Reads {
    turns: Semaphore,
    waiting: Mutex<FxHashMap<u64, oneshot::Sender<SandboxAnswer>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sandboxes {
    pub(super) async fn read(
        &self,
        engine: &Engine,
        link: Connection,
        read: ReadSandbox,
    ) -> Result<SandboxAnswer, JsonError> {
        let (reads, request) = (self.reads_on(link), self.requests.fetch_add(1, Ordering::Relaxed));
        let ask = async {
            let _turn = reads.turns.acquire().await;
            let (sender, answer) = oneshot::channel();
            {
                let mut waiting = lock(&reads.waiting);
                if reads.turns.is_closed() {
                    return None;
                }
                waiting.retain(|_, reader| !reader.is_closed());
                waiting.insert(request, sender);
            }
            let read = ReadSandbox { request, ..read };
            engine
                .call(move |master, _| master.read_sandbox(link, read))
                .await
                .ok()
                .filter(|is_sent| *is_sent)?;
            answer.await.ok()
        };
        let silent = "the task's agent does not answer: try again, or upgrade it if it is of an earlier release";
        match tokio::time::timeout(PATIENCE, ask).await.ok().flatten() {
            Some(answer) if answer.status == 200 => Ok(answer),
            Some(answer) => {
                let code = answer.status.try_into().ok().filter(|it| [400, 403, 404].contains(it));
                Err(JsonError::new(status(code.unwrap_or(502)), answer.problem()))
            }
            None => Err(JsonError::new(StatusCode::SERVICE_UNAVAILABLE, silent)),
        }
    }

    /// An answer counts only on the link that was asked.
    pub fn deliver(&self, link: Connection, answer: SandboxAnswer) {
        let reads = lock(&self.links).get(&link).and_then(Weak::upgrade);
        if let Some(reader) = reads.and_then(|reads| lock(&reads.waiting).remove(&answer.request)) {
            let _ = reader.send(answer);
        }
    }

    /// Ends the wait of every read on a link that has closed.
    pub fn abandon(&self, link: Connection) {
        if let Some(reads) = lock(&self.links).remove(&link).and_then(|reads| reads.upgrade()) {
            let mut waiting = lock(&reads.waiting);
            reads.turns.close();
            waiting.clear();
        }
    }

    fn reads_on(&self, link: Connection) -> Arc<Reads> {
        let mut links = lock(&self.links);
        links.get(&link).and_then(Weak::upgrade).unwrap_or_else(|| {
            let reads = Arc::new(Reads {
                turns: Semaphore::new(READS_PER_LINK),
                waiting: Mutex::default(),
            });
            links.retain(|_, reads| reads.strong_count() > 0);
            links.insert(link, Arc::downgrade(&reads));
            reads
        })
    }
}
