//! How the links of a chain decide together, and what each keeps between rounds.

use std::sync::Arc;

use proffer_sdk::{Agent as AgentView, NextState, Plan as PlanView, Rule, State};

use super::*;
use crate::guest::Chain;
use crate::native::Configured;

#[derive(Clone, Copy)]
enum Link {
    Silent,
    RanksAgents(fn(&AgentView) -> f64),
    Filters(fn(&Round, &Candidate) -> Verdict),
}

impl Policy for Link {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_agent(&self, _: &Round, agent: &AgentView) -> Rank {
        if let Self::RanksAgents(rank) = self { rank(agent).into() } else { Rank::default() }
    }

    fn filter(&self, round: &Round, offer: &Candidate) -> Verdict {
        if let Self::Filters(hook) = self { hook(round, offer) } else { Verdict::offer() }
    }
}

fn chain(links: &[Link]) -> Chain {
    Chain(links.iter().map(|link| Arc::new(Native(*link)) as Arc<dyn Module>).collect())
}

fn offers(cluster: &Cluster, links: &[Link]) -> Vec<String> {
    let offers = plan(&input(cluster, 1), &chain(links)).unwrap().offers;
    offers.iter().map(|it| format!("{} {}", cluster.agent(it.agent).id(), it.resources)).collect()
}

#[test]
fn a_later_link_ranks_only_what_the_earlier_ones_tie_and_drf_ranks_the_rest() {
    let mut allocator = Allocator::default();
    for (id, size) in [("a1", 1.0), ("b2", 2.0), ("a3", 3.0), ("b4", 4.0)] {
        agent(&mut allocator, id, cpus(size));
    }
    framework(&mut allocator, "f", "*");
    let b_first = Link::RanksAgents(|agent| agent.id().starts_with('a').into());
    let large_first = Link::RanksAgents(|agent| -agent.free().cpus());
    let order =
        |links: &[Link]| offers(&allocator, links).iter().map(|it| &it[..2]).collect::<String>();
    assert_eq!(order(&[b_first, Link::Silent, large_first]), "b4b2a3a1");
    assert_eq!(order(&[large_first, b_first]), "b4a3b2a1");
    let drf = plan(&input(&allocator, 1), &Native(Drf)).unwrap().offers;
    assert_eq!(plan(&input(&allocator, 1), &chain(&[Link::Silent; 3])).unwrap().offers, drf);
}

#[test]
fn any_skip_wins_terms_take_the_least_and_each_link_sees_the_offers_so_far() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(8.0));
    let [_, _, third] = ["f", "g", "h"].map(|id| framework(&mut allocator, id, "*"));
    let three = Link::Filters(|_, _| Verdict::offer().at_most("cpus", 3.0).expires_in(5.0));
    let keeps_two = Link::Filters(|round, offer| match offer.agent().open_offers() {
        2 => Verdict::skip("two are enough"),
        _ => Verdict::offer().at_most("cpus", round.free().cpus() - 3.0).expires_in(9.0),
    });
    for (links, skipping) in [([three, keeps_two], 1), ([keeps_two, three], 0)] {
        assert_eq!(offers(&allocator, &links), ["a cpus:3", "a cpus:2"]);
        let planned = plan(&input(&allocator, 1), &chain(&links)).unwrap().offers;
        assert_eq!(planned[0].expires_in, Some(at(5)));
        let cause = Cause::Policy { link: Some(skipping), reason: "two are enough".into() };
        assert_eq!(causes(&allocator, &chain(&links), third).pop(), Some(cause));
    }
}

#[test]
fn mesoss_rules_apply_once_before_caps_unless_a_link_waives_them() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(1.0) + &Resource::scalar("gpus", 1.0).into());
    let key = framework(&mut allocator, "f", "*");
    let waives = Link::Filters(|_, _| Verdict::offer().waive(Rule::GpuAgents).at_most("gpus", 0.0));
    let sliver = Link::Filters(|_, _| Verdict::offer().at_most("cpus", 0.001));
    assert!(matches!(
        causes(&allocator, &chain(&[sliver; 2]), key)[..],
        [Cause::Policy { link: None, .. }]
    ));
    assert_eq!(offers(&allocator, &[waives, Link::Silent, sliver]), ["a cpus:0.001"]);
    assert_eq!(offers(&allocator, &[sliver, waives]), ["a cpus:0.001"]);

    let no_link = Chain(vec![
        Arc::new(filter(|_, _| Verdict::offer())) as _,
        Arc::new(Native(sliver)) as Arc<dyn Module>,
    ]);
    assert_eq!(plan(&input(&allocator, 1), &no_link).unwrap().offers.len(), 1);
}

#[test]
fn a_fault_and_a_misspelt_resource_name_their_link() {
    let mut allocator = Allocator::default();
    ["a", "b"].iter().for_each(|id| _ = agent(&mut allocator, id, cpus(1.0)));
    framework(&mut allocator, "f", "*");
    let faulty = chain(&[Link::Silent, Link::RanksAgents(|_| f64::NAN), Link::Silent]);
    let fault = plan(&input(&allocator, 1), &faulty).unwrap_err();
    assert!(fault.to_string().starts_with("link Link: ") && fault.link.unwrap().0 == 1);

    let typo = chain(&[Link::Silent, Link::Filters(|_, _| Verdict::offer().at_most("cpu", 1.0))]);
    let state = plan(&input(&allocator, 1), &typo).unwrap().state;
    let warnings = Vec::from_iter(state.warnings.iter().map(|it| (it.link, it.text)));
    assert_eq!(warnings, [(1, "no agent has the resource `cpu`; they have cpus")]);
    agent(&mut allocator, "c", Resource::scalar("cpu", 1.0).into());
    let next = Planning::new(&input(&allocator, 2), &typo).remembering(&state).plan().unwrap();
    assert_eq!(next.state.warnings.iter().count(), 0);
}

proffer_sdk::settings! {
    struct Hoards {
        bytes: usize = 1,
        #[serde(skip)]
        kept: State<Vec<u8>> = State::default(),
    }
}

impl Policy for Hoards {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, _: &Candidate) -> Verdict {
        Verdict::offer().at_most("cpus", 1.0 + self.kept.get(round).len() as f64)
    }

    fn remember(&self, round: &Round, plan: &PlanView) -> NextState {
        let cpus = plan.offers().map(|offer| offer.resources().cpus()).sum::<f64>();
        self.kept.update(round, |kept| kept.extend(vec![cpus as u8; self.bytes]))
    }
}

#[test]
fn each_link_keeps_its_own_state_within_the_limit() {
    let mut allocator = Allocator::default();
    agent(&mut allocator, "a", cpus(8.0));
    framework(&mut allocator, "f", "*");
    let hoards =
        |bytes| Arc::new(Configured::<Hoards>::new(&format!(r#"{{"bytes":{bytes}}}"#))) as _;
    let (policy, input) =
        (Chain::<Arc<dyn Module>>(vec![hoards(2), hoards(1)]), input(&allocator, 1));
    let mut state = PolicyState::default();
    for _ in 0..3 {
        state = Planning::new(&input, &policy).remembering(&state).plan().unwrap().state;
    }
    let summaries = Vec::from_iter(state.links.iter().map(|link| &*link.summary));
    assert_eq!(summaries, ["[1,1,2,2,3,3]", "[1,2,3]"]);
    let fault = plan(&input, &Chain::<Arc<dyn Module>>(vec![hoards(1 << 20)])).unwrap_err();
    assert!(fault.to_string().ends_with("the limit is 1048576 (in remember)"), "{fault}");
}
