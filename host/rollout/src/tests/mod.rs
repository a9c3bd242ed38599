mod confinement;
mod fallback;
mod figures;
mod goals;
mod guard;
mod rounds;
mod storing;
mod trust;

use std::time::Duration;

use proffer_allocator::guest::{Guest, Host, Link};
use proffer_allocator::native::Native;
use proffer_allocator::{
    AgentSpec, Allocator, Ending, FrameworkKey, FrameworkSpec, Holder, OfferKey, Resource,
    RoleSpec, RoundInput,
};
use proffer_sdk::{Offer, Round, Verdict};

use super::*;

struct Passes(bool);

impl proffer_sdk::Policy for Passes {
    fn filter(&self, _: &Round, _: &Offer) -> Verdict {
        if self.0 { Verdict::offer() } else { Verdict::skip("not today") }
    }
}

struct Broken(Fault);

impl Module for Broken {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        Err(self.0.clone())
    }
}

fn policy(name: &str) -> LoadedPolicy {
    let module: Arc<dyn Module> = match name {
        "loops" | "loops-too" => Arc::new(Broken(Fault::OutOfFuel)),
        "panics" => Arc::new(Broken(Fault::Failed("it panicked: no such label".into()))),
        "unlucky" => Arc::new(Broken(Fault::Host("no memory".into()))),
        _ => Arc::new(Native(Passes(name != "starves"))),
    };
    LoadedPolicy {
        id: PolicyId { name: name.into(), digest: name.into(), ..Default::default() },
        module,
    }
}

/// The same module with one setting changed.
fn tuned(name: &str) -> LoadedPolicy {
    let mut policy = policy(name);
    policy.id.settings.insert("step".into(), 2.into());
    policy
}

const GUARD: Option<GuardTerms> = Some(GuardTerms {
    exempt_roles: Vec::new(),
    faults_only: false,
    lasts: Duration::from_secs(300),
    stall_after: Duration::from_secs(3),
    goal: None,
});

/// One agent, one framework, and a round each second.
struct Rig {
    allocator: Allocator,
    framework: FrameworkKey,
    rollout: Rollout,
    counters: Counters,
    is_whole: bool,
    now: Time,
}

impl Rig {
    fn new(active: &str) -> Self {
        let mut allocator = Allocator::default();
        let total = Resource::scalar("cpus", 1.0).into();
        allocator.add_agent(AgentSpec { total, ..Default::default() });
        let roles = vec![RoleSpec { role: "*".into(), ..Default::default() }];
        let spec =
            FrameworkSpec { id: "f".into(), name: "job".into(), roles, ..Default::default() };
        let framework = allocator.add_framework(spec, Time::ZERO);
        let rollout = Rollout::new(policy(active), Some(policy("stock")));
        let counters = Counters::default();
        Self { allocator, framework, rollout, counters, is_whole: true, now: Time::ZERO }
    }

    fn activate(&mut self, name: &str, guard: Option<GuardTerms>) {
        self.rollout.activate(policy(name), guard, self.now).unwrap();
    }

    fn plan(&mut self) -> Vec<OfferKey> {
        self.now += Duration::from_secs(1);
        self.rollout.advance(&self.allocator, self.is_whole, &self.counters, self.now);
        let job = self.rollout.begin(RoundInput::full(&self.allocator, self.now, 0));
        job.map(|job| self.finish(job.run())).unwrap_or_default()
    }

    fn finish(&mut self, round: FinishedRound) -> Vec<OfferKey> {
        let mut made = Vec::new();
        self.rollout.finish(round, self.now, |plan| {
            made.extend(
                plan.into_iter().flat_map(|plan| self.allocator.commit(plan, self.now).offers),
            );
            made.iter().map(|offer| offer.framework).collect()
        });
        made.iter().map(|offer| offer.key).collect()
    }

    /// Answers each offer in the same way, and says how many there were.
    fn run(&mut self, rounds: usize, answer: Ending) -> usize {
        let round = |_| {
            let offers = self.plan();
            for comparison in self.rollout.take_comparisons() {
                self.rollout.finish_comparison(comparison.run(), self.now);
            }
            offers.iter().for_each(|key| _ = self.allocator.end_offer(*key, answer, self.now));
            self.counters.tasks_launched += offers.len() as u64 * (2 + self.now.as_secs() % 3);
            offers.len()
        };
        (0..rounds).map(round).sum()
    }

