//! How much two policies differ, and how sure that is.
//!
//! An interval is Student's t at 95%, until [`Difference::at_risk`] widens it. Choose by how the
//! samples were taken:
//!
//! | Samples | Method |
//! |---|---|
//! | both policies met each of several independent workloads | [`Difference::paired`] |
//! | both met one long workload, whose queues drain | [`Difference::over_blocks`], [`Difference::over_sections`] |
//! | both met one workload, and then resamples of it | [`Difference::over_resamples`] |
//! | the pairs are looked at as they come | [`Difference::at_every_look`] |

mod goal;

use std::fmt;

pub use goal::{Goal, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With fewer samples than this there is no interval.
pub const MIN_SAMPLES: usize = 3;

/// How many blocks to cut a run into. Few and long, so that a queue seldom outlasts one.
pub const BLOCKS: usize = 10;

/// How many resamples of a workload to play, when its blocks are not independent.
pub const RESAMPLES: usize = 10;

/// The chance that one interval misses the truth.
const RISK: f64 = 0.05;

/// What is shared out among the intervals of a comparison. The rest of 5% allows for samples that
/// are not quite normal.
const SHARED_RISK: f64 = 0.04;

/// This many workloads that differ are not all changed alike by chance.
const SAMPLES_TO_BE_EXACT: usize = 10;

/// The precision of the prior in [`Difference::at_every_look`]. A low one bounds a large difference
/// after three pairs, and costs a small one little.
const PRIOR_PRECISION: f64 = 0.01;

/// Shares the risk out among intervals (Bonferroni's rule). Those of the goal get half of it, since
/// they decide. Gives the risk for each of the `goals`, and for each of the `others`.
pub fn share_risk(goals: usize, others: usize) -> [f64; 2] {
    let half = if goals == 0 || others == 0 { SHARED_RISK } else { SHARED_RISK / 2.0 };
    [goals, others].map(|count| half / count.max(1) as f64)
}

/// A relative gap this small comes from adding the same numbers in another order.
const ROUNDING: f64 = 1e-12;

/// Which way a metric should move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Better {
    Lower,
    Higher,
}

/// What the data says of a candidate, against the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// The whole interval is on the good side of zero.
    Better,
    /// The whole interval is on the bad side of zero.
    Worse,
    /// The interval holds zero, or the two never differed.
    NoClearDifference,
    /// There is no interval.
    TooLittleData,
}

impl fmt::Display for Conclusion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::NoClearDifference => "no clear difference",
            Self::TooLittleData => "too little data",
        })
    }
}

/// A confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Whether `value` lies within it.
    pub fn contains(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }
}

/// One stretch of a run: a metric is the sum of all totals over the sum of all weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// Such as the seconds that its tasks waited.
    pub total: f64,
    /// Such as the number of those tasks.
    pub weight: f64,
}

impl Block {
    /// The metric over all of `blocks`, or zero if they weigh nothing.
    pub fn ratio(blocks: &[Block]) -> f64 {
        let weight: f64 = blocks.iter().map(|block| block.weight).sum();
        if weight > 0.0 {
            blocks.iter().map(|block| block.total).sum::<f64>() / weight
        } else {
            0.0
        }
    }

    /// Each block's first-order share in the error of the ratio.
    fn influences(blocks: &[Block]) -> impl Iterator<Item = f64> {
        let ratio = Self::ratio(blocks);
        let weight = blocks.iter().map(|block| block.weight).sum::<f64>() / blocks.len() as f64;
        blocks.iter().map(move |block| (block.total - ratio * block.weight) / weight)
    }
}

/// A candidate's mean less the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// The baseline's mean.
    pub baseline: f64,
    /// The candidate's mean.
    pub candidate: f64,
    /// The second less the first.
    pub difference: f64,
    /// Absent when the samples are too few, or have no spread.
    pub interval: Option<Interval>,
    /// The pairs or blocks, or the size of the smaller sample.
    pub samples: usize,
    /// Whether no sample differed between the two.
    pub identical: bool,
    /// The variance of `difference`, and its degrees of freedom.
    #[serde(skip)]
    spread: Option<(f64, f64)>,
}

