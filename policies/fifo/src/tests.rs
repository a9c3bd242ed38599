use proffer_sdk::testing::*;

use super::*;

#[test]
fn the_earliest_goes_first_whatever_it_holds() {
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:8"))
        .framework(framework("done").role("x").suppressed())
        .framework(framework("old").role("y").used("cpus:7"))
        .framework(framework("middle").role("x").used("cpus:1"))
        .framework(framework("late").role("x"));
    assert_eq!(cluster.framework_order(&Fifo::default()), ["old", "middle", "late"]);
}

#[test]
fn what_the_head_of_the_queue_cannot_use_goes_on_only_with_backfill() {
    let cluster = Cluster::new()
        .agent(agent("a", "cpus:4"))
        .framework(framework("running").since_launch(5.0))
        .framework(framework("wide").minimum("cpus:8"))
        .framework(framework("narrow").minimum("cpus:1"));
    let served = |backfill| {
        let policy = Fifo { backfill, ..Fifo::default() };
        ["running", "wide", "narrow"].map(|it| cluster.filter(&policy, offer("a", it)).is_offer())
    };
    assert_eq!(served(true), [true, false, true]);
    assert_eq!(served(false), [true, false, false]);
}
