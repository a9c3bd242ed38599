//! What happens when a policy fails a round.

use std::time::Duration;

use proffer_allocator::guest::Fault;
use proffer_allocator::{NamedSubject, RoundFault, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::storing::Decision;
use crate::{Action, ChargedFault, Experiment, PolicyId, Rollout};

/// This many faults within [`EJECTION_WINDOW`] eject a policy.
pub const EJECTION_FAULTS: usize = 3;
/// See [`EJECTION_FAULTS`].
pub const EJECTION_WINDOW: Duration = Duration::from_secs(600);

const MAX_FAULTS_KEPT: usize = 20;
const MAX_EJECTED_KEPT: usize = 20;

/// One fault of a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultRecord {
    /// Seconds since the epoch.
    pub at: f64,
    /// Whose plan.
    pub policy: PolicyId,
    /// `fuel`, `deadline`, `slow`, `memory`, `panic`, `trap`, `answer` or `host`.
    pub kind: String,
    /// What went wrong, and where.
    pub message: String,
    /// Whether it counts towards ejection: not if it was the host's fault, if it is confined to one
    /// framework or agent, or if an operator has activated the policy since.
    pub counts: bool,
    /// The name of the link that failed, in a chain.
    pub link: Option<String>,
    /// `begin`, or a hook such as `filter`.
    pub hook: Option<String>,
    /// The name of the framework that it is confined to, or else that the hook was asked about.
    pub framework: Option<String>,
    /// That framework's id.
    pub framework_id: Option<String>,
    /// The host name of the agent that it is confined to, or else that the hook was asked about.
    pub agent: Option<String>,
    /// That agent's id.
    pub agent_id: Option<String>,
    /// The role that the hook was asked about.
    pub role: Option<String>,
    /// `framework` or `agent`, if the fault vanishes with that one left out.
    pub confined_to: Option<String>,
}

impl FaultRecord {
    /// Describes a fault that came at this time.
    pub fn new(charged: &ChargedFault, at: Time) -> Self {
        let ChargedFault { policy, fault, confined_to } = charged;
        let RoundFault { cause, link, hook, framework, agent, role, .. } = fault;
        let (mut framework, mut agent) = (framework.as_deref(), agent.as_deref());
        let mut message = fault.to_string();
        if let Some(other) =
            confined_to.as_ref().filter(|it| ![framework, agent].contains(&Some(it)))
        {
            message += &format!(", because of {other}");
        }
        let confined_to = confined_to.as_ref().map(|cause| {
            *match cause.subject {
                Subject::Framework(_) => &mut framework,
                Subject::Agent(_) => &mut agent,
            } = Some(cause);
            cause.subject.kind().to_owned()
        });
        let parts =
            |it: Option<&NamedSubject>| it.map(|it| (it.name.clone(), it.id.clone())).unzip();
        let ((framework, framework_id), (agent, agent_id)) = (parts(framework), parts(agent));
        Self {
            at: at.as_secs_f64(),
            policy: policy.clone(),
            kind: cause.kind().into(),
            message,
            counts: !matches!(cause, Fault::Host(_)) && confined_to.is_none(),
            link: link.as_ref().map(|(_, name)| name.to_string()),
            hook: hook.map(|hook| hook.name().into()),
            framework,
            framework_id,
            agent,
            agent_id,
            role: role.as_deref().map(Into::into),
            confined_to,
        }
    }

    /// The id of the framework or agent that it is confined to.
    fn cause_id(&self) -> Option<&String> {
        match self.confined_to.as_deref()? {
            "framework" => self.framework_id.as_ref(),
            _ => self.agent_id.as_ref(),
        }
    }

    fn repeats(&self, earlier: &Self) -> bool {
        self.policy == earlier.policy
            && match self.cause_id() {
                Some(cause) => earlier.cause_id() == Some(cause),
                None => !self.counts && self.message == earlier.message,
            }
    }
}

