//! Rounds under small native policies. Mesos's own behaviour is tested by the recorded scripts.

mod chains;
mod placement;

use std::time::Duration;

use proffer_sdk::{Framework, HalfLife, Offer as Candidate, Policy, Rank, Round, Verdict};

use crate::guest::{Fault, Module};
use crate::native::Native;
use crate::*;

struct Drf;
impl Policy for Drf {}

struct Filter<F>(F);
impl<F: Fn(&Round, &Candidate) -> Verdict> Policy for Filter<F> {
    fn filter(&self, round: &Round, offer: &Candidate) -> Verdict {
        self.0(round, offer)
    }
}

fn filter(hook: impl Fn(&Round, &Candidate) -> Verdict + Send + Sync) -> impl Module {
    Native(Filter(hook))
}

fn at(seconds: u64) -> Time {
    Duration::from_secs(seconds)
}

fn cpus(amount: f64) -> Resources {
    Resource::scalar("cpus", amount).into()
}

fn agent(allocator: &mut Allocator, id: &str, total: Resources) -> AgentKey {
    allocator.add_agent(AgentSpec { id: id.into(), total, ..Default::default() })
}

fn framework(allocator: &mut Allocator, id: &str, role: &str) -> FrameworkKey {
    let roles = vec![RoleSpec { role: role.into(), ..Default::default() }];
    allocator.add_framework(FrameworkSpec { id: id.into(), roles, ..Default::default() }, at(0))
}

fn input(cluster: &Cluster, seconds: u64) -> RoundInput {
    RoundInput::full(cluster, at(seconds), seconds)
}

fn round(allocator: &mut Allocator, module: &impl Module, seconds: u64) -> Vec<(OfferKey, Offer)> {
    let plan = plan(&input(allocator, seconds), module).unwrap();
    let made = allocator.commit(plan, at(seconds)).offers;
    made.into_iter().map(|it| (it.key, allocator.offer(it.key).unwrap())).collect()
}

fn decline(allocator: &mut Allocator, key: OfferKey, refuse_seconds: f64, seconds: u64) {
    let offer = allocator.end_offer(key, Ending::Declined, at(seconds)).unwrap();
    allocator.refuse(&offer, offer.resources.clone(), refuse_seconds, at(seconds));
}

fn causes(allocator: &Allocator, module: &impl Module, framework: FrameworkKey) -> Vec<Cause> {
    Planning::new(&input(allocator, 1), module).explain(framework).unwrap().remove(0).causes
}

fn guarantee(allocator: &mut Allocator, role: &str, amount: f64) {
    allocator
        .set_quota(role, Quota { guarantees: cpus(amount).quantities(), ..Default::default() });
}

#[test]
fn agents_are_shared_out_evenly_by_role_and_then_by_framework() {
    let mut allocator = Allocator::default();
    (0..400).for_each(|n| _ = agent(&mut allocator, &n.to_string(), cpus(1.0)));
    let keys = [("a", "x"), ("b", "y"), ("c", "y/z"), ("d", "y/z")];
    let keys = keys.map(|(id, role)| framework(&mut allocator, id, role));
    round(&mut allocator, &Native(Drf), 0);
    assert_eq!(keys.map(|key| allocator.offers_of(key).count()), [200, 100, 50, 50]);
}

#[test]
fn what_at_most_leaves_goes_to_the_next_framework() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(5.0));
    ["f", "g", "h", "i"].into_iter().for_each(|id| _ = framework(&mut allocator, id, "*"));
    let offers = round(&mut allocator, &filter(|_, _| Verdict::offer().at_most("cpus", 2.0)), 0);
    let offered: Vec<_> = offers.into_iter().map(|it| it.1.resources).collect();
    assert_eq!(offered, [cpus(2.0), cpus(2.0), cpus(1.0)]);
}

#[test]
fn a_declined_part_of_an_agent_is_not_offered_again() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(8.0));
    framework(&mut allocator, "f", "*");
    let policy = filter(|_, _| Verdict::offer().at_most("cpus", 2.0));
    let key = round(&mut allocator, &policy, 0)[0].0;
    decline(&mut allocator, key, 120.0, 0);
    assert!(round(&mut allocator, &policy, 119).is_empty());
    assert_eq!(round(&mut allocator, &policy, 120).len(), 1);
}

