//! Takes an activation back if it starves a framework.
//!
//! The previous policy plans in shadow. A framework's stall grows only through rounds in which that
//! policy would have offered to it, so a full cluster adds nothing. A framework whose last answer
//! was a decline may just be idle, and the master cannot tell. So it is *probed*: it gets the
//! previous policy's offers once, and the guard trips only if it uses one.

use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::guest::Fault;
use proffer_allocator::{Cluster, FrameworkKey, Plan, Request};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, ChangeError, Compared, Continuity, PolicyId, Rollout, moment};
use crate::{Time, explain};

/// What an operator asks of a guard.
#[derive(Clone, Copy, Debug)]
pub struct GuardTerms {
    /// How long it watches.
    pub lasts: Duration,
    /// How long a framework may go without offers that the previous policy would have made.
    pub stall_after: Duration,
}

/// A watch over the latest activation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    /// What it returns to.
    pub previous: PolicyId,
    /// When it passes, in seconds since the epoch.
    pub until: f64,
    /// How long a framework may go without offers that the previous policy would have made.
    pub stall_after_seconds: f64,
    #[serde(skip)]
    stalls: FxHashMap<FrameworkKey, Stall>,
    /// Those that the previous policy would have offered to, since the last look at the cluster.
    #[serde(skip)]
    missed: Vec<(FrameworkKey, Arc<str>, Time)>,
    #[serde(skip)]
    continuity: Continuity,
}

#[derive(Clone, Debug)]
struct Stall {
    /// Keys are reused, ids are not.
    id: Arc<str>,
    last_miss: Time,
    length: Duration,
    probe: Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Probe {
    NotNeeded,
    Due,
    Sent,
}

impl Guard {
    pub(super) fn new(
        previous: PolicyId,
        terms: GuardTerms,
        now: Time,
    ) -> Result<Self, ChangeError> {
        if terms.lasts.is_zero() {
            return Err(ChangeError::Terms("a guard must last longer than zero"));
        } else if terms.stall_after.is_zero() || terms.stall_after >= terms.lasts {
            return Err(ChangeError::Terms(
                "a stall must be longer than zero and shorter than the guard",
            ));
        }
        Ok(Self {
            previous,
            until: now.saturating_add(terms.lasts).as_secs_f64(),
            stall_after_seconds: terms.stall_after.as_secs_f64(),
            stalls: FxHashMap::default(),
            missed: Vec::new(),
            continuity: Continuity::Unbroken,
        })
    }

    /// It cannot watch just now, and must not pass before a stall has had time to show.
    pub(super) fn prolong(&mut self, now: Time) {
        self.until = self.until.max(now.as_secs_f64() + 2.0 * self.stall_after_seconds);
    }

    pub(super) fn saw_offers(&mut self, plan: &Plan) {
        if !self.stalls.is_empty() {
            plan.offers.iter().for_each(|offer| _ = self.stalls.remove(&offer.framework));
        }
    }

    /// Brings the stalls up to date, and says why the guard should trip, if it should.
    fn review(&mut self, cluster: &Cluster) -> Option<String> {
        // A longer gap between misses is a time when there was nothing to offer.
        let longest_step = 2 * cluster.config().interval.max(Duration::from_secs(1));
        for (key, id, at) in self.missed.drain(..) {
            let mut last_offers = cluster.members_of(key).filter_map(|member| member.last_offer);
            if last_offers.all(|last| last < at.as_secs_f64()) {
                let fresh =
                    Stall { id, last_miss: at, length: Duration::ZERO, probe: Probe::NotNeeded };
                let stall = self.stalls.entry(key).or_insert(fresh);
                stall.length += at.saturating_sub(stall.last_miss).min(longest_step);
                stall.last_miss = at.max(stall.last_miss);
            }
        }
        let mut verdict = None;
        self.stalls.retain(|key, stall| {
            let members: Vec<_> =
                cluster.members_of(*key).filter(|it| *it.id == stall.id).collect();
            let Some(first) = members.first() else { return false };
            let holds_offers = members.iter().any(|member| member.open_offers > 0);
            let wanting = || members.iter().filter(|member| member.wants_offers);
            // What it last answered an earlier master is not known.
            let is_resumed = self.continuity != Continuity::Unbroken;
            let may_be_idle = wanting()
                .all(|it| it.declines_in_a_row > 0 || (is_resumed && it.last_offer.is_none()));
            match stall.probe {
                Probe::Sent if holds_offers => return true,
                Probe::Sent if members.iter().all(|member| member.declines_in_a_row > 0) => {
                    return false;
                }
                Probe::Sent => {}
                _ if holds_offers || wanting().next().is_none() => return false,
                _ if stall.length.as_secs_f64() < self.stall_after_seconds => return true,
                _ if may_be_idle => {
                    stall.probe = Probe::Due;
                    return true;
                }
                _ => {}
            }
            verdict = Some(format!(
                "{} ({}) got no offer for {}, although {} would have offered to it",
                first.name,
                first.id,
                explain::span(stall.length),
                self.previous,
            ));
            true
        });
        verdict
    }
}

impl Rollout {
    pub(super) fn judge(&mut self, compared: Compared) {
        let Some(guard) = &mut self.state.guard else { return };
        let outcome = match compared.outcome {
            Ok(outcome) => outcome,
            Err(fault @ Fault::Host(_)) => {
                let previous = guard.previous.clone();
                return self.charge(previous, &fault, compared.at);
            }
            Err(_) => return,
        };
        let missed = outcome.receipts.into_iter().filter(|receipt| receipt.offers[0] == 0);
        guard.missed.extend(missed.map(|receipt| (receipt.key, receipt.id, compared.at)));
    }

    pub(super) fn advance_guard(&mut self, cluster: &Cluster, is_whole: bool, now: Time) {
        let Some(guard) = &mut self.state.guard else { return };
        if guard.continuity == Continuity::Broken {
            guard.prolong(now);
            guard.continuity = if is_whole { Continuity::Resumed } else { Continuity::Broken };
        }
        if let Some(why) = guard.review(cluster) {
            self.trip_guard(why, now);
        } else if moment(guard.until) <= now {
            self.state.guard = None;
            self.record(Action::GuardPassed, self.state.active.clone(), None, now);
        }
    }

    /// The guard ends with this, so it can never flip back.
    pub(super) fn trip_guard(&mut self, why: String, now: Time) {
        let Some(guard) = self.state.guard.take() else { return };
        self.step_back(Action::GuardTripped, guard.previous, Some(why), now);
    }

    /// The previous policy's offers to the frameworks that are due a probe, in place of a round.
    pub(super) fn plan_probe(&mut self, cluster: &Cluster, request: &Request) -> Option<Plan> {
        let guard = self.state.guard.as_ref()?;
        let is_due = |stall: &Stall| stall.probe == Probe::Due;
        guard.stalls.values().find(|stall| is_due(stall))?;
        let mut plan = self.try_policy(&guard.previous, cluster, request).ok()?;
        plan.offers.retain(|offer| guard.stalls.get(&offer.framework).is_some_and(is_due));
        let stalls = &mut self.state.guard.as_mut()?.stalls;
        for offer in &plan.offers {
            stalls.entry(offer.framework).and_modify(|stall| stall.probe = Probe::Sent);
        }
        self.round_is_due |= !plan.offers.is_empty();
        Some(plan).filter(|plan| !plan.offers.is_empty())
    }
}
