//! How each table is searched, sorted and turned into rows.

use proffer_allocator::Quantities;
use proffer_mesos::{legacy, v1};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{
    AgentRow, Column, FrameworkRow, Item, Key, OfferRow, Page, RoleRow, Selection, TaskRow,
    amounts, page,
};
use proffer_master::snapshot::{
    AgentView, FrameworkView, OfferView, RoleView, Share, Snapshot, Usage, sum_by,
};
use proffer_master::{Task, roles_of};

use crate::cluster::roles::stated;

/// A page of roles.
pub fn role_rows(snapshot: &Snapshot, selection: &Selection) -> Page<RoleRow> {
    let views = snapshot.role_views();
    page(snapshot, views.iter().map(|(name, view)| RoleItem { name, view, snapshot }), selection)
}

/// A page of frameworks.
pub fn framework_rows(snapshot: &Snapshot, selection: &Selection) -> Page<FrameworkRow> {
    page(snapshot, selected_frameworks(snapshot, selection), selection)
}

/// A page of agents.
pub fn agent_rows(snapshot: &Snapshot, selection: &Selection) -> Page<AgentRow> {
    let mut tasks = FxHashMap::<_, usize>::default();
    for task in snapshot.frameworks.iter().flat_map(FrameworkView::running) {
        *tasks.entry(&task.agent_id).or_default() += 1;
    }
    let agents = snapshot.agents_with_usage().into_iter();
    let agents =
        agents.filter(|(view, _)| selection.takes(&view.address.id)).map(|(view, usage)| {
            AgentItem {
                view,
                usage,
                tasks: tasks.get(&view.address.id).copied().unwrap_or_default(),
            }
        });
    page(snapshot, agents, selection)
}

/// A page of tasks.
pub fn task_rows(snapshot: &Snapshot, selection: &Selection) -> Page<TaskRow> {
    let addresses = snapshot.agents.iter().map(|agent| &agent.address);
    let names: FxHashMap<_, _> = addresses.map(|it| (&it.id, &*it.info.hostname)).collect();
    let names = &names;
    let tasks = selected_frameworks(snapshot, selection).flat_map(|framework| {
        let tasks = framework.all_tasks().filter(|task| selection.takes(&task.agent_id));
        tasks.map(move |task| TaskItem {
            task,
            framework: &framework.info,
            is_orphaned: framework.removed.is_some(),
            agent: names.get(&task.agent_id).copied(),
        })
    });
    page(snapshot, tasks, selection)
}

/// A page of open offers. An offer's name is its agent's.
pub fn offer_rows(snapshot: &Snapshot, selection: &Selection) -> Page<OfferRow> {
    let offers = selected_frameworks(snapshot, selection).flat_map(|framework| &framework.offers);
    page(snapshot, offers.filter(|offer| selection.takes(&offer.agent.id)), selection)
}

fn selected_frameworks<'a>(
    snapshot: &'a Snapshot,
    selection: &Selection,
) -> impl Iterator<Item = &'a FrameworkView> {
    let all = snapshot.frameworks.iter().chain(snapshot.past_frameworks());
    all.filter(|it| selection.framework.as_ref().is_none_or(|id| id == it.id()))
}

impl Selection {
    pub(super) fn takes(&self, agent: &v1::AgentId) -> bool {
        self.agent.as_ref().is_none_or(|id| *id == agent.value)
    }
}

struct RoleItem<'a> {
    name: &'a str,
    view: &'a RoleView<'a>,
    snapshot: &'a Snapshot,
}

impl<'a> Item<'a> for RoleItem<'a> {
    type Row = RoleRow;

    fn text(&self) -> String {
        self.name.into()
    }

    fn key(&self, column: Column) -> Key<'a> {
        column.amount(|| self.view.allocated.clone()).unwrap_or(Key::Text(self.name, None))
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        (self.name, Key::count(0))
    }

    fn row(&self) -> RoleRow {
        let quota = self.snapshot.quotas.get(self.name);
        let scalars = |quantities: &Quantities| amounts(&quantities.min(&self.view.held_scalars));
        RoleRow {
            name: self.name.into(),
            weight: self.snapshot.weight(self.name),
            frameworks: self.view.frameworks.len(),
            used: scalars(&self.view.allocated),
            offered: scalars(&self.view.offered),
            reserved: amounts(&self.view.reserved),
            consumed: amounts(&self.view.consumed),
            guarantees: quota.map(|it| stated(&it.guarantees)).unwrap_or_default(),
            limits: quota.map(|it| stated(&it.limits)).unwrap_or_default(),
        }
    }
}

