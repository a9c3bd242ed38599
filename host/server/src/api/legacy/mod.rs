//! The JSON of the endpoints that came before the v1 APIs. They call an agent a slave.

mod document;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proffer_allocator::{Quantities, Resources};
use proffer_mesos::v1::TaskState::{self, *};
use proffer_mesos::v1::framework_info::capability::Type as Capability;
use proffer_mesos::{MESOS_VERSION, Message, legacy, to_json_value, v1};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::document::Document;
use self::task::task_list;
use proffer_master::resources::{self, Format, amount};
use proffer_master::snapshot::{
    AGENT_CAPABILITIES, AgentView, FrameworkView, OfferView, Share, Snapshot, Usage, allocated,
    sum_by, version_info,
};
use proffer_master::{Executor, Task, Time};

const SUMMARY_STATES: [TaskState; 10] = [
    TaskStaging,
    TaskStarting,
    TaskRunning,
    TaskKilling,
    TaskFinished,
    TaskKilled,
    TaskFailed,
    TaskLost,
    TaskError,
    TaskUnreachable,
];

/// The parameters of `/tasks`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct TaskQuery {
    /// 100 unless given. A negative one means all.
    pub limit: Option<i64>,
    /// How many to skip.
    pub offset: Option<i64>,
    /// `asc` for the oldest first.
    pub order: Option<String>,
    /// Only this framework's.
    pub framework_id: Option<String>,
    /// Only those with this id.
    pub task_id: Option<String>,
}

/// `/version`.
pub fn version() -> Value {
    to_json_value(&version_info())
}

/// A snapshot as the older endpoints show it.
pub struct Legacy<'a>(pub &'a Snapshot);

impl std::ops::Deref for Legacy<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.0
    }
}

impl Legacy<'_> {
    /// `/state`.
    pub fn state(&self) -> Document<'_> {
        let info = &self.config.info;
        let active = self.agents.iter().filter(|agent| agent.is_active()).count();
        let capabilities = info.capabilities.iter().map(|it| it.r#type().as_str_name());
        let head = json!({
            "start_time": self.started.as_secs_f64(),
            "elected_time": self.started.as_secs_f64(),
            "id": info.id,
            "pid": info.pid,
            "hostname": info.hostname,
            "capabilities": Vec::from_iter(capabilities),
            "activated_slaves": active as f64,
            "deactivated_slaves": (self.agents.len() - active) as f64,
            "unreachable_slaves": self.unreachable_agents as f64,
            "leader": info.pid,
            "leader_info": {"id": info.id, "pid": info.pid, "port": info.port, "hostname": info.hostname},
            "flags": self.config.flags,
            "orphan_tasks": [],
        });
        self.add_frameworks(self.add_agents(join([version(), head]).into(), None, agent_json), None)
    }

    /// `/state-summary`.
    pub fn state_summary(&self) -> Document<'_> {
        let mut tallies = FxHashMap::<&v1::AgentId, Tally>::default();
        let mut frameworks = Vec::new();
        for framework in self.sorted_frameworks() {
            let mut tally = Tally::default();
            for task in framework.all_tasks() {
                tally.add(task, &task.agent_id.value);
                tallies.entry(&task.agent_id).or_default().add(task, framework.id());
            }
            frameworks.push(join([framework_summary(framework), tally.into_json("slave_ids")]));
        }
        let agents = self.agents_with_usage().into_iter().map(move |(agent, usage)| {
            let tally = tallies.remove(&agent.address.id).unwrap_or_default();
            join([agent_json(agent, &usage), tally.into_json("framework_ids")])
        });
        Document::from(json!({"hostname": self.config.info.hostname()}))
            .with_list("slaves", agents)
            .with_list("frameworks", frameworks.into_iter())
    }

    /// `/slaves`, or the one agent with this id.
    pub fn agents(&self, id: Option<&str>) -> Document<'_> {
        self.add_agents(Document::empty(), id, |agent, usage| {
            join([agent_json(agent, usage), full_resources(agent, usage)])
        })
    }

    fn add_agents<'a>(
        &'a self,
        document: Document<'a>,
        id: Option<&str>,
        render: fn(&AgentView, &Usage) -> Value,
    ) -> Document<'a> {
        let wanted = |agent: &v1::AgentId| id.is_none_or(|id| id == agent.value);
        let mut agents = self.agents_with_usage();
        agents.retain(|(agent, _)| wanted(&agent.address.id));
        let awaited = Vec::from_iter(
            self.awaited_agents().filter(|info| info.id.as_ref().is_some_and(wanted)),
        );
        document
            .with_list("slaves", agents.into_iter().map(move |it| render(it.0, &it.1)))
            .with_list("recovered_slaves", awaited.into_iter().map(agent_info_json))
    }

    /// `/frameworks`, or the one framework with this id.
    pub fn frameworks(&self, id: Option<&str>) -> Document<'_> {
        self.add_frameworks(Document::empty(), id)
    }

    fn add_frameworks<'a>(&'a self, document: Document<'a>, id: Option<&str>) -> Document<'a> {
        let wanted = |mut frameworks: Vec<&'a FrameworkView>| {
            frameworks.retain(|framework| id.is_none_or(|id| id == framework.id()));
            frameworks.into_iter().map(framework_json)
        };
        document
            .with_list("frameworks", wanted(self.sorted_frameworks()))
            .with_list("completed_frameworks", wanted(self.past_frameworks().collect()))
            .with_list("unregistered_frameworks", wanted(Vec::new()))
    }

    /// `/tasks`.
    pub fn tasks(&self, query: &TaskQuery) -> Document<'_> {
        let matches = |wanted: &Option<String>, id: &str| wanted.as_ref().is_none_or(|it| it == id);
        let frameworks = self.frameworks.iter().chain(self.past_frameworks());
        let frameworks = frameworks.filter(|it| matches(&query.framework_id, it.id()));
        let mut tasks = Vec::from_iter(frameworks.flat_map(FrameworkView::all_tasks));
        tasks.retain(|task| matches(&query.task_id, &task.id.value));
        tasks.sort_by_key(|task| (task.launched, &task.id));
        if query.order.as_deref() != Some("asc") {
            tasks.reverse();
        }
        let offset = usize::try_from(query.offset.unwrap_or(0)).unwrap_or(0);
        let limit = usize::try_from(query.limit.unwrap_or(100)).unwrap_or(usize::MAX);
        Document::empty().with_list("tasks", task_list(tasks.into_iter().skip(offset).take(limit)))
    }

    /// `/roles`.
    pub fn roles(&self) -> Value {
        let by_name = |amounts: &BTreeMap<String, i64>| {
            Value::from_iter(amounts.iter().map(|(name, it)| (name.clone(), amount(*it))))
        };
        let roles = self.role_views().into_iter().map(|(name, role)| {
            let quota = self.quotas.get(&name).cloned().unwrap_or_default();
            json!({
                "name": name,
                "weight": self.weight(&name),
                "quota": {
                    "role": name,
                    "guarantee": by_name(&quota.guarantees),
                    "limit": by_name(&quota.limits),
                    "consumed": quantities_json(&role.consumed),
                },
                "resources": quantities_json(&(role.allocated.clone() + &role.offered)),
                "allocated": quantities_json(&role.allocated),
                "offered": quantities_json(&role.offered),
                "reserved": quantities_json(&role.reserved),
                "frameworks": role.frameworks,
            })
        });
        object([("roles", roles.collect())])
    }

    /// `/weights`.
    pub fn weights(&self) -> Value {
        list(&self.weight_infos())
    }

    /// `/quota`.
    pub fn quota(&self) -> Value {
        to_json_value(&self.quota_status())
    }
}

