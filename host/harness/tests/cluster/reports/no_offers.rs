//! No offers, and no explanation.

use super::{FOREVER, Framework, World};
use serde_json::json;

/// <https://github.com/d2iq-archive/marathon/issues/1090>
#[test]
fn one_query_says_why_each_agent_is_not_offered() {
    let mut world = World::new("cpu-and-mem", &["cpus:1;mem:64"]);
    let rival = world.subscribe(Framework { keeps_offers: FOREVER, ..Framework::idle("rival") });
    world.run_for(0.0);
    world.call(rival, "SUPPRESS", json!({}));
    let choosy = Framework::busy("stuck", 1, "cpus:2;mem:64");
    let stuck = world.subscribe(Framework { refuse_seconds: Some(3600.0), ..choosy });
    for resources in ["cpus:1;mem:64", "cpus:8;mem:1024;gpus:1", "cpus:8"] {
        world.add_agent(resources);
    }
    world.run_for(120.0);

    assert_eq!(world[stuck].launched(), 0);
    let policy = format!("cpu-and-mem {}", env!("CARGO_PKG_VERSION"));
    for (agent, facts) in [
        ("agent-0", ["on offer to rival", "for the last 2m"]),
        ("agent-1", ["own decline filter", "for another 58m"]),
        ("agent-2", ["has GPUs", "lacks GPU_RESOURCES"]),
        ("agent-3", [&policy, "must hold memory"]),
    ] {
        let why = world.explain(stuck, agent);
        assert!(facts.iter().all(|fact| why.contains(fact)), "{agent}: {why}");
    }
}

/// <https://github.com/apache/mesos/pull/24> (MESOS-1688). Mesos has since been fixed, so it is
/// `cpu-and-mem` that shows the hang.
#[test]
fn a_job_whose_executor_holds_all_memory_finishes() {
    let start = |policy| {
        let mut world = World::new(policy, &["cpus:2;mem:1024"]);
        let job = world.subscribe(Framework {
            executor: Some("cpus:0.1;mem:1024"),
            task_seconds: 1.0,
            tasks_per_offer: 1,
            ..Framework::busy("job", 5, "cpus:1")
        });
        world.run_for(60.0);
        (world, job)
    };
    let (mut world, job) = start("cpu-and-mem");
    assert_eq!(world[job].finished(), 1);
    let why = world.explain(job, "agent-0");
    assert!(why.contains("policy cpu-and-mem") && why.contains("must hold memory"), "{why}");
    world.activate("drf");
    world.run_for(60.0);
    assert_eq!(world[job].finished(), 5);

    for policy in ["drf", "executor-fit:mode=fine,executor_cpus=0.1,executor_mem=1024"] {
        let (world, job) = start(policy);
        assert_eq!(world[job].finished(), 5, "{policy}");
    }
}