impl<'a> Item<'a> for &'a FrameworkView {
    type Row = FrameworkRow;

    fn text(&self) -> String {
        let own = [self.id(), &self.info.name, self.info.principal(), self.standing()];
        own.into_iter().chain(roles_of(&self.info)).collect::<Vec<_>>().join(" ")
    }

    fn key(&self, column: Column) -> Key<'a> {
        match column {
            Column::State => Key::text(self.standing()),
            Column::Tasks => Key::count(self.running().count()),
            Column::Offers => Key::count(self.offers.len()),
            Column::Since => Key::measure(self.since().unwrap_or_default()),
            Column::LastOffer => Key::measure(self.last_offer.unwrap_or_default()),
            _ => column.amount(|| scalars(self.used())).unwrap_or(Key::text(&self.info.name)),
        }
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        (self.id(), Key::count(0))
    }

    fn has_ended(&self) -> bool {
        self.removed.is_some()
    }

    fn row(&self) -> FrameworkRow {
        let labels = self.info.labels.iter().flat_map(|all| &all.labels);
        let capabilities = self.info.capabilities.iter();
        FrameworkRow {
            id: self.id().into(),
            name: self.info.name.clone(),
            principal: self.info.principal.clone(),
            roles: roles_of(&self.info).map(Into::into).collect(),
            labels: labels.map(|label| format!("{}={}", label.key, label.value())).collect(),
            capabilities: capabilities.map(|it| it.r#type().as_str_name().into()).collect(),
            state: self.standing().into(),
            since: self.since(),
            last_offer: self.last_offer,
            tasks: self.running().count(),
            offers: self.offers.len(),
            used: amounts(&scalars(self.used())),
            offered: amounts(&scalars(self.offered())),
        }
    }
}

struct AgentItem<'a> {
    view: &'a AgentView,
    usage: Usage<'a>,
    tasks: usize,
}

impl AgentItem<'_> {
    fn standing(&self) -> &'static str {
        match self.view {
            AgentView { connected: false, .. } => "disconnected",
            AgentView { is_drained: true, .. } => "drained",
            AgentView { drain: Some(_), .. } => "draining",
            AgentView { deactivated: true, .. } => "deactivated",
            _ => "active",
        }
    }

    fn attributes(&self) -> Vec<String> {
        let all = legacy::attributes(&self.view.address.info.attributes);
        let pair = |(name, value): (&String, &Value)| match value.as_f64() {
            Some(number) => format!("{name}:{number}"),
            None => format!("{name}:{}", value.as_str().unwrap_or_default()),
        };
        all.as_object().into_iter().flatten().map(pair).collect()
    }

    fn used(&self) -> Quantities {
        scalars(self.usage.used.iter().copied())
    }
}

impl<'a> Item<'a> for AgentItem<'a> {
    type Row = AgentRow;

    fn text(&self) -> String {
        let (address, attributes) = (&self.view.address, self.attributes().join(" "));
        let place = format!("{}:{}", address.info.hostname, address.info.port());
        [&address.id.value, &place, self.standing(), &attributes].join(" ")
    }

    fn key(&self, column: Column) -> Key<'a> {
        match column {
            Column::State => Key::text(self.standing()),
            Column::Tasks => Key::count(self.tasks),
            Column::Offers => Key::count(self.usage.offered.len()),
            Column::Since => Key::measure(self.view.registered.as_secs_f64()),
            _ => {
                column.amount(|| self.used()).unwrap_or(Key::text(&self.view.address.info.hostname))
            }
        }
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        ("", Key::text(&self.view.address.id.value))
    }

    fn row(&self) -> AgentRow {
        let address = &self.view.address;
        AgentRow {
            id: address.id.value.clone(),
            name: address.info.hostname.clone(),
            port: address.info.port(),
            state: self.standing().into(),
            attributes: self.attributes(),
            since: self.view.registered.as_secs_f64(),
            tasks: self.tasks,
            offers: self.usage.offered.len(),
            total: amounts(&self.view.total.scalars()),
            used: amounts(&self.used()),
            offered: amounts(&scalars(self.usage.offered.iter().copied())),
            measured: measured([self.view.condition]),
            drain_deadline: self.view.drain.and_then(|it| it.deadline).map(|it| it.as_secs_f64()),
            maintenance: self.view.condition.maintenance.map(|[start, _]| start),
        }
    }
}