#[test]
fn at_most_bounds_the_sum_of_both_stages() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(8.0));
    framework(&mut allocator, "f", "web");
    guarantee(&mut allocator, "web", 1.0);
    let offers = round(&mut allocator, &filter(|_, _| Verdict::offer().at_most("cpus", 3.0)), 0);
    assert_eq!(Vec::from_iter(offers.into_iter().map(|it| it.1.resources)), [cpus(3.0)]);
}

#[test]
fn a_policy_shortens_an_offer_and_its_refusal() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0));
    let key = framework(&mut allocator, "f", "*");
    let policy = filter(|_, _| Verdict::offer().expires_in(30).refusal_at_most(10));
    let offer = round(&mut allocator, &policy, 0)[0].0;
    assert_eq!([29, 30].map(|now| allocator.expired_offers(at(now)).len()), [0, 1]);
    decline(&mut allocator, offer, 1e12, 1);
    assert_eq!(allocator.filters(Some(key), at(1))[0].until, at(11));
    assert_eq!(allocator.next_expiry(), Some(at(11)));
}

#[test]
fn one_framework_in_many_is_found_across_batches_and_roles() {
    for lucky in [0, 1, 5, 21, 85, 199] {
        let mut allocator = Allocator::default();
        agent(&mut allocator, "a", cpus(1.0));
        let add = |n| framework(&mut allocator, &format!("{n:03}"), &format!("r{:02}", n / 7));
        let keys: Vec<_> = (0..200).map(add).collect();
        let policy = filter(|_, offer| match offer.framework().id().parse() == Ok(lucky) {
            true => Verdict::offer(),
            false => Verdict::skip("no"),
        });
        assert_eq!(round(&mut allocator, &policy, 0)[0].1.framework, keys[lucky]);
    }
}

#[test]
fn views_follow_each_offer_of_the_round() {
    let mut allocator = Allocator::default();
    let total = cpus(1.0) + &Resource::scalar("licences", 2.0).into();
    (0..5).for_each(|n| _ = agent(&mut allocator, &n.to_string(), total.clone()));
    framework(&mut allocator, "f", "a/b");
    let policy = filter(|_, offer| {
        let offers = f64::from(offer.framework().offers_this_round());
        assert_eq!(offer.framework().allocated().get("licences"), 2.0 * offers);
        assert_eq!(offer.role().parent().unwrap().allocated().cpus(), offers);
        if offers < 3.0 { Verdict::offer() } else { Verdict::skip("enough") }
    });
    assert_eq!(round(&mut allocator, &policy, 0).len(), 3);
}

#[test]
fn usage_decays_and_outlives_its_framework() {
    let mut allocator = Allocator::default();
    let site = agent(&mut allocator, "a", cpus(8.0));
    let first = framework(&mut allocator, "f", "batch");
    allocator.hold(first, "batch", site, &cpus(8.0), Holder::Task, at(0));
    allocator.remove_framework(first);
    allocator.release(first, "batch", site, &cpus(8.0), Holder::Task, false, at(60));
    assert_eq!(allocator.roles().count(), 0);

    framework(&mut allocator, "g", "batch");
    let policy = filter(|_, offer| {
        assert_eq!(offer.framework().usage(HalfLife::Minute).get("cpus"), 2.0);
        assert_eq!(offer.role().usage(HalfLife::Minute).get("cpus"), 2.0);
        Verdict::offer()
    });
    assert_eq!(round(&mut allocator, &policy, 120).len(), 1);
}

#[test]
fn a_rank_that_is_no_number_is_a_fault() {
    struct NotANumber;
    impl Policy for NotANumber {
        fn rank_framework(&self, _: &Round, _: &Framework) -> Rank {
            Rank::new(0.0).then(f64::NAN)
        }
    }
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0));
    ["f", "g"].into_iter().for_each(|id| _ = framework(&mut allocator, id, "*"));
    let fault = plan(&input(&allocator, 0), &Native(NotANumber)).unwrap_err();
    assert!(matches!(fault.cause, Fault::BadAnswer(_)) && fault.framework.is_some());
}

