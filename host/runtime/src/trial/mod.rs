//! Plays a policy through the real planner before it is trusted with a real cluster.

mod cluster;
mod witness;

use std::time::Duration;

use proffer_allocator::guest::Fault;
use proffer_allocator::{Allocator, Request, plan};
use serde::Serialize;
use witness::{Asking, Witness};

use crate::interface::BEGIN;
use crate::{Policy, Refusal};

/// The second of each round. They are spread so that filters end and histories decay.
const ROUNDS: [u64; 5] = [0, 1, 2, 10, 200];
/// The round that is asked about one agent only.
const PARTIAL_ROUND: u64 = 2;

/// What a policy did in its trial.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// How many rounds it planned.
    pub rounds: usize,
    /// How many offers it made in all.
    pub offers: usize,
    /// The fuel that it used in all.
    pub fuel: u64,
    /// How many agents, roles, frameworks and offers it was asked about.
    pub items: u64,
    /// What one item cost on average, leaving out the start of each round.
    pub fuel_per_item: u64,
}

pub(crate) fn run(policy: &Policy) -> Result<Trial, Refusal> {
    let witness = Witness::new(policy, Asking::AsGiven);
    play(&witness).map_err(|fault| refusal(policy, &witness, fault))
}

pub(crate) fn check_batching(policy: &Policy) -> Result<(), Refusal> {
    let batched = Witness::new(policy, Asking::AsGiven);
    play(&batched).map_err(|fault| refusal(policy, &batched, fault))?;
    let single = Witness::new(policy, Asking::OneAtATime);
    let outcome = play(&single);

    let (expected, found) = (&batched.notes().answers, &single.notes().answers);
    let hook = match (expected.iter().zip(found).find(|(a, b)| a != b), outcome) {
        (Some((answer, _)), _) => answer.hook,
        (None, Ok(_)) => return Ok(()),
        (None, Err(fault @ (Fault::Host(_) | Fault::Deadline))) => {
            return Err(refusal(policy, &single, fault));
        }
        (None, Err(_)) => expected.get(found.len()).map_or(BEGIN, |answer| answer.hook),
    };
    Err(Refusal::Batching { policy: policy.manifest().name.clone(), hook })
}

fn play(witness: &Witness) -> Result<Trial, Fault> {
    let _in_trial = tracing::info_span!(target: "policy", "trial").entered();
    let mut allocator = Allocator::default();
    let agents = cluster::populate(&mut allocator);
    let mut trial = Trial::default();
    for second in ROUNDS {
        let now = Duration::from_secs(second);
        allocator.expire_filters(now);
        let agents = (second == PARTIAL_ROUND).then(|| &agents[..1]);
        let plan = plan(allocator.cluster(), witness, &Request { now, seed: second, agents })?;
        trial.rounds += 1;
        trial.offers += plan.offers.len();
        trial.fuel += plan.fuel;
        allocator.commit(&plan);
        cluster::answer_offers(&mut allocator, now);
    }
    let notes = witness.notes();
    trial.items = notes.items;
    trial.fuel_per_item = notes.fuel_in_hooks / notes.items.max(1);
    Ok(trial)
}

/// A module reads its settings in `proffer_begin`, so that is where it refuses them.
fn refusal(policy: &Policy, witness: &Witness, fault: Fault) -> Refusal {
    let policy = policy.manifest().name.clone();
    match fault {
        Fault::Failed(words) if !witness.notes().has_begun && !words.starts_with("panicked") => {
            Refusal::Settings { policy, words }
        }
        fault => Refusal::of(fault, |fault| Refusal::Trial { policy, fault }),
    }
}
