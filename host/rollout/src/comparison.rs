//! A second plan of the same round, from the same snapshot and seed, made on another thread.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use proffer_allocator::{FrameworkKey, Planned, PolicyState, Quantities};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::preemption::Claimed;
use crate::{
    Balance, ChargedFault, Lineup, LoadedPolicy, PolicyId, Rollout, RoundRecord, RoundResult, State,
};
use crate::{Time, explain};

/// With this many comparisons unfinished, a shadow or guard skips rounds.
const MAX_UNFINISHED: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Queue {
    waiting: Vec<Comparison>,
    /// By purpose.
    unfinished: [usize; 2],
    /// The revision at which the latest shadow or guard began, and the state of its policy.
    states: [(u64, SharedState); 2],
}

/// Comparisons wait in line, so each takes the state only when it runs.
type SharedState = Arc<Mutex<PolicyState>>;

impl Queue {
    pub fn has_none_for_guard(&self) -> bool {
        self.unfinished[Purpose::Guard as usize] == 0
    }
}

#[derive(Clone, Copy)]
enum Purpose {
    Shadow,
    Guard,
}

/// Work for another thread: [`run`](Self::run) it, and give [`Rollout::finish_comparison`] the result.
#[derive(Clone)]
pub struct Comparison {
    purpose: Purpose,
    /// The revision at which its shadow or guard began.
    owner: u64,
    round: Arc<RoundRecord>,
    other: LoadedPolicy,
    state: SharedState,
    wants_difference: bool,
}

/// What a [`Comparison`] found.
pub struct Compared {
    purpose: Purpose,
    owner: u64,
    baseline: PolicyId,
    pub(crate) at: Time,
    pub(crate) outcome: Result<Outcome, ChargedFault>,
    /// The round as the other policy met it, if that faulted.
    faulting_round: Option<Arc<RoundRecord>>,
}

pub(crate) struct Outcome {
    pub fuel: u64,
    pub slowness: Option<ChargedFault>,
    pub differs: bool,
    pub claimed: Option<Claimed>,
    pub warnings: Vec<String>,
    pub difference: Option<Difference>,
    /// Each framework that either plan offers anything.
    pub receipts: Vec<Receipt>,
}

pub(crate) struct Receipt {
    pub key: FrameworkKey,
    pub id: Arc<str>,
    pub name: String,
    /// Under the deciding policy, and under the other.
    pub offers: [u64; 2],
    pub amounts: [Quantities; 2],
}

/// The first place where two plans part, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Seconds since the epoch.
    pub at: f64,
    /// The agent's host name.
    pub agent: String,
    /// The agent's id.
    pub agent_id: String,
    /// The framework's name.
    pub framework: String,
    /// The framework's id.
    pub framework_id: String,
    /// The framework's role.
    pub role: String,
    /// What the deciding policy did, or why it did nothing.
    pub active: String,
    /// The same of the other.
    pub shadow: String,
}

impl Rollout {
    /// The comparisons that rounds have asked for since the last call.
    pub fn take_comparisons(&mut self) -> Vec<Comparison> {
        std::mem::take(&mut self.comparisons.waiting)
    }

    /// Takes the result of a comparison. A guard acts on it at the next [`Self::handle_timeout`].
    pub fn finish_comparison(&mut self, compared: Compared, now: Time) {
        self.comparisons.unfinished[compared.purpose as usize] -= 1;
        let guard = self.guard_revision();
        match (compared.purpose, &mut self.state.shadow) {
            (Purpose::Shadow, Some(shadow))
                if shadow.revision == compared.owner
                    && shadow.baseline.as_ref() == Some(&compared.baseline) =>
            {
                // Only its first, or a shadow that always faults would hide every other fault.
                if shadow.faults == 0 && compared.faulting_round.is_some() {
                    self.captures.last_fault.clone_from(&compared.faulting_round);
                }
                self.must_save |= shadow.add(compared);
                self.figures_changed(now);
            }
            (Purpose::Guard, _) if guard == Some(compared.owner) => self.judge(compared, now),
            _ => {}
        }
    }