#[test]
fn a_snapshot_does_not_see_later_changes() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0));
    framework(&mut allocator, "f", "*");
    let snapshot = allocator.cluster().clone();
    round(&mut allocator, &Native(Drf), 0);
    assert_eq!(plan(&input(&snapshot, 0), &Native(Drf)).unwrap().offers.len(), 1);
    assert_eq!(plan(&input(&allocator, 0), &Native(Drf)).unwrap().offers.len(), 0);
}

#[test]
fn an_explanation_follows_an_agent_from_rival_to_filter() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0));
    let [first, second] = ["f", "g"].map(|id| framework(&mut allocator, id, "*"));
    let drf = Native(Drf);
    assert_eq!(causes(&allocator, &drf, first), [Cause::WouldOffer(cpus(1.0))]);
    assert!(
        matches!(&causes(&allocator, &drf, second)[..], [Cause::Outranked(by)] if &*by.id == "f")
    );

    let key = round(&mut allocator, &drf, 0)[0].0;
    assert!(
        matches!(&causes(&allocator, &drf, second)[..], [Cause::OnOffer { to, .. }] if &*to.id == "f")
    );
    decline(&mut allocator, key, 5.0, 0);
    allocator.suppress(second, &[]);
    assert_eq!(causes(&allocator, &drf, first), [Cause::Filter { until: at(5) }]);
    assert_eq!(causes(&allocator, &drf, second), [Cause::Suppressed]);
}

#[test]
fn quota_is_blamed_only_when_the_policy_would_pass_the_whole() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(4.0) + &Resource::scalar("disk", 1.0).into());
    let batch = framework(&mut allocator, "f", "batch");
    guarantee(&mut allocator, "web", 4.0);
    let headroom = Cause::Headroom { withheld: cpus(4.0).quantities(), roles: vec!["web".into()] };
    assert_eq!(causes(&allocator, &Native(Drf), batch)[0], headroom);
    let never = filter(|_, _| Verdict::skip("never"));
    assert_eq!(
        causes(&allocator, &never, batch),
        [Cause::Policy { link: Some(0), reason: "never".into() }, headroom]
    );
}

#[test]
fn a_round_that_has_done_its_work_leaves_whole_agents_to_the_next() {
    for has_guarantee in [false, true] {
        let mut allocator = Allocator::new(Config { round_steps: 500, ..Config::default() });
        (0..40).for_each(|n| _ = agent(&mut allocator, &n.to_string(), cpus(1.0)));
        (0..100).for_each(|n| _ = framework(&mut allocator, &format!("picky-{n}"), "a"));
        let plain = framework(&mut allocator, "plain", "b");
        guarantee(&mut allocator, "a", if has_guarantee { 1.0 } else { 0.0 });
        let policy = filter(|_, offer| match offer.framework().id() {
            "plain" => Verdict::offer(),
            _ => Verdict::skip("picky"),
        });
        let (mut left, mut rounds) = (Vec::from_iter(allocator.agents().map(|it| it.0)), 0);
        while !left.is_empty() {
            let plan =
                plan(&RoundInput { agents: Some(left.clone()), ..input(&allocator, 0) }, &policy);
            let plan = plan.unwrap();
            assert!(plan.unplanned.len() < left.len());
            assert!(plan.offers.iter().all(|offer| !plan.unplanned.contains(&offer.agent)));
            allocator.commit(plan.clone(), at(0));
            (left, rounds) = (plan.unplanned, rounds + 1);
        }
        assert!(rounds >= 8, "{rounds}");
        assert_eq!(allocator.offers_of(plain).count(), 40 - usize::from(has_guarantee));
    }
}

#[test]
fn a_demand_shows_in_roles_that_the_framework_joins_later() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0));
    let key = framework(&mut allocator, "f", "old");
    allocator.request(key, &(cpus(3.0) + &Resource::scalar("licences", 2.0).into()).quantities());
    let roles = ["new", "newer"].map(|role| RoleSpec { role: role.into(), ..Default::default() });
    let spec = FrameworkSpec { id: "f".into(), roles: roles.into(), ..Default::default() };
    allocator.update_framework(key, spec, at(0));
    let policy = filter(|_, offer| {
        assert_eq!(
            Vec::from_iter(offer.framework().demand().iter()),
            [("cpus", 3.0), ("licences", 2.0)]
        );
        if offer.role().path() == "newer" { Verdict::offer() } else { Verdict::skip("no") }
    });
    assert_eq!(round(&mut allocator, &policy, 0).len(), 1);
}
