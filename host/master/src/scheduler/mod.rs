//! The scheduler API: who may make a call, and the calls that need little work.

mod accept;
mod launch;
mod reconcile;

use proffer_allocator::FrameworkKey;
use proffer_mesos::link;
use proffer_mesos::operator::inverse_offer_status::Status;
use proffer_mesos::scheduler::call::{self, Type};
use proffer_mesos::scheduler::{Call, event};
use proffer_mesos::v1;

use crate::frameworks::{Confinement, Stream, local_owner, roles_of};
use crate::refusal::{ensure, present};
use crate::{Connection, Master, RefusedCall, Time, limits, resources};

/// What a request's headers say of its sender.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller<'a> {
    /// The `Mesos-Stream-Id` header.
    pub stream_id: Option<&'a str>,
    /// Who it has proved to be, if the master asks.
    pub principal: Option<&'a str>,
    /// What that principal is confined to.
    pub confinement: Option<&'a Confinement>,
}

/// Checks that a call has the parts which its type needs. The master does so too; a server does it
/// first, because Mesos finds these faults before those of the `Accept` header.
pub fn validate_call(call: &Call) -> Result<(), RefusedCall> {
    check_parts(call).map_err(invalid)
}

fn invalid(why: String) -> RefusedCall {
    RefusedCall::bad_request(format!("Failed to validate scheduler::Call: {why}"))
}