pub(super) fn measured(
    agents: impl IntoIterator<Item = proffer_allocator::Condition>,
) -> super::Amounts {
    let each = agents.into_iter().filter_map(|agent| agent.measured);
    let sum = each.reduce(|a, b| [a[0] + b[0], a[1] + b[1]]);
    sum.into_iter()
        .flat_map(|[cpus, mem]| {
            [("cpus".into(), (cpus * 100.0).round() / 100.0), ("mem".into(), mem)]
        })
        .collect()
}

struct TaskItem<'a> {
    task: &'a Task,
    framework: &'a v1::FrameworkInfo,
    /// Whether its framework has ended.
    is_orphaned: bool,
    agent: Option<&'a str>,
}

impl<'a> Item<'a> for TaskItem<'a> {
    type Row = TaskRow;

    fn text(&self) -> String {
        let Self { task, framework, agent, .. } = self;
        let message = task.last_message().unwrap_or_default();
        let (state, agent) = (task.state.as_str_name(), agent.unwrap_or_default());
        [&task.id.value, &task.name, state, &task.role, &framework.name, agent, &message].join(" ")
    }

    fn key(&self, column: Column) -> Key<'a> {
        let task = self.task;
        match column {
            Column::State => Key::text(task.state.as_str_name()),
            Column::Framework => Key::text(&self.framework.name),
            Column::Since => Key::measure(task.launched.as_secs_f64()),
            _ => column.amount(|| task.resources.scalars()).unwrap_or(Key::text(&task.name)),
        }
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        (self.framework.id.as_ref().map_or("", |id| &id.value), Key::text(&self.task.id.value))
    }

    fn has_ended(&self) -> bool {
        self.is_orphaned || self.task.state.is_terminal()
    }

    fn row(&self) -> TaskRow {
        TaskRow::of(self.task, self.framework, self.agent)
    }
}

impl TaskRow {
    pub(crate) fn of(task: &Task, framework: &v1::FrameworkInfo, agent: Option<&str>) -> Self {
        TaskRow {
            id: task.id.value.clone(),
            name: task.name.clone(),
            state: task.state.as_str_name().into(),
            message: task.last_message(),
            framework_id: framework.id.clone().unwrap_or_default().value,
            framework: framework.name.clone(),
            role: task.role.to_string(),
            agent_id: task.agent_id.value.clone(),
            agent: agent.map(Into::into),
            since: task.launched.as_secs_f64(),
            resources: amounts(&task.resources.scalars()),
        }
    }
}

impl<'a> Item<'a> for &'a OfferView {
    type Row = OfferRow;

    fn text(&self) -> String {
        [&*self.id().value, &self.to.framework.name, &self.to.role, &self.agent.info.hostname]
            .join(" ")
    }

    fn key(&self, column: Column) -> Key<'a> {
        match column {
            Column::Framework => Key::text(&self.to.framework.name),
            Column::Since => Key::measure(self.made.as_secs_f64()),
            _ => column
                .amount(|| self.resources.scalars())
                .unwrap_or(Key::text(&self.agent.info.hostname)),
        }
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        ("", Key::Number(self.key.0.into()))
    }

    fn row(&self) -> OfferRow {
        OfferRow {
            id: self.id().value,
            framework_id: self.to.framework.id.clone().unwrap_or_default().value,
            framework: self.to.framework.name.clone(),
            role: self.to.role.to_string(),
            agent_id: self.agent.id.value.clone(),
            agent: self.agent.info.hostname.clone(),
            since: self.made.as_secs_f64(),
            expires: self.expires.map(|at| at.as_secs_f64()),
            resources: amounts(&self.resources.scalars()),
        }
    }
}

impl Column {
    /// The key, if this column is a resource's.
    fn amount(self, quantities: impl FnOnce() -> Quantities) -> Option<Key<'static>> {
        let name = match self {
            Self::Cpus => "cpus",
            Self::Mem => "mem",
            _ => return None,
        };
        Some(Key::measure(quantities().amount(name)))
    }
}

/// A shared volume counts once on its agent. Only shares that hold one pay for finding that out.
fn scalars<'a>(shares: impl Iterator<Item = Share<'a>>) -> Quantities {
    let (shared, plain): (Vec<_>, Vec<_>) = shares.partition(|it| it.resources.has_shared());
    let merged = sum_by(shared, |share| share.agent);
    let all = plain.iter().map(|share| share.resources).chain(merged.values());
    all.fold(Quantities::default(), |sum, resources| sum + &resources.scalars())
}