/// Tasks by state, and the agents or frameworks that they belong to.
#[derive(Default)]
struct Tally<'a> {
    counts: BTreeMap<TaskState, usize>,
    ids: BTreeSet<&'a str>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, task: &Task, id: &'a str) {
        *self.counts.entry(task.state).or_default() += 1;
        self.ids.insert(id);
    }

    fn into_json(self, ids: &str) -> Value {
        let count = |state: TaskState| self.counts.get(&state).copied().unwrap_or(0);
        let counts = SUMMARY_STATES.map(|state| (state.as_str_name(), count(state).into()));
        object(counts.into_iter().chain([(ids, json!(self.ids))]))
    }
}

fn agent_info_json(info: &v1::AgentInfo) -> Value {
    let fields = json!({
        "id": info.id.as_ref().map(|id| &id.value),
        "hostname": info.hostname,
        "port": info.port(),
        "attributes": legacy::attributes(&info.attributes),
    });
    join([fields, optional("domain", &info.domain)])
}

fn agent_json(agent: &AgentView, usage: &Usage) -> Value {
    let reserved = by_reservation(&agent.total, resources_json);
    let fields = json!({
        "pid": agent.address.pid(),
        "registered_time": agent.registered.as_secs_f64(),
        "resources": resources_json(&agent.total),
        "used_resources": shares_json(usage.used.iter().copied()),
        "offered_resources": shares_json(usage.offered.iter().copied()),
        "reserved_resources": reserved,
        "unreserved_resources": resources_json(&agent.total.filter(|it| it.role().is_none())),
        "active": agent.is_active(),
        "deactivated": agent.deactivated,
        "version": MESOS_VERSION,
        "capabilities": AGENT_CAPABILITIES.map(|it| it.as_str_name()),
    });
    let drain = agent.drain_info().zip(agent.drain).map(|(info, drain)| {
        json!({"drain_info": proffer_mesos::to_json_value(&info), "estimated_drain_start_time_seconds": drain.since.as_secs_f64()})
    });
    join([
        agent_info_json(&agent.address.info),
        fields,
        drain.unwrap_or(json!({})),
        reregistered(agent.reregistered),
    ])
}

