//! Fragmentation, placement and GPUs.

use super::{FOREVER, Framework, World};
use serde_json::json;

/// <https://github.com/d2iq-archive/dcos-commons/issues/427>
#[test]
fn a_small_task_leaves_the_only_large_agent_free() {
    let outcomes = |policy| {
        let play = |seed| {
            // The large agent has too little disk for both tasks.
            let agents = ["cpus:8;disk:2000000", "cpus:8;disk:5500000"];
            let mut world = World::configured(policy, &agents, |config| config.seed = seed);
            let small = world.subscribe(Framework::busy("small", 1, "cpus:1;disk:1000000"));
            world.run_for(1.0);
            let large = world.subscribe(Framework::busy("large", 1, "cpus:1;disk:5000000"));
            world.run_for(20.0);
            let first_offer = &world[small].record.offers[0].1;
            (first_offer.agent.info.hostname.clone(), world[large].launched() == 1)
        };
        let mut outcomes: Vec<_> = (0..12).map(play).collect();
        outcomes.sort();
        outcomes.dedup();
        outcomes
    };
    let (both_run, stranded) = (("agent-0".to_owned(), true), ("agent-1".to_owned(), false));
    assert_eq!(outcomes("drf"), [both_run.clone(), stranded.clone()], "it is left to chance");
    assert_eq!(outcomes("pack"), [both_run]);
    assert_eq!(outcomes("spread"), [stranded]);
}

/// <https://github.com/docker-archive/classicswarm/issues/1655>
#[test]
fn an_agent_freed_in_pieces_arrives_as_one_offer() {
    let free_one_by_one = |policy| {
        let mut world = World::new(policy, &["cpus:4"]);
        let earlier = world.subscribe(Framework::busy("earlier", 4, "cpus:1"));
        world.run_for(1.0);
        world.call(earlier, "SUPPRESS", json!({}));
        let swarm = Framework { keeps_offers: FOREVER, ..Framework::busy("swarm", 1, "cpus:3") };
        let swarm = world.subscribe(swarm);
        for _ in 0..4 {
            world.finish(earlier, 1);
            world.run_for(10.0);
        }
        let offers = world[swarm].record.offers.iter();
        let sizes: Vec<_> = offers.map(|offer| offer.1.resources.to_string()).collect();
        (world, swarm, sizes)
    };
    let (mut world, swarm, sizes) = free_one_by_one("drf");
    assert_eq!(sizes, ["cpus:1"; 4]);
    assert_eq!(world[swarm].launched(), 0);
    let pieces: Vec<_> = world[swarm].record.held.drain(..3).map(|held| held.1).collect();
    world.accept(swarm, &pieces);
    world.finish(swarm, 1);
    world.run_for(0.0);
    assert_eq!(world[swarm].finished(), 1, "one ACCEPT of several offers works too");

    let (world, swarm, sizes) = free_one_by_one("pack:min_cpus=3");
    assert_eq!((&*sizes[0], world[swarm].launched()), ("cpus:3", 1));
}

/// <https://github.com/apache/flink/pull/5307>
#[test]
fn gpu_agents_are_shared_without_stranding_their_gpus() {
    const ABLE: &[&str] = &["GPU_RESOURCES"];
    let tasks_run = |policy, filter_gpu_agents, capabilities| {
        let agents = ["cpus:32;mem:131072;gpus:4"; 2];
        let mut world = World::configured(policy, &agents, |config| {
            config.allocator.filter_gpu_agents = filter_gpu_agents;
        });
        let plain = Framework::busy("plain", 1000, "cpus:1;mem:4096");
        let plain = world.subscribe(Framework { capabilities, ..plain });
        world.run_for(30.0);
        let trainer = Framework::busy("trainer", 8, "cpus:4;mem:8192;gpus:1");
        let trainer = world.subscribe(Framework { role: "ml", capabilities: ABLE, ..trainer });
        world.run_for(30.0);
        (world[plain].launched(), world[trainer].launched())
    };
    assert_eq!(tasks_run("drf", true, &[]), (0, 8));
    assert_eq!(tasks_run("drf", false, &[]), (64, 0));
    assert_eq!(tasks_run("gpu-guard", true, &[]), (32, 8));
    // pymesos declares the capability for every framework.
    assert_eq!(tasks_run("drf", true, ABLE), (64, 0));
    assert_eq!(tasks_run("gpu-guard:gpu_roles=ml", true, ABLE), (32, 8));
}
