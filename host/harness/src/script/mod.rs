//! Scripts: small scenarios that are played through the master, with the offers they should get.

mod format;
mod offers;
mod player;
mod reasons;

use std::collections::BTreeSet;
use std::fmt;

use format::{Op, Step};
pub use format::{ReadError, Script};
use player::{Outcome, Player};
use proffer_allocator::data::Data;
use proffer_allocator::guest::Fault;
use proffer_allocator::text::printable;
use proffer_rollout::LoadedPolicy;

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
    /// Each list has a line for each offer or other outcome. `reasons` say why offers are missing.
    Differs { expected: Vec<String>, actual: Vec<String>, reasons: Vec<String> },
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
            Problem::Differs { expected, actual, reasons } => {
                f.write_str("the outcome differs")?;
                let reasons = Some(("because", reasons)).filter(|_| !reasons.is_empty());
                for (heading, lines) in
                    [("expected", expected), ("got", actual)].into_iter().chain(reasons)
                {
                    write!(f, "\n  {heading}:{}", if lines.is_empty() { " nothing" } else { "" })?;
                    lines.iter().try_for_each(|line| write!(f, "\n    {}", printable(line)))?;
                }
                Ok(())
            }
        }
    }
}

impl Script {
    /// Plays the script under a policy, with no fallback, and checks every expectation. Gives what
    /// the policy warns of.
    pub fn check(&self, policy: &LoadedPolicy, data: &Data) -> Result<Vec<String>, Failure> {
        self.play(policy, data, compare).map(|(_, warnings)| warnings)
    }

    /// Plays the script, and returns it with what happened as its expectations.
    pub fn record(&self, policy: &LoadedPolicy, data: &Data) -> Result<Self, Failure> {
        self.play(policy, data, |_, _, _| Ok(())).map(|(script, _)| script)
    }

    fn play(
        &self,
        policy: &LoadedPolicy,
        data: &Data,
        judge: fn(&mut Player, &Step, &Step) -> Result<(), Problem>,
    ) -> Result<(Self, Vec<String>), Failure> {
        let flags = self.head.config.clone().unwrap_or_default();
        let mut player = Player::new(flags, policy.clone(), data.clone())
            .map_err(|why| Failure { step: 0, op: "config".into(), problem: why.into() })?;
        let mut labels = offers::Labels::new(&self.steps);
        let mut steps = Vec::new();
        for (number, step) in (1..).zip(&self.steps) {
            let played = play_step(&mut player, &mut labels, step);
            let played =
                played.and_then(|played| judge(&mut player, step, &played).map(|()| played));
            steps.push(played.map_err(|problem| Failure {
                step: number,
                op: step.op.name_and_fields().0,
                problem,
            })?);
        }
        Ok((Self { head: self.head.clone(), steps }, player.harness.warnings()))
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

fn compare(player: &mut Player, wanted: &Step, played: &Step) -> Result<(), Problem> {
    let (expected, actual) = (outcome_lines(wanted)?, outcome_lines(played)?);
    if expected == actual {
        return Ok(());
    }
    let mut reasons = match &wanted.op {
        Op::Allocate(expectation) => reasons::for_missing_offers(player, expectation),
        _ => Vec::new(),
    };
    reasons.extend(player.harness.warnings());
    Err(Problem::Differs { expected, actual, reasons })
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
