//! The engine's loop, and the clock that it gives the master.

use std::time::{Duration, Instant, UNIX_EPOCH};

use proffer_master::{Master, Time};
use tokio::sync::{mpsc, oneshot};

use super::{Job, State};
use crate::Error;
use crate::election::Lease;

/// How many inputs are handled before timers and rounds get their turn.
const BATCH: usize = 1024;

/// The rest after a round, so that under load the next one covers many events.
const ROUND_GAP: Duration = Duration::from_millis(5);

/// How soon an idle engine notices that its lease has run out.
const LEASE_CHECK: Duration = Duration::from_millis(250);

/// Of a longer time between two readings of the clock, the rest is a pause of the master's own.
const LONGEST_STEP: Duration = Duration::from_secs(1);

/// The time since the epoch. It does not jump when the system's clock is set.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    started: Instant,
    since_epoch: Time,
}

impl Clock {
    pub fn start() -> Self {
        Clock { started: Instant::now(), since_epoch: UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    pub fn now(&self) -> Time {
        self.since_epoch + self.started.elapsed()
    }
}

/// The engine's thread, which stops when this is dropped.
pub(crate) struct Worker {
    stop: oneshot::Sender<()>,
    ended: mpsc::Receiver<Error>,
}

impl Worker {
    pub(super) fn start(
        state: State,
        queue: mpsc::Receiver<Job>,
        clock: Clock,
        lease: Lease,
        watch: impl FnMut(&mut Master, Time) + Send + 'static,
    ) -> Result<Self, Error> {
        let timers = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let timers = timers.map_err(Error::Thread)?;
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = mpsc::channel(1);
        let work = async move {
            tokio::select! {
                biased;
                _ = stopped => {}
                () = run(state, queue, clock, lease, watch) => drop(end.try_send(Error::Deposed)),
            }
        };
        let thread = proffer_runtime::thread("engine").spawn(move || timers.block_on(work));
        thread.map_err(Error::Thread)?;
        Ok(Worker { stop, ended })
    }

    /// Resolves if the thread ends by itself.
    pub async fn failed(&mut self) -> Error {
        self.ended.recv().await.unwrap_or(Error::Panicked)
    }

    /// Ends every stream and link. Frameworks and agents are told nothing, and will return.
    pub async fn stop(mut self) {
        drop(self.stop);
        while self.ended.recv().await.is_some() {}
    }
}

/// Returns once the lease is lost.
async fn run(
    mut state: State,
    mut queue: mpsc::Receiver<Job>,
    clock: Clock,
    lease: Lease,
    mut watch: impl FnMut(&mut Master, Time),
) {
    let mut jobs = Vec::with_capacity(BATCH);
    let mut rested = Time::ZERO;
    let mut last_read = clock.now();
    // The process may be stopped anywhere, so each time that the master is given is checked.
    let mut read_clock = |state: &mut State| {
        let now = clock.now();
        let pause = (now - std::mem::replace(&mut last_read, now)).saturating_sub(LONGEST_STEP);
        if !pause.is_zero() {
            tracing::info!(
                ?pause,
                "the master was held up; that time does not count against peers"
            );
            state.master.handle_pause(pause, now);
        }
        now
    };
    loop {
        let due = |master: &Master| master.next_deadline().map_or(Time::MAX, |at| at.max(rested));
        let wait = due(&state.master).saturating_sub(clock.now()).min(LEASE_CHECK);
        let _ = tokio::time::timeout(wait, queue.recv_many(&mut jobs, BATCH)).await;
        if !lease.is_held() {
            return;
        }
        state.dispatcher.review_congestion(&mut state.master);
        for job in jobs.drain(..) {
            let now = read_clock(&mut state);
            job(&mut state, now);
            state.dispatcher.collect(&mut state.master, now);
        }
        let now = read_clock(&mut state);
        state.usage.save_if_due(&mut state.master, now);
        state.dispatcher.collect(&mut state.master, now);
        state.dispatcher.deliver();

        let now = read_clock(&mut state);
        if due(&state.master) <= now {
            let rounds = state.master.counters().rounds;
            state.master.handle_timeout(now);
            if state.master.counters().rounds != rounds {
                state.round_times.record(clock.now() - now);
            }
            watch(&mut state.master, now);
            state.dispatcher.collect(&mut state.master, now);
            state.dispatcher.deliver();
            rested = clock.now() + ROUND_GAP;
        }
    }
}
