//! Plays a policy through the real planner before it is trusted with a real cluster.

mod cluster;
mod growth;
mod recording;

use std::time::Duration;

pub use growth::Growth;
pub(crate) use growth::measure_growth;
use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{
    Allocator, Hook, LinkTraits, Planning, PolicyState, RoundFault, RoundInput,
};
use recording::{Asking, RecordingModule};
use serde::Serialize;

use crate::AdmissionError;
use crate::interface::BEGIN;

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
    /// What each link showed of itself in the first round, which asks every kind of question.
    #[serde(skip)]
    pub links: Vec<LinkTraits>,
    /// What the last round left.
    #[serde(skip)]
    pub state: PolicyState,
}

pub(crate) fn run(policy: &dyn Module, name: &str) -> Result<Trial, AdmissionError> {
    let recorder = RecordingModule::new(policy, Asking::AsGiven);
    play(&recorder).map_err(|fault| refusal(name, &recorder, fault))
}

pub(crate) fn check_batching(policy: &dyn Module, name: &str) -> Result<(), AdmissionError> {
    let batched = RecordingModule::new(policy, Asking::AsGiven);
    play(&batched).map_err(|fault| refusal(name, &batched, fault))?;
    let single = RecordingModule::new(policy, Asking::OneAtATime);
    let outcome = play(&single);

    let (expected, found) = (&batched.notes().answers, &single.notes().answers);
    let hook = match (expected.iter().zip(found).find(|(a, b)| a != b), outcome) {
        (Some((answer, _)), _) => answer.hook,
        (None, Ok(_)) => return Ok(()),
        (None, Err(fault @ RoundFault { cause: Fault::Host(_) | Fault::Deadline, .. })) => {
            return Err(refusal(name, &single, fault));
        }
        (None, Err(_)) => expected.get(found.len()).map_or(BEGIN, |answer| answer.hook),
    };
    Err(AdmissionError::Batching { policy: name.into(), hook })
}

fn play(recorder: &RecordingModule) -> Result<Trial, RoundFault> {
    let _in_trial = tracing::info_span!(target: "policy", "trial").entered();
    let mut allocator = Allocator::default();
    let agents = cluster::populate(&mut allocator);
    let mut trial = Trial::default();
    for second in ROUNDS {
        let now = Duration::from_secs(second);
        allocator.expire_filters(now);
        let agents = (second == PARTIAL_ROUND).then(|| agents[..1].to_vec());
        let input = RoundInput { agents, ..RoundInput::full(&allocator, now, second) };
        // Pinpointing plans again, which the recorder must not hear.
        let locate = |fault| {
            Planning::new(&input, recorder.policy).remembering(&trial.state).pinpoint(fault)
        };
        let plan =
            Planning::new(&input, recorder).remembering(&trial.state).plan().map_err(locate)?;
        recorder.notes().has_planned = true;
        if trial.links.is_empty() {
            trial.links.clone_from(&plan.links);
        }
        trial.state = plan.state.clone();
        trial.rounds += 1;
        trial.offers += plan.offers.len();
        trial.fuel += plan.fuel;
        allocator.commit(plan, now);
        cluster::answer_offers(&mut allocator, now);
    }
    let notes = recorder.notes();
    trial.items = notes.items;
    trial.fuel_per_item = notes.fuel_in_hooks / notes.items.max(1);
    Ok(trial)
}

/// A module reads its settings in `proffer_begin`, so that is where it refuses them.
fn refusal(name: &str, recorder: &RecordingModule, fault: RoundFault) -> AdmissionError {
    let is_at_start = fault.hook == Some(Hook::Begin) && !recorder.notes().has_planned;
    match fault.cause.clone() {
        Fault::Failed(words) if is_at_start && !words.starts_with("panicked") => {
            let policy = fault.link.as_ref().map_or(name, |(_, link)| link).into();
            AdmissionError::Settings { policy, words }
        }
        cause => AdmissionError::of(cause, |_| AdmissionError::Trial {
            policy: name.into(),
            fault: fault.into(),
        }),
    }
}
