#[path = "usage.rs"]
mod usage;

use std::time::Duration;

use proffer_master::{Config, Rounds};
use proffer_mesos::v1::TaskState::*;
use proffer_sdk::{Offer, Policy, Round, Verdict};
use serde_json::json;

use crate::json::*;

struct Filter(fn(&Round) -> Verdict);

impl Policy for Filter {
    fn filter(&self, round: &Round, _: &Offer) -> Verdict {
        self.0(round)
    }
}

fn simulated(patience: u64) -> impl FnOnce(&mut Config) {
    move |config| {
        config.rounds = Rounds::Simulated { patience: Duration::from_secs(patience) };
        config.heartbeat_interval = None;
    }
}

#[test]
fn a_freed_agent_is_offered_at_once_and_a_declined_one_at_the_tick() {
    let mut cluster = Cluster::new();
    let mut busy = cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    cluster.run(&framework, &mut busy, "t", "cpus:1");
    let idle = cluster.agent("cpus:1");
    let offer = cluster.offer(&framework);
    cluster.decline(&framework, &offer, 0.0);
    cluster.report(&busy, &framework, "t", TaskFinished);
    cluster.pass(0.9);
    assert_eq!(cluster.offer(&framework)["agent_id"]["value"], busy.id);
    cluster.pass(0.1);
    assert_eq!(cluster.offer(&framework)["agent_id"]["value"], idle.id);
}

#[test]
fn events_before_one_timeout_share_one_round() {
    let mut cluster = Cluster::new();
    let agent = cluster.agent("cpus:2");
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    cluster.accept(
        &framework,
        &[&offer],
        &[launch(&["a", "b"].map(|id| task(&offer, id, "cpus:1")))],
    );
    let before = cluster.harness.master.counters().rounds;
    cluster.harness.master.handle_agent_message(
        agent.link,
        update(&framework, "a", TaskFailed).into(),
        cluster.harness.now,
    );
    cluster.report(&agent, &framework, "b", TaskFailed);
    assert_eq!(cluster.harness.master.counters().rounds, before + 1);
    assert_eq!(shown(&cluster.offer(&framework)["resources"]), "cpus:2");
}

#[test]
fn an_offer_held_too_long_is_rescinded_once_and_made_again() {
    let mut cluster =
        Cluster::with(|it| it.allocator.offer_timeout = Some(Duration::from_secs(10)));
    cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    cluster.pass(10.0);
    assert_eq!(cluster.events(framework.stream, "RESCIND"), [json!({"offer_id": offer["id"]})]);
    cluster.decline(&framework, &offer, 60.0);
    assert_ne!(cluster.offer(&framework)["id"], offer["id"]);
    let counters = cluster.harness.master.counters();
    assert_eq!(
        [counters.offers_made, counters.offers_expired, counters.offers_declined],
        [2, 1, 0]
    );
}

#[test]
fn with_no_interval_a_refusal_goes_round_once_and_then_waits() {
    let policies: [fn(&Round) -> Verdict; 2] =
        [|_| Verdict::offer(), |_| Verdict::offer().refusal_at_most(0.0)];
    for policy in policies {
        let mut cluster =
            Cluster::under(Filter(policy), |it| it.allocator.interval = Duration::ZERO);
        let frameworks = [(); 2].map(|()| cluster.subscribe(json!({})));
        cluster.agent("cpus:2");
        for framework in &frameworks {
            let offer = cluster.offer(framework);
            cluster.decline(framework, &offer, 0.0);
        }
        cluster.pass(0.9);
        assert_eq!(cluster.harness.master.counters().offers_made, 2);
        cluster.pass(0.1);
        let offer = cluster.offer(&frameworks[0]);
        cluster.accept(&frameworks[0], &[&offer], &[launch(&[task(&offer, "t", "cpus:1")])]);
        assert_eq!(shown(&cluster.offer(&frameworks[1])["resources"]), "cpus:1");
    }
}

#[test]
fn an_offer_that_expires_as_it_is_made_does_not_spin_the_master() {
    for interval in [0, 1] {
        let policy = Filter(|_| Verdict::offer().expires_in(0.0));
        let mut cluster =
            Cluster::under(policy, |it| it.allocator.interval = Duration::from_secs(interval));
        cluster.agent("cpus:1");
        cluster.subscribe(json!({}));
        cluster.pass(3.0);
        assert!(cluster.harness.master.counters().offers_made >= 3);
    }
}

#[test]
fn a_simulation_sleeps_until_a_filter_ends() {
    let mut cluster = Cluster::with(simulated(0));
    cluster.agent("cpus:1");
    let framework = cluster.subscribe(json!({}));
    let offer = cluster.offer(&framework);
    cluster.decline(&framework, &offer, 86_400.0);
    cluster.pass(86_399.0);
    assert!(cluster.offers(&framework).is_empty());
    cluster.pass(1.0);
    cluster.offer(&framework);
    cluster.pass(1.0);
    assert!(
        cluster.harness.next_deadline().is_none() && cluster.harness.master.counters().rounds < 10
    );
}

#[test]
fn a_patient_simulation_gives_a_policy_time_to_change_its_mind() {
    for (patience, offers) in [(10, 0), (300, 1)] {
        let policy =
            Filter(
                |round| {
                    if round.now() < 1100.0 { Verdict::skip("not yet") } else { Verdict::offer() }
                },
            );
        let mut cluster = Cluster::under(policy, simulated(patience));
        cluster.agent("cpus:1");
        let framework = cluster.subscribe(json!({}));
        cluster.pass(1e6);
        assert_eq!(cluster.offers(&framework).len(), offers);
        assert!(
            cluster.harness.next_deadline().is_none()
                && cluster.harness.master.counters().rounds < 20
        );
    }
}
