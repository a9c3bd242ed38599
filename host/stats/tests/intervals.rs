//! The intervals agree with worked examples, and cover the truth about 95% of the time.

use proffer_stats::{BLOCKS, Better, Block, Conclusion, Difference};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const TRUTH: f64 = 0.7;

fn normal(random: &mut StdRng) -> f64 {
    distrs::Normal::ppf(random.random_range(1e-12..1.0), 0.0, 1.0)
}

fn coverage(mut trial: impl FnMut(&mut StdRng) -> Difference) -> f64 {
    let mut random = StdRng::seed_from_u64(1);
    let covered = (0..2000).filter(|_| trial(&mut random).interval.unwrap().contains(TRUTH));
    let share = covered.count() as f64 / 2000.0;
    println!("covered {share}");
    share
}

fn assert_about_95(share: f64) {
    assert!((0.93..=0.97).contains(&share), "{share}");
}

/// Each value keeps 90% of the one before, as waits in a queue do.
fn correlated(random: &mut StdRng) -> Vec<f64> {
    let mut level = normal(random) / (1.0_f64 - 0.81).sqrt();
    let next = |_| {
        level = 0.9 * level + normal(random);
        level + TRUTH
    };
    (0..1000).map(next).collect()
}

#[test]
fn paired_intervals_cover_although_workloads_differ_widely() {
    assert_about_95(coverage(|random| {
        let a: Vec<f64> = (0..5).map(|_| 100.0 * normal(random)).collect();
        let b: Vec<f64> = a.iter().map(|a| a + TRUTH + normal(random)).collect();
        Difference::paired(&a, &b)
    }));
}

#[test]
fn blocks_cover_on_correlated_data_where_single_tasks_do_not() {
    let blocks = |values: &[f64]| -> Vec<Block> {
        let block = |part: &[f64]| Block { total: part.iter().sum(), weight: part.len() as f64 };
        values.chunks(values.len() / BLOCKS).map(block).collect()
    };
    let zeros = [0.0; 1000];
    assert_about_95(coverage(|r| {
        Difference::over_blocks(&blocks(&zeros), &blocks(&correlated(r)))
    }));
    assert!(coverage(|random| Difference::paired(&zeros, &correlated(random))) < 0.5);
}

#[test]
fn sections_cover_the_median_of_correlated_data() {
    let median = |values: &[f64]| {
        *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
    };
    assert_about_95(coverage(|random| {
        let values = correlated(random);
        let sections: Vec<f64> = values.chunks(values.len() / BLOCKS).map(median).collect();
        Difference::over_sections((0.0, &[0.0; BLOCKS]), (median(&values), &sections))
    }));
}

#[test]
fn blocks_of_unequal_weight_cover() {
    assert_about_95(coverage(|random| {
        let block = |_| {
            let weight: f64 = random.random_range(50.0..150.0);
            let total = TRUTH * weight + weight.sqrt() * normal(random);
            (Block { total: 0.0, weight }, Block { total, weight })
        };
        let (a, b): (Vec<_>, Vec<_>) = (0..BLOCKS).map(block).unzip();
        Difference::over_blocks(&a, &b)
    }));
}

/// Student's sleep data, whose interval R's `t.test` gives.
#[test]
fn the_sleep_data_gives_its_textbook_interval() {
    let a = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0];
    let b = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4];
    let paired = Difference::paired(&a, &b);
    let interval = paired.interval.unwrap();
    assert!((interval.low - 0.7001).abs() + (interval.high - 2.4599).abs() < 1e-3, "{interval:?}");
    assert_eq!(paired.verdict(Better::Higher), Conclusion::Better);
    assert_eq!(paired.verdict(Better::Lower), Conclusion::Worse);
}

#[test]
fn one_result_repeated_is_no_certainty() {
    let found = Difference::paired(&[0.1; 7], &[0.3; 7]);
    assert_eq!((found.interval, found.verdict(Better::Lower)), (None, Conclusion::TooLittleData));
}

#[test]
fn few_samples_give_no_interval() {
    for count in 0..3 {
        let (a, b) = (&[1.0, 2.0][..count], &[50.0, 70.0][..count]);
        let found = Difference::paired(a, b);
        assert_eq!(found.verdict(Better::Lower), Conclusion::TooLittleData);
        assert!(found.difference.is_finite());
    }
}

#[test]
fn equal_results_show_no_clear_difference() {
    let blocks = [Block { total: 3.0, weight: 1.0 }];
    for found in [
        Difference::paired(&[4.0], &[4.0]),
        Difference::paired(&[0.3; 3], &[0.1 + 0.2; 3]),
        Difference::over_blocks(&blocks, &blocks),
    ] {
        assert_eq!(found.verdict(Better::Lower), Conclusion::NoClearDifference);
    }
}