    fn guard_revision(&self) -> Option<u64> {
        self.state.guard.as_ref().and(self.state.activation.as_ref()).map(|entry| entry.revision)
    }

    pub(crate) fn compare(&mut self, round: Arc<RoundRecord>) {
        let is_ready = |id: &PolicyId| self.policy(id).is_some_and(|it| it.module.prepare());
        let State { shadow, guard, .. } = &self.state;
        let others = [shadow.as_ref().map(|it| &it.policy), guard.as_ref().map(|it| &it.previous)];
        let has_room = [Purpose::Shadow, Purpose::Guard].map(|it| it as usize).map(|purpose| {
            self.comparisons.unfinished[purpose] < MAX_UNFINISHED
                && others[purpose].is_some_and(is_ready)
        });
        let mut wanted = Vec::new();
        if let Some(shadow) = &mut self.state.shadow {
            if has_room[Purpose::Shadow as usize] {
                let wants_difference = shadow.first_difference.is_none();
                wanted.push((
                    Purpose::Shadow,
                    shadow.revision,
                    shadow.policy.clone(),
                    wants_difference,
                ));
            } else {
                shadow.rounds_skipped += 1;
            }
        }
        if let Some(revision) = self.guard_revision()
            && let Some(previous) = self.offer_round_to_guard(
                has_room[Purpose::Guard as usize],
                &round.input.cluster,
                round.input.now,
            )
        {
            wanted.push((Purpose::Guard, revision, previous, false));
        }
        for (purpose, owner, id, wants_difference) in wanted {
            let Some(other) = self.policy(&id).cloned() else { continue };
            self.comparisons.unfinished[purpose as usize] += 1;
            let kept = &mut self.comparisons.states[purpose as usize];
            if kept.0 != owner {
                *kept = (owner, SharedState::default());
            }
            let (round, state) = (round.clone(), kept.1.clone());
            self.comparisons.waiting.push(Comparison {
                purpose,
                owner,
                round,
                other,
                state,
                wants_difference,
            });
        }
    }
}

impl Comparison {
    /// Whether a guard waits for it. A slow shadow should not hold those up.
    pub fn is_for_guard(&self) -> bool {
        matches!(self.purpose, Purpose::Guard)
    }

    /// Plans the round under the other policy. It takes as long as a round.
    pub fn run(self) -> Compared {
        let Self { purpose, owner, round, other, state, wants_difference } = self;
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        let charge = |fault| ChargedFault { policy: other.id.clone(), fault, confined_to: None };
        let lineup = Lineup::alone(other.clone(), state.clone());
        let outcome = match purpose {
            Purpose::Shadow => lineup.planning(&round.input).plan_or_pinpoint(),
            // One odd label must not block the way to a policy that can read it.
            Purpose::Guard => lineup.plan_for_the_rest(&round.input, &AtomicBool::new(false)),
        };
        let outcome = outcome.map_err(charge).map(|mut plan| {
            let claimed = Claimed::take(&round.input, &mut plan);
            let first = first_difference(&round.offers, &plan.offers);
            *state = plan.state.clone();
            Outcome {
                claimed,
                warnings: other.id.tell(&state.warnings),
                fuel: plan.fuel,
                slowness: plan.slowness().map(|slow| charge(slow.into())),
                differs: first.is_some(),
                difference: first
                    .filter(|_| wants_difference)
                    .map(|at| round.difference(at, &lineup, &plan.offers)),
                receipts: round.receipts(&plan.offers),
            }
        });
        let fault = outcome.as_ref().err().filter(|it| it.fault.hook.is_some());
        let faulting_round = fault.map(|fault| {
            let result = RoundResult { faults: vec![fault.clone()], ..RoundResult::default() };
            Arc::new(RoundRecord::new(round.input.clone(), lineup, &result))
        });
        let baseline = round.lineup.policy.id.clone();
        Compared { purpose, owner, baseline, at: round.input.now, outcome, faulting_round }
    }
}