fn full_resources(agent: &AgentView, usage: &Usage) -> Value {
    let full = |resources: &Resources| list(&resources::write(resources, None, Format::Endpoint));
    object([
        ("reserved_resources_full", by_reservation(&agent.total, full)),
        ("unreserved_resources_full", full(&agent.total.filter(|it| it.role().is_none()))),
        ("used_resources_full", list(&allocated(usage.used.iter().copied()))),
        ("offered_resources_full", list(&allocated(usage.offered.iter().copied()))),
    ])
}

fn by_reservation(total: &Resources, render: impl Fn(&Resources) -> Value) -> Value {
    let roles: BTreeSet<_> = total.iter().filter_map(|it| it.role().map(str::to_owned)).collect();
    let entry = |role: &String| (role.clone(), render(&total.filter(|it| it.role() == Some(role))));
    roles.iter().map(entry).collect()
}

fn framework_summary(framework: &FrameworkView) -> Value {
    let info = &framework.info;
    json!({
        "id": framework.id(),
        "name": info.name,
        "used_resources": shares_json(framework.used()),
        "offered_resources": shares_json(framework.offered()),
        "capabilities": Vec::from_iter(info.capabilities.iter().map(|it| it.r#type().as_str_name())),
        "hostname": info.hostname(),
        "webui_url": info.webui_url(),
        "active": framework.connected,
        "connected": framework.connected,
        "recovered": framework.subscribed.is_none(),
    })
}

fn framework_json(framework: &FrameworkView) -> Document<'_> {
    let info = &framework.info;
    let (first, last) = framework.subscribed.unwrap_or_default();
    let fields = json!({
        "user": info.user,
        "failover_timeout": info.failover_timeout(),
        "checkpoint": info.checkpoint(),
        "registered_time": first.as_secs_f64(),
        "unregistered_time": framework.removed.unwrap_or_default().as_secs_f64(),
        "resources": shares_json(framework.used().chain(framework.offered())),
        "offer_constraints": to_json_value(&*framework.constraints),
    });
    let roles = match info.has_capability(Capability::MultiRole) {
        true => json!({"roles": info.roles}),
        false => json!({"role": info.role()}),
    };
    let fields = join([
        framework_summary(framework),
        fields,
        roles,
        object(info.principal.as_deref().map(|it| ("principal", it.into()))),
        reregistered((last != first).then_some(last)),
        labels(&info.labels),
    ]);
    Document::from(fields)
        .with_list("tasks", task_list(framework.sorted_tasks()))
        .with_list("unreachable_tasks", task_list(&framework.unreachable))
        .with_list("completed_tasks", task_list(framework.completed.iter()))
        .with_list("offers", framework.offers.iter().map(offer_json))
        .with_list("executors", framework.executors.iter().map(executor_json))
}

fn offer_json(offer: &OfferView) -> Value {
    json!({
        "id": offer.id().value,
        "framework_id": offer.to.framework.id.as_ref().map(|id| &id.value),
        "allocation_info": {"role": offer.to.role},
        "slave_id": offer.agent.id.value,
        "resources": resources_json(&offer.resources),
    })
}

fn executor_json(executor: &Arc<Executor>) -> Value {
    let info = executor.shown();
    let command = info.command.clone().unwrap_or_default();
    let fields = json!({
        "executor_id": info.executor_id.value,
        "name": info.name(),
        "framework_id": info.framework_id.as_ref().map(|id| &id.value),
        "slave_id": executor.agent_id.value,
        "command": {"shell": command.shell(), "value": command.value(), "argv": command.arguments, "uris": []},
        "resources": resources_json(&executor.resources),
        "role": executor.role,
    });
    let kind = info.r#type.map(|_| ("type", info.r#type().as_str_name().into()));
    join([fields, object(kind), labels(&info.labels)])
}

pub(super) fn resources_json(resources: &Resources) -> Value {
    legacy::resources(&resources::to_messages(resources))
}

fn shares_json<'a>(shares: impl IntoIterator<Item = Share<'a>>) -> Value {
    resources_json(&sum_by(shares, |_| ()).remove(&()).unwrap_or_default())
}

fn quantities_json(quantities: &Quantities) -> Value {
    quantities.iter().map(|(name, thousandths)| (name.to_string(), amount(thousandths))).collect()
}

fn reregistered(time: Option<Time>) -> Value {
    object(time.map(|time| ("reregistered_time", time.as_secs_f64().into())))
}

fn labels(labels: &Option<v1::Labels>) -> Value {
    object(labels.as_ref().map(|it| ("labels", list(&it.labels))))
}

fn optional(name: &str, message: &Option<impl Message>) -> Value {
    object(message.as_ref().map(|message| (name, to_json_value(message))))
}

pub(super) fn list(messages: &[impl Message]) -> Value {
    messages.iter().map(to_json_value).collect()
}

/// Unlike `json!`, this moves its values in, which matters for long lists.
fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    fields.into_iter().collect()
}

fn join(objects: impl IntoIterator<Item = Value>) -> Value {
    let mut all = Map::new();
    for object in objects {
        match object {
            Value::Object(fields) if all.is_empty() => all = fields,
            Value::Object(fields) => all.extend(fields),
            _ => {}
        }
    }
    all.into()
}
