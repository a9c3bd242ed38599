//! Offers the cheapest agents first, by a table of prices or of carbon intensity.

use proffer_sdk::prelude::*;
use proffer_sdk::{Class, expect};

proffer_sdk::settings! {
    /// An agent that the table gives no price comes last.
    pub struct Cheapest {
        /// The table of prices.
        table: String = "prices".into(),
        /// The attribute that names an agent's row, or zone, region or hostname.
        by: String = "zone".into(),
        /// The column that holds the price.
        column: String = "price".into(),
        /// The roles that get cheap agents first, with those below them. Empty means all.
        roles: Vec<String> = Vec::new(),
        /// Agents that cost more are held back. With none, no agent is.
        max_price: Option<f64> = None,
        /// Seconds for which a framework waits for an agent within max_price. With none, for ever.
        patience: Option<f64> = Some(600.0),
    }
}

impl Cheapest {
    fn applies_to(&self, framework: &Framework) -> bool {
        self.roles.is_empty() || self.roles.iter().any(|path| framework.role().is_within(path))
    }

    fn price(&self, round: &Round, agent: &Agent) -> f64 {
        let price = |row| round.data(&self.table).number(row, &self.column);
        agent.attribute(&self.by).and_then(price).unwrap_or(f64::INFINITY)
    }
}

impl Policy for Cheapest {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_placement(&self, round: &Round, framework: &Framework, agent: &Agent) -> Rank {
        if self.applies_to(framework) { self.price(round, agent).into() } else { Rank::default() }
    }

    fn framework_class(&self, _: &Round, framework: &Framework) -> Option<Class> {
        Some(Class::of(self.applies_to(framework)))
    }

    fn agent_class(&self, _: &Round, agent: &Agent) -> Option<Class> {
        Some(Class::of(agent.attribute(&self.by)))
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let is_dear =
            |most| self.applies_to(&offer.framework()) && self.price(round, &offer.agent()) > most;
        if !self.max_price.is_some_and(is_dear) {
            return Verdict::offer();
        }
        let patience = self.patience.unwrap_or(f64::INFINITY);
        Verdict::hold_back(round, offer, patience, "it is waiting for an agent within max_price")
    }

    fn validate(&self) -> Result<(), String> {
        let names = [&self.table, &self.by, &self.column];
        require(!names.iter().any(|it| it.is_empty()), "table, by and column cannot be empty")?;
        expect::table(&self.table);
        expect::attribute(&self.by);
        self.roles.iter().for_each(|role| expect::role(role));
        require(self.patience.is_none_or(|it| it >= 0.0), "patience cannot be negative")
    }
}

proffer_sdk::export!(Cheapest);

#[cfg(test)]
mod tests;
