//! Serves last the frameworks that keep declining (SPARK-13001), and takes back offers that they
//! sit on.

use proffer_sdk::prelude::*;

/// A role is ranked after each offer, so one with more frameworks than this is not searched.
const LARGEST_ROLE_SEARCHED: usize = 64;

proffer_sdk::settings! {
    /// An offer that expires counts as declined. Using one, or reviving, clears the record.
    pub struct Backoff {
        /// Seconds of back-off for each decline in a row, counted from the latest.
        step: f64 = 60.0,
        /// The longest back-off, in seconds.
        max_backoff: f64 = 120.0,
        /// Offer a framework nothing during its back-off, instead of ranking it last.
        pass_over: bool = false,
        /// The most unanswered offers that a framework may have in one role.
        max_open_offers: Option<u32> = None,
        /// Seconds after which an unanswered offer is rescinded.
        max_hold: Option<f64> = Some(60.0),
        /// The most seconds for which declining an offer, or part of one, may filter the agent.
        max_refusal: Option<f64> = None,
        /// The names of the frameworks that max_refusal applies to. Empty means all.
        max_refusal_for: Vec<String> = Vec::new(),
    }
}

impl Backoff {
    fn is_backed_off(&self, framework: &Framework) -> bool {
        let declines = framework.declines_in_a_row() as f64;
        let lasts = |age| age < self.step * declines && age < self.max_backoff;
        declines > 0.0 && framework.since_decline().is_some_and(lasts)
    }

    fn max_refusal_of(&self, framework: &Framework) -> Option<f64> {
        let names = &self.max_refusal_for;
        self.max_refusal
            .filter(|_| names.is_empty() || names.iter().any(|it| it == framework.name()))
    }
}

/// Behind all others, and in turns: whoever has gone longest without an offer is next.
fn last(since_offer: Option<f64>, times_offered: u64) -> Rank {
    Rank::new(true).then(-since_offer.unwrap_or(0.0)).then(times_offered).then_by_id()
}

impl Policy for Backoff {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        let framework = offer.framework();
        if self.max_open_offers.is_some_and(|most| framework.open_offers() >= most) {
            return Verdict::skip("it has as many unanswered offers as max_open_offers allows");
        }
        if self.pass_over && self.is_backed_off(&framework) {
            return Verdict::skip("it keeps declining; REVIVE ends its back-off");
        }
        let mut verdict = Verdict::offer();
        if let Some(seconds) = self.max_hold {
            verdict = verdict.expires_in(seconds);
        }
        match self.max_refusal_of(&framework) {
            Some(seconds) => verdict.refusal_at_most(seconds),
            None => verdict,
        }
    }

    fn rank_role(&self, _: &Round, role: &Role) -> Rank {
        let mut frameworks = role.frameworks();
        if frameworks.len() <= LARGEST_ROLE_SEARCHED
            && frameworks.all(|it| !it.wants_offers() || self.is_backed_off(&it))
        {
            return last(role.since_offer(), role.times_offered());
        }
        Rank::new(false)
    }

    fn rank_framework(&self, _: &Round, framework: &Framework) -> Rank {
        if self.is_backed_off(framework) {
            return last(framework.since_offer(), framework.times_offered());
        }
        Rank::new(false)
    }

    fn validate(&self) -> Result<(), String> {
        require(self.step >= 0.0, "step cannot be negative")?;
        require(self.max_backoff >= 0.0, "max_backoff cannot be negative")?;
        require(self.max_open_offers != Some(0), "max_open_offers must be at least 1")?;
        require(self.max_hold.is_none_or(|it| it > 0.0), "max_hold must be above 0 seconds")?;
        require(self.max_refusal.is_none_or(|it| it >= 0.0), "max_refusal cannot be negative")?;
        require(
            self.max_refusal.is_some() || self.max_refusal_for.is_empty(),
            "max_refusal_for does nothing without max_refusal",
        )
    }
}

proffer_sdk::export!(Backoff);

#[cfg(test)]
mod tests;
