//! Spreads each framework's tasks evenly over zones, racks or any other attribute.

use proffer_sdk::prelude::*;
use proffer_sdk::{Class, expect};

proffer_sdk::settings! {
    /// An open offer counts as a task, so each is cut to one.
    pub struct TopologySpread {
        /// The attribute to spread over, or zone, region or hostname.
        by: String = "zone".into(),
        /// How many more tasks a framework may have under one value than under another.
        max_skew: u32 = 1,
        /// The roles that are spread, with those below them. Empty means all.
        roles: Vec<String> = Vec::new(),
        /// Seconds for which a framework waits before it may exceed max_skew. With none, for ever.
        patience: Option<f64> = Some(60.0),
    }
}

impl TopologySpread {
    fn applies_to(&self, framework: &Framework) -> bool {
        self.roles.is_empty() || self.roles.iter().any(|path| framework.role().is_within(path))
    }

    /// How far ahead the framework is where the agent lies. An agent that lies nowhere is the worst.
    fn skew(&self, round: &Round, framework: &Framework, agent: &Agent) -> u32 {
        let spread = round.spread(framework, &self.by);
        match spread.at(agent) {
            Some(count) => count.skew,
            None if spread.values() == 0 => 0,
            None => u32::MAX,
        }
    }
}

impl Policy for TopologySpread {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_placement(&self, round: &Round, framework: &Framework, agent: &Agent) -> Rank {
        if self.applies_to(framework) {
            self.skew(round, framework, agent).into()
        } else {
            Rank::default()
        }
    }

    /// Each offer changes what a framework that is spread wants next, so those share no class.
    fn framework_class(&self, _: &Round, framework: &Framework) -> Option<Class> {
        (!self.applies_to(framework)).then(|| Class::of(()))
    }

    fn agent_class(&self, _: &Round, agent: &Agent) -> Option<Class> {
        Some(Class::of(agent.attribute(&self.by)))
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let framework = offer.framework();
        if !self.applies_to(&framework) {
            return Verdict::offer();
        }
        let mut verdict = Verdict::offer();
        if self.skew(round, &framework, &offer.agent()) >= self.max_skew {
            let patience = self.patience.unwrap_or(f64::INFINITY);
            verdict =
                Verdict::hold_back(round, offer, patience, "a task here would exceed max_skew");
        }
        // Its next task may be larger than its usual one, so each decline doubles the offer.
        verdict.at_most_tasks(2_u32.saturating_pow(offer.declines()))
    }

    fn validate(&self) -> Result<(), String> {
        require(!self.by.is_empty(), "by must name an attribute, such as zone")?;
        expect::attribute(&self.by);
        self.roles.iter().for_each(|role| expect::role(role));
        require(self.max_skew > 0, "max_skew must be at least 1")?;
        require(self.patience.is_none_or(|it| it >= 0.0), "patience cannot be negative")
    }
}

proffer_sdk::export!(TopologySpread);

#[cfg(test)]
mod tests;
