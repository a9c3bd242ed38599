use proffer_sdk::testing::*;

use super::*;

/// Of 10 cpus, 6 are taken for another 100 s, and the first job that waits needs 8.
fn may_pass(cpus: &str, limit: &str) -> bool {
    let running = framework("running").label(TIME_LIMIT, "150").used("cpus:6").tasks(1);
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:10").used("cpus:6"))
        .framework(running.since_launch(50.0))
        .framework(framework("first").minimum("cpus:1").label(GANG, "8"))
        .framework(framework("later").minimum(cpus).label(TIME_LIMIT, limit));
    cluster.filter(&EasyBackfill::default(), offer("a", "later")).is_offer()
}

#[test]
fn a_later_job_passes_if_it_ends_in_time_or_fits_beside_the_first() {
    assert!(may_pass("cpus:4", "100"));
    assert!(!may_pass("cpus:4", "101"));
    assert!(may_pass("cpus:2", "9999"));
    assert!(!may_pass("cpus:3", "soon"));
}
