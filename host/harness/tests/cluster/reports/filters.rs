//! Decline filters, and the rate of offers.

use proffer_master::{Rounds, Time};

use super::{Framework, World};
use serde_json::json;

const TWO_WEEKS: f64 = 14.0 * 86_400.0;

/// <https://github.com/d2iq-archive/marathon/issues/3216>
#[test]
fn the_filter_on_the_rest_of_an_accepted_offer_can_be_shortened() {
    let last_start = |policy, name| {
        let mut world = World::new(policy, &["cpus:16"]);
        let it = world
            .subscribe(Framework { tasks_per_offer: 1, ..Framework::busy(name, 10, "cpus:1") });
        world.run_for(60.0);
        assert_eq!(world[it].launched(), 10);
        world[it].last_launch()
    };
    const SHORTENED: &str = "backoff:max_refusal=0,max_refusal_for=marathon";
    assert_eq!(last_start("drf", "marathon"), 45.0);
    assert_eq!(last_start(SHORTENED, "marathon"), 9.0);
    assert_eq!(last_start(SHORTENED, "another"), 45.0);
}

/// <https://github.com/d2iq-archive/marathon/issues/1935>
#[test]
fn a_long_filter_can_be_seen_cleared_capped_or_revived() {
    let gets_work_after_declining = |policy| {
        let mut world = World::new(policy, &["cpus:1"; 2]);
        let it =
            world.subscribe(Framework { refuse_seconds: Some(TWO_WEEKS), ..Framework::idle("f") });
        world.run_for(0.0);
        world[it].work = 2;
        (world, it)
    };
    let (mut world, it) = gets_work_after_declining("drf");
    world.run_for(600.0);
    assert_eq!(world[it].launched(), 0);
    let filters = world
        .harness
        .master
        .allocator()
        .cluster()
        .filters(Some(world.key(it)), Time::from_secs(600));
    let ends: Vec<_> = filters.iter().map(|filter| filter.until.as_secs_f64()).collect();
    assert_eq!(ends, [TWO_WEEKS; 2]);
    world.harness.master.clear_filters(world.key(it));
    world.run_for(0.0);
    assert_eq!(world[it].launched(), 2);

    let (mut world, it) = gets_work_after_declining("backoff:max_refusal=30");
    world.run_for(600.0);
    assert_eq!((world[it].launched(), world[it].last_launch()), (2, 30.0));

    let (mut world, it) = gets_work_after_declining("drf");
    world.call(it, "REVIVE", json!({}));
    world.run_for(0.0);
    assert_eq!(world[it].launched(), 2, "a REVIVE in the same instant as the DECLINE wins");
}

/// <https://github.com/DataBiosphere/toil/issues/74>
#[test]
fn a_chain_of_short_tasks_does_not_wait_for_the_tick() {
    let chain = || Framework { task_seconds: 0.05, ..Framework::busy("toil", 100, "cpus:1") };

    // The cure is the master's, so the complaint is shown with rounds on the tick alone.
    let mut world = World::configured("drf", &["cpus:1"], |config| config.rounds = Rounds::Manual);
    let toil = world.subscribe(chain());
    for _ in 0..100 {
        world.harness.run_round();
        world.run_for(1.0);
    }
    assert_eq!((world[toil].finished(), world[toil].last_launch()), (100, 99.0));

    let mut world = World::new("drf", &["cpus:1"]);
    let toil = world.subscribe(chain());
    world.run_for(5.001);
    assert_eq!(world[toil].finished(), 100);
}
