//! ACCEPT and DECLINE.

use proffer_allocator::{Ending, FrameworkKey, Offer, Resources};
use proffer_mesos::scheduler::call;
use proffer_mesos::v1::framework_info::capability::Type as Capability;
use proffer_mesos::v1::offer::{Operation, operation::Type};
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, OperationState, TaskState};
use rustc_hash::FxHashSet;

use crate::conversion::{Asker, Conversion};
use crate::frameworks::local_owner;
use crate::refusal::{ensure, present};
use crate::tasks::MasterStatus;
use crate::{Master, Time, Total, resources};

/// An ACCEPT while its operations are applied.
pub(super) struct Acceptance {
    /// Its offers as one.
    pub offer: Offer,
    pub remainder: Resources,
    /// The shared volumes, which any number of tasks may use.
    pub shared: Resources,
    pub launched: bool,
}

impl Master {
    pub(super) fn decline(&mut self, framework: FrameworkKey, call: call::Decline, now: Time) {
        for id in &call.offer_ids {
            if let Some(offer) = self.end_own_offer(framework, id, Ending::Declined, now) {
                let resources = offer.resources.clone();
                self.hand_back(offer, resources, call.filters, false, now);
            }
        }
    }

    pub(super) fn accept(&mut self, framework: FrameworkKey, call: call::Accept, now: Time) {
        let call::Accept { offer_ids, operations, filters } = call;
        let checked = self.check_offers(framework, &offer_ids);
        let is_idle = |it: &Operation| it.r#type() == Type::Launch && it.tasks().next().is_none();
        let declines = checked.is_err() || operations.iter().all(is_idle);
        let ending = if declines { Ending::Declined } else { Ending::Accepted };
        let offers =
            offer_ids.iter().filter_map(|id| self.end_own_offer(framework, id, ending, now));
        let merged = offers.reduce(merge);
        let offer = match checked.and_then(|()| Ok(merged.ok_or("No offers specified")?)) {
            Ok(offer) => offer,
            Err(why) => return self.drop_operations(framework, &operations, &why, now),
        };
        let (remainder, shared) = (offer.resources.clone(), offer.resources.shared());
        let mut acceptance = Acceptance { offer, remainder, shared, launched: false };
        for operation in operations {
            self.apply_operation(&mut acceptance, operation, now);
        }
        // What has just been reserved or made a volume was not refused.
        let Acceptance { offer, remainder, launched, .. } = acceptance;
        let converted = remainder.clone() - &offer.resources;
        self.hand_back(offer, remainder - &converted, filters, launched, now);
    }

    fn check_offers(&self, framework: FrameworkKey, ids: &[v1::OfferId]) -> Result<(), String> {
        let (mut seen, mut first) = (FxHashSet::default(), None);
        for id in ids {
            let found = self.find_offer(id);
            let (key, offer) = found.ok_or_else(|| format!("Offer {id} is no longer valid"))?;
            ensure!(seen.insert(key), "Duplicate offer {id} in offer list");
            ensure!(offer.framework == framework, "Offer {id} was made to another framework");
            let first = first.get_or_insert_with(|| offer.clone());
            ensure!(
                offer.agent == first.agent,
                "Aggregated offers must belong to one single agent"
            );
            ensure!(
                offer.role == first.role,
                "Aggregated offers must be allocated to the same role"
            );
        }
        Ok(())
    }

    fn end_own_offer(
        &mut self,
        framework: FrameworkKey,
        id: &v1::OfferId,
        ending: Ending,
        now: Time,
    ) -> Option<Offer> {
        let (key, _) = self.find_offer(id).filter(|(_, offer)| offer.framework == framework)?;
        self.end_offer(key, ending, now)
    }

    fn hand_back(
        &mut self,
        mut offer: Offer,
        refused: Resources,
        filters: Option<v1::Filters>,
        launched: bool,
        now: Time,
    ) {
        let mut seconds = filters.unwrap_or_default().refuse_seconds();
        if self.schedule.is_instant() && !launched {
            let least = self.schedule.interval();
            offer.refusal_at_most = offer.refusal_at_most.map(|most| most.max(least));
            if (0.0..least.as_secs_f64()).contains(&seconds) {
                seconds = least.as_secs_f64();
            }
        }
        // Without room for the filter, the resources may be offered to it again sooner than it asked.
        let principal = self.totals_in_use.principal_of(offer.framework);
        if !refused.is_empty() && self.check_room(principal, Total::FilterBytes, 1).is_ok() {
            self.allocator.refuse(&offer, refused, seconds, now);
        }
        self.schedule.handed_back(offer.agent);
    }

    fn drop_operations(
        &mut self,
        framework: FrameworkKey,
        operations: &[Operation],
        why: &str,
        now: Time,
    ) {
        let message = format!("Task launched with invalid offers: {why}");
        let verdict = MasterStatus::new(TaskState::TaskDropped, Reason::InvalidOffers, &message);
        for operation in operations {
            self.turn_down(framework, operation.tasks(), verdict, now);
            if !matches!(operation.r#type(), Type::Launch | Type::LaunchGroup) {
                let why = format!("Operation attempted with invalid offers: {why}");
                self.report_operation(framework, operation, None, Err(why), now);
            }
        }
    }

