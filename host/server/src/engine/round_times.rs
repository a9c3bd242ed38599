//! How long rounds took.

use std::collections::VecDeque;
use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;

/// As many samples as Mesos keeps for a timer.
const WINDOW: usize = 1000;

const QUANTILES: [(&str, f64); 8] = [
    ("min", 0.0),
    ("p50", 0.5),
    ("p90", 0.9),
    ("p95", 0.95),
    ("p99", 0.99),
    ("p999", 0.999),
    ("p9999", 0.9999),
    ("max", 1.0),
];

/// In seconds.
const BUCKETS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone)]
pub(crate) struct RoundTimes {
    latest: VecDeque<Duration>,
    pub all: Histogram,
}

impl Default for RoundTimes {
    fn default() -> Self {
        Self { latest: VecDeque::new(), all: Histogram::new(BUCKETS) }
    }
}

impl RoundTimes {
    pub(super) fn record(&mut self, took: Duration) {
        if self.latest.len() == WINDOW {
            self.latest.pop_front();
        }
        self.latest.push_back(took);
        self.all.observe(took.as_secs_f64());
    }

    /// The latest time and the statistics of the window, under Mesos's names.
    pub fn metrics(self) -> Vec<(String, f64)> {
        const NAME: &str = "allocator/mesos/allocation_run_ms";
        let mut times: Vec<_> = self.latest.iter().map(|took| took.as_secs_f64() * 1e3).collect();
        let Some(&latest) = times.last() else { return Vec::new() };
        times.sort_by(f64::total_cmp);
        let at = |quantile: f64| times[((times.len() - 1) as f64 * quantile).round() as usize];
        let mut metrics =
            vec![(NAME.into(), latest), (format!("{NAME}/count"), times.len() as f64)];
        metrics.extend(QUANTILES.map(|(name, quantile)| (format!("{NAME}/{name}"), at(quantile))));
        metrics
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn statistics_cover_only_the_window() {
        let mut times = RoundTimes::default();
        (1..=1500).rev().for_each(|seconds| times.record(Duration::from_secs(seconds)));
        let metrics: BTreeMap<_, _> = times.metrics().into_iter().collect();
        let metric = |suffix| metrics[&format!("allocator/mesos/allocation_run_ms{suffix}")];
        assert_eq!(["", "/count", "/min", "/p90", "/max"].map(metric), [1e3, 1e3, 1e3, 9e5, 1e6]);
    }
}
