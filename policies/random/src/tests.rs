use proffer_sdk::testing::*;

use super::*;

/// Who gets each of a round's first offers: `true` for the role of weight 3, `false` for that of 1.
fn winners(settings: &str, seed: u64, offers: u32) -> Vec<bool> {
    let mut winners = Vec::new();
    let policy: Random = configure(settings).unwrap();
    for offered in 0..offers {
        let heavy = winners.iter().filter(|won| **won).count() as u32;
        let cluster = Cluster::new()
            .seed(seed)
            .role(role("x").weight(3.0))
            .framework(framework("heavy").role("x").times_offered(900).offers_this_round(heavy))
            .framework(framework("light").role("y").offers_this_round(offered - heavy));
        winners.push(cluster.framework_order(&policy)[0] == "heavy");
    }
    winners
}

#[track_caller]
fn assert_chance(outcomes: impl Iterator<Item = bool>, expected: f64) {
    let outcomes: Vec<_> = outcomes.collect();
    let seen = outcomes.iter().filter(|it| **it).count() as f64 / outcomes.len() as f64;
    let error = (expected * (1.0 - expected) / outcomes.len() as f64).sqrt();
    assert!((seen - expected).abs() < 4.0 * error, "{seen} is not about {expected}");
}

#[test]
fn each_offer_is_a_fresh_draw_by_weight() {
    let rounds: Vec<_> = (0..2000).map(|seed| winners("{}", seed, 2)).collect();
    assert_chance(rounds.iter().map(|round| round[0]), 0.75);
    assert_chance(rounds.iter().filter(|round| round[0]).map(|round| round[1]), 0.75);
    assert_chance(rounds.iter().filter(|round| !round[0]).map(|round| round[1]), 0.75);
}

#[test]
fn a_long_round_keeps_the_proportions() {
    assert_chance(winners("{}", 7, 1000).into_iter(), 0.75);
    assert_chance(winners(r#"{"weighted": false}"#, 7, 1000).into_iter(), 0.5);
}

#[test]
fn frameworks_in_a_role_have_equal_chances_whatever_they_hold() {
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:8"))
        .framework(framework("rich").used("cpus:7"))
        .framework(framework("poor"));
    let first = |seed| cluster.clone().seed(seed).framework_order(&Random::default()).remove(0);
    assert_chance((0..1000).map(|seed| first(seed) == "rich"), 0.5);
}
