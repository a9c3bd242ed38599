//! Rounds that are turned around.

use proffer_sdk::{Agent as AgentView, Class};

use super::*;

/// Each framework prefers the zone that its id starts with, and holds out for it for ten seconds.
#[derive(Clone, Copy)]
struct Prefers {
    has_framework_classes: bool,
    has_agent_classes: bool,
}

const CLASSES: [Prefers; 4] = [
    Prefers { has_framework_classes: true, has_agent_classes: true },
    Prefers { has_framework_classes: true, has_agent_classes: false },
    Prefers { has_framework_classes: false, has_agent_classes: true },
    Prefers { has_framework_classes: false, has_agent_classes: false },
];

fn distance(framework: &Framework, agent: &AgentView) -> u32 {
    framework.id().as_bytes()[0].abs_diff(agent.zone().unwrap().as_bytes()[0]).into()
}

impl Policy for Prefers {
    fn rank_placement(&self, _: &Round, framework: &Framework, agent: &AgentView) -> Rank {
        distance(framework, agent).into()
    }

    fn framework_class(&self, _: &Round, framework: &Framework) -> Option<Class> {
        self.has_framework_classes.then(|| Class::of(&framework.id()[..1]))
    }

    fn agent_class(&self, _: &Round, agent: &AgentView) -> Option<Class> {
        self.has_agent_classes.then(|| Class::of(agent.zone()))
    }

    fn filter(&self, round: &Round, offer: &Candidate) -> Verdict {
        let verdict = match distance(&offer.framework(), &offer.agent()) {
            0 => Verdict::offer(),
            _ => Verdict::hold_back(round, offer, 10.0, "far"),
        };
        verdict.at_most("cpus", 2.0)
    }
}

/// Each agent lies in the zone that its id starts with.
fn zoned(allocator: &mut Allocator, id: &str, size: f64) -> AgentKey {
    let (zone, total) = (Some(id[..1].into()), cpus(size));
    allocator.add_agent(AgentSpec { id: id.into(), zone, total, ..Default::default() })
}

/// As the zones of the framework and of the agent.
fn pairs(cluster: &Cluster, plan: &Plan) -> Vec<String> {
    let pair = |it: &Planned| {
        let framework = cluster.members_of(it.framework).next().unwrap().id;
        format!("{}{}", &framework[..1], &cluster.agent(it.agent).id()[..1])
    };
    plan.offers.iter().map(pair).collect()
}

#[test]
fn fairness_gives_the_turns_and_preference_the_agents_and_a_hold_ends_on_time() {
    let mut allocator = Allocator::default();
    ["a1", "a2", "a3", "b1", "c1"].iter().for_each(|id| _ = zoned(&mut allocator, id, 2.0));
    let [_, second] = ["a", "c"].map(|id| framework(&mut allocator, id, "*"));
    for policy in CLASSES.map(Native) {
        let early = plan(&input(&allocator, 1), &policy).unwrap();
        assert_eq!(pairs(&allocator, &early), ["aa", "cc", "aa", "aa"]);
        assert_eq!(early.wake_at, Some(at(10)));
        let late = plan(&input(&allocator, 10), &policy).unwrap();
        assert_eq!(pairs(&allocator, &late), ["aa", "cc", "aa", "cb", "aa"]);
        let explained = Planning::new(&input(&allocator, 1), &policy).explain(second).unwrap();
        assert_eq!(explained[3].causes, [Cause::Policy { link: Some(0), reason: "far".into() }]);
    }
}

#[test]
fn a_hold_never_delays_an_unmet_guarantee_and_works_on_one_agent() {
    let mut allocator = Allocator::default();
    let [only, _] = ["b1", "b2"].map(|id| zoned(&mut allocator, id, 2.0));
    framework(&mut allocator, "a", "web");
    let policy = Native(CLASSES[0]);
    let one_agent = RoundInput { agents: Some(vec![only]), ..input(&allocator, 1) };
    assert_eq!(plan(&one_agent, &policy).unwrap().offers, []);
    allocator.set_quota("web", Quota { guarantees: cpus(2.0).quantities(), ..Default::default() });
    assert_eq!(pairs(&allocator, &plan(&input(&allocator, 1), &policy).unwrap()), ["ab"]);
}

