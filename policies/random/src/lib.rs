//! Draws lots by role weight for each offer, as Mesos's random sorter does.
//!
//! The master ranks again only whoever got the last offer, so the lottery is run as a race. Each
//! contender's wins come at random times, at a rate that is its weight, and its rank is the time of
//! its next win. Such a race has no memory: every offer is a fresh draw.

use proffer_sdk::prelude::*;

/// After this many wins in one round a contender's luck starts afresh, which bounds a hook's work.
const STREAK: u64 = 16;

proffer_sdk::settings! {
    /// What a role or framework already holds does not count.
    pub struct Random {
        /// Give roles chances in proportion to their weights. If false, all have the same.
        weighted: bool = true,
        #[serde(skip)]
        offers_before_round: Memo<u64> = Memo::default(),
    }
}

/// When a contender of weight 1 wins next: a sum of exponential waits, one more than it has wins.
fn next_win(round: &Round, key: u64, wins: u64) -> f64 {
    let settled = wins - wins % STREAK;
    let draw = |win: u64| 1.0 - round.random(key ^ win.wrapping_mul(0xd134_2543_de82_ef95));
    settled as f64 - (settled..wins + 1).map(draw).product::<f64>().ln()
}

impl Policy for Random {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        let before = self.offers_before_round.get(role.key(), || {
            let this_round = role.frameworks().map(|it| u64::from(it.offers_this_round())).sum();
            role.times_offered().saturating_sub(this_round)
        });
        let weight = if self.weighted { role.weight() } else { 1.0 };
        Rank::new(next_win(round, role.key(), role.times_offered().saturating_sub(before)) / weight)
            .then_by_id()
    }

    fn rank_framework(&self, round: &Round, framework: &Framework) -> Rank {
        Rank::new(next_win(round, framework.key(), framework.offers_this_round().into()))
            .then_by_id()
    }
}

proffer_sdk::export!(Random);

#[cfg(test)]
mod tests;
