//! Serves jobs in their order of arrival, and lets a later one pass only if that cannot delay the
//! first that waits (Lifka's EASY scheduler).

use std::cell::OnceCell;

use proffer_sdk::prelude::*;

/// The label in which a job says for how many seconds it may run.
const TIME_LIMIT: &str = "time_limit";
/// The label in which it says how many of its declared minimum it needs at once.
const GANG: &str = "proffer.gang";

proffer_sdk::settings! {
    /// Each framework is one job. Room is counted over the whole cluster.
    pub struct EasyBackfill {
        /// Seconds for which a job without the label time_limit is taken to run.
        default_limit: f64 = 86_400.0,
        #[serde(skip)]
        reservation: OnceCell<Option<Reservation>> = OnceCell::new(),
        #[serde(skip)]
        earliest_in_role: Memo<u64> = Memo::default(),
    }
}

/// Cpus, memory and GPUs.
type Amounts = [f64; 3];

/// When the first job that waits can start.
struct Reservation {
    arrival: u64,
    /// In seconds from now.
    starts_in: f64,
    /// What it leaves over then.
    spare: Amounts,
    /// What the cluster had free when this was worked out.
    free: Amounts,
}

fn amounts(resources: Resources) -> Amounts {
    [resources.cpus(), resources.mem(), resources.gpus()]
}

fn plus(a: Amounts, times: f64, b: Amounts) -> Amounts {
    std::array::from_fn(|at| a[at] + times * b[at])
}

fn holds(room: Amounts, need: Amounts) -> bool {
    room.iter().zip(need).all(|(room, need)| need == 0.0 || room + 1e-6 >= need)
}

fn number(framework: &Framework, label: &str) -> Option<f64> {
    framework.labels().get(label)?.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0)
}

/// Nothing for a framework that declares no minimum, which therefore holds up nobody.
fn need(framework: &Framework) -> Option<Amounts> {
    let each = amounts(framework.minimums()?.next()?);
    Some(plus([0.0; 3], number(framework, GANG).unwrap_or(1.0), each))
}

impl EasyBackfill {
    fn limit(&self, framework: &Framework) -> f64 {
        number(framework, TIME_LIMIT).unwrap_or(self.default_limit)
    }

    fn reserve(&self, round: &Round) -> Option<Reservation> {
        let total = amounts(round.total());
        let waits = |it: &Framework| {
            it.wants_offers() && it.tasks() == 0 && need(it).is_some_and(|it| holds(total, it))
        };
        let first = round.frameworks().filter(waits).min_by_key(Framework::arrival)?;
        let running = round.frameworks().filter(|it| it.tasks() > 0);
        let left = |it: &Framework| (self.limit(it) - it.since_launch().unwrap_or(0.0)).max(0.0);
        let mut ends = Vec::from_iter(running.map(|it| (left(&it), amounts(it.used()))));
        ends.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut room, mut starts_in) = (plus(total, -1.0, amounts(round.used())), 0.0);
        let (need, idle) = (need(&first)?, room);
        for (time, freed) in ends {
            if holds(room, need) && time > starts_in {
                break;
            }
            (room, starts_in) = (plus(room, 1.0, freed), time);
        }
        let spare = plus(room, -1.0, need);
        Some(Reservation { arrival: first.arrival(), starts_in, spare, free: idle })
    }
}

impl Policy for EasyBackfill {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let job = offer.framework();
        let Some(first) = self.reservation.get_or_init(|| self.reserve(round)) else {
            return Verdict::offer();
        };
        if job.arrival() <= first.arrival || self.limit(&job) <= first.starts_in {
            return Verdict::offer();
        }
        // Others' open offers may become tasks that last as long, so those count against the spare.
        let on_offer = plus(first.free, -1.0, amounts(round.free()));
        let own = plus(amounts(job.allocated()), -1.0, amounts(job.used()));
        let spare = plus(first.spare, -1.0, plus(on_offer, -1.0, own));
        match holds(spare, need(&job).unwrap_or_else(|| amounts(offer.resources()))) {
            true => Verdict::offer(),
            false => Verdict::skip("it could delay the first job that waits"),
        }
    }

    fn rank_role(&self, _: &Round, role: &Role) -> Rank {
        let waiting = role.frameworks().filter(Framework::wants_offers);
        let earliest = || waiting.map(|it| it.arrival()).min().unwrap_or(u64::MAX);
        Rank::new(self.earliest_in_role.get(role.key(), earliest)).then_by_id()
    }

    fn rank_framework(&self, _: &Round, framework: &Framework) -> Rank {
        Rank::new(framework.arrival()).then_by_id()
    }

    fn validate(&self) -> Result<(), String> {
        require(self.default_limit > 0.0, "default_limit must be above 0 seconds")
    }
}

proffer_sdk::export!(EasyBackfill);

#[cfg(test)]
mod tests;
