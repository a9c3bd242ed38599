//! Offers a framework the agents that it prefers first, and the others only once it has waited.

use std::collections::BTreeMap;

use proffer_sdk::prelude::*;
use proffer_sdk::{Class, expect};

/// The label in which a framework may name its own preference.
const LABEL: &str = "affinity.prefer";

proffer_sdk::settings! {
    /// A framework's label `affinity.prefer` overrides what its role prefers.
    pub struct Affinity {
        /// The attribute that tells agents apart, or zone, region or hostname.
        by: String = "type".into(),
        /// The value that each role prefers, with the roles below it.
        prefer: BTreeMap<String, String> = BTreeMap::new(),
        /// Seconds for which a framework waits for an agent that it prefers. With none, for ever.
        patience: Option<f64> = Some(120.0),
    }
}

impl Affinity {
    fn preference<'a>(&'a self, framework: &Framework<'a>) -> Option<&'a str> {
        framework.labels().get(LABEL).or_else(|| {
            let mut roles = std::iter::successors(Some(framework.role()), Role::parent);
            roles.find_map(|role| self.prefer.get(role.path())).map(String::as_str)
        })
    }

    fn is_poor_match(&self, framework: &Framework, agent: &Agent) -> bool {
        self.preference(framework).is_some_and(|value| agent.attribute(&self.by) != Some(value))
    }
}

impl Policy for Affinity {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_placement(&self, _: &Round, framework: &Framework, agent: &Agent) -> Rank {
        Rank::new(self.is_poor_match(framework, agent))
    }

    fn framework_class(&self, _: &Round, framework: &Framework) -> Option<Class> {
        Some(Class::of(self.preference(framework)))
    }

    fn agent_class(&self, _: &Round, agent: &Agent) -> Option<Class> {
        Some(Class::of(agent.attribute(&self.by)))
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        if !self.is_poor_match(&offer.framework(), &offer.agent()) {
            return Verdict::offer();
        }
        let patience = self.patience.unwrap_or(f64::INFINITY);
        Verdict::hold_back(round, offer, patience, "it is waiting for an agent that it prefers")
    }

    fn validate(&self) -> Result<(), String> {
        require(!self.by.is_empty(), "by must name an attribute, such as type")?;
        expect::attribute(&self.by);
        self.prefer.keys().for_each(|role| expect::role(role));
        require(self.patience.is_none_or(|it| it >= 0.0), "patience cannot be negative")
    }
}

proffer_sdk::export!(Affinity);

#[cfg(test)]
mod tests;
