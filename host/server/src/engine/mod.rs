//! The one thread that owns the [`Master`] and its [`Rollout`].
//!
//! Everything else reaches it through an [`Engine`], by queueing closures. The thread takes them in
//! batches, runs what is due after each batch, and leaves outputs in a mailbox per connection. It
//! never runs a policy, decodes, encodes, renders or waits for a disk or a socket.

mod dispatch;
mod mailbox;
mod planner;
pub(crate) mod recorder;
mod round_times;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use proffer_master::{Connection, Master, Snapshot, Time, UsageSaver};
use proffer_rollout::Rollout;
use tokio::sync::{mpsc, oneshot};

use self::dispatch::Dispatcher;
pub(crate) use self::mailbox::{Inbox, MAX_STALL};
pub(crate) use self::round_times::RoundTimes;
pub(crate) use self::worker::{Clock, Worker};
use crate::election::Lease;
use crate::http::text_error::TextError;
use crate::store::journal::Journal;
use crate::{Error, Recorder};

/// How many inputs may wait. Beyond that their senders wait, and so stop reading their sockets.
const QUEUE_LENGTH: usize = 4096;

/// How long a first SUBSCRIBE waits for the store. It is less than [`MAX_STALL`].
const STORE_WAIT: Duration = Duration::from_secs(30);

/// What the engine's thread owns.
struct State {
    master: Master,
    rollout: Rollout,
    /// Each says whether it is done waiting. They are asked after every batch and round.
    waiters: Vec<Waiter>,
    /// No timer runs, and no round starts, before this.
    rests_until: Time,
    dispatcher: Dispatcher,
    round_times: RoundTimes,
    usage: UsageSaver,
}

impl State {
    /// An operator waits for the first round after a change, so that one needs no rest before it.
    fn hurry_if_awaited(&mut self) {
        if self.rollout.awaits_proof() {
            self.rests_until = Time::ZERO;
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.rollout.cancel_round();
    }
}

type Waiter = Box<dyn FnMut(&mut Rollout, Time) -> bool + Send>;
type Job = Box<dyn FnOnce(&mut State, Time) + Send>;

/// The engine has stopped, because this master no longer leads or is shutting down.
#[derive(Debug, thiserror::Error)]
#[error("This master has stopped leading")]
pub(crate) struct Stopped;

/// A handle on the engine's thread.
#[derive(Clone)]
pub(crate) struct Engine {
    jobs: mpsc::Sender<Job>,
    last_connection: Arc<AtomicU64>,
    journal: Journal,
    lease: Lease,
    max_backlog: usize,
}

impl Engine {
    /// Starts the thread. `watch` runs on it after each batch and round, and must not block.
    pub fn start(
        (master, rollout): (Master, Rollout),
        clock: Clock,
        journal: Journal,
        lease: Lease,
        recorder: Option<Recorder>,
        max_backlog: usize,
        watch: impl FnMut(&mut Rollout) + Send + 'static,
    ) -> Result<(Engine, Worker), Error> {
        let (jobs, queue) = mpsc::channel(QUEUE_LENGTH);
        recorder.iter().for_each(|recorder| recorder.new_term(clock.now()));
        let dispatcher = Dispatcher::new(journal.clone(), recorder);
        let state = State {
            master,
            rollout,
            waiters: Vec::new(),
            rests_until: Time::ZERO,
            dispatcher,
            round_times: RoundTimes::default(),
            usage: UsageSaver::default(),
        };
        let worker = Worker::start(state, queue, clock, lease.clone(), watch)?;
        Ok((Engine { jobs, last_connection: Arc::default(), journal, lease, max_backlog }, worker))
    }

