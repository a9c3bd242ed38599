//! Takes an activation back if it starves a framework, or misses the operator's goal.
//!
//! The previous policy plans in shadow. A framework's stall grows only through rounds in which that
//! policy would have offered to it, so a full cluster adds nothing. A framework whose last answer
//! was a decline may just be idle, and the master cannot tell. So it is *probed*: it gets the
//! previous policy's offers once, and the guard trips only if it uses one.
//!
//! A guard that cannot compare would miss a stall, so it does not pass until it has compared again
//! for long enough to see one.

use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::guest::Fault;
use proffer_allocator::{Cluster, FrameworkKey, is_within};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::{Meter, Threshold};
use crate::storing::Decision;
use crate::{Action, ChangeError, Compared, Continuity, LoadedPolicy, PolicyId, Rollout, moment};
use crate::{Counters, Time, explain};

const SAMPLES_PER_STRETCH: f64 = 20.0;

/// What an operator asks of a guard.
#[derive(Clone, Debug, Default)]
pub struct GuardTerms {
    /// How long it watches.
    pub lasts: Duration,
    /// How long a framework may go without offers that the previous policy would have made.
    pub stall_after: Duration,
    /// What must hold over each stretch of that length.
    pub goal: Option<Threshold>,
    /// Roles that may go without offers, with those below them.
    pub exempt_roles: Vec<String>,
    /// Any framework may go without offers.
    pub faults_only: bool,
}

impl std::fmt::Display for GuardTerms {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "guarded for {}, against ", explain::span(self.lasts))?;
        if self.faults_only {
            return f.write_str("faults alone");
        }
        write!(f, "stalls of {}", explain::span(self.stall_after))?;
        if !self.exempt_roles.is_empty() {
            write!(f, " outside {}", self.exempt_roles.join(", "))?;
        }
        self.goal.iter().try_for_each(|goal| write!(f, ", with the goal {goal}"))
    }
}

