//! Starvation and hoarding.

use proffer_mesos::v1::task_status::Reason;

use super::{FOREVER, Framework, World};
use serde_json::json;

/// One agent of 10 cpus. A framework holds 6, and has more work once a crowd of idle ones is there.
fn behind_a_crowd(policy: &str, crowd: usize, work: usize) -> (World, usize, Vec<usize>) {
    let mut world = World::new(policy, &["cpus:10"]);
    let large = world.subscribe(Framework::busy("large", 1, "cpus:6"));
    world.run_for(0.0);
    let crowd = (0..crowd).map(|_| world.subscribe(Framework::idle("small"))).collect();
    (world[large].work, world[large].task, world[large].task_seconds) = (work, "cpus:4", 1.0);
    (world, large, crowd)
}

fn longest_wait(world: &World, framework: usize) -> f64 {
    let offers = world[framework].record.offers.iter().map(|offer| offer.0);
    let times: Vec<_> = offers.chain([world.now()]).collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
}

/// <https://github.com/apache/spark/pull/10924> (SPARK-13001)
#[test]
fn small_idle_frameworks_do_not_starve_a_large_busy_one() {
    let (mut world, large, _) = behind_a_crowd("drf", 20, 1000);
    world.run_for(600.0);
    assert_eq!(longest_wait(&world, large), 600.0);

    let (mut world, large, crowd) = behind_a_crowd("backoff", 20, 1000);
    world.run_for(30.0);
    world.call(crowd[7], "REVIVE", json!({}));
    world.run_for(2.0);
    let served: Vec<_> = crowd.iter().filter(|it| world[**it].offers_since(30.0) > 0).collect();
    assert_eq!(served, [&crowd[7]], "only the one that revived has its place back");
    world.run_for(568.0);
    assert!(longest_wait(&world, large) <= 22.0, "a round for each idle framework, and no more");
}

/// <https://github.com/apache/aurora/pull/16>
#[test]
fn a_launcher_is_not_starved_by_what_it_launched() {
    let wait_under = |policy| {
        let (mut world, launcher, _) = behind_a_crowd(policy, 200, 1);
        world.run_for(300.0);
        world[launcher].record.launches.get(1).map(|launch| launch.0)
    };
    assert_eq!(wait_under("drf"), None);
    // Its own filter on the rest of its first offer lasts five seconds.
    assert_eq!(wait_under("priority:frameworks=large:1"), Some(5.0));
    assert!(wait_under("priority:ageing=10").unwrap() <= 220.0, "ageing alone bounds the wait");
}

/// <https://github.com/mesosphere-backup/sssp/issues/8>
#[test]
fn offers_that_are_never_answered_go_to_someone_else() {
    let start = |policy| {
        let mut world = World::new(policy, &["cpus:4"; 6]);
        let silent =
            world.subscribe(Framework { keeps_offers: FOREVER, ..Framework::idle("silent") });
        world.run_for(1.0);
        let waiting = world.subscribe(Framework::busy("waiting", 1, "cpus:1"));
        (world, silent, waiting)
    };
    let (mut world, _, waiting) = start("drf");
    world.run_for(599.0);
    assert_eq!(world[waiting].offers_since(0.0), 0);
    let why = world.explain(waiting, "agent-0");
    assert!(why.contains("on offer to silent") && why.contains("for the last 10m"), "{why}");

    let (mut world, silent, waiting) = start("backoff:max_hold=30");
    world.run_for(29.5);
    assert_eq!((world[silent].record.rescinded, world[silent].offers_since(1.0)), (6, 0));
    assert_eq!((world[waiting].offers_since(0.0), world[waiting].last_launch()), (6, 30.0));

    world[silent].work = 1;
    let stale = world[silent].record.offers[0].1.clone();
    world.accept(silent, &[stale]);
    assert_eq!(world[silent].record.updates[0].reason(), Reason::InvalidOffers);
}

/// <https://github.com/mesos/storm/pull/180>
#[test]
fn standby_schedulers_hold_one_agent_each() {
    let agents_of_leader = |policy| {
        let mut world = World::new(policy, &["cpus:4"; 9]);
        for _ in 0..2 {
            world.subscribe(Framework { keeps_offers: 60.0, ..Framework::idle("standby") });
        }
        let leader = world.subscribe(Framework::busy("leader", 9, "cpus:4"));
        world.run_for(59.0);
        world[leader].launched()
    };
    assert_eq!(agents_of_leader("drf"), 3);
    assert_eq!(agents_of_leader("backoff:max_open_offers=1"), 7);
}

/// <https://github.com/mesos/hadoop/issues/52>
#[test]
fn the_first_framework_can_be_kept_from_taking_the_cluster() {
    const CAPPED: &str = "fair-share:max_share=0.8";
    let an_hour_apart = |policy| {
        let mut world = World::new(policy, &["cpus:10"; 10]);
        let first = world.subscribe(Framework::busy("first", 1000, "cpus:1"));
        world.run_for(3600.0);
        let second = world.subscribe(Framework::busy("second", 1000, "cpus:1"));
        world.run_for(10.0);
        (world, first, second)
    };
    let (mut world, first, second) = an_hour_apart("drf");
    world.activate(CAPPED);
    world.run_for(60.0);
    let held = (world[first].launched() - world[first].finished(), world[second].launched());
    assert_eq!(held, (100, 0), "a cap that comes too late takes nothing back");

    let (mut world, first, second) = an_hour_apart(CAPPED);
    assert_eq!((world[first].launched(), world[second].launched()), (80, 20));
    world.finish(first, 10);
    world.run_for(10.0);
    assert_eq!((world[first].launched(), world[second].launched()), (80, 30));
}