#[test]
fn classes_change_what_a_round_costs_and_never_its_offers() {
    for seed in 0..50 {
        let mut draws = (0..).map(|count| scramble(seed * 1000 + count));
        let mut draw = |below: u64| draws.next().unwrap() % below;
        let mut allocator = Allocator::default();
        for number in 0..30 {
            let id = format!("{}{number}", char::from(b'a' + draw(4) as u8));
            zoned(&mut allocator, &id, 1.0 + draw(7) as f64);
        }
        for number in 0..12 {
            let id = format!("{}{number}", char::from(b'a' + draw(4) as u8));
            framework(&mut allocator, &id, ["x", "x/y", "z"][draw(3) as usize]);
        }
        let limits = [("cpus".into(), 30_000)].into();
        allocator.set_quota("z", Quota { guarantees: cpus(draw(20) as f64).quantities(), limits });
        for (key, _) in round(&mut allocator, &Native(Drf), 0) {
            decline(&mut allocator, key, (draw(2) * 60) as f64, 0);
        }
        let input = input(&allocator, 2 + draw(2) * 10);
        let plans = CLASSES.map(|policy| plan(&input, &Native(policy)).unwrap());
        assert!(plans.iter().all(|plan| plan.offers == plans[0].offers), "seed {seed}");
        assert!(plans[0].questions < plans[3].questions && plans[0].offers.len() > 10);
    }
}

#[test]
fn placing_that_takes_too_long_warns_and_still_offers_every_agent_once() {
    let mut allocator = Allocator::new(Config { round_steps: 2_000, ..Default::default() });
    (0..100).for_each(|number| _ = zoned(&mut allocator, &format!("a{number}"), 2.0));
    framework(&mut allocator, "a", "*");
    for (policy, warns) in [(CLASSES[0], false), (CLASSES[3], true)] {
        let plan = plan(&input(&allocator, 1), &Native(policy)).unwrap();
        assert_eq!(plan.state.warnings.iter().any(|it| it.is_about_effort()), warns);
        assert_eq!(plan.offers.len(), 100);
    }
}

#[test]
fn a_framework_is_counted_by_zone_and_cut_to_its_usual_task() {
    let mut allocator = Allocator::default();
    let [a, b, c, idle] = ["a", "b", "c", "d"].map(|id| zoned(&mut allocator, id, 20.0));
    allocator.set_agent_active(idle, false);
    let key = framework(&mut allocator, "f", "*");
    for (agent, size) in [(a, 2.0), (a, 2.0), (a, 2.0), (b, 2.0), (b, 2.0), (c, 5.0)] {
        allocator.hold(key, "*", agent, &cpus(size), Holder::Task, at(0));
    }
    let seen = std::sync::Mutex::new(Vec::new());
    let policy = filter(|round, offer| {
        let spread = round.spread(&offer.framework(), "zone");
        let skews = ["a", "b", "c"].map(|zone| spread.get(zone).skew);
        seen.lock().unwrap().push((
            skews,
            spread.values(),
            round.free().cpus(),
            round.used().cpus(),
        ));
        Verdict::offer().at_most_tasks(3)
    });
    for seconds in 1..=2 {
        let one_agent = RoundInput { agents: Some(vec![c]), ..input(&allocator, seconds) };
        let planned = plan(&one_agent, &policy).unwrap();
        assert_eq!(planned.offers[0].resources, cpus(6.0));
        allocator.commit(planned, at(seconds));
    }
    drop(policy);
    assert_eq!(
        seen.into_inner().unwrap(),
        [([2, 1, 0], 3, 45.0, 15.0), ([1, 0, 0], 3, 39.0, 15.0)]
    );
}
