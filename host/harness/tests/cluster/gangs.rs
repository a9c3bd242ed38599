//! Frameworks whose tasks must start together.

use proffer_mesos::v1::TaskState;
use proffer_sdk::prelude::{Agent, Framework, Policy, Rank, Round};
use serde_json::{Value, json};

use crate::json::*;

fn gang(size: &str) -> Value {
    let minimum = json!({"quantities": [{"quantities": {"cpus": {"value": 2}}}]});
    json!({
        "labels": {"labels": [{"key": "proffer.gang", "value": size}]},
        "offer_filters": {"*": {"min_allocatable_resources": minimum}},
    })
}

#[test]
fn a_gang_has_no_offer_until_there_is_room_for_all_of_it() {
    let mut cluster = Cluster::new();
    let (mut busy, other) = (cluster.agent("cpus:3"), cluster.subscribe(json!({})));
    cluster.run(&other, &mut busy, "t", "cpus:2");
    cluster.call(&other, "SUPPRESS", json!({}));
    cluster.offers(&other).iter().for_each(|offer| cluster.decline(&other, offer, 0.0));
    let _idle = [(); 2].map(|()| cluster.agent("cpus:3"));

    // Seven cpus are free, but only two agents have two.
    let waiting = cluster.subscribe(gang("3"));
    cluster.pass(2.0);
    assert_eq!(cluster.offers(&waiting).len(), 0);
    let key = cluster.harness.master.find_framework(&waiting.id).unwrap().0;
    assert_eq!(cluster.harness.explain(key, 0).unwrap().groups[0].cause, "gang");

    cluster.report(&busy, &other, "t", TaskState::TaskFinished);
    cluster.pass(0.0);
    assert_eq!(cluster.offers(&waiting).len(), 3);
}

struct Places;

impl Policy for Places {
    fn rank_placement(&self, _: &Round, _: &Framework, agent: &Agent) -> Rank {
        Rank::new(agent.free().cpus())
    }
}

#[test]
fn gangs_that_cannot_all_start_do_not_split_the_agents_and_take_only_what_they_need() {
    for places in [false, true] {
        let mut cluster = Cluster::new();
        if places {
            cluster.harness.rollout = rollout(Places);
        }
        let gangs = [(); 2].map(|()| cluster.subscribe(gang("3")));
        let _agents = [(); 5].map(|()| cluster.agent("cpus:2"));
        for gang in &gangs {
            cluster.offers(gang).iter().for_each(|offer| cluster.decline(gang, offer, 0.0));
        }
        cluster.pass(2.0);
        let mut counts = gangs.map(|gang| cluster.offers(&gang).len());
        counts.sort_unstable();
        assert_eq!(counts, [0, 3]);
    }
}

#[test]
fn a_gang_must_say_how_many_tasks_of_what_size() {
    let mut cluster = Cluster::new();
    let unsized_gang = json!({"labels": gang("2")["labels"]});
    let mut sharing = gang("2");
    sharing["offer_filters"]["*"]["min_allocatable_resources"]["quantities"][0]["quantities"]["gpus"] =
        json!({"value": 0.6});
    for (info, cause) in [
        (gang("many"), "a number of tasks"),
        (unsized_gang, "one task's size"),
        (sharing, "whole GPUs"),
    ] {
        let stream = cluster.try_subscribe(info, json!({}));
        assert_says(&cluster.events(stream, "ERROR")[0], cause);
    }
}