impl RoundRecord {
    /// How another lineup's plan of the same round differs: where the two first part, and what each
    /// framework gains under it.
    pub fn compare_with(&self, other: &Self) -> (Option<Difference>, Vec<Balance>) {
        let first = first_difference(&self.offers, &other.offers);
        let difference =
            first.map(|at| self.difference(at, &other.informed_lineup(), &other.offers));
        let mut balances = Vec::new();
        self.receipts(&other.offers).iter().for_each(|receipt| receipt.settle(&mut balances));
        (difference, balances)
    }

    fn receipts(&self, other: &[Planned]) -> Vec<Receipt> {
        let mut receipts = FxHashMap::<_, ([u64; 2], [Quantities; 2])>::default();
        for (side, offers) in [&self.offers[..], other].into_iter().enumerate() {
            for offer in offers {
                let (count, amounts) = receipts.entry(offer.framework).or_default();
                count[side] += 1;
                amounts[side] += &offer.resources.quantities();
            }
        }
        let named = receipts.into_iter().filter_map(|(key, (offers, amounts))| {
            let member = self.input.cluster.members_of(key).next()?;
            Some(Receipt { key, id: member.id.clone(), name: member.name.into(), offers, amounts })
        });
        named.collect()
    }

    fn difference(&self, at: &Planned, other: &Lineup, other_offers: &[Planned]) -> Difference {
        let (cluster, now) = (&self.input.cluster, self.input.now);
        let role = at.role(cluster);
        let tell = |lineup: &Lineup, offers: &[Planned]| {
            if let Some(offer) = offers.iter().find(|offer| offer.cmp_place(at).is_eq()) {
                return describe(offer);
            }
            match lineup.explain(&self.input, at.framework) {
                Ok((all, policy)) => {
                    let mut here =
                        all.iter().filter(|it| it.agent == at.agent && *it.role == *role);
                    let causes = here.next().map_or(&[][..], |explanation| &explanation.causes);
                    format!("no offer: {}", explain::sentence(causes, at.framework, policy, now))
                }
                Err(fault) => format!("no offer, and when asked why, {fault}"),
            }
        };
        let (agent, member) = (cluster.agent(at.agent), cluster.members_of(at.framework).next());
        Difference {
            at: now.as_secs_f64(),
            agent: agent.name().into(),
            agent_id: agent.id().into(),
            framework: member.map(|it| it.name.into()).unwrap_or_default(),
            framework_id: member.map(|it| it.id.to_string()).unwrap_or_default(),
            role: role.into(),
            active: tell(&self.informed_lineup(), &self.offers),
            shadow: tell(other, other_offers),
        }
    }
}

fn first_difference<'a>(one: &'a [Planned], other: &'a [Planned]) -> Option<&'a Planned> {
    first_unmatched(one, other).or_else(|| first_unmatched(other, one))
}

/// The first of `these` that `those` does not hold.
fn first_unmatched<'a>(these: &'a [Planned], those: &[Planned]) -> Option<&'a Planned> {
    let mut sorted: Vec<_> = those.iter().collect();
    sorted.sort_unstable_by(|a, b| a.cmp_place(b));
    these.iter().find(|offer| {
        let twin = sorted.binary_search_by(|other| other.cmp_place(offer)).map(|at| sorted[at]);
        !twin.is_ok_and(|twin| describes_the_same(twin, offer))
    })
}

fn describes_the_same(a: &Planned, b: &Planned) -> bool {
    (&a.resources, a.expires_in, a.refusal_at_most)
        == (&b.resources, b.expires_in, b.refusal_at_most)
}

fn describe(offer: &Planned) -> String {
    let term = |words, time: Option<_>| time.map(|it| format!(", {words} {}", explain::span(it)));
    let expiry = term("to be held at most", offer.expires_in).unwrap_or_default();
    let refusal = term("to be refused at most", offer.refusal_at_most).unwrap_or_default();
    format!("offers {}{expiry}{refusal}", offer.resources)
}
