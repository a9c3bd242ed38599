//! What happens when a policy fails a round.

use std::time::Duration;

use proffer_allocator::guest::Fault;
use proffer_allocator::{Cluster, Plan, Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::storing::Decision;
use super::{Action, Experiment, PolicyId, Rollout};
use crate::Time;

/// This many faults within [`EJECTION_WINDOW`] eject a policy.
pub const EJECTION_FAULTS: usize = 3;
/// See [`EJECTION_FAULTS`].
pub const EJECTION_WINDOW: Duration = Duration::from_secs(600);

const MAX_FAULTS_KEPT: usize = 20;
const MAX_EJECTED_KEPT: usize = 20;

/// One plan that was dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultRecord {
    /// Seconds since the epoch.
    pub at: f64,
    /// Whose plan.
    pub policy: PolicyId,
    /// `fuel`, `deadline`, `memory`, `panic`, `trap`, `answer` or `host`.
    pub kind: String,
    /// What went wrong.
    pub message: String,
    /// Whether it counts towards ejection: not if it was the host's fault, or if an operator has
    /// activated the policy since.
    pub counts: bool,
}

impl FaultRecord {
    pub(super) fn new(policy: PolicyId, fault: &Fault, now: Time) -> Self {
        Self {
            at: now.as_secs_f64(),
            policy,
            kind: fault.kind().into(),
            message: fault.to_string(),
            counts: !matches!(fault, Fault::Host(_)),
        }
    }
}

impl Rollout {
    /// Plans the round that the deciding policy failed, or was not asked to plan.
    pub(super) fn fall_back(
        &mut self,
        fault: Option<Fault>,
        cluster: &Cluster,
        request: &Request,
    ) -> Option<Plan> {
        let failed = self.state.deciding().clone();
        let mut fallbacks = self.fallbacks(&failed);
        fallbacks.retain(|id| !self.is_on_its_way_out(id));
        if let Some(fault) = fault {
            self.charge(failed, &fault, request.now);
        }
        for id in fallbacks {
            match self.try_policy(&id, cluster, request) {
                Ok(plan) => return Some(plan),
                Err(fault) => self.charge(id, &fault, request.now),
            }
        }
        if !std::mem::replace(&mut self.alarm, true) {
            tracing::error!("no policy could plan the round, so nothing is being offered");
        }
        self.totals.failed_rounds += 1;
        None
    }

    pub(super) fn charge(&mut self, id: PolicyId, fault: &Fault, now: Time) {
        let record = FaultRecord::new(id.clone(), fault, now);
        // The host's fault may come every round, as may any fault once the alarm is raised.
        let is_same = |it: &mut FaultRecord| it.policy == id && it.message == record.message;
        let repeats = !record.counts && self.state.faults.extract_if(.., is_same).count() > 0;
        if !self.alarm && !repeats {
            tracing::warn!(policy = %id, kind = fault.kind(), "dropped a plan: {fault}");
            self.must_save = true;
        }
        self.totals.faults += 1;
        for (kind, count) in Fault::KINDS.iter().zip(&mut self.totals.faults_by_kind) {
            *count += u64::from(*kind == fault.kind());
        }
        let (counts, faults) = (record.counts, &mut self.state.faults);
        faults.push(record);
        faults.drain(..faults.len().saturating_sub(MAX_FAULTS_KEPT));
        if !counts {
            // A fallback decides meanwhile, which says nothing of the policy on trial.
            self.guard_cannot_compare(format!("{id} faulted: {fault}"), now);
            self.state.experiment.iter_mut().for_each(Experiment::restart_period);
            return;
        }
        let window_start = now.as_secs_f64() - EJECTION_WINDOW.as_secs_f64();
        let recent =
            faults.iter().filter(|it| it.counts && it.policy == id && it.at > window_start);
        let is_repeated = recent.count() >= EJECTION_FAULTS;

        let why = format!("{id} faulted: {fault}");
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

    /// The last resort is never ejected, as nothing could take its place.
    fn can_be_replaced(&self, id: &PolicyId) -> bool {
        let is_stock = self.stock.as_ref().is_some_and(|stock| stock.id == *id);
        !is_stock && (*id != self.state.active || self.successor().is_some())
    }

    pub(super) fn eject(&mut self, id: PolicyId, why: String, now: Time) {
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
