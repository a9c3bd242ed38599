//! A chain has the effect of each of its links.

use super::*;

#[test]
fn backoff_and_pack_together_cure_starvation_and_pack() {
    let play =
        |words: &str, metric| means(&compare(words, &["--seeds=3", "--json"]).json(), metric);
    let words = "drf backoff backoff+pack --workload offer-starvation";
    let [drf, backoff, both] = play(words, "longest_offer_wait_seconds")[..] else { panic!() };
    assert!(both <= 1.5 * backoff && 10.0 * both <= drf, "{drf} {backoff} {both}");

    // Packed, the two small jobs share an agent, and leave the other whole for the large one.
    let jobs = file("submit,run,cpus\n0,100,1\n10,100,1\n20,10,4\n");
    let words = format!("backoff+spread backoff+pack --workload {} --cluster", path(&jobs));
    let result = compare(&words, &["2x cpus:4", "--instant", "--json"]).json();
    assert_eq!(means(&result, "wait_max_seconds"), [80.0, 0.0]);
}

#[test]
fn gpu_guard_and_backoff_each_hold_in_either_order() {
    // The hoarder sits on the only agent until `backoff` takes it back. Only `gpu-guard` lets
    // either framework use that agent, and it keeps 4 of the 8 cpus.
    let scenario = file(
        "cluster = '1x cpus:8;gpus:1'
        [[framework]]
        name = 'hoarder'
        model = 'hoarder'
        [[framework]]
        name = 'queue'
        arrives = 1
        [[framework.jobs]]
        tasks = 2
        resources = 'cpus:4'
        run = 10",
    );
    let words = "gpu-guard backoff gpu-guard+backoff backoff+gpu-guard --instant --json --workload";
    let result = compare(words, &[path(&scenario)]).json();
    assert_eq!(means(&result, "unfinished_tasks"), [2.0, 2.0, 0.0, 0.0]);
    let makespans = means(&result, "makespan_seconds");
    assert!(makespans[2] >= 59.0 + 20.0 && makespans[2] == makespans[3], "{makespans:?}");
}
