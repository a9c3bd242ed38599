//! Simulated agents and frameworks that speak the real protocols to a master on loopback.
//!
//! Each task takes a whole agent, and each agent ends its task on a fixed beat. So the rate is the
//! one asked for as long as every freed agent is offered, accepted and running again within a beat.

mod agent;
mod calls;
mod framework;
mod operator;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use proffer_client::{Client, Options};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Size, percentile};

const LONGEST_RUN: Duration = Duration::from_secs(3600);
const WARM_UP: Duration = Duration::from_secs(3);
const MAX_AGENTS: usize = 100_000;
const MAX_FRAMEWORKS: usize = 10_000;

/// What to do to a master.
#[derive(Clone, Debug)]
pub struct Load {
    /// Where it listens.
    pub master: SocketAddr,
    /// Whom the frameworks name as their user.
    pub user: String,
    /// How many agents and frameworks to simulate.
    pub size: Size,
    /// How many tasks should end each second.
    pub rate: f64,
    /// How long to measure, after a beat and a few seconds to warm up.
    pub duration: Duration,
    /// The pause between requests for `/state`, if there are to be any.
    pub poll_state: Option<Duration>,
    /// The pause between swaps of `drf` and `spread`, if there are to be any.
    pub swap_every: Option<Duration>,
}

/// What the master managed.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Outcome {
    /// Tasks whose end a framework has heard of and acknowledged.
    pub tasks: u64,
    /// The same, as a rate.
    pub tasks_per_second: f64,
    /// From an agent's report of a task's end to a framework's receipt of the next offer of it.
    pub reoffer_ms: Spread,
    /// How long each request for `/state` took.
    pub state_ms: Spread,
    /// How long each swap took.
    pub swap_ms: Spread,
}

/// Some times, in milliseconds.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[allow(missing_docs)]
pub struct Spread {
    pub count: usize,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

/// Why a run was refused, or ended early.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LoadError {
    #[error("{0} is not on loopback: simulated agents take real tasks and never run them")]
    NotLoopback(SocketAddr),
    #[error("give 1 to {MAX_AGENTS} agents, 1 to {MAX_FRAMEWORKS} frameworks, and up to an hour")]
    Bounds,
    #[error(
        "each agent must end a task within the duration: \
         give a rate of at least {least:.3}, fewer agents, or a longer duration"
    )]
    Rate { least: f64 },
    #[error("this master does not lead: name the one that does")]
    Standby,
    #[error("this master wants a credential: start one without --credentials for the load")]
    Guarded,
    #[error(
        "this master has agents or frameworks of its own, or of a load that was interrupted: \
         start an empty one for the load"
    )]
    NotEmpty,
    #[error(transparent)]
    Master(#[from] proffer_client::Error),
    #[error("the master answered a framework's call with the status {0}")]
    CallRefused(u16),
    #[error("a connection to the master broke: {0}")]
    Broken(String),
}

/// What the simulated parties share.
struct Run {
    load: Load,
    client: Client,
    beat: Duration,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    tasks: u64,
    /// By agent, when its last task ended, until it is offered again.
    freed: Vec<Option<Instant>>,
    reoffers: Vec<Duration>,
    states: Vec<Duration>,
    swaps: Vec<Duration>,
}

impl Load {
    /// Runs the load, and takes its agents and frameworks away again.
    pub async fn run(self) -> Result<Outcome, LoadError> {
        let Size { agents, frameworks } = self.size;
        if !self.master.ip().is_loopback() {
            return Err(LoadError::NotLoopback(self.master));
        }
        let fits = (1..=MAX_AGENTS).contains(&agents) && (1..=MAX_FRAMEWORKS).contains(&frameworks);
        if !fits || self.duration.is_zero() || self.duration > LONGEST_RUN {
            return Err(LoadError::Bounds);
        }
        let beat = Duration::try_from_secs_f64(agents as f64 / self.rate).ok();
        let beat = beat.filter(|beat| !beat.is_zero() && *beat <= self.duration);
        let beat =
            beat.ok_or(LoadError::Rate { least: agents as f64 / self.duration.as_secs_f64() })?;
        let master = self.master.to_string().parse().map_err(LoadError::broken)?;
        let client = Client::new(Options::new(master))?;
        operator::check_leads(&client).await?;
        operator::check_empty(&client).await?;
        let tally = Mutex::new(Tally { freed: vec![None; agents], ..Tally::default() });
        let run = Arc::new(Run { load: self, client, beat, tally });

        let (stop, stopped) = tokio::sync::watch::channel(());
        let (mut schedulers, mut joined) = (JoinSet::new(), Vec::new());
        for index in 0..frameworks {
            schedulers.spawn(framework::subscribe(run.clone(), index).await?);
        }
        for index in 0..agents {
            joined.push(agent::join(run.clone(), index, stopped.clone()).await?);
        }
        // Only now do they work, or the last would have to join a master that is under load.
        let mut links = JoinSet::from_iter(joined);
        let outcome = tokio::select! {
            outcome = run.measure() => outcome,
            Some(ended) = schedulers.join_next() => Err(LoadError::early(ended)),
            Some(ended) = links.join_next() => Err(LoadError::early(ended)),
        };
        // A framework whose stream ends is removed, and an agent unregisters when it is stopped.
        schedulers.shutdown().await;
        drop(stop);
        links.join_all().await;
        outcome
    }
}

impl Run {
    async fn measure(&self) -> Result<Outcome, LoadError> {
        sleep(self.beat + WARM_UP).await;
        let freed = std::mem::take(&mut self.tally().freed);
        *self.tally() = Tally { freed, ..Tally::default() };
        let began = Instant::now();
        tokio::select! {
            () = sleep_until(began + self.load.duration) => {}
            error = operator::poll_state(self) => return Err(error),
            error = operator::swap(self) => return Err(error),
        }
        let tally = &mut *self.tally();
        // Those still waiting count too, or a master that had stopped offering would look quick.
        tally.reoffers.extend(tally.freed.iter().flatten().map(Instant::elapsed));
        Ok(Outcome {
            tasks: tally.tasks,
            tasks_per_second: tally.tasks as f64 / began.elapsed().as_secs_f64(),
            reoffer_ms: Spread::of(&mut tally.reoffers),
            state_ms: Spread::of(&mut tally.states),
            swap_ms: Spread::of(&mut tally.swaps),
        })
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Spread {
    fn of(times: &mut [Duration]) -> Self {
        times.sort_unstable();
        let [median, p99, max] =
            [0.5, 0.99, 1.0].map(|it| percentile(times, it).as_secs_f64() * 1e3);
        Self { count: times.len(), median, p99, max }
    }
}

impl LoadError {
    fn broken(cause: impl ToString) -> Self {
        Self::Broken(cause.to_string())
    }

    fn early(ended: Result<Result<(), Self>, tokio::task::JoinError>) -> Self {
        ended.map_or_else(Self::broken, |it| it.err().unwrap_or(Self::broken("it was closed")))
    }
}
