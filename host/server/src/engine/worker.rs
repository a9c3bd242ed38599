//! The engine's loop, and the clock that it gives the master.

use std::time::{Duration, Instant, UNIX_EPOCH};

use proffer_master::Time;
use proffer_rollout::Rollout;
use tokio::sync::{mpsc, oneshot};

use super::planner::Planner;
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
        watch: impl FnMut(&mut Rollout) + Send + 'static,
    ) -> Result<Self, Error> {
        let timers = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let timers = timers.map_err(Error::Thread)?;
        let planner = Planner::start().map_err(Error::Thread)?;
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = mpsc::channel(1);
        let work = async move {
            tokio::select! {
                biased;
                _ = stopped => {}
                error = run(state, queue, planner, clock, lease, watch) => drop(end.try_send(error)),
            }
        };
        let thread =
            std::thread::Builder::new().name("engine".into()).spawn(move || timers.block_on(work));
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

/// Returns once the term cannot go on.
async fn run(
    mut state: State,
    mut queue: mpsc::Receiver<Job>,
    mut planner: Planner,
    clock: Clock,
    lease: Lease,
    mut watch: impl FnMut(&mut Rollout),
) -> Error {
    let mut jobs = Vec::with_capacity(BATCH);
    let mut round_began = Time::ZERO;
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
    let due = |state: &State| {
        state.rollout.next_deadline(&state.master).map_or(Time::MAX, |at| at.max(state.rests_until))
    };
    loop {
        let wait = due(&state).saturating_sub(clock.now()).min(LEASE_CHECK);
        let finished = tokio::select! {
            biased;
            round = planner.finished() => match round {
                Some(round) => Some(round),
                None => return Error::Panicked,
            },
            _ = queue.recv_many(&mut jobs, BATCH) => None,
            () = sleep(wait) => None,
        };
        if !lease.is_held() {
            return Error::Deposed;
        }
        if let Some(round) = finished {
            let now = read_clock(&mut state);
            state.rollout.finish_round(&mut state.master, round, now);
            state.round_times.record(clock.now() - round_began);
            state.rests_until = clock.now() + ROUND_GAP;
            state.hurry_if_awaited();
        }
        state.dispatcher.review_congestion(&mut state.master);
        for job in jobs.drain(..) {
            let now = read_clock(&mut state);
            job(&mut state, now);
            state.dispatcher.collect(&mut state.master, now);
        }

        let now = read_clock(&mut state);
        if due(&state) <= now {
            state.rollout.handle_timeout(&mut state.master, now);
            if let Some(job) = state.rollout.start_round(&mut state.master, now) {
                planner.plan(job);
                round_began = now;
            }
            state.rests_until = now + ROUND_GAP;
        }
        state.usage.save_if_due(&mut state.master, now);
        state.dispatcher.collect(&mut state.master, now);
        state.dispatcher.deliver();
        watch(&mut state.rollout);
        state.waiters.retain_mut(|is_done| !is_done(&mut state.rollout, now));
    }
}

/// Tokio's own sleep rounds even no time up to its next millisecond.
async fn sleep(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