    /// Runs `job` on the master. Once queued it runs, even if this future is dropped.
    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Master, Time) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.ask(|state, now| job(&mut state.master, now)).await
    }

    /// Like [`Self::call`], for a job that needs the rollout.
    pub async fn with_rollout<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Rollout, &Master, Time) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.ask(|state, now| {
            let answer = job(&mut state.rollout, &state.master, now);
            state.hurry_if_awaited();
            answer
        })
        .await
    }

    /// Waits until `look` finds something in the rollout.
    pub async fn wait_for<T: Send + 'static>(
        &self,
        mut look: impl FnMut(&mut Rollout, Time) -> Option<T> + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, mut found) = mpsc::channel(1);
        let waiter = move |rollout: &mut Rollout, now| {
            reply.is_closed() || look(rollout, now).map(|it| reply.try_send(it)).is_some()
        };
        self.queue(|state, _| state.waiters.push(Box::new(waiter))).await?;
        found.recv().await.ok_or(Stopped)
    }

    /// Like [`Self::send`], for a job that needs the rollout.
    pub async fn tell_rollout(&self, job: fn(&mut Rollout)) -> Result<(), Stopped> {
        self.queue(move |state, _| job(&mut state.rollout)).await
    }

    /// Queues `job`, and does not wait for it to run.
    pub async fn send(
        &self,
        job: impl FnOnce(&mut Master, Time) + Send + 'static,
    ) -> Result<(), Stopped> {
        self.queue(|state, now| job(&mut state.master, now)).await
    }

    /// Opens a connection, unless `introduce`, which tells the master of it, refuses.
    /// Dropping the inbox tells the master that the connection has broken.
    ///
    /// A framework gets its inbox, and so its id, only once the store knows whose it is.
    pub async fn connect<T: Send + 'static>(
        &self,
        introduce: impl FnOnce(&mut Master, Connection, Time) -> Result<T, TextError> + Send + 'static,
    ) -> Result<(Inbox, T), TextError> {
        let connection = Connection(self.last_connection.fetch_add(1, Ordering::Relaxed) + 1);
        let (outbox, inbox) = mailbox::open(connection, self.clone());
        let opening = self.ask(move |state, now| {
            let introduction = introduce(&mut state.master, connection, now)?;
            state.dispatcher.add(connection, outbox);
            state.dispatcher.collect(&mut state.master, now);
            let unwritten = state.dispatcher.hold_until_written(&mut state.master, connection);
            Ok::<_, TextError>((introduction, unwritten))
        });
        let (introduction, unwritten) = opening.await??;
        if let Some(key) = unwritten {
            let late = "Failed to store the framework: the master's log says why";
            let written = tokio::time::timeout(STORE_WAIT, self.written(&key));
            written.await.map_err(|_| TextError::unavailable(late))??;
            self.send(move |master, _| master.withhold_offers(connection, false)).await?;
        }
        Ok((inbox, introduction))
    }

    /// Waits until the store has all that the master has emitted under `key` for earlier jobs.
    pub async fn written(&self, key: &str) -> Result<(), Stopped> {
        // A job is answered before its outputs reach the journal, and the next runs after.
        self.call(|_, _| ()).await?;
        tokio::select! {
            () = self.journal.written(key) => Ok(()),
            () = self.jobs.closed() => Err(Stopped),
        }
    }

    /// The cluster as it is now, to render elsewhere.
    pub async fn snapshot(&self) -> Result<Snapshot, Stopped> {
        self.call(|master, now| master.snapshot(now)).await
    }

    pub async fn round_times(&self) -> Result<RoundTimes, Stopped> {
        self.ask(|state, _| state.round_times.clone()).await
    }

    /// Hands the journal what it lacks of past usage, at the end of a term.
    pub async fn save_usage(&self) -> Result<(), Stopped> {
        self.ask(|state, now| state.usage.finish(&mut state.master, now)).await
    }

    /// For `Drop`, which cannot wait for room in the queue.
    fn disconnect(&self, connection: Connection) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let engine = self.clone();
        let forget = move |state: &mut State, now| {
            state.dispatcher.disconnect(&mut state.master, connection, now);
        };
        runtime.spawn(async move { engine.queue(forget).await });
    }

    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut State, Time) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.queue(|state, now| drop(reply.send(job(state, now)))).await?;
        answer.await.map_err(|_| Stopped)
    }

    async fn queue(
        &self,
        job: impl FnOnce(&mut State, Time) + Send + 'static,
    ) -> Result<(), Stopped> {
        self.jobs.send(Box::new(job)).await.map_err(|_| Stopped)
    }
}
