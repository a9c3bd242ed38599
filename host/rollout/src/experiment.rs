//! Two policies take turns on the live cluster.
//!
//! Periods come in pairs, one for each policy, in an order drawn for each pair. Neighbouring
//! periods meet much the same load, so differences are taken within pairs. The start of each
//! period, when the other policy's offers and filters still linger, is not measured.

use std::time::Duration;

use proffer_allocator::Cluster;
use proffer_stats::{Better, Conclusion, Difference, MIN_SAMPLES};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChangeError, Continuity, PolicyId, moment};
use crate::{Counters, Time};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const SAMPLES_PER_PERIOD: f64 = 100.0;
/// Older pairs make way for newer ones.
const MAX_PAIRS: usize = 1_000;

/// What is measured. Fewer declines count only as less noise, so they pick no winner.
const METRICS: [(&str, Better, bool); 4] = [
    ("utilisation", Better::Higher, true),
    ("offer_wait_seconds", Better::Lower, true),
    ("launches_per_minute", Better::Higher, true),
    ("declines_per_minute", Better::Lower, false),
];

/// One period's value of each of [`METRICS`].
type Measures = [f64; METRICS.len()];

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
    meter: Option<Meter>,
}

/// Averages over time, each sample standing until the next.
#[derive(Clone, Debug)]
struct Meter {
    began: f64,
    launches: u64,
    declines: u64,
    sampled: f64,
    sample: [f64; 2],
    areas: [f64; 2],
}

/// What an experiment has found so far.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Results {
    /// How many pairs of periods are complete.
    pub pairs: usize,
    /// B against A. The intervals hold together with 95% confidence.
    pub metrics: Vec<Finding>,
    /// The policy that is clearly better in something and clearly worse in nothing, declines aside.
    pub winner: Option<Arm>,
    /// The same in a sentence.
    pub summary: String,
}

/// How the two policies differ in one metric.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// `utilisation`, `offer_wait_seconds`, `launches_per_minute` or `declines_per_minute`.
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
        period: Duration,
        washout: Duration,
        seed: u64,
        now: Time,
    ) -> Result<Self, ChangeError> {
        if period < SHORTEST_PERIOD {
            return Err(ChangeError::Terms("a period must be at least one second"));
        }
        if washout >= period {
            return Err(ChangeError::Terms("the washout must be shorter than the period"));
        }
        Ok(Self {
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

    /// The differences so far.
    pub fn results(&self) -> Results {
        let finding = |(index, (name, better, _)): (usize, (&str, Better, bool))| {
            let [a, b] =
                [0, 1].map(|arm| Vec::from_iter(self.pairs.iter().map(|it| it[arm][index])));
            let difference = Difference::paired_among(&a, &b, METRICS.len());
            Finding { name: name.into(), verdict: difference.verdict(better), difference }
        };
        let mut metrics: Vec<_> = METRICS.into_iter().enumerate().map(finding).collect();
        let pairs = self.pairs.len();
        if pairs < MIN_SAMPLES {
            metrics.iter_mut().for_each(|metric| metric.verdict = Conclusion::TooLittleData);
        }
        let deciding = || metrics.iter().zip(METRICS).filter(|it| it.1.2).map(|it| it.0);
        let [better, worse] = [Conclusion::Better, Conclusion::Worse].map(|verdict| {
            let names = deciding().filter(|it| it.verdict == verdict).map(|it| it.name.as_str());
            names.collect::<Vec<_>>().join(" and ")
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
        let mut period = self.period.take().unwrap_or(Period { began: now, meter: None });
        let mut ended = false;
        if now >= self.due(&period) {
            let sample = [utilisation(cluster), offer_wait(cluster, period.began, now)];
            match &mut period.meter {
                Some(meter) => {
                    meter.sample(sample, now);
                    ended = now >= period.began + self.period_seconds;
                    if ended {
                        self.end_period(meter.read(counters));
                        period = Period { began: now, meter: None };
                    }
                }
                None => period.meter = Some(Meter::new(sample, counters, now)),
            }
        }
        self.period = Some(period);
        ended
    }

    fn due(&self, period: &Period) -> f64 {
        period.meter.as_ref().map_or(period.began + self.washout_seconds, |meter| {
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
        self.pairs.drain(..self.pairs.len().saturating_sub(MAX_PAIRS));
        self.periods += 1;
    }
}

impl Meter {
    fn new(sample: [f64; 2], counters: &Counters, now: f64) -> Self {
        let (launches, declines) = (counters.tasks_launched, counters.offers_declined);
        Self { began: now, launches, declines, sampled: now, sample, areas: [0.0; 2] }
    }

    fn sample(&mut self, sample: [f64; 2], now: f64) {
        for (area, value) in self.areas.iter_mut().zip(self.sample) {
            *area += value * (now - self.sampled);
        }
        (self.sample, self.sampled) = (sample, now);
    }

    fn read(&self, counters: &Counters) -> Measures {
        let seconds = (self.sampled - self.began).max(f64::EPSILON);
        let per_minute = |count: u64| count as f64 * 60.0 / seconds;
        [
            self.areas[0] / seconds,
            self.areas[1] / seconds,
            per_minute(counters.tasks_launched - self.launches),
            per_minute(counters.offers_declined - self.declines),
        ]
    }
}

/// The share in use of whichever scalar resource is fullest.
fn utilisation(cluster: &Cluster) -> f64 {
    let used = cluster.used();
    let shares =
        cluster.scalar_total().iter().map(|(name, total)| used.get(&name) as f64 / total as f64);
    shares.fold(0.0, f64::max)
}

/// How long, on average, the frameworks that seem to have work have gone without an offer. Those
/// still waiting count, and a wait that began in another period counts from this one's start.
fn offer_wait(cluster: &Cluster, period_began: f64, now: f64) -> f64 {
    let working = cluster.members().filter(|it| it.wants_offers && it.declines_in_a_row == 0);
    let waits = working.map(|member| match member.open_offers {
        0 => now - member.last_offer.unwrap_or(member.arrived).max(period_began),
        _ => 0.0,
    });
    proffer_stats::mean(&waits.collect::<Vec<_>>())
}