impl Rollout {
    pub(crate) fn charge(&mut self, charged: ChargedFault, now: Time) {
        let record = FaultRecord::new(&charged, now);
        let why = format!("{} faulted: {}", record.policy, record.message);
        self.keep_fault(record);
        let ChargedFault { policy: id, fault, confined_to } = charged;
        if matches!(fault.cause, Fault::Host(_)) {
            // A fallback decides meanwhile, which says nothing of the policy on trial.
            self.guard_cannot_compare(why, now);
            self.state.experiment.iter_mut().for_each(Experiment::restart_period);
            return;
        }
        // Slowness is the whole chain's.
        let link = fault.link.map(|it| it.0).or(id.links.is_empty().then_some(0));
        if let Some(link) = link.filter(|_| id == self.turn.policy) {
            self.turn.links.get_mut(link).into_iter().for_each(|link| link.faults += 1);
        }
        let window_start = now.as_secs_f64() - EJECTION_WINDOW.as_secs_f64();
        let faults = self.state.faults.iter();
        let recent = faults.filter(|it| it.counts && it.policy == id && it.at > window_start);
        let is_repeated = confined_to.is_none() && recent.count() >= EJECTION_FAULTS;

        let decision = if self.state.experiment.is_some() {
            // Its periods would be credited with what the fallback did.
            Decision::EndExperiment { why }
        } else if self.state.guard.is_some() && id == self.state.active {
            Decision::TripGuard { why }
        } else if is_repeated && self.can_be_replaced(&id) {
            let why = format!("{why} ({EJECTION_FAULTS} faults within 10 minutes)");
            Decision::Eject { policy: id.clone(), why }
        } else {
            return;
        };
        self.decide(decision, Some(id), now);
    }

    /// A fault that does not count may come every round, so only its latest time is kept.
    fn keep_fault(&mut self, record: FaultRecord) {
        let faults = &mut self.state.faults;
        let repeats = faults.extract_if(.., |earlier| record.repeats(earlier)).count() > 0;
        if !self.alarm && !repeats {
            let FaultRecord { policy, kind, message, hook, framework_id, agent_id, .. } = &record;
            let outcome = match &record.confined_to {
                Some(kind) => format!("set one {kind} aside"),
                None if kind == Fault::SLOW => "kept a slow plan".into(),
                None => "dropped a plan".into(),
            };
            tracing::warn!(%policy, kind, hook, framework_id, agent_id, "{outcome}: {message}");
            self.must_save = true;
        }
        self.totals.faults += 1;
        for (kind, count) in Fault::KINDS.iter().zip(&mut self.totals.faults_by_kind) {
            *count += u64::from(*kind == record.kind);
        }
        faults.push(record);
        if faults.len() > MAX_FAULTS_KEPT {
            // Or tenants could push out the faults that count towards an ejection.
            let confined = faults.iter().filter(|it| it.confined_to.is_some()).count();
            let spare = faults.iter().position(|it| it.confined_to.is_some());
            faults.remove(spare.filter(|_| confined > MAX_FAULTS_KEPT / 2).unwrap_or(0));
        }
    }

    /// The last resort is never ejected, as nothing could take its place.
    fn can_be_replaced(&self, id: &PolicyId) -> bool {
        let is_stock = self.stock.as_ref().is_some_and(|stock| stock.id == *id);
        !is_stock && (*id != self.state.active || self.successor().is_some())
    }

    pub(crate) fn eject(&mut self, id: PolicyId, why: String, now: Time) {
        self.totals.ejections += 1;
        match self.successor().filter(|_| id == self.state.active) {
            Some(successor) => self.step_back(Action::Eject, successor, Some(why), now),
            None => self.record(Action::Eject, id.clone(), Some(why), now),
        }
        let state = &mut self.state;
        state.earlier.retain(|earlier| *earlier != id);
        state.ejected.push(id);
        state.ejected.drain(..state.ejected.len().saturating_sub(MAX_EJECTED_KEPT));
        self.repoint_guard(now);
    }
}