/// A watch over the latest activation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    /// What it returns to.
    pub previous: PolicyId,
    /// When it passes, if it can compare, in seconds since the epoch.
    pub until: f64,
    /// How long a framework may go without offers that the previous policy would have made.
    pub stall_after_seconds: f64,
    /// What must hold over each stretch of `stall_after_seconds`, as in `utilisation>0.5`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub goal: Option<Threshold>,
    /// Roles that may go without offers, with those below them.
    #[serde(default)]
    pub exempt_roles: Vec<String>,
    /// Whether only a fault trips it.
    #[serde(default)]
    pub faults_only: bool,
    /// When it began to measure the goal under this policy, and the present stretch.
    #[serde(skip)]
    meter: Option<(f64, Meter)>,
    /// Why it cannot compare the two policies. It does not pass while this is set.
    pub cannot_compare: Option<String>,
    /// The first round compared since it last could not.
    #[serde(skip)]
    recovering_since: Option<Time>,
    /// The latest round that was sent to be compared, and the latest that is back.
    #[serde(skip)]
    last_sent: Time,
    #[serde(skip)]
    last_judged: Time,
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
    pub(crate) fn new(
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
            goal: terms.goal,
            exempt_roles: terms.exempt_roles,
            faults_only: terms.faults_only,
            meter: None,
            cannot_compare: None,
            recovering_since: None,
            last_sent: now,
            last_judged: Time::ZERO,
            stalls: FxHashMap::default(),
            missed: Vec::new(),
            continuity: Continuity::Unbroken,
        })
    }

    /// The same guard over a changed policy, which answers for no stall of the one before.
    pub(crate) fn carry_over(mut self, now: Time) -> Self {
        self.stalls.clear();
        self.missed.clear();
        self.meter = None;
        self.prolong(now);
        self
    }

    /// It must not pass before a stall has had time to show.
    fn prolong(&mut self, now: Time) {
        self.until = self.until.max(now.as_secs_f64() + 2.0 * self.stall_after_seconds);
    }

    pub(crate) fn saw_offers(&mut self, offered: &[FrameworkKey]) {
        offered.iter().for_each(|framework| _ = self.stalls.remove(framework));
    }

    /// When its goal must next be measured.
    pub(crate) fn next_sample(&self) -> Option<Time> {
        let step = (self.stall_after_seconds / SAMPLES_PER_STRETCH).clamp(0.01, 1.0);
        let due = self.meter.as_ref().map_or(Time::ZERO, |(_, it)| moment(it.sampled + step));
        self.goal.as_ref().map(|_| due)
    }

    /// Says so if the goal was missed over a stretch that has just ended. A cluster that is still
    /// returning after a restart is not judged.
    fn measure(&mut self, cluster: &Cluster, counters: &Counters, now: Time) -> Option<String> {
        let is_due = self.next_sample()? <= now;
        let (goal, now) = (self.goal.as_ref().filter(|_| is_due)?, now.as_secs_f64());
        let start = |since| (since, Meter::new(goal.goal.clone(), cluster, counters, since, now));
        let running = self.meter.take().filter(|_| self.continuity != Continuity::Broken);
        let (since, meter) = self.meter.insert(running.unwrap_or_else(|| start(now)));
        meter.sample(cluster, now);
        if now - meter.began < self.stall_after_seconds {
            return None;
        }
        let missed = meter.read(counters).filter(|value| !goal.allows(*value));
        self.meter = Some(start(*since));
        let stretch = explain::span(moment(self.stall_after_seconds));
        missed.map(|value| format!("it missed the goal {goal}, with {value:.3} over {stretch}"))
    }

    /// Brings the stalls up to date, and says why the guard should trip, if it should.
    fn review(&mut self, cluster: &Cluster) -> Option<String> {
        let longest_step = longest_step(cluster);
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
            let is_exempt = |role| self.exempt_roles.iter().any(|exempt| is_within(role, exempt));
            let members = cluster.members_of(*key).filter(|it| *it.id == stall.id);
            let members = Vec::from_iter(members.filter(|it| !is_exempt(it.role)));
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

/// The most that one round adds to a stall. A longer gap is a time when there was nothing to offer.
fn longest_step(cluster: &Cluster) -> Duration {
    2 * cluster.config().interval.max(Duration::from_secs(1))
}

impl Rollout {
    /// Notes that a guard, if there is one, has missed a round.
    pub(crate) fn guard_cannot_compare(&mut self, why: String, now: Time) {
        let Some(guard) = &mut self.state.guard else { return };
        guard.prolong(now);
        guard.recovering_since = None;
        if guard.faults_only {
            return;
        } else if guard.cannot_compare.is_none() {
            tracing::warn!("the guard cannot compare, and will not pass until it can: {why}");
            self.must_save = true;
        }
        guard.cannot_compare = Some(why);
    }

    /// Gives the policy that should plan this round for the guard, if one can.
    pub(crate) fn offer_round_to_guard(
        &mut self,
        has_room: bool,
        cluster: &Cluster,
        now: Time,
    ) -> Option<PolicyId> {
        let guard = self.state.guard.as_mut().filter(|guard| !guard.faults_only)?;
        if has_room {
            guard.last_sent = now;
            return Some(guard.previous.clone());
        }
        if now.saturating_sub(guard.last_sent) > longest_step(cluster) {
            let why = format!(
                "{} is too slow to keep up with the rounds, or is still being compiled",
                guard.previous
            );
            self.guard_cannot_compare(why, now);
        }
        None
    }

    pub(crate) fn judge(&mut self, compared: Compared, now: Time) {
        let Some(guard) = &mut self.state.guard else { return };
        guard.last_judged = compared.at;
        let outcome = match compared.outcome {
            Ok(outcome) => outcome,
            Err(charged) if matches!(charged.fault.cause, Fault::Host(_)) => {
                return self.charge(charged, now);
            }
            Err(charged) => {
                let why = format!("{} faulted: {}", guard.previous, charged.fault);
                return self.guard_cannot_compare(why, now);
            }
        };
        if guard.cannot_compare.is_some() {
            if guard.recovering_since.is_none() {
                guard.prolong(now);
            }
            let since = *guard.recovering_since.get_or_insert(compared.at);
            if compared.at.saturating_sub(since).as_secs_f64() >= guard.stall_after_seconds {
                (guard.cannot_compare, self.must_save) = (None, true);
            }
        }
        let missed = outcome.receipts.into_iter().filter(|receipt| receipt.offers[0] == 0);
        guard.missed.extend(missed.map(|receipt| (receipt.key, receipt.id, compared.at)));
    }

    pub(crate) fn advance_guard(
        &mut self,
        cluster: &Cluster,
        is_whole: bool,
        counters: &Counters,
        now: Time,
    ) {
        let Some(guard) = &mut self.state.guard else { return };
        if guard.continuity == Continuity::Broken {
            guard.prolong(now);
            guard.continuity = if is_whole { Continuity::Resumed } else { Continuity::Broken };
        }
        if let Some(why) = guard.review(cluster).or_else(|| guard.measure(cluster, counters, now)) {
            self.decide(Decision::TripGuard { why }, None, now);
        } else if self.guard_passes_at().is_some_and(|at| at <= now) {
            self.decide(Decision::PassGuard, None, now);
        }
    }

    /// `None` while it cannot compare, or waits for a round from within its time.
    pub(crate) fn guard_passes_at(&self) -> Option<Time> {
        let guard = self.state.guard.as_ref().filter(|guard| guard.cannot_compare.is_none())?;
        let until = moment(guard.until);
        (self.comparisons.has_none_for_guard() || guard.last_judged >= until).then_some(until)
    }

    pub(crate) fn pass_guard(&mut self, now: Time) {
        self.state.guard = None;
        self.record(Action::GuardPassed, self.state.active.clone(), None, now);
    }

    /// The guard ends with this, so it can never flip back.
    pub(crate) fn trip_guard(&mut self, why: String, now: Time) {
        let Some(guard) = self.state.guard.take() else { return };
        self.totals.guard_trips += 1;
        self.state.earlier.retain(|earlier| *earlier != self.state.active);
        self.step_back(Action::GuardTripped, guard.previous, Some(why), now);
    }

    /// The previous policy, and the frameworks that are due its offers.
    pub(crate) fn due_probe(&self) -> Option<(LoadedPolicy, Vec<FrameworkKey>)> {
        let guard = self.state.guard.as_ref()?;
        let due = guard.stalls.iter().filter(|(_, stall)| stall.probe == Probe::Due);
        let due = Some(Vec::from_iter(due.map(|(key, _)| *key))).filter(|due| !due.is_empty())?;
        Some((self.policy(&guard.previous)?.clone(), due))
    }

    /// A probe has taken the place of a round, which is therefore still due.
    pub(crate) fn note_probe(&mut self, offered: &[FrameworkKey]) {
        self.round_is_due = true;
        let Some(guard) = &mut self.state.guard else { return };
        for framework in offered {
            guard.stalls.entry(*framework).and_modify(|stall| stall.probe = Probe::Sent);
        }
    }
}
