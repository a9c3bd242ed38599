//! How one policy's metric differs from the baseline's, by whatever counts as a sample.

use proffer_stats::{Block, Difference};

use crate::comparison::Samples;
use crate::metrics::{Measure, Parts};

/// One metric of one policy.
pub(crate) struct Sampled {
    pub seeds: Vec<Measure>,
    pub resamples: Vec<f64>,
}

impl Sampled {
    pub fn mean(&self) -> f64 {
        // Adding zero turns the -0.0 of an empty sum into 0.0.
        Block::ratio(&self.weighted()) + 0.0
    }

    pub fn values(&self) -> Vec<f64> {
        self.seeds.iter().map(|measure| measure.value).collect()
    }

    /// A baseline against which the difference is the metric itself.
    pub fn zeroed(&self) -> Self {
        let seeds = self.seeds.iter().map(Measure::zeroed).collect();
        Self { seeds, resamples: vec![0.0; self.resamples.len()] }
    }

    pub fn less(&self, baseline: &Self, over: Samples) -> Difference {
        let gaps = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| b - a));
        let (a, b) = (baseline.mean(), self.mean());
        let reruns = gaps(&baseline.values(), &self.values());
        match (over, &self.seeds[0].parts) {
            (Samples::Seeds, _) => Difference::over_blocks(&baseline.weighted(), &self.weighted()),
            (Samples::Resamples, _) => {
                Difference::over_resamples(a, b, &gaps(&baseline.resamples, &self.resamples))
            }
            (Samples::Blocks, Parts::Blocks(_)) => {
                Difference::over_blocks(&baseline.pooled(), &self.pooled()).with_reruns(&reruns)
            }
            (Samples::Blocks, Parts::Sections(_)) => {
                let [before, after] = [baseline, self]
                    .map(|it| Vec::from_iter(it.pooled().iter().map(|it| it.total / it.weight)));
                Difference::over_sections((a, &before), (b, &after)).with_reruns(&reruns)
            }
            // Reruns of one workload are one sample, however many there are.
            (Samples::Blocks, Parts::None) => Difference::paired(&[a], &[b]),
        }
    }

    fn weighted(&self) -> Vec<Block> {
        let block = |it: &Measure| Block { total: it.value * it.weight, weight: it.weight };
        self.seeds.iter().map(block).collect()
    }

    /// Each block over all seeds, with every seed weighing the same.
    fn pooled(&self) -> Vec<Block> {
        let mut pooled: Vec<Block> = Vec::new();
        for measure in &self.seeds {
            let blocks = match &measure.parts {
                Parts::None => Vec::new(),
                Parts::Blocks(blocks) => blocks.clone(),
                Parts::Sections(values) => {
                    values.iter().map(|&total| Block { total, weight: 1.0 }).collect()
                }
            };
            let weight =
                blocks.iter().map(|block| block.weight).sum::<f64>().max(f64::MIN_POSITIVE);
            pooled.resize(blocks.len(), Block::default());
            for (sum, block) in pooled.iter_mut().zip(blocks) {
                sum.total += block.total / weight;
                sum.weight += block.weight / weight;
            }
        }
        pooled
    }
}
