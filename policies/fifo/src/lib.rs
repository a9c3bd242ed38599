//! Serves frameworks in their order of arrival, whatever they already hold.

use std::cell::OnceCell;

use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// A role takes the place of its earliest framework that wants offers.
    pub struct Fifo {
        /// Let later frameworks have what an earlier one cannot use. If false, they wait until
        /// every earlier one has launched a task or suppressed offers.
        backfill: bool = true,
        #[serde(skip)]
        head_of_queue: OnceCell<u64> = OnceCell::new(),
        #[serde(skip)]
        earliest_in_role: Memo<u64> = Memo::default(),
    }
}

fn earliest<'a>(frameworks: impl Iterator<Item = Framework<'a>>) -> u64 {
    frameworks.filter(Framework::wants_offers).map(|it| it.arrival()).min().unwrap_or(u64::MAX)
}

impl Policy for Fifo {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let has_not_started = |it: &Framework| it.since_launch().is_none() && it.tasks() == 0;
        let head = || earliest(round.frameworks().filter(has_not_started));
        if !self.backfill && offer.framework().arrival() > *self.head_of_queue.get_or_init(head) {
            return Verdict::skip("an earlier framework has yet to start");
        }
        Verdict::offer()
    }

    fn rank_role(&self, _: &Round, role: &Role) -> Rank {
        Rank::new(self.earliest_in_role.get(role.key(), || earliest(role.frameworks())))
            .then_by_id()
    }

    fn rank_framework(&self, _: &Round, framework: &Framework) -> Rank {
        Rank::new(framework.arrival()).then_by_id()
    }
}

proffer_sdk::export!(Fifo);

#[cfg(test)]
mod tests;
