//! How full the cluster has been since this master began to lead. It is kept in memory only.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use proffer_master::{Master, Time};
use proffer_rollout::{Arm, Rollout};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::MissedTickBehavior;

use super::MAIN_RESOURCES;
use crate::engine::Engine;
use crate::http::json_error::Parameters;
use crate::term::Term;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);

/// How many points each series keeps.
const POINTS: usize = 300;

/// In seconds: five minutes, an hour and a day.
const SPANS: [u32; 3] = [300, 3_600, 86_400];

/// The mean of the samples in one step of time.
#[derive(Clone, Debug, Serialize, JsonSchema)]
struct Point {
    /// When the step began.
    at: f64,
    /// From 0 to 1, for each of cpus, mem, disk and gpus that the cluster had.
    used: BTreeMap<&'static str, f64>,
    /// Whose turn it was in an experiment, at the last sample.
    turn: Option<Arm>,
    #[serde(skip)]
    samples: u32,
}

/// The share of the cluster that tasks and executors used, oldest first.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(super) struct Series {
    /// How far back it reaches at most.
    span_seconds: u32,
    /// How much time each point covers.
    step_seconds: f64,
    points: VecDeque<Point>,
}

impl Series {
    fn new(span_seconds: u32) -> Self {
        let step_seconds = f64::from(span_seconds) / POINTS as f64;
        Self { span_seconds, step_seconds, points: VecDeque::new() }
    }

    fn add(&mut self, sample: &Point) {
        let at = (sample.at / self.step_seconds).floor() * self.step_seconds;
        let Some(point) = self.points.back_mut().filter(|point| point.at == at) else {
            let forgotten = at - f64::from(self.span_seconds);
            self.points.retain(|point| point.at > forgotten);
            return self.points.push_back(Point { at, ..sample.clone() });
        };
        point.samples += 1;
        point.turn = sample.turn;
        for (name, share) in &sample.used {
            let mean = point.used.entry(name).or_insert(*share);
            *mean += (share - *mean) / f64::from(point.samples);
        }
    }
}

pub(crate) struct Utilisation(Arc<Mutex<[Series; SPANS.len()]>>);

impl Utilisation {
    /// Takes samples until the engine stops.
    pub fn watch(engine: Engine) -> Self {
        let kept = Arc::new(Mutex::new(SPANS.map(Series::new)));
        let all = kept.clone();
        tokio::spawn(async move {
            let mut ticks = tokio::time::interval(SAMPLE_EVERY);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while let Ok(sample) = engine.with_rollout(sample).await {
                all.lock().await.iter_mut().for_each(|series| series.add(&sample));
                ticks.tick().await;
            }
        });
        Self(kept)
    }
}

fn sample(rollout: &mut Rollout, master: &Master, now: Time) -> Point {
    let (mut total, mut used) = (master.counters().total.clone(), master.counters().used.clone());
    // An agent without a link is not offered, so it is no capacity.
    for agent in master.disconnected_agents() {
        total -= &agent.total().quantities();
        used -= &agent.used().quantities();
    }
    let share = |name| {
        let total = total.amount(name);
        (total > 0.0).then(|| (name, used.amount(name) / total))
    };
    Point {
        at: now.as_secs_f64(),
        used: MAIN_RESOURCES.into_iter().filter_map(share).collect(),
        turn: rollout.state().experiment.as_ref().map(|experiment| experiment.arm()),
        samples: 1,
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Reach {
    /// How far back to look. It is rounded up to five minutes, an hour or a day.
    #[serde(default)]
    seconds: u32,
}

pub(super) async fn series(term: Term, Parameters(reach): Parameters<Reach>) -> Json<Series> {
    let fitting = SPANS.partition_point(|span| *span < reach.seconds).min(SPANS.len() - 1);
    Json(term.utilisation.0.lock().await[fitting].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_the_means_of_its_latest_steps() {
        let mut series = Series::new(3_600);
        for second in 0..7_200 {
            let used = BTreeMap::from([("cpus", f64::from(u8::from(second % 12 < 3)))]);
            series.add(&Point { at: f64::from(second) + 0.5, used, turn: None, samples: 1 });
        }
        assert_eq!((series.points.len(), series.points[0].at), (POINTS, 3_600.0));
        assert!(series.points.iter().all(|point| (point.used["cpus"] - 0.25).abs() < 1e-9));
    }
}
