//! Searches a policy's settings, and judges the winner on work that the search never saw.

use std::sync::Arc;

use proffer_allocator::scramble;
use proffer_input::InputError;
use proffer_stats::MIN_SAMPLES;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use tpe::TpeOptimizer;

use crate::comparison::Comparison;
use crate::metrics::cuts;
use crate::sim::SimulationError;
use crate::study::{Contender, Progress, Study};

/// How many settings are tried at once. It is fixed, so that every machine finds the same.
const BATCH: usize = 8;
/// The seeds that each setting is tried on: where they draw workloads, and where they do not.
const SEARCH_SEEDS: [usize; 2] = [4, 2];
/// How much of a trace is searched on.
const SEARCHED_SHARE: f64 = 0.6;

/// The values that one setting may take.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub is_whole: bool,
}

/// A study in two halves: one to search on, and one to judge on.
pub struct Tuner {
    search: Study,
    held_out: Study,
    /// The second half in words.
    pub judged_on: String,
}

impl Span {
    /// A span over several powers of ten is searched by ratios.
    fn is_logarithmic(self) -> bool {
        self.low > 0.0 && self.high >= 20.0 * self.low
    }

    /// The value that lies this far along, to three figures so that it can be typed.
    fn at(self, along: f64) -> f64 {
        let value = match (self.is_logarithmic(), self.is_whole) {
            (true, _) => self.low * (self.high / self.low).powf(along),
            (false, true) => self.low - 0.5 + (self.high - self.low + 1.0) * along,
            (false, false) => self.low + (self.high - self.low) * along,
        };
        let short = if self.is_whole { Ok(value.round()) } else { format!("{value:.2e}").parse() };
        short.unwrap_or(value).clamp(self.low, self.high) + 0.0
    }

    fn along(self, value: f64) -> f64 {
        let along = match self.is_logarithmic() {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        along.clamp(0.0, 1.0 - f64::EPSILON)
    }
}

impl Tuner {
    /// Where seeds draw workloads, later seeds are held out. Otherwise the end of the workload is.
    pub fn new(study: Study) -> Result<Self, InputError> {
        let (mut search, mut held_out) = (study.clone(), study);
        let seeds = *search
            .options
            .seeds
            .get_or_insert(SEARCH_SEEDS[usize::from(held_out.varying.is_none())]);
        held_out.options.first_seed += seeds as u64;
        held_out.options.seeds = None;
        if held_out.varying.is_some() {
            let judged_on = "seeds that the search never saw".into();
            return Ok(Self { search, held_out: held_out.drawn_anew(), judged_on });
        }
        let [early, late] = search.first.split(SEARCHED_SHARE).map(Arc::new);
        if early.tasks.is_empty() || cuts(&late).len() < MIN_SAMPLES {
            let problem = "it has too few arrivals over time to keep some back for judging the \
                           result: give a longer trace, or a scenario with ranges";
            return Err(InputError::of(&search.name, problem));
        }
        let judged_on = format!("the last {} tasks, which the search never saw", late.tasks.len());
        Ok(Self { search: search.of(early), held_out: held_out.of(late), judged_on })
    }

    /// Tries the `start` and the `defaults`, then a batch at random, and then what a tree-structured Parzen
    /// estimator proposes. `make` gives `None` for settings that the policy refuses. Returns the best
    /// that ran without a fault or a deadlock, the earliest of equals.
    pub fn search(
        &self,
        spans: &[Span],
        [start, defaults]: [Option<Vec<f64>>; 2],
        trials: usize,
        make: impl Fn(&[f64]) -> Option<Contender> + Sync,
        progress: &dyn Progress,
    ) -> Result<Option<Contender>, SimulationError> {
        let random = &mut StdRng::seed_from_u64(scramble(self.search.options.first_seed));
        let optimiser = |_| {
            let unit = tpe::range(0.0, 1.0).expect("it is not empty");
            TpeOptimizer::new(tpe::parzen_estimator(), unit)
        };
        let mut optimisers = Vec::from_iter(spans.iter().map(optimiser));
        let (mut tried, mut batch) =
            (Vec::<(Vec<f64>, f64)>::new(), Vec::from_iter(start.iter().chain(&defaults).cloned()));
        progress.plan(trials as u64);
        for done in (0..trials).step_by(BATCH) {
            let size = BATCH.min(trials - done);
            batch.truncate(size);
            while batch.len() < size {
                let propose = |(span, optimiser): (&Span, &mut TpeOptimizer)| {
                    let along = (done > BATCH).then(|| optimiser.ask(random).ok()).flatten();
                    span.at(along.unwrap_or_else(|| random.random()))
                };
                batch.push(spans.iter().zip(&mut optimisers).map(propose).collect());
            }
            let losses = batch.par_iter().map(|values| {
                let known = tried.iter().find(|it| it.0 == *values).map(|it| Ok(it.1));
                let loss = known
                    .unwrap_or_else(|| make(values).map_or(Ok(f64::INFINITY), |it| self.loss(it)));
                progress.advance(1);
                loss
            });
            for (values, loss) in batch.iter().zip(losses.collect::<Vec<_>>()) {
                let loss = tried.push_mut((values.clone(), loss?)).1;
                for ((span, optimiser), value) in spans.iter().zip(&mut optimisers).zip(values) {
                    // It refuses only a loss that is no number, which has nothing to teach.
                    _ = optimiser.tell(span.along(*value), loss);
                }
            }
            batch.clear();
        }
        let best = tried.iter().filter(|it| it.1.is_finite()).min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(best.and_then(|it| make(&it.0)))
    }

    /// Compares the start with what the search found, on what was held out.
    pub fn judge(
        &self,
        both: [Contender; 2],
        progress: &dyn Progress,
    ) -> Result<Comparison, SimulationError> {
        self.held_out.compare(&both, progress)
    }

    fn loss(&self, contender: Contender) -> Result<f64, SimulationError> {
        let alone = [contender];
        let result = Comparison::new(&self.search, &alone, self.search.trials(&alone, &())?, &[]);
        let only = &result.policies[0];
        Ok(if only.is_sound() { result.goal_of(only).loss() } else { f64::INFINITY })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_spans_go_by_ratios_and_whole_ones_reach_both_ends() {
        let wide = Span { low: 0.1, high: 1000.0, is_whole: false };
        assert_eq!([0.0, 0.5, 0.6].map(|it| wide.at(it)), [0.1, 10.0, 25.1]);
        assert!((wide.along(10.0) - 0.5).abs() < 1e-9);
        let switch = Span { low: 0.0, high: 1.0, is_whole: true };
        assert_eq!([0.0, 0.49, 0.51, 0.99].map(|it| switch.at(it)), [0.0, 0.0, 1.0, 1.0]);
    }
}
