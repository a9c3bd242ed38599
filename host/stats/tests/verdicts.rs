//! Verdicts are seldom wrong, however many are given and however often they are looked at.

use proffer_stats::{Better, Conclusion, Difference, RESAMPLES, mean, share_risk};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const TRIALS: usize = 1000;

fn normal(random: &mut StdRng) -> f64 {
    distrs::Normal::ppf(random.random_range(1e-12..1.0), 0.0, 1.0)
}

fn exponential(random: &mut StdRng) -> f64 {
    -random.random_range(1e-12..1.0_f64).ln()
}

fn share(what: &str, mut happens: impl FnMut(&mut StdRng) -> bool) -> f64 {
    let mut random = StdRng::seed_from_u64(1);
    let share = (0..TRIALS).filter(|_| happens(&mut random)).count() as f64 / TRIALS as f64;
    println!("{what}: {share}");
    share
}

fn is_called(difference: Difference) -> bool {
    matches!(difference.verdict(Better::Lower), Conclusion::Better | Conclusion::Worse)
}

/// Pairs whose differences have a standard deviation of 1, and a mean of `truth`.
fn pairs(random: &mut StdRng, count: usize, truth: f64) -> [Vec<f64>; 2] {
    [0.0, truth].map(|mean| (0..count).map(|_| mean + normal(random) / 2_f64.sqrt()).collect())
}

/// Whether any of a live experiment's looks calls a metric.
fn watch(
    random: &mut StdRng,
    truth: f64,
    looks: usize,
    judge: impl Fn(&[f64], &[f64]) -> Difference,
) -> bool {
    let [a, b] = pairs(random, looks, truth);
    (1..=looks).any(|count| is_called(judge(&a[..count], &b[..count])))
}

#[test]
fn an_experiment_may_be_looked_at_after_every_pair() {
    let [goal, other] = share_risk(1, 3);
    let always = |risk| move |a: &[f64], b: &[f64]| Difference::at_every_look(a, b, risk);
    let wrong = share("equal policies, 4 metrics, 50 looks", |random| {
        [goal, other, other, other].into_iter().any(|risk| watch(random, 0.0, 50, always(risk)))
    });
    assert!(wrong <= 0.05);
    assert!(share("the same with t intervals", |it| watch(it, 0.0, 50, Difference::paired)) > 0.2);
    assert!(share("1 deviation found in 30 pairs", |it| watch(it, 1.0, 30, always(goal))) >= 0.8);
}

#[test]
fn five_policies_on_twenty_metrics_share_one_risk() {
    let [goal, other] = share_risk(4, 4 * 19);
    let calls = |random: &mut StdRng, truth, risk| {
        let [a, b] = pairs(random, 10, truth);
        is_called(Difference::paired(&a, &b).at_risk(risk))
    };
    let wrong = share("equal policies", |random| {
        (0..80).any(|at| calls(random, 0.0, if at < 4 { goal } else { other }))
    });
    assert!(wrong <= 0.05);
    assert!(share("1.5 deviations found in 10 seeds", |it| calls(it, 1.5, goal)) >= 0.8);
}

/// The mean wait that a server a fifth faster saves jobs of (arrival, work).
fn saving(jobs: &[(f64, f64)]) -> f64 {
    let wait = |speed: f64| {
        let mut free = 0.0_f64;
        let waits = jobs.iter().map(|(arrives, work)| {
            let starts = free.max(*arrives);
            free = starts + work / speed;
            starts - arrives
        });
        mean(&Vec::from_iter(waits))
    };
    wait(1.2) - wait(1.0)
}

#[test]
fn resamples_cover_the_truth_whether_or_not_the_queue_drains() {
    for load in [0.5, 1.0, 1.5] {
        let draw = |random: &mut StdRng| {
            let mut now = 0.0;
            let jobs = std::iter::from_fn(|| {
                now += exponential(random) / load;
                (now < 300.0).then(|| (now, exponential(random)))
            });
            Vec::from_iter(jobs)
        };
        let random = &mut StdRng::seed_from_u64(2);
        let truth = mean(&Vec::from_iter((0..5000).map(|_| saving(&draw(random)))));
        let covered = share(&format!("covered at load {load}"), |random| {
            let jobs = draw(random);
            let resample = |_| {
                let copies = |job| std::iter::repeat_n(job, proffer_stats::copies(random.random()));
                saving(&Vec::from_iter(jobs.iter().copied().flat_map(copies)))
            };
            let gaps = Vec::from_iter((0..RESAMPLES).map(resample));
            let found = Difference::over_resamples(0.0, saving(&jobs), &gaps);
            found.at_risk(share_risk(1, 1)[0]).allowing_for_skew().interval.unwrap().contains(truth)
        });
        assert!(covered >= 0.93);
    }
}
