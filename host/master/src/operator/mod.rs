//! The operator API. A change is checked, then stored by the driver, and only then applied.

mod describe;
pub(crate) mod events;
mod reservations;
mod shares;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use describe::ChangeKind;
use proffer_allocator::{AgentKey, OfferKey};
use proffer_mesos::operator::call::Type;
use proffer_mesos::operator::{Call, Event, response};
use proffer_mesos::{scheduler, v1};
pub use reservations::NewVolume;

use crate::agents::Labels;
use crate::conversion::{Asker, Conversion, overlap};
use crate::durable::{Fact, Json, KnownAgent, Quota, Standing};
use crate::master::Peer;
use crate::refusal::present;
use crate::{
    Change, Connection, Drain, Master, Output, RefusedCall, Snapshot, Time, maintenance, resources,
};

/// What to do about an operator's call.
#[derive(Debug)]
pub enum Reply {
    /// Answer with [`Snapshot::answer`].
    Read(Query),
    /// Call [`Master::handle_operator_subscribe`].
    Subscribe,
    /// Store [`Prepared::changes`], and then call [`Master::apply`].
    Change(Prepared),
}

/// One of the calls that only read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query(pub(crate) response::Type);

/// A change that has been checked. Dropping it leaves the master as it was.
#[derive(Debug)]
pub struct Prepared {
    changes: Vec<Change>,
    action: Action,
}

impl Prepared {
    /// What must be in the store before the operator is told of success.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    fn new(facts: impl IntoIterator<Item = Fact>, action: Action) -> Self {
        Self { changes: facts.into_iter().map(Change::from).collect(), action }
    }
}

#[derive(Debug)]
enum Action {
    Weights(Vec<(String, f64)>),
    Quotas(Vec<(String, Quota)>),
    Convert(v1::AgentId, Conversion),
    Teardown(v1::FrameworkId),
    MarkGone(v1::AgentId),
    Deactivate(v1::AgentId, bool, Option<Drain>),
    /// With what it changes, in words.
    Maintenance(Arc<maintenance::Plan>, String),
    Label(v1::AgentId, Labels),
    Kill(v1::FrameworkId, scheduler::call::Kill),
    ClearFilters(v1::FrameworkId),
}

fn part<T>(part: Option<T>, name: &str) -> Result<T, RefusedCall> {
    present(part, name)
        .map_err(|why| RefusedCall::bad_request(format!("Failed to validate master::Call: {why}")))
}