impl Difference {
    /// From independent pairs. What the longer list has in excess is left out.
    pub fn paired(baseline: &[f64], candidate: &[f64]) -> Self {
        let gaps: Vec<f64> = baseline.iter().zip(candidate).map(|(a, b)| b - a).collect();
        let samples = gaps.len();
        let means = Self::of(mean(&baseline[..samples]), mean(&candidate[..samples]), samples);
        let identical = samples > 0 && gaps.iter().all(|&gap| gap == 0.0);
        Self { identical, ..means.with_spread(variance_of_mean(&gaps), samples as f64 - 1.0) }
    }

    /// Like [`Self::paired`], with an interval that holds however often it is looked at as pairs
    /// are added. It is the confidence sequence of a Gaussian mixture of t statistics, from Wang and
    /// Ramdas, "Anytime-valid t-tests and confidence sequences for Gaussian means" (2025).
    pub fn at_every_look(baseline: &[f64], candidate: &[f64], risk: f64) -> Self {
        let once = Self::paired(baseline, candidate);
        let (count, prior) = (once.samples as f64, PRIOR_PRECISION);
        let bound = (risk * risk * prior / (count + prior)).powf(1.0 / count);
        let room = bound * (count + prior) - prior;
        let margin = once.spread.filter(|_| room > 0.0).map(|(variance, _)| {
            (variance * (count - 1.0) * (count + prior) * (1.0 - bound) / room).sqrt()
        });
        once.with_margin(margin)
    }

    /// From the runs of one workload, and the differences that resamples of it gave. Their spread is
    /// that of the workloads which it might have been, backlog and all (the bootstrap).
    pub fn over_resamples(baseline: f64, candidate: f64, gaps: &[f64]) -> Self {
        let (whole, count) = (Self::of(baseline, candidate, gaps.len()), gaps.len() as f64);
        let identical = whole.difference == 0.0 && gaps.iter().all(|gap| *gap == 0.0);
        Self { identical, ..whole.with_spread(variance_of_mean(gaps) * count, count - 1.0) }
    }

    /// Adds the chance that lies between reruns of one workload, which gave these differences.
    #[must_use]
    pub fn with_reruns(self, gaps: &[f64]) -> Self {
        let Some((own, freedom)) = self.spread.filter(|_| gaps.len() > 1) else { return self };
        let (more, reruns) = (variance_of_mean(gaps), gaps.len() as f64 - 1.0);
        // Welch and Satterthwaite's degrees of freedom.
        let freedom = (own + more).powi(2) / (own * own / freedom + more * more / reruns);
        self.with_spread(own + more, freedom)
    }

    /// With an interval that misses the truth this often.
    #[must_use]
    pub fn at_risk(self, risk: f64) -> Self {
        self.with_margin(self.spread.map(|(variance, freedom)| {
            distrs::StudentsT::ppf(1.0 - risk / 2.0, freedom) * variance.sqrt()
        }))
    }

    /// Lengthens the interval on the side away from zero, by up to as much again. A workload that
    /// happened to be calm shows both a small difference and a small spread.
    #[must_use]
    pub fn allowing_for_skew(self) -> Self {
        let interval = self.interval.map(|Interval { low, high }| {
            let margin = high - self.difference;
            let more = margin * (margin / self.difference.abs()).min(1.0);
            let on = |is_outer: bool| if is_outer { more } else { 0.0 };
            Interval {
                low: low - on(self.difference <= 0.0),
                high: high + on(self.difference >= 0.0),
            }
        });
        Self { interval, ..self }
    }

