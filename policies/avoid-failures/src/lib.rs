//! Learns on which agents tasks keep failing, and offers those last.

use std::collections::BTreeMap;

use proffer_sdk::prelude::*;
use proffer_sdk::{NextState, Plan, State};
use serde::{Deserialize, Serialize};

/// How many agents are remembered at once. With the usual ids, that is half of what a state may hold.
const MAX_STREAKS: usize = 8_000;

proffer_sdk::settings! {
    /// A task that ends well clears its agent's record. Failures between two rounds count as one.
    pub struct AvoidFailures {
        /// How many failures in a row make an agent one to avoid.
        failures: u32 = 3,
        /// Seconds without a failure after which an agent's record is forgotten.
        forget_after: f64 = 600.0,
        /// Seconds for which a framework waits before it is offered such an agent. With none, for ever.
        patience: Option<f64> = Some(60.0),
        #[serde(skip)]
        streaks: State<BTreeMap<String, Streak>> = State::default(),
    }
}

/// The failures in a row on one agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Streak {
    failures: u32,
    /// The time of the latest, in whole milliseconds so that it compares exactly.
    latest: i64,
}

impl AvoidFailures {
    /// What was remembered, with what has happened since.
    fn streak(&self, round: &Round, agent: &Agent) -> Option<Streak> {
        let age = agent.since_failure().filter(|age| *age < self.forget_after)?;
        if agent.since_release().is_some_and(|ended| ended < age) {
            return None;
        }
        let latest = ((round.now() - age) * 1000.0).round() as i64;
        let failures = match self.streaks.get(round).get(agent.id()) {
            Some(known) if self.is_recent(round, known) => {
                known.failures + u32::from(latest > known.latest + 1)
            }
            _ => 1,
        };
        Some(Streak { failures, latest })
    }

    fn is_recent(&self, round: &Round, streak: &Streak) -> bool {
        round.now() - streak.latest as f64 / 1000.0 < self.forget_after
    }

    fn is_avoided(&self, round: &Round, agent: &Agent) -> bool {
        self.streak(round, agent).is_some_and(|streak| streak.failures >= self.failures)
    }
}

impl Policy for AvoidFailures {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_agent(&self, round: &Round, agent: &Agent) -> Rank {
        Rank::new(self.is_avoided(round, agent))
    }

    /// A tenant's own tasks can fail anywhere, so no agent is withheld for good.
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        if !self.is_avoided(round, &offer.agent()) {
            return Verdict::offer();
        }
        let patience = self.patience.unwrap_or(f64::INFINITY);
        Verdict::hold_back(round, offer, patience, "tasks keep failing on this agent")
    }

    fn remember(&self, round: &Round, plan: &Plan) -> NextState {
        self.streaks.update(round, |streaks| {
            streaks.retain(|_, streak| self.is_recent(round, streak));
            for agent in plan.agents().filter(|agent| agent.since_failure().is_some()) {
                streaks.remove(agent.id());
                let streak = self.streak(round, &agent).filter(|_| streaks.len() < MAX_STREAKS);
                streaks.extend(streak.map(|streak| (agent.id().to_owned(), streak)));
            }
        })
    }

    fn validate(&self) -> Result<(), String> {
        require(self.failures > 0, "failures must be at least 1")?;
        require(self.forget_after > 0.0, "forget_after must be above 0 seconds")?;
        require(self.patience.is_none_or(|it| it >= 0.0), "patience cannot be negative")
    }
}

proffer_sdk::export!(AvoidFailures);

#[cfg(test)]
mod tests;
