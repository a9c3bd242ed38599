//! Scripts: small scenarios that are played through the master, with the offers they should get.

mod format;
mod offers;
mod player;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use format::{Op, Step};
pub use format::{ReadError, Script};
use player::{Outcome, Player};
use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::text::printable;

/// The first step at which a script went wrong.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Failure {
    /// From 1. Zero means the script's `config`.
    pub step: usize,
    /// The step's `op`.
    pub op: String,
    /// What went wrong.
    #[serde(flatten)]
    pub problem: Problem,
}

/// What went wrong at a step.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Problem {
    /// Each list has a line for each offer or other outcome.
    Differs { expected: Vec<String>, actual: Vec<String> },
    /// The step makes no sense, as when it names a framework that is not there.
    Invalid { message: String },
    /// The policy gave no answer.
    Fault { message: String },
    /// This machine could not run the policy, so the script has neither passed nor failed.
    Host { message: String },
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::Invalid { message }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.step {
            0 => write!(f, "config: ")?,
            number => write!(f, "step {number} ({}): ", self.op)?,
        }
        match &self.problem {
            Problem::Invalid { message } | Problem::Host { message } => {
                f.write_str(&printable(message))
            }
            Problem::Fault { message } => write!(f, "the policy failed: {message}"),
            Problem::Differs { expected, actual } => {
                f.write_str("the outcome differs")?;
                for (heading, lines) in [("expected", expected), ("got", actual)] {
                    write!(f, "\n  {heading}:{}", if lines.is_empty() { " nothing" } else { "" })?;
                    lines.iter().try_for_each(|line| write!(f, "\n    {}", printable(line)))?;
                }
                Ok(())
            }
        }
    }
}

impl Script {
    /// Plays the script under a policy, with no fallback, and checks every expectation.
    pub fn check(&self, policy: Arc<dyn Module>) -> Result<(), Failure> {
        self.play(policy, compare).map(drop)
    }

    /// Plays the script, and returns it with what happened as its expectations.
    pub fn record(&self, policy: Arc<dyn Module>) -> Result<Self, Failure> {
        self.play(policy, |_, _| Ok(()))
    }

    fn play(
        &self,
        policy: Arc<dyn Module>,
        judge: fn(&Step, &Step) -> Result<(), Problem>,
    ) -> Result<Self, Failure> {
        let flags = self.head.config.clone().unwrap_or_default();
        let mut player = Player::new(flags, policy).map_err(|why| Failure {
            step: 0,
            op: "config".into(),
            problem: why.into(),
        })?;
        let mut labels = offers::Labels::new(&self.steps);
        let mut steps = Vec::new();
        for (number, step) in (1..).zip(&self.steps) {
            let played = play_step(&mut player, &mut labels, step);
            let played = played.and_then(|played| judge(step, &played).map(|()| played));
            steps.push(played.map_err(|problem| Failure {
                step: number,
                op: step.op.name_and_fields().0,
                problem,
            })?);
        }
        Ok(Self { head: self.head.clone(), steps })
    }
}

/// Returns the step with what happened as its expectations.
fn play_step(
    player: &mut Player,
    labels: &mut offers::Labels,
    step: &Step,
) -> Result<Step, Problem> {
    let Outcome { offers, rescinded, refusal } = player.perform(&step.op)?;
    if let Some(fault) = player.harness.fault() {
        let message = fault.message.clone();
        let is_hosts = fault.kind == Fault::HOST;
        return Err(if is_hosts { Problem::Host { message } } else { Problem::Fault { message } });
    }
    let op = match &step.op {
        Op::Allocate(expected) => {
            Op::Allocate(labels.describe(expected, offers, &mut player.offers))
        }
        other => other.clone(),
    };
    let mut rescinded =
        Vec::from_iter(player.offers.iter().filter(|it| rescinded.contains(&it.1.id())));
    rescinded.sort_by_key(|(_, offer)| offer.key);
    let expect_rescinded = rescinded.into_iter().map(|(label, _)| label.clone()).collect();
    Ok(Step { op, expect_rescinded, expect_status: refusal.map(|it| it.status) })
}

fn compare(expected: &Step, actual: &Step) -> Result<(), Problem> {
    let (expected, actual) = (outcome_lines(expected)?, outcome_lines(actual)?);
    if expected == actual { Ok(()) } else { Err(Problem::Differs { expected, actual }) }
}

/// A step's expectations in one form, whatever order they were written in.
fn outcome_lines(step: &Step) -> Result<Vec<String>, String> {
    let mut lines = match &step.op {
        Op::Allocate(expectation) => offers::lines(expectation)?,
        _ => Vec::new(),
    };
    let rescinded = BTreeSet::from_iter(&step.expect_rescinded);
    lines.extend(rescinded.into_iter().map(|label| format!("{label} is rescinded")));
    lines.extend(step.expect_status.map(|status| format!("the call is refused with {status}")));
    Ok(lines)
}
