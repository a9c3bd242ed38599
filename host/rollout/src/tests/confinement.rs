//! A fault is charged to the framework or agent that causes it.

use proffer_allocator::Attribute;
use proffer_sdk::{Agent, Framework, Rank, Role};

use super::*;
use crate::round::SET_ASIDE_FOR;

/// Gives NaN where a module would panic on the label or attribute `odd`. Like a trap, the fault of
/// a `filter` names no offer of its batch.
#[derive(Clone, Copy, Debug)]
enum Trips {
    InFilter,
    InFrameworkRank,
    InRoleRank,
    WhileScanningFrameworks,
    OnAgentInFilter,
    InAgentRank,
    WhileScanningAgents,
}

fn is_odd(framework: &Framework) -> bool {
    framework.labels().get("odd").is_some()
}

fn is_odd_agent(agent: &Agent) -> bool {
    agent.attributes().get("odd").is_some()
}

fn nan_if(is_faulty: bool) -> f64 {
    if is_faulty { f64::NAN } else { 0.0 }
}

impl proffer_sdk::Policy for Trips {
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let is_faulty = match self {
            Self::InFilter => is_odd(&offer.framework()),
            Self::WhileScanningFrameworks => round.frameworks().any(|it| is_odd(&it)),
            Self::OnAgentInFilter => is_odd_agent(&offer.agent()),
            Self::WhileScanningAgents => round.agents().any(|it| is_odd_agent(&it)),
            _ => false,
        };
        // The bound tells its offers from a fallback's.
        Verdict::offer().refusal_at_most(7.0 + nan_if(is_faulty))
    }

    fn rank_agent(&self, _: &Round, agent: &Agent) -> Rank {
        nan_if(matches!(self, Self::InAgentRank) && is_odd_agent(agent)).into()
    }

    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        let is_faulty = matches!(self, Self::InRoleRank) && role.frameworks().any(|it| is_odd(&it));
        if is_faulty { f64::NAN.into() } else { proffer_sdk::defaults::rank_role(round, role) }
    }

    fn rank_framework(&self, round: &Round, it: &Framework) -> Rank {
        let is_faulty = matches!(self, Self::InFrameworkRank) && is_odd(it);
        if is_faulty { f64::NAN.into() } else { proffer_sdk::defaults::rank_framework(round, it) }
    }
}

struct SeesAllAgents(Native<Trips>);

impl Module for SeesAllAgents {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        self.0.instantiate()
    }

    fn needs_all_agents(&self) -> bool {
        true
    }
}

fn fragile(trips: Trips, on_fault: OnFault) -> LoadedPolicy {
    let id = PolicyId { name: "fragile".into(), on_fault, ..Default::default() };
    LoadedPolicy { id, module: Arc::new(SeesAllAgents(Native(trips))) }
}

/// Frameworks `f0` to `f19` in two roles, and agents `a0` to `a39`.
fn cluster(trips: Trips, on_fault: OnFault, odd: &[&str]) -> Rig {
    let mut rig = Rig::new("good");
    rig.allocator = Allocator::default();
    for id in (0..20).map(|number| format!("f{number}")) {
        let roles = vec![RoleSpec {
            role: format!("r{}", rig.allocator.members().count() % 2),
            ..Default::default()
        }];
        let labels = Vec::from_iter(odd.contains(&&*id).then(|| ("odd".into(), String::new())));
        let spec = FrameworkSpec { name: id.clone(), id, roles, labels, ..Default::default() };
        rig.allocator.add_framework(spec, Time::ZERO);
    }
    for id in (0..40).map(|number| format!("a{number}")) {
        let attribute = Attribute { name: "odd".into(), value: "1".into(), is_text: true };
        let attributes = Vec::from_iter(odd.contains(&&*id).then_some(attribute));
        let total = Resource::scalar("cpus", 1.0).into();
        rig.allocator.add_agent(AgentSpec {
            name: id.clone(),
            id,
            attributes,
            total,
            ..Default::default()
        });
    }
    rig.rollout.activate(fragile(trips, on_fault), None, rig.now).unwrap();
    rig
}

fn framework(rig: &Rig, name: &str) -> FrameworkKey {
    rig.allocator.members().find(|it| it.name == name).unwrap().framework
}

fn set_aside(rig: &Rig) -> Vec<&str> {
    let mut ids = Vec::from_iter(rig.rollout.turn().set_aside.iter().map(|it| &*it.0.subject.id));
    ids.sort_unstable();
    ids
}