    pub(super) fn turn_down<'a>(
        &mut self,
        framework: FrameworkKey,
        tasks: impl IntoIterator<Item = &'a v1::TaskInfo>,
        verdict: MasterStatus,
        now: Time,
    ) {
        for task in tasks {
            self.send_verdict(framework, &task.task_id, Some(&task.agent_id), verdict, now);
        }
    }

    fn apply_operation(&mut self, acceptance: &mut Acceptance, operation: Operation, now: Time) {
        let Offer { framework, agent, .. } = acceptance.offer;
        match operation.r#type() {
            kind @ (Type::Launch | Type::LaunchGroup) if operation.id.is_some() => {
                let reason = if kind == Type::Launch {
                    Reason::TaskInvalid
                } else {
                    Reason::TaskGroupInvalid
                };
                let message = "The `id` field cannot be set on LAUNCH or LAUNCH_GROUP operations";
                let verdict = MasterStatus::new(TaskState::TaskError, reason, message);
                self.turn_down(framework, operation.tasks(), verdict, now);
            }
            Type::Launch => {
                for task in operation.launch.unwrap_or_default().task_infos {
                    self.launch(acceptance, task, now);
                }
            }
            Type::LaunchGroup => {
                if let Some(group) = operation.launch_group {
                    self.launch_group(acceptance, group, now);
                }
            }
            _ => {
                let outcome = self.convert_offered(acceptance, &operation, now);
                let agent = self.agents[agent].address.id.clone();
                self.report_operation(framework, &operation, Some(agent), outcome, now);
            }
        }
    }

    /// Returns what the resources have become.
    fn convert_offered(
        &mut self,
        acceptance: &mut Acceptance,
        operation: &Operation,
        now: Time,
    ) -> Result<Vec<v1::Resource>, String> {
        let Offer { framework, agent, ref role, .. } = acceptance.offer;
        let info = self.frameworks[framework].info.clone();
        local_owner::check_may_convert(&info)?;
        self.frameworks[framework].confinement.check_role(role)?;
        let asker = Asker {
            principal: info.principal.as_deref(),
            role: Some(role),
            may_share: info.has_capability(Capability::SharedResources),
        };
        let conversion = read_conversion(operation, asker)?;
        let Conversion { consumed, converted, .. } = &conversion;
        let refines = converted.iter().any(|resource| resource.reservations.len() > 1);
        ensure!(
            !refines || info.has_capability(Capability::ReservationRefinement),
            "Refined reservations need the RESERVATION_REFINEMENT capability"
        );
        self.check_conversion(agent, &conversion)?;
        ensure!(
            acceptance.remainder.contains(consumed),
            "{} does not contain {consumed}",
            acceptance.remainder
        );
        self.rescind_volumes(agent, &conversion, now);
        let remainder = conversion.applied_to(&acceptance.remainder);
        ensure!(
            !crate::conversion::overlap(&remainder, &consumed.shared()),
            "Persistent volume cannot be removed due to additional shared copies"
        );
        self.convert(agent, &conversion);
        (acceptance.shared, acceptance.remainder) = (remainder.shared(), remainder);
        Ok(resources::write(converted, Some(role), resources::Format::Refined))
    }

    /// Only an operation with an id is reported on. As in Mesos, an error is sent only once.
    fn report_operation(
        &mut self,
        key: FrameworkKey,
        operation: &Operation,
        agent_id: Option<v1::AgentId>,
        outcome: Result<Vec<v1::Resource>, String>,
        now: Time,
    ) {
        let framework = &self.frameworks[key];
        let mut status = v1::OperationStatus {
            operation_id: operation.id.clone(),
            agent_id,
            ..Default::default()
        };
        match outcome {
            Ok(converted) => {
                status.set_state(OperationState::OperationFinished);
                status.converted_resources = converted;
            }
            Err(why) => {
                let kind = operation.r#type().as_str_name();
                tracing::warn!(framework = ?framework.id.value, ?why, "dropped a {kind} operation");
                status.set_state(OperationState::OperationError);
                status.message = Some(why);
            }
        }
        match status.state() {
            _ if operation.id.is_none() => {}
            OperationState::OperationFinished => self.finish_operation(key, status, now),
            _ => self.send_operation_status(key, status),
        }
    }
}

fn merge(mut sum: Offer, next: Offer) -> Offer {
    sum.resources += &next.resources;
    sum.refusal_at_most = sum.refusal_at_most.into_iter().chain(next.refusal_at_most).min();
    sum
}

fn read_conversion(operation: &Operation, asker: Asker) -> Result<Conversion, String> {
    match operation.r#type() {
        Type::Reserve => {
            let reserve = present(operation.reserve.as_ref(), "reserve")?;
            Conversion::reserve(&reserve.resources, &reserve.source, asker)
        }
        Type::Unreserve => Conversion::unreserve(
            &present(operation.unreserve.as_ref(), "unreserve")?.resources,
            asker,
        ),
        Type::Create => {
            Conversion::create(&present(operation.create.as_ref(), "create")?.volumes, asker)
        }
        Type::Destroy => {
            Conversion::destroy(&present(operation.destroy.as_ref(), "destroy")?.volumes, asker)
        }
        other => Err(format!("Proffer does not support the operation {}", other.as_str_name())),
    }
}
