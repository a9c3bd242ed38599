//! How much two policies differ, and how sure that is.
//!
//! Every interval is Student's t at 95%. Choose by how the samples were taken:
//!
//! | Samples | Method |
//! |---|---|
//! | both policies met each of several independent workloads | [`Difference::paired`] |
//! | both policies met one long workload | [`Difference::over_blocks`], [`Difference::over_sections`] |

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With fewer samples than this there is no interval.
pub const MIN_SAMPLES: usize = 3;

/// How many blocks to cut a run into. Few and long, so that a queue seldom outlasts one.
pub const BLOCKS: usize = 10;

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

/// A 95% confidence interval.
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

    /// Samples that all agree are one result repeated, and say nothing of its spread.
    fn around(mean: f64, variance_of_mean: f64, degrees_of_freedom: f64) -> Option<Self> {
        let error = variance_of_mean.sqrt();
        (error > mean.abs() * ROUNDING).then(|| {
            let margin = distrs::StudentsT::ppf(0.975, degrees_of_freedom) * error;
            Self { low: mean - margin, high: mean + margin }
        })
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

    /// Like [`Self::paired`], for one of several metrics that are judged at once. Its interval is
    /// wider (Bonferroni's rule), so that all of them hold together with 95% confidence.
    pub fn paired_among(baseline: &[f64], candidate: &[f64], metrics: usize) -> Self {
        let alone = Self::paired(baseline, candidate);
        let quantile = |tail: f64| distrs::StudentsT::ppf(1.0 - tail, alone.samples as f64 - 1.0);
        let interval = alone.interval.map(|Interval { high, .. }| {
            let widening = quantile(0.025 / metrics as f64) / quantile(0.025);
            let margin = (high - alone.difference) * widening;
            Interval { low: alone.difference - margin, high: alone.difference + margin }
        });
        Self { interval, ..alone }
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
        let identical = !a.is_empty() && a == b;
        Self { identical, ..means.with_spread(variance_of_mean(&gaps), gaps.len() as f64 - 1.0) }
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
        Self { baseline, candidate, difference, interval: None, samples, identical: false }
    }

    fn with_spread(self, variance_of_mean: f64, degrees_of_freedom: f64) -> Self {
        if self.samples < MIN_SAMPLES {
            return self;
        }
        let interval = Interval::around(self.difference, variance_of_mean, degrees_of_freedom);
        Self { interval, ..self }
    }
}

/// The mean, or zero for no values.
pub fn mean(values: &[f64]) -> f64 {
    if values.is_empty() { 0.0 } else { values.iter().sum::<f64>() / values.len() as f64 }
}

fn variance_of_mean(values: &[f64]) -> f64 {
    let (mean, count) = (mean(values), values.len() as f64);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count
}
