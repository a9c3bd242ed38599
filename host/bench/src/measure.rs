use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use proffer_allocator::guest::Module;

use crate::stopwatch::Stopwatch;
use crate::{Error, Rig, percentile};

/// Unless told how many rounds to time: this many, or as many as fit in this time.
const MOST_ROUNDS: usize = 100;
const LEAST_ROUNDS: usize = 5;
const TIME_ALLOWED: Duration = Duration::from_secs(10);

/// How many more rounds are run with a stopwatch on the policy.
const WATCHED_ROUNDS: u32 = 3;

/// What a round costs.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Measurement {
    /// How many rounds were timed, after one to warm up.
    pub rounds: usize,
    /// Their median.
    pub round_ms: f64,
    /// Their 99th percentile.
    pub p99_ms: f64,
    /// Made by the last of them.
    pub offers: usize,
    /// The offers that `filter` looks at in a round.
    pub candidates: u64,
    /// Used by a round.
    pub fuel: u64,
    /// The part of a round spent starting the policy and inside its hooks.
    pub policy_share: f64,
    /// The most that the whole process has had resident.
    pub peak_memory_mib: f64,
}

/// Times a policy's rounds.
pub fn measure(
    rig: &mut Rig,
    policy: Arc<dyn Module>,
    rounds: Option<usize>,
) -> Result<Measurement, Error> {
    rig.use_policy(policy.clone());
    time_round(rig)?;
    let (began, mut times, mut offers) = (Instant::now(), Vec::new(), 0);
    let has_time =
        |done| done < LEAST_ROUNDS || (done < MOST_ROUNDS && began.elapsed() < TIME_ALLOWED);
    while rounds.map_or_else(|| has_time(times.len()), |rounds| times.len() < rounds) {
        let (time, made) = time_round(rig)?;
        times.push(time);
        offers = made;
    }
    times.sort_unstable();
    let (median, totals) = (percentile(&times, 0.5), rig.totals()?);

    // Reading the clock around each call slows a round, so those rounds are not among the timed.
    let stopwatch = Arc::new(Stopwatch::new(policy));
    rig.use_policy(stopwatch.clone());
    (0..WATCHED_ROUNDS).try_for_each(|_| time_round(rig).map(drop))?;
    Ok(Measurement {
        rounds: times.len(),
        round_ms: median.as_secs_f64() * 1e3,
        p99_ms: percentile(&times, 0.99).as_secs_f64() * 1e3,
        offers,
        candidates: stopwatch.candidates() / u64::from(WATCHED_ROUNDS),
        fuel: totals.fuel / totals.rounds.max(1),
        policy_share: (stopwatch.inside() / WATCHED_ROUNDS).div_duration_f64(median).min(1.0),
        peak_memory_mib: getrusage(UsageWho::RUSAGE_SELF)
            .map_or(0.0, |it| it.max_rss() as f64 / 1024.0),
    })
}

fn time_round(rig: &mut Rig) -> Result<(Duration, usize), Error> {
    rig.prepare()?;
    let began = Instant::now();
    let offers = rig.round();
    let time = began.elapsed();
    rig.totals().map(|_| (time, offers))
}