fn check_parts(call: &Call) -> Result<(), String> {
    present(call.r#type, "type")?;
    if call.r#type() == Type::Subscribe {
        let info = &present(call.subscribe.as_ref(), "subscribe")?.framework_info;
        let text = |id: &Option<v1::FrameworkId>| id.clone().unwrap_or_default();
        ensure!(
            text(&call.framework_id) == text(&info.id),
            "'framework_id' differs from 'subscribe.framework_info.id'"
        );
        return Ok(());
    }
    present(call.framework_id.as_ref(), "framework_id")?;
    let has = |is_some: bool, name| present(is_some.then_some(()), name);
    let check_uuid = |uuid: &[u8]| {
        ensure!(uuid.len() == 16, "Not a valid UUID");
        Ok(())
    };
    match call.r#type() {
        Type::Accept => limits::launch::check_accept(present(call.accept.as_ref(), "accept")?),
        Type::Decline => has(call.decline.is_some(), "decline"),
        Type::AcceptInverseOffers => {
            has(call.accept_inverse_offers.is_some(), "accept_inverse_offers")
        }
        Type::DeclineInverseOffers => {
            has(call.decline_inverse_offers.is_some(), "decline_inverse_offers")
        }
        Type::Kill => has(call.kill.is_some(), "kill"),
        Type::Shutdown => has(call.shutdown.is_some(), "shutdown"),
        Type::Reconcile => has(call.reconcile.is_some(), "reconcile"),
        Type::Message => has(call.message.is_some(), "message"),
        Type::Request => has(call.request.is_some(), "request"),
        Type::ReconcileOperations => {
            has(call.reconcile_operations.is_some(), "reconcile_operations")
        }
        Type::Acknowledge => check_uuid(&present(call.acknowledge.as_ref(), "acknowledge")?.uuid),
        Type::AcknowledgeOperationStatus => {
            let part = call.acknowledge_operation_status.as_ref();
            check_uuid(&present(part, "acknowledge_operation_status")?.uuid)
        }
        Type::UpdateFramework => {
            let info = &present(call.update_framework.as_ref(), "update_framework")?.framework_info;
            ensure!(
                info.id == call.framework_id,
                "'framework_id' differs from 'update_framework.framework_info.id'"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

/// A framework acts as the principal that it has proved to be, and need not name it.
fn settle_principal(info: &mut v1::FrameworkInfo, caller: Caller) -> Result<(), RefusedCall> {
    if let Some(principal) = caller.principal {
        info.principal.get_or_insert_with(|| principal.to_owned());
    }
    check_principal(info, caller)?;
    caller.confinement.map_or(Ok(()), |confinement| confinement.settle(info))
}

fn check_principal(info: &v1::FrameworkInfo, caller: Caller) -> Result<(), RefusedCall> {
    match caller.principal {
        Some(principal) if info.principal.as_deref() != Some(principal) => {
            Err(RefusedCall::bad_request(format!(
                "Authenticated principal '{principal}' does not match principal '{}' set in \
                 `FrameworkInfo`",
                info.principal()
            )))
        }
        _ => Ok(()),
    }
}

impl Master {
    /// Handles SUBSCRIBE. On `Ok`, answer 200 with `stream_id` as `Mesos-Stream-Id`, and stream the
    /// outputs for `connection`. As in Mesos, a framework that is turned away learns why there.
    pub fn handle_subscribe(
        &mut self,
        connection: Connection,
        stream_id: String,
        call: Call,
        caller: Caller,
        now: Time,
    ) -> Result<(), RefusedCall> {
        validate_call(&call)?;
        let known = call.framework_id.as_ref().and_then(|id| self.frameworks.key(id));
        known.map_or(Ok(()), |key| self.check_backlog(key, &call))?;
        let mut call = present(call.subscribe, "subscribe").map_err(invalid)?;
        settle_principal(&mut call.framework_info, caller)?;
        self.settle_owner(&mut call.framework_info)?;
        if caller.stream_id.is_some() {
            let text = "Subscribe calls should not include the 'Mesos-Stream-Id' header";
            return Err(RefusedCall::bad_request(text));
        }
        self.schedule.wake(now);
        if let Err(message) = self.subscribe(Stream { connection, id: stream_id }, call, now) {
            self.outbox.tell_scheduler(Some(connection), event::Error { message });
            self.close(Some(connection));
        }
        Ok(())
    }

    /// Handles any call but SUBSCRIBE, and returns the HTTP status. What comes of the call arrives
    /// on the framework's stream, if at all.
    pub fn handle_call(
        &mut self,
        call: Call,
        caller: Caller,
        now: Time,
    ) -> Result<u16, RefusedCall> {
        validate_call(&call)?;
        let key = self.identify(&call, caller)?;
        self.check_backlog(key, &call)?;
        self.frameworks[key].confinement = caller.confinement.cloned().unwrap_or_default();
        self.schedule.wake(now);
        let kind = call.r#type();
        match kind {
            Type::Teardown => self.remove_framework(key, now),
            Type::Accept => self.accept(key, call.accept.unwrap_or_default(), now),
            Type::Decline => self.decline(key, call.decline.unwrap_or_default(), now),
            Type::Revive => self.revive(key, call.revive.unwrap_or_default().roles, now),
            Type::Suppress => self.suppress(key, call.suppress.unwrap_or_default().roles),
            Type::Kill => self.kill(key, call.kill.unwrap_or_default(), now),
            Type::Reconcile => self.reconcile(key, call.reconcile.unwrap_or_default().tasks, now),
            Type::Request => self.request(key, &call.request.unwrap_or_default())?,
            Type::Acknowledge => {
                let call::Acknowledge { agent_id, task_id, uuid } =
                    call.acknowledge.unwrap_or_default();
                self.acknowledge(key, &agent_id, task_id, uuid);
            }
            Type::Shutdown => {
                let call::Shutdown { executor_id, agent_id } = call.shutdown.unwrap_or_default();
                let framework_id = self.frameworks[key].id.clone();
                self.pass_to_agent(
                    &agent_id,
                    link::ShutdownExecutor { framework_id, executor_id, max_grace_period: None },
                );
            }
            Type::Message => {
                let call::Message { agent_id, executor_id, data } =
                    call.message.unwrap_or_default();
                let framework_id = self.frameworks[key].id.clone();
                self.pass_to_agent(
                    &agent_id,
                    link::FrameworkMessage { framework_id, executor_id, data },
                );
            }
            Type::UpdateFramework => {
                let mut update = call.update_framework.unwrap_or_default();
                settle_principal(&mut update.framework_info, caller)?;
                local_owner::carry_over(&self.frameworks[key].info, &mut update.framework_info);
                self.update_framework(key, update, now)?;
                return Ok(200);
            }
            Type::ReconcileOperations => {
                self.reconcile_operations(key, call.reconcile_operations.unwrap_or_default());
            }
            Type::AcknowledgeOperationStatus => {
                self.acknowledge_operation(
                    key,
                    call.acknowledge_operation_status.unwrap_or_default(),
                );
            }
            Type::AcceptInverseOffers => {
                self.answer_inverse_offers(
                    key,
                    call.accept_inverse_offers.unwrap_or_default(),
                    Status::Accept,
                    now,
                );
            }
            Type::DeclineInverseOffers => {
                self.answer_inverse_offers(
                    key,
                    call.decline_inverse_offers.unwrap_or_default(),
                    Status::Decline,
                    now,
                );
            }
            Type::Unknown | Type::Subscribe => {
                return Err(RefusedCall::unsupported(format!("the call {}", kind.as_str_name())));
            }
        }
        metric_name(kind).into_iter().for_each(|name| self.counters.count_message(name));
        Ok(202)
    }

    fn identify(&self, call: &Call, caller: Caller) -> Result<FrameworkKey, RefusedCall> {
        let key = call.framework_id.as_ref().and_then(|id| self.frameworks.key(id));
        let key = key.ok_or_else(|| RefusedCall::bad_request("Framework cannot be found"))?;
        let framework = &self.frameworks[key];
        check_principal(&framework.info, caller)?;
        let Some(stream) = &framework.stream else {
            return Err(RefusedCall::new(403, "Framework is not subscribed"));
        };
        match caller.stream_id {
            Some(id) if id == stream.id => Ok(key),
            Some(id) => Err(RefusedCall::bad_request(format!(
                "The stream ID '{id}' included in this request didn't match the stream ID \
                 currently associated with framework ID {}",
                framework.id
            ))),
            None => Err(RefusedCall::bad_request(
                "All non-subscribe calls should include the 'Mesos-Stream-Id' header",
            )),
        }
    }

    fn revive(&mut self, key: FrameworkKey, roles: Vec<String>, now: Time) {
        if self.has_roles(key, &roles) {
            self.allocator.revive(key, &roles, now);
            self.schedule.all_agents();
        }
    }

    fn suppress(&mut self, key: FrameworkKey, roles: Vec<String>) {
        if self.has_roles(key, &roles) {
            self.allocator.suppress(key, &roles);
        }
    }

    fn has_roles(&self, key: FrameworkKey, roles: &[String]) -> bool {
        let own: rustc_hash::FxHashSet<_> = roles_of(&self.frameworks[key].info).collect();
        roles.iter().all(|role| own.contains(role.as_str()))
    }

    /// Replaces the framework's demand, which only a policy reads.
    fn request(&mut self, key: FrameworkKey, call: &call::Request) -> Result<(), RefusedCall> {
        let mut demand = proffer_allocator::Quantities::default();
        for request in &call.requests {
            let wanted = resources::from_messages(&request.resources).map_err(invalid)?;
            demand += &wanted.quantities();
            limits::framework::check_names("A REQUEST", demand.uncommon_names())
                .map_err(invalid)?;
        }
        self.allocator.request(key, &demand);
        Ok(())
    }

    pub(crate) fn kill(&mut self, key: FrameworkKey, call: call::Kill, now: Time) {
        let call::Kill { task_id, agent_id, kill_policy } = call;
        let framework = &mut self.frameworks[key];
        let Some(task) = framework.tasks.get_mut(&task_id) else {
            return self.reconcile(key, vec![call::reconcile::Task { task_id, agent_id }], now);
        };
        if agent_id.is_none_or(|named| named == task.agent_id) {
            std::sync::Arc::make_mut(task).killing = true;
            let (agent_id, framework_id) = (task.agent_id.clone(), framework.id.clone());
            self.pass_to_agent(
                &agent_id,
                link::Kill { framework_id, task_id, kill_policy, eviction: None },
            );
        }
    }

    fn pass_to_agent(&mut self, id: &v1::AgentId, message: impl Into<link::ToAgent>) {
        let link = self.agents.key(id).and_then(|agent| self.agents[agent].link);
        self.outbox.tell_agent(link, message);
    }
}

/// Under which name Mesos counts a call.
fn metric_name(kind: Type) -> Option<&'static str> {
    Some(match kind {
        Type::Teardown => "unregister_framework",
        Type::Accept => "launch_tasks",
        Type::Decline => "decline_offers",
        Type::Revive => "revive_offers",
        Type::Suppress => "suppress_offers",
        Type::Kill => "kill_task",
        Type::Acknowledge => "status_update_acknowledgement",
        Type::AcknowledgeOperationStatus => "operation_status_update_acknowledgement",
        Type::Reconcile => "reconcile_tasks",
        Type::ReconcileOperations => "reconcile_operations",
        Type::Message => "framework_to_executor",
        Type::Request => "resource_request",
        _ => return None,
    })
}
