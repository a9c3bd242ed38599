//! Why a round did not make the offers that a script expects.

use std::collections::BTreeSet;

use super::format::Expectation;
use super::player::Player;

/// How many agents are searched under each cause, and how many reasons are shown.
const AGENTS_LISTED: usize = 1_000;
const MAX_REASONS: usize = 20;

/// A line for each agent that an expected framework had no offer from, in the last round.
pub(super) fn for_missing_offers(player: &mut Player, expectation: &Expectation) -> Vec<String> {
    let Some(round) = player.harness.rollout.take_capture() else { return Vec::new() };
    let offers = expectation.expect.iter().flatten();
    let totals = expectation.expect_totals.iter().flatten();
    let places = BTreeSet::from_iter(offers.map(|it| (&*it.framework, &*it.role, &*it.agent)));
    let roles = BTreeSet::from_iter(totals.map(|it| (&*it.framework, &*it.role)));
    let frameworks = places.iter().map(|it| it.0).chain(roles.iter().map(|it| it.0));
    let mut reasons = Vec::new();
    for name in BTreeSet::from_iter(frameworks) {
        let id = player.framework(name).unwrap_or_default();
        let Ok((key, _)) = player.harness.master.find_framework(&id.value) else { continue };
        let groups = round.explain(key, AGENTS_LISTED).into_iter().flat_map(|report| report.groups);
        for group in groups.filter(|group| group.cause != "would_offer") {
            let is_expected = |agent: &str| {
                roles.contains(&(name, &group.role)) || places.contains(&(name, &group.role, agent))
            };
            let missing = group.agents.iter().filter(|agent| is_expected(&agent.name));
            reasons.extend(
                missing.map(|it| format!("{} is not offered to {name}: {}", it.name, it.detail)),
            );
        }
    }
    reasons.sort();
    reasons.truncate(MAX_REASONS);
    reasons
}