    fn deciding(&self) -> &str {
        &self.rollout.state().deciding().name
    }

    fn actions(&mut self) -> Vec<Action> {
        self.rollout.take_unsaved().1.iter().map(|entry| entry.action).collect()
    }

    fn stored(&self) -> serde_json::Value {
        serde_json::to_value(self.rollout.state()).unwrap()
    }

    fn restart(&mut self) {
        self.restart_from(self.stored());
    }

    fn restart_from(&mut self, stored: serde_json::Value) {
        let state: State = serde_json::from_value(stored).unwrap();
        let loaded = state.policies().map(|id| policy(&id.name)).collect();
        self.rollout = Rollout::resume(state, loaded, Some(policy("stock")));
    }
}

#[test]
fn rollbacks_go_back_one_activation_each() {
    let mut rig = Rig::new("a");
    ["b", "b", "c"].into_iter().for_each(|name| rig.activate(name, None));
    for expected in ["b", "a"] {
        rig.rollout.rollback(rig.now).unwrap();
        assert_eq!((rig.deciding(), rig.rollout.deciding().is_some()), (expected, true));
    }
    assert!(matches!(rig.rollout.rollback(rig.now), Err(ChangeError::NothingEarlier)));
}

#[test]
fn a_faulting_policy_loses_no_round_and_is_ejected_across_a_restart() {
    let mut rig = Rig::new("good");
    rig.activate("loops", None);
    assert_eq!((rig.run(2, Ending::Accepted), rig.deciding()), (2, "loops"));
    rig.restart();
    assert_eq!((rig.run(1, Ending::Accepted), rig.deciding()), (1, "good"));
    assert_eq!(rig.actions(), [Action::Eject]);

    rig.activate("loops", None);
    assert!(rig.rollout.state().ejected.is_empty());
    assert_eq!((rig.run(2, Ending::Accepted), rig.deciding()), (2, "loops"));
}

#[test]
fn faults_far_apart_eject_nothing_and_nor_do_the_hosts() {
    let mut rig = Rig::new("loops");
    for _ in 0..5 {
        rig.now += EJECTION_WINDOW / 2;
        rig.run(1, Ending::Accepted);
    }
    assert_eq!(rig.deciding(), "loops");
    rig.activate("unlucky", None);
    rig.rollout.state.earlier.clear();
    assert_eq!((rig.run(5, Ending::Accepted), rig.deciding()), (5, "unlucky"));
}

#[test]
fn a_lasting_fault_of_the_host_is_kept_once_and_pushes_out_no_other() {
    let mut rig = Rig::new("good");
    rig.activate("loops", None);
    rig.run(1, Ending::Accepted);
    rig.rollout.rollback(rig.now).unwrap();
    rig.activate("unlucky", None);
    rig.run(50, Ending::Accepted);
    let kept = rig.rollout.state().faults.iter().map(|it| (it.kind.as_str(), it.at));
    assert_eq!(Vec::from_iter(kept), [("fuel", 1.0), ("host", 51.0)]);
    assert_eq!(rig.rollout.totals().faults, 51);
}

#[test]
fn the_stock_policy_follows_the_last_good_one_and_then_the_alarm() {
    let mut rig = Rig::new("loops");
    rig.activate("loops-too", None);
    assert_eq!((rig.run(4, Ending::Accepted), rig.deciding()), (4, "stock"));
    assert!(!rig.rollout.alarm());

    rig.rollout = Rollout::new(policy("loops"), None);
    assert_eq!((rig.run(5, Ending::Accepted), rig.rollout.alarm()), (0, true));
}