/// Plays a round, and gives the framework and agent of each offer that a fallback made.
fn served_by_fallback(rig: &mut Rig, offers: usize) -> Vec<[String; 2]> {
    let keys = rig.plan();
    assert_eq!(keys.len(), offers);
    let ended = keys.into_iter().map(|key| rig.allocator.end_offer(key, Ending::Accepted, rig.now));
    let ended = Vec::from_iter(ended.flatten().filter(|offer| offer.refusal_at_most.is_none()));
    let names = ended.iter().map(|offer| {
        let framework = rig.allocator.members_of(offer.framework).next().unwrap();
        [framework.name.into(), rig.allocator.agent(offer.agent).name().into()]
    });
    names.collect()
}

#[test]
fn a_fault_on_some_frameworks_gives_them_the_fallbacks_share_and_leaves_the_policy_to_the_rest() {
    use Trips::*;
    for trips in [InFilter, InFrameworkRank, InRoleRank, WhileScanningFrameworks] {
        for odd in [&["f7"][..], &["f0", "f13"]] {
            let mut rig = cluster(trips, OnFault::Fallback, odd);
            for _ in 0..5 {
                let served = served_by_fallback(&mut rig, 40);
                assert_eq!(set_aside(&rig), odd, "{trips:?}");
                assert_eq!(served.len(), 2 * odd.len(), "{trips:?}");
                assert!(served.iter().all(|it| odd.contains(&&*it[0])));
            }
            let faults = &rig.rollout.state().faults;
            assert_eq!((rig.deciding(), faults.len()), ("fragile", odd.len()));
            assert!(
                faults
                    .iter()
                    .all(|it| !it.counts && odd.contains(&it.framework.as_deref().unwrap()))
            );
        }
    }
}

#[test]
fn a_fault_on_one_agent_is_not_blamed_on_the_frameworks_that_it_is_offered_to() {
    for trips in [Trips::OnAgentInFilter, Trips::InAgentRank, Trips::WhileScanningAgents] {
        let mut rig = cluster(trips, OnFault::Fallback, &["a23"]);
        let served = served_by_fallback(&mut rig, 40);
        assert_eq!(
            (set_aside(&rig), served.len(), &*served[0][1]),
            (vec!["a23"], 1, "a23"),
            "{trips:?}"
        );
        assert_eq!(rig.rollout.state().faults[0].confined_to.as_deref(), Some("agent"));
    }
}

#[test]
fn a_fault_names_its_hook_framework_and_agent() {
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &["f0"]);
    rig.plan();
    let FaultRecord { hook, message, role, agent_id, .. } = rig.rollout.state().faults[0].clone();
    assert_eq!([hook, role, agent_id].map(Option::unwrap), ["filter", "r0", "a0"]);
    assert!(message.ends_with("(in filter, for framework f0 (f0) on agent a0 (a0))"), "{message}");
}

#[test]
fn under_withhold_nobody_serves_the_framework_and_explain_says_why() {
    let mut rig = cluster(Trips::InFilter, OnFault::Withhold, &["f7"]);
    let odd = framework(&rig, "f7");
    for _ in 0..3 {
        assert_eq!(served_by_fallback(&mut rig, 40).len(), 0);
        rig.now += SET_ASIDE_FOR;
    }
    assert_eq!(rig.allocator.members_of(odd).next().unwrap().last_offer, None);
    let (input, lineup) =
        (RoundInput::full(&rig.allocator, rig.now, 0), rig.rollout.lineup(&rig.allocator, rig.now));
    let report = explain::report(&input, &lineup, odd, 0).unwrap();
    assert_eq!((&*report.groups[0].cause, report.groups[0].count), ("set_aside", 40));
    assert!(report.set_aside.unwrap().contains("NaN"));
}

#[test]
fn a_framework_is_tried_again_and_its_lasting_fault_is_kept_once() {
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &["f7"]);
    for _ in 0..5 {
        served_by_fallback(&mut rig, 40);
        rig.now += SET_ASIDE_FOR;
    }
    assert_eq!((rig.deciding(), rig.rollout.state().faults.len()), ("fragile", 1));
    let odd = framework(&rig, "f7");
    let roles = vec![RoleSpec { role: "r1".into(), ..Default::default() }];
    rig.allocator.update_framework(
        odd,
        FrameworkSpec { id: "f7".into(), roles, ..Default::default() },
        rig.now,
    );
    assert_eq!(served_by_fallback(&mut rig, 40).len(), 0);
    assert!(set_aside(&rig).is_empty());
}