impl Master {
    /// Checks an operator's call, and changes nothing.
    ///
    /// Other inputs may come between this and [`Self::apply`], but no other operator's change.
    pub fn prepare(
        &self,
        call: Call,
        principal: Option<&str>,
        now: Time,
    ) -> Result<Reply, RefusedCall> {
        part(call.r#type, "type")?;
        let kind = call.r#type();
        if let Some(read) = response::Type::from_str_name(kind.as_str_name())
            && kind != Type::Unknown
        {
            return Ok(Reply::Read(Query(read)));
        }
        let asker = Asker { principal, role: None, may_share: true };
        let prepared = match kind {
            Type::Subscribe => return Ok(Reply::Subscribe),
            Type::UpdateWeights => {
                self.prepare_weights(part(call.update_weights, "update_weights")?)
            }
            Type::UpdateQuota => self.prepare_quotas(part(call.update_quota, "update_quota")?),
            Type::SetQuota => {
                self.prepare_set_quota(part(call.set_quota, "set_quota")?.quota_request)
            }
            Type::RemoveQuota => {
                self.prepare_remove_quota(part(call.remove_quota, "remove_quota")?.role)
            }
            Type::ReserveResources => {
                let it = part(call.reserve_resources, "reserve_resources")?;
                self.prepare_conversion(
                    it.agent_id,
                    Conversion::reserve(&it.resources, &it.source, asker),
                )
            }
            Type::UnreserveResources => {
                let it = part(call.unreserve_resources, "unreserve_resources")?;
                self.prepare_conversion(it.agent_id, Conversion::unreserve(&it.resources, asker))
            }
            Type::CreateVolumes => {
                let it = part(call.create_volumes, "create_volumes")?;
                self.prepare_conversion(it.agent_id, Conversion::create(&it.volumes, asker))
            }
            Type::DestroyVolumes => {
                let it = part(call.destroy_volumes, "destroy_volumes")?;
                self.prepare_conversion(it.agent_id, Conversion::destroy(&it.volumes, asker))
            }
            Type::Teardown => {
                self.prepare_teardown(part(call.teardown, "teardown")?.framework_id, now)
            }
            Type::MarkAgentGone => {
                self.prepare_gone(part(call.mark_agent_gone, "mark_agent_gone")?.agent_id, now)
            }
            Type::DeactivateAgent => self.prepare_deactivation(
                part(call.deactivate_agent, "deactivate_agent")?.agent_id,
                true,
            ),
            Type::ReactivateAgent => self.prepare_deactivation(
                part(call.reactivate_agent, "reactivate_agent")?.agent_id,
                false,
            ),
            Type::DrainAgent => {
                let it = part(call.drain_agent, "drain_agent")?;
                let max_grace = it.max_grace_period.map(|it| {
                    let parts =
                        u64::try_from(it.seconds()).ok().zip(u32::try_from(it.nanos()).ok());
                    let grace = parts.map(|(seconds, nanos)| Duration::new(seconds, nanos));
                    grace.ok_or_else(|| RefusedCall::bad_request("'max_grace_period' is negative"))
                });
                let (max_grace, mark_gone) = (max_grace.transpose()?, it.mark_gone());
                self.prepare_drain(
                    it.agent_id,
                    Drain { since: now, deadline: None, max_grace, mark_gone },
                )
            }
            Type::UpdateMaintenanceSchedule => {
                let schedule =
                    part(call.update_maintenance_schedule, "update_maintenance_schedule")?.schedule;
                let machines =
                    Vec::from_iter(schedule.windows.iter().flat_map(|it| it.machine_ids.clone()));
                prepare_maintenance(
                    self.maintenance.machines.rescheduled(schedule),
                    "scheduled",
                    &machines,
                )
            }
            Type::StartMaintenance => {
                let machines = part(call.start_maintenance, "start_maintenance")?.machines;
                prepare_maintenance(
                    self.maintenance.machines.switched(&machines, true),
                    "down",
                    &machines,
                )
            }
            Type::StopMaintenance => {
                let machines = part(call.stop_maintenance, "stop_maintenance")?.machines;
                prepare_maintenance(
                    self.maintenance.machines.switched(&machines, false),
                    "up",
                    &machines,
                )
            }
            other => Err(RefusedCall::unsupported(format!("the call {}", other.as_str_name()))),
        };
        prepared.map(Reply::Change)
    }

    /// Like [`Self::prepare`], for setting attributes of an agent or, with `None`, removing them.
    pub fn prepare_labels(
        &self,
        id: &v1::AgentId,
        changes: BTreeMap<String, Option<String>>,
    ) -> Result<Prepared, RefusedCall> {
        let known = self.agent_record(id).ok_or_else(|| RefusedCall::new(404, "Unknown agent"))?;
        let known = known.labelled(changes)?;
        let action = Action::Label(id.clone(), known.labels.clone());
        Ok(Prepared::new([Fact::Agent(known.into())], action))
    }

    /// The same, where `labels` are all that operators are to have set. `None` if they are already.
    pub fn prepare_all_labels(
        &self,
        id: &v1::AgentId,
        labels: BTreeMap<String, Option<String>>,
    ) -> Result<Option<Prepared>, RefusedCall> {
        let old = self.agent_record(id).ok_or_else(|| RefusedCall::new(404, "Unknown agent"))?;
        let known = KnownAgent { labels: Labels::default(), ..old.clone() }.labelled(labels)?;
        let action = Action::Label(id.clone(), known.labels.clone());
        Ok((known != old).then(|| Prepared::new([Fact::Agent(known.into())], action)))
    }

    /// Like [`Self::prepare`], for killing a task as its framework could.
    pub fn prepare_kill(
        &self,
        framework: v1::FrameworkId,
        task_id: v1::TaskId,
        grace: Option<Duration>,
    ) -> Result<Prepared, RefusedCall> {
        let state = self.task(&framework.value, &task_id.value).map(|(task, _)| task.state);
        let problem = match state {
            Some(v1::TaskState::TaskUnreachable) => {
                "is on an unreachable agent: wait for its return, or remove it with `proffer agents remove`".into()
            }
            Some(ended) if ended.is_terminal() => format!("has already ended, as {}", ended.as_str_name()),
            None => "has already ended".into(),
            Some(_) => {
                let kill_policy = grace.map(|it| v1::KillPolicy { grace_period: Some(it.into()) });
                let kill = scheduler::call::Kill { task_id, agent_id: None, kill_policy };
                return Ok(Prepared::new([], Action::Kill(framework, kill)));
            }
        };
        Err(RefusedCall::new(409, format!("the task {task_id} {problem}")))
    }

    /// Like [`Self::prepare`], for dropping a framework's decline filters.
    pub fn prepare_clearing_filters(&self, framework: v1::FrameworkId) -> Prepared {
        Prepared::new([], Action::ClearFilters(framework))
    }

    /// What MARK_AGENT_GONE prepares.
    pub fn prepare_gone(&self, id: v1::AgentId, now: Time) -> Result<Prepared, RefusedCall> {
        let gone = Fact::Agent(self.as_gone(&id, now)?.into());
        Ok(Prepared::new([gone], Action::MarkGone(id)))
    }

    /// Makes a change that has been stored, and returns the HTTP status.
    ///
    /// Agents may have changed since it was checked, so their records are stored once more.
    pub fn apply(&mut self, prepared: Prepared, now: Time) -> Result<u16, RefusedCall> {
        self.schedule.wake(now);
        match prepared.action {
            Action::Weights(weights) => self.apply_weights(weights, now),
            Action::Quotas(quotas) => self.apply_quotas(quotas, now),
            Action::Convert(agent, conversion) => {
                let applied = self.apply_conversion(&agent, &conversion, now);
                if applied.is_err() {
                    self.restore_agent_record(&agent);
                }
                return applied.map(|()| 202);
            }
            Action::Teardown(id) => {
                if let Some(framework) = self.frameworks.key(&id) {
                    self.remove_framework(framework, now);
                }
            }
            Action::Kill(framework, kill) => {
                let key = self.frameworks.key(&framework);
                if let Some(key) =
                    key.filter(|it| self.frameworks[*it].tasks.contains_key(&kill.task_id))
                {
                    self.kill(key, kill, now);
                }
            }
            Action::ClearFilters(id) => {
                _ = self.frameworks.key(&id).map(|key| self.clear_filters(key))
            }
            Action::MarkGone(id) => {
                let gone = self.as_gone(&id, now)?;
                self.mark_gone(gone, now);
            }
            Action::Deactivate(id, deactivated, drain) => {
                self.apply_deactivation(&id, deactivated, drain, now)?
            }
            Action::Maintenance(plan, _) => self.set_maintenance(plan, now),
            Action::Label(id, labels) => match (self.agents.key(&id), self.agent_record(&id)) {
                (Some(key), _) => self.relabel(key, labels, now),
                (None, Some(known)) => self.record_absent(KnownAgent { labels, ..known }),
                (None, None) => {
                    self.restore_agent_record(&id);
                    return Err(RefusedCall::new(404, "The agent has left meanwhile"));
                }
            },
        }
        Ok(200)
    }

    /// Opens an operator's stream. Send [`Snapshot::subscribed`] first, and then its outputs.
    pub fn handle_operator_subscribe(
        &mut self,
        connection: Connection,
        now: Time,
    ) -> Result<Snapshot, RefusedCall> {
        let most = self.config.limits.operator_subscribers;
        if self.operators.len() >= most {
            return Err(RefusedCall::new(
                503,
                format!("The master has its limit of {most} subscribers"),
            ));
        }
        self.operators.insert(connection);
        self.peers.insert(connection, Peer::Operator);
        self.beat(connection, now);
        Ok(self.snapshot(now))
    }

    /// Sends an event to every operator's stream. With none open, it is not even made.
    pub(crate) fn announce(&mut self, event: impl FnOnce(&Self) -> Event) {
        if !self.operators.is_empty() {
            let event = Arc::new(event(self));
            for &to in &self.operators {
                self.outbox.push(Output::Operator { to, event: event.clone() });
            }
        }
    }

    /// What TEARDOWN prepares.
    pub fn prepare_teardown(
        &self,
        id: v1::FrameworkId,
        now: Time,
    ) -> Result<Prepared, RefusedCall> {
        if self.frameworks.key(&id).is_none() {
            return Err(RefusedCall::bad_request("No framework found with specified ID"));
        }
        let removed = Fact::RemovedFramework { id: id.value.clone(), at: now };
        Ok(Prepared::new([removed], Action::Teardown(id)))
    }

    pub(crate) fn agent_record(&self, id: &v1::AgentId) -> Option<KnownAgent> {
        let registered = self.agents.key(id).map(|key| self.known_agent(key));
        registered.or_else(|| self.recall(id).map(|known| (**known).clone()))
    }

    fn restore_agent_record(&mut self, id: &v1::AgentId) {
        match self.agent_record(id) {
            Some(known) => self.persist(Fact::Agent(known.into())),
            None => self.forget(crate::durable::agent_key(id)),
        }
    }

    fn as_gone(&self, id: &v1::AgentId, now: Time) -> Result<KnownAgent, RefusedCall> {
        let known = self.agent_record(id);
        let known =
            known.ok_or_else(|| RefusedCall::new(404, format!("Agent '{id}' not found")))?;
        Ok(KnownAgent { standing: Standing::Gone { since: now }, total: Vec::new(), ..known })
    }

    fn as_deactivated(
        &self,
        id: &v1::AgentId,
        deactivated: bool,
        drain: Option<Drain>,
    ) -> Result<KnownAgent, RefusedCall> {
        let known =
            self.agent_record(id).filter(|it| !matches!(it.standing, Standing::Gone { .. }));
        Ok(KnownAgent {
            deactivated,
            drain,
            ..known.ok_or_else(|| RefusedCall::bad_request("Unknown agent"))?
        })
    }

    /// What DEACTIVATE_AGENT and REACTIVATE_AGENT prepare. The latter ends a drain.
    pub fn prepare_deactivation(
        &self,
        id: v1::AgentId,
        deactivated: bool,
    ) -> Result<Prepared, RefusedCall> {
        let drain = self.agent_record(&id).and_then(|known| known.drain).filter(|_| deactivated);
        let known = Fact::Agent(self.as_deactivated(&id, deactivated, drain)?.into());
        Ok(Prepared::new([known], Action::Deactivate(id, deactivated, drain)))
    }

    /// What DRAIN_AGENT prepares.
    pub fn prepare_drain(&self, id: v1::AgentId, drain: Drain) -> Result<Prepared, RefusedCall> {
        let known = Fact::Agent(self.as_deactivated(&id, true, Some(drain))?.into());
        Ok(Prepared::new([known], Action::Deactivate(id, true, Some(drain))))
    }

    fn apply_deactivation(
        &mut self,
        id: &v1::AgentId,
        deactivated: bool,
        drain: Option<Drain>,
        now: Time,
    ) -> Result<(), RefusedCall> {
        if let Some(key) = self.agents.key(id) {
            self.agents[key].deactivated = deactivated;
            self.set_drain(key, drain, now);
            self.refresh_activity(key, now);
            self.persist_agent(key);
        } else {
            let known = self.as_deactivated(id, deactivated, drain)?;
            self.record_absent(known);
        }
        Ok(())
    }

    fn prepare_conversion(
        &self,
        id: v1::AgentId,
        conversion: Result<Conversion, String>,
    ) -> Result<Prepared, RefusedCall> {
        let conversion = conversion.map_err(invalid_operation)?;
        let key = self.check_operator_conversion(&id, &conversion)?;
        let total = conversion.applied_to(self.allocator.agent(key).total());
        let mut known = KnownAgent {
            generation: self.agents[key].generation.saturating_add(1),
            total: resources::to_messages(&total).into_iter().map(Json).collect(),
            ..self.known_agent(key)
        };
        known.volumes.note(&conversion, known.generation);
        Ok(Prepared::new([Fact::Agent(known.into())], Action::Convert(id, conversion)))
    }

    /// What is on offer may be converted, since offers can be rescinded.
    fn check_operator_conversion(
        &self,
        id: &v1::AgentId,
        conversion: &Conversion,
    ) -> Result<AgentKey, RefusedCall> {
        let key = self.agents.key(id);
        let key =
            key.ok_or_else(|| RefusedCall::bad_request("No agent found with specified ID"))?;
        self.check_conversion(key, conversion).map_err(invalid_operation)?;
        let books = self.allocator.agent(key);
        let (unused, wanted) = (books.total().clone() - books.used(), &conversion.consumed);
        if !unused.contains(wanted) {
            return Err(RefusedCall::new(
                409,
                format!("The agent's unused resources {unused} do not contain {wanted}"),
            ));
        }
        Ok(key)
    }

    fn apply_conversion(
        &mut self,
        id: &v1::AgentId,
        conversion: &Conversion,
        now: Time,
    ) -> Result<(), RefusedCall> {
        let agent = self.check_operator_conversion(id, conversion)?;
        self.rescind_volumes(agent, conversion, now);
        for key in Vec::<OfferKey>::from_iter(self.allocator.offers_on(agent)) {
            let missing = conversion.consumed.non_shared() - self.allocator.agent(agent).free();
            if self.allocator.offer(key).is_some_and(|offer| overlap(&offer.resources, &missing)) {
                self.rescind(vec![key], now);
            }
        }
        self.convert(agent, conversion);
        self.schedule.agent(agent);
        Ok(())
    }
}

fn prepare_maintenance(
    plan: Result<maintenance::Plan, String>,
    state: &str,
    machines: &[v1::MachineId],
) -> Result<Prepared, RefusedCall> {
    let plan = Arc::new(plan.map_err(RefusedCall::bad_request)?);
    let names = Vec::from_iter(machines.iter().map(maintenance::name)).join(", ");
    let words = format!("{state}: {}", if names.is_empty() { "no machine" } else { &names });
    Ok(Prepared::new([Fact::Maintenance(plan.clone())], Action::Maintenance(plan, words)))
}

fn invalid_operation(why: String) -> RefusedCall {
    RefusedCall::bad_request(format!("Invalid operation: {why}"))
}
