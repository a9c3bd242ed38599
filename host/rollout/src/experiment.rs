//! Two policies take turns on the live cluster.
//!
//! Periods come in pairs, one for each policy, in an order drawn for each pair. Neighbouring
//! periods meet much the same load, so differences are taken within pairs. The start of each
//! period, when the other policy's offers and filters still linger, is not measured. The
//! intervals hold at every look, so an experiment may be read, and ended, at any time.

use std::time::Duration;

use proffer_allocator::Cluster;
use proffer_stats::{Conclusion, Difference, MIN_SAMPLES, share_risk};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::{LiveGoal, Meter};
use crate::{ChangeError, Continuity, PolicyId, moment};
use crate::{Counters, Time};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const SAMPLES_PER_PERIOD: f64 = 100.0;
/// An experiment ends with this many.
const MAX_PAIRS: usize = 1_000;

/// What is always measured. Fewer declines count only as less noise, so they pick no winner.
const METRICS: [&str; 4] =
    ["utilisation", "offer_wait_seconds", "launches_per_minute", "declines_per_minute"];
const DECIDING: usize = 3;

/// One period's value of each of [`METRICS`], and then of any other goal.
type Measures = Vec<Option<f64>>;

/// What an operator asks of an experiment.
#[derive(Clone, Debug)]
pub struct ExperimentTerms {
    /// How long each turn lasts.
    pub period: Duration,
    /// How much of that is not measured.
    pub washout: Duration,
    /// What picks the winner.
    pub goal: Option<LiveGoal>,
    /// When it ends by itself.
    pub duration: Option<Duration>,
    /// Whether it ends as soon as it has a winner.
    pub until_decided: bool,
}

impl ExperimentTerms {
    /// With no goal and no end.
    pub fn new(period: Duration, washout: Duration) -> Self {
        Self { period, washout, goal: None, duration: None, until_decided: false }
    }
}

/// One of an experiment's two policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arm {
    /// The baseline.
    A,
    /// The candidate.
    B,
}

/// An experiment, running or ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    /// The baseline.
    pub a: PolicyId,
    /// The candidate.
    pub b: PolicyId,
    /// Seconds since the epoch.
    pub since: f64,
    /// How long each turn lasts.
    pub period_seconds: f64,
    /// How much of that is not measured.
    pub washout_seconds: f64,
    /// What picks the winner, if not the usual metrics together.
    #[serde(default)]
    pub goal: Option<LiveGoal>,
    /// When it ends by itself, in seconds since the epoch.
    #[serde(default)]
    pub until: Option<f64>,
    /// Whether it ends as soon as it has a winner.
    #[serde(default)]
    pub until_decided: bool,
    seed: u64,
    /// How many periods have ended.
    periods: u64,
    /// A's measures, then B's.
    pairs: Vec<[Measures; 2]>,
    /// Those of the first period of the current pair.
    unpaired: Option<Measures>,
    #[serde(skip)]
    period: Option<Period>,
    #[serde(skip)]
    continuity: Continuity,
}

#[derive(Clone, Debug)]
struct Period {
    began: f64,
    /// One for each goal, once the washout is over.
    meters: Vec<Meter>,
}

/// What an experiment has found so far.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Results {
    /// How many pairs of periods are complete.
    pub pairs: usize,
    /// B against A. The intervals hold together, at every look, with 95% confidence.
    pub metrics: Vec<Finding>,
    /// The policy that is clearly better in the goal. Without one, in something, and clearly worse in
    /// nothing, declines aside.
    pub winner: Option<Arm>,
    /// The same in a sentence.
    pub summary: String,
}

/// How the two policies differ in one metric.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// `utilisation`, `offer_wait_seconds`, `launches_per_minute`, `declines_per_minute` or the goal.
    pub name: String,
    /// B's mean less A's.
    #[serde(flatten)]
    pub difference: Difference,
    /// Whether B is better.
    pub verdict: Conclusion,
}

impl Experiment {
    pub(crate) fn new(
        [a, b]: [PolicyId; 2],
        ExperimentTerms { period, washout, goal, duration, until_decided }: ExperimentTerms,
        seed: u64,
        now: Time,
    ) -> Result<Self, ChangeError> {
        if period < SHORTEST_PERIOD {
            return Err(ChangeError::Terms("a period must be at least one second"));
        }
        if washout >= period {
            return Err(ChangeError::Terms("the washout must be shorter than the period"));
        }
        if duration.is_some_and(|it| it < period * 2 * MIN_SAMPLES as u32) {
            return Err(ChangeError::Terms(
                "a result takes six periods, so it must last that long",
            ));
        }
        Ok(Self {
            goal,
            until: duration.map(|it| now.saturating_add(it).as_secs_f64()),
            until_decided,
            a,
            b,
            since: now.as_secs_f64(),
            period_seconds: period.as_secs_f64(),
            washout_seconds: washout.as_secs_f64(),
            seed,
            periods: 0,
            pairs: Vec::new(),
            unpaired: None,
            period: None,
            continuity: Continuity::Unbroken,
        })
    }

    /// Whose turn it is.
    pub fn arm(&self) -> Arm {
        let a_goes_first =
            proffer_allocator::scramble(self.seed.wrapping_add(self.periods / 2)) & 1 == 0;
        if a_goes_first == self.periods.is_multiple_of(2) { Arm::A } else { Arm::B }
    }

    /// One of the two policies.
    pub fn policy(&self, arm: Arm) -> &PolicyId {
        match arm {
            Arm::A => &self.a,
            Arm::B => &self.b,
        }
    }