    /// From one run of each, cut at the same places into about [`BLOCKS`] blocks (batch means).
    ///
    /// Neighbouring tasks share a queue, so they are no independent samples. Long blocks nearly are.
    pub fn over_blocks(baseline: &[Block], candidate: &[Block]) -> Self {
        let (a, b): (Vec<Block>, Vec<Block>) = (baseline.iter().zip(candidate))
            .filter(|(a, b)| a.weight > 0.0 || b.weight > 0.0)
            .unzip();
        let gaps: Vec<f64> =
            Block::influences(&a).zip(Block::influences(&b)).map(|(a, b)| b - a).collect();
        let means = Self::of(Block::ratio(&a), Block::ratio(&b), gaps.len());
        let (identical, freedom) = (!a.is_empty() && a == b, gaps.len() as f64 - 1.0);
        let found = Self { identical, ..means.with_spread(variance_of_mean(&gaps), freedom) };
        let is_exact = found.difference != 0.0
            && a.len() >= SAMPLES_TO_BE_EXACT
            && a.iter().any(|block| *block != a[0]);
        Self { spread: found.spread.or(is_exact.then_some((0.0, freedom))), ..found }.at_risk(RISK)
    }

    /// Like [`Self::over_blocks`], for a percentile: its value in each whole run, and in each block.
    ///
    /// The spread is taken around the whole runs' difference, which the blocks' mean can miss
    /// (sectioning).
    pub fn over_sections(baseline: (f64, &[f64]), candidate: (f64, &[f64])) -> Self {
        let gaps: Vec<f64> = baseline.1.iter().zip(candidate.1).map(|(a, b)| b - a).collect();
        let (whole, count) = (Self::of(baseline.0, candidate.0, gaps.len()), gaps.len() as f64);
        let squares: f64 = gaps.iter().map(|gap| (gap - whole.difference).powi(2)).sum();
        let identical = baseline == candidate;
        Self { identical, ..whole.with_spread(squares / (count - 1.0) / count, count - 1.0) }
    }

    /// Whether the candidate is better.
    pub fn verdict(&self, better: Better) -> Conclusion {
        match self.interval {
            None if self.identical || (self.difference == 0.0 && self.samples >= MIN_SAMPLES) => {
                Conclusion::NoClearDifference
            }
            None => Conclusion::TooLittleData,
            Some(interval) if interval.contains(0.0) => Conclusion::NoClearDifference,
            Some(_) if self.leans_worse(better) => Conclusion::Worse,
            Some(_) => Conclusion::Better,
        }
    }

    /// Whether the candidate's mean is on the bad side, however unsure that is.
    pub fn leans_worse(&self, better: Better) -> bool {
        match better {
            Better::Lower => self.difference > 0.0,
            Better::Higher => self.difference < 0.0,
        }
    }

    fn of(baseline: f64, candidate: f64, samples: usize) -> Self {
        let gap = candidate - baseline;
        let difference = if gap.abs() > baseline.abs() * ROUNDING { gap } else { 0.0 };
        Self {
            baseline,
            candidate,
            difference,
            interval: None,
            samples,
            identical: false,
            spread: None,
        }
    }

    /// Samples that all agree are one result repeated, and say nothing of its spread.
    fn with_spread(self, variance: f64, freedom: f64) -> Self {
        let is_known =
            self.samples >= MIN_SAMPLES && variance.sqrt() > self.difference.abs() * ROUNDING;
        Self { spread: is_known.then_some((variance, freedom)), ..self }.at_risk(RISK)
    }

    fn with_margin(self, margin: Option<f64>) -> Self {
        let around = |it: f64| Interval { low: self.difference - it, high: self.difference + it };
        Self { interval: margin.map(around), ..self }
    }
}

/// How often a job appears in a resample, from a number drawn evenly between 0 and 1. It is a Poisson
/// count with a mean of one, so each hour of a workload keeps its load on average.
pub fn copies(mut drawn: f64) -> usize {
    let (mut count, mut chance) = (0, (-1.0_f64).exp());
    while drawn >= chance && chance > 0.0 {
        (drawn, count) = (drawn - chance, count + 1);
        chance /= count as f64;
    }
    count
}

/// The mean, or zero for no values.
pub fn mean(values: &[f64]) -> f64 {
    if values.is_empty() { 0.0 } else { values.iter().sum::<f64>() / values.len() as f64 }
}

fn variance_of_mean(values: &[f64]) -> f64 {
    let (mean, count) = (mean(values), values.len() as f64);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count
}