#[test]
fn a_shadow_offers_nothing_and_gives_both_reasons() {
    let mut rig = Rig::new("good");
    rig.rollout.start_shadow(policy("starves"), rig.now);
    assert_eq!(rig.run(3, Ending::Accepted), 3);
    rig.restart();
    let shadow = rig.rollout.state().shadow.clone().unwrap();
    assert_eq!((shadow.rounds, shadow.rounds_differing), (3, 3));
    assert_eq!((shadow.frameworks[0].offers, shadow.frameworks[0].resources["cpus"]), (-3, -3.0));
    let difference = shadow.first_difference.unwrap();
    assert_eq!(difference.active, "offers cpus:1");
    assert!(difference.shadow.ends_with("not today"), "{}", difference.shadow);
}

#[test]
fn a_slow_shadow_skips_rounds_and_a_faulty_one_is_only_counted() {
    let mut rig = Rig::new("good");
    rig.rollout.start_shadow(policy("loops"), rig.now);
    for _ in 0..10 {
        let offer = rig.plan()[0];
        rig.allocator.end_offer(offer, Ending::Accepted, rig.now);
    }
    rig.run(1, Ending::Accepted);
    let shadow = rig.rollout.state().shadow.as_ref().unwrap();
    assert_eq!((shadow.rounds_skipped, shadow.faults, rig.rollout.totals().faults), (7, 4, 0));
}

#[test]
fn a_fault_of_the_host_is_not_counted_against_a_shadow() {
    let mut rig = Rig::new("good");
    rig.rollout.start_shadow(policy("unlucky"), rig.now);
    rig.run(3, Ending::Accepted);
    let shadow = rig.rollout.state().shadow.as_ref().unwrap();
    assert_eq!((shadow.rounds_skipped, shadow.faults), (3, 0));
}

fn experiment(a: &str, b: &str, seconds: usize) -> Rig {
    let mut rig = Rig::new("home");
    let [period, washout] = [10, 2].map(Duration::from_secs);
    rig.rollout
        .start_experiment([policy(a), policy(b)], ExperimentTerms::new(period, washout), 7, rig.now)
        .unwrap();
    rig.run(seconds / 2, Ending::Accepted);
    rig.restart();
    rig.run(seconds / 2, Ending::Accepted);
    rig
}

fn results(rig: &Rig) -> Results {
    rig.rollout.state().experiment.as_ref().unwrap().results()
}

#[test]
fn an_experiment_finds_a_difference_and_promotes_the_winner() {
    assert!(results(&experiment("good", "starves", 50)).summary.starts_with("too little data"));
    let mut rig = experiment("good", "starves", 200);
    assert_eq!(results(&rig).winner, Some(Arm::A));
    rig.rollout.promote(None, rig.now).unwrap();
    assert_eq!(rig.deciding(), "good");
    rig.rollout.rollback(rig.now).unwrap();
    assert_eq!(rig.deciding(), "home");
}

#[test]
fn an_experiment_of_a_policy_against_itself_finds_none() {
    assert_eq!(
        results(&experiment("good", "good", 200)).summary,
        "no clear difference between good and good"
    );
}

#[test]
fn a_fault_ends_an_experiment() {
    let rig = experiment("good", "loops", 40);
    assert_eq!((rig.deciding(), rig.rollout.state().experiment.is_none()), ("home", true));
}

#[test]
fn an_experiment_measures_no_returning_cluster_and_pairs_no_periods_across_an_outage() {
    let mut rig = Rig::new("home");
    let [period, washout] = [10, 2].map(Duration::from_secs);
    rig.rollout
        .start_experiment(["a", "b"].map(policy), ExperimentTerms::new(period, washout), 7, rig.now)
        .unwrap();
    let first = rig.deciding().to_owned();
    rig.run(15, Ending::Accepted);
    assert_ne!(rig.deciding(), first);

    rig.restart();
    rig.is_whole = false;
    rig.run(100, Ending::Accepted);
    rig.is_whole = true;
    assert_eq!(rig.deciding(), first);
    rig.run(20, Ending::Accepted);
    assert_eq!(results(&rig).pairs, 0);
    rig.run(1, Ending::Accepted);
    assert_eq!(results(&rig).pairs, 1);
}

#[test]
fn an_experiment_credits_no_policy_with_what_its_fallback_did() {
    assert_eq!(results(&experiment("good", "unlucky", 200)).pairs, 0);
}