    /// All that is measured, in the order of [`Measures`].
    fn goals(&self) -> Vec<LiveGoal> {
        let usual = METRICS.iter().flat_map(|name| LiveGoal::try_from(name.to_string()));
        let mut goals = Vec::from_iter(usual);
        if let Some(goal) = &self.goal {
            match goals.iter_mut().find(|usual| usual.name() == goal.name()) {
                Some(usual) => usual.clone_from(goal),
                None => goals.push(goal.clone()),
            }
        }
        goals
    }

    /// The differences so far.
    pub fn results(&self) -> Results {
        let (goals, pairs) = (self.goals(), self.pairs.len());
        let chosen = goals.iter().position(|it| Some(it) == self.goal.as_ref());
        let [goal_risk, risk] = share_risk(chosen.iter().len(), goals.len() - chosen.iter().len());
        let finding = |(index, goal): (usize, &LiveGoal)| {
            let pair = |[a, b]: &[Measures; 2]| a.get(index)?.zip(*b.get(index)?);
            let (a, b): (Vec<f64>, Vec<f64>) = self.pairs.iter().filter_map(pair).unzip();
            let risk = if chosen == Some(index) { goal_risk } else { risk };
            let difference = Difference::at_every_look(&a, &b, risk);
            let verdict = match a.len() {
                ..MIN_SAMPLES => Conclusion::TooLittleData,
                _ => difference.verdict(goal.better()),
            };
            Finding { name: goal.name(), verdict, difference }
        };
        let metrics = Vec::from_iter(goals.iter().enumerate().map(finding));
        let deciding = &metrics[chosen.map_or(0..DECIDING, |at| at..at + 1)];
        let [better, worse] = [Conclusion::Better, Conclusion::Worse].map(|verdict| {
            let names = deciding.iter().filter(|it| it.verdict == verdict);
            Vec::from_iter(names.map(|it| it.name.as_str())).join(" and ")
        });
        let Self { a, b, .. } = self;
        let (winner, summary) = match (better.is_empty(), worse.is_empty()) {
            _ if pairs < MIN_SAMPLES => (
                None,
                format!("too little data: {pairs} of at least {MIN_SAMPLES} pairs of periods"),
            ),
            (true, true) => (None, format!("no clear difference between {a} and {b}")),
            (false, true) => (Some(Arm::B), format!("{b} is better than {a} in {better}")),
            (true, false) => (Some(Arm::A), format!("{a} is better than {b} in {worse}")),
            (false, false) => {
                (None, format!("{b} is better than {a} in {better}, and worse in {worse}"))
            }
        };
        Results { pairs, metrics, winner, summary }
    }

    /// Says why, if it has run its course. It is asked when a period ends.
    pub(crate) fn why_over(&self, now: Time) -> Option<String> {
        let results = self.results();
        let why = if self.until_decided && results.winner.is_some() {
            "it is decided"
        } else if results.pairs >= MAX_PAIRS {
            "it has as many periods as one may"
        } else {
            self.until.filter(|until| *until <= now.as_secs_f64()).map(|_| "its time is up")?
        };
        Some(format!("{why}: {}", results.summary))
    }

    pub(crate) fn current(&self) -> &PolicyId {
        self.policy(self.arm())
    }

    pub(crate) fn next_deadline(&self) -> Time {
        // Late by a hair, so that the way through seconds and back cannot make it early.
        const ROUNDING: Duration = Duration::from_micros(1);
        self.period
            .as_ref()
            .map_or(Time::ZERO, |period| moment(self.due(period)).saturating_add(ROUNDING))
    }

    /// Forgets what has been measured of the current period.
    pub(crate) fn restart_period(&mut self) {
        self.period = None;
    }

    /// Starts an interrupted pair again, since its periods would no longer be neighbours. Says
    /// whether that changes whose turn it is.
    pub(crate) fn resume(&mut self, is_whole: bool) -> bool {
        if self.continuity != Continuity::Broken {
            return false;
        } else if is_whole {
            self.continuity = Continuity::Resumed;
        }
        self.restart_period();
        let was_half_done = self.unpaired.take().is_some();
        self.periods = self.periods.saturating_sub(was_half_done.into());
        was_half_done
    }

    /// Says whether a period has ended.
    pub(crate) fn advance(&mut self, cluster: &Cluster, counters: &Counters, now: Time) -> bool {
        let now = now.as_secs_f64();
        let fresh = || Period { began: now, meters: Vec::new() };
        let mut period = self.period.take().unwrap_or_else(fresh);
        let mut ended = false;
        if now >= self.due(&period) && period.meters.is_empty() {
            let meter = |goal| Meter::new(goal, cluster, counters, period.began, now);
            period.meters = self.goals().into_iter().map(meter).collect();
        } else if now >= self.due(&period) {
            period.meters.iter_mut().for_each(|meter| meter.sample(cluster, now));
            ended = now >= period.began + self.period_seconds;
            if ended {
                self.end_period(period.meters.iter().map(|it| it.read(counters)).collect());
                period = fresh();
            }
        }
        self.period = Some(period);
        ended
    }

    fn due(&self, period: &Period) -> f64 {
        period.meters.first().map_or(period.began + self.washout_seconds, |meter| {
            let next_sample = meter.sampled + (self.period_seconds / SAMPLES_PER_PERIOD).min(1.0);
            next_sample.min(period.began + self.period_seconds)
        })
    }

    fn end_period(&mut self, measures: Measures) {
        match (self.unpaired.take(), self.arm()) {
            (None, _) => self.unpaired = Some(measures),
            (Some(b), Arm::A) => self.pairs.push([measures, b]),
            (Some(a), Arm::B) => self.pairs.push([a, measures]),
        }
        self.periods += 1;
    }
}