#[test]
fn a_fault_on_more_than_a_few_counts_towards_ejection() {
    let odd = Vec::from_iter((0..=MAX_SET_ASIDE).map(|number| format!("f{number}")));
    let mut rig = cluster(
        Trips::InFilter,
        OnFault::Fallback,
        &Vec::from_iter(odd.iter().map(String::as_str)),
    );
    for _ in 0..EJECTION_FAULTS {
        assert_eq!(served_by_fallback(&mut rig, 40).len(), 40);
    }
    assert_eq!(rig.deciding(), "good");
}

#[test]
fn a_fault_on_every_agent_of_a_small_cluster_counts_towards_ejection() {
    let odd = Vec::from_iter((0..20).map(|number| format!("f{number}")));
    let odd = Vec::from_iter(odd.iter().map(String::as_str));
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &odd);
    let spare = Vec::from_iter(rig.allocator.agents().skip(2).map(|(key, _)| key));
    spare.into_iter().for_each(|agent| rig.allocator.remove_agent(agent));
    for _ in 0..EJECTION_FAULTS {
        assert_eq!(served_by_fallback(&mut rig, 2).len(), 2);
    }
    assert_eq!(rig.deciding(), "good");
}

#[test]
fn a_confined_fault_trips_a_guard() {
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &["f7"]);
    rig.rollout.rollback(rig.now).unwrap();
    rig.rollout.activate(fragile(Trips::InFilter, OnFault::Fallback), GUARD, rig.now).unwrap();
    rig.plan();
    assert_eq!(rig.actions().pop(), Some(Action::GuardTripped));
    assert_eq!(rig.deciding(), "good");
}

#[test]
fn with_one_agent_free_its_own_fault_is_told_from_that_of_the_frameworks_that_want_it() {
    let many = Vec::from_iter((0..MAX_SET_ASIDE).map(|number| format!("f{number}")));
    let many = Vec::from_iter(many.iter().map(String::as_str));
    for (trips, odd) in [
        (Trips::InFilter, &["f0", "f1"][..]),
        (Trips::InFilter, &many),
        (Trips::OnAgentInFilter, &["a0"]),
    ] {
        let mut rig = cluster(trips, OnFault::Withhold, odd);
        for number in odd.len().max(2)..20 {
            let idle = framework(&rig, &format!("f{number}"));
            rig.allocator.set_framework_active(idle, false);
        }
        let busy = Vec::from_iter(rig.allocator.agents().skip(1).map(|(key, _)| key));
        busy.into_iter().for_each(|agent| rig.allocator.set_agent_active(agent, false));
        assert_eq!(rig.plan(), []);
        assert_eq!(set_aside(&rig), odd, "{trips:?}");
    }
}

#[test]
fn withholding_can_be_turned_on_while_only_the_odd_framework_wants_offers() {
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &["f0"]);
    for number in 1..20 {
        let idle = framework(&rig, &format!("f{number}"));
        rig.allocator.set_framework_active(idle, false);
    }
    served_by_fallback(&mut rig, 40);
    let (policy, now) = (fragile(Trips::InFilter, OnFault::Withhold), rig.now);
    rig.rollout.change(&Operator::default(), |it| it.activate(policy, None, now)).unwrap();
    assert_eq!(rig.plan(), []);
    rig.rollout.conclude_change().unwrap();
}

#[test]
fn a_guard_passes_over_a_previous_policy_that_faults_on_one_framework() {
    let mut rig = cluster(Trips::InFilter, OnFault::Fallback, &["f7"]);
    rig.activate("fine", GUARD);
    rig.run(400, Ending::Accepted);
    assert_eq!(rig.actions().pop(), Some(Action::GuardPassed));
}

#[test]
fn a_mended_label_counts_within_seconds() {
    let mut rig = cluster(Trips::InFilter, OnFault::Withhold, &["f7"]);
    served_by_fallback(&mut rig, 40);
    let (odd, roles) =
        (framework(&rig, "f7"), vec![RoleSpec { role: "r1".into(), ..Default::default() }]);
    rig.allocator.update_framework(
        odd,
        FrameworkSpec { id: "f7".into(), roles, ..Default::default() },
        rig.now,
    );
    rig.now += Duration::from_secs(5);
    served_by_fallback(&mut rig, 40);
    assert!(rig.allocator.members_of(odd).next().unwrap().last_offer.is_some());
}
