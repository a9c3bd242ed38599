//! The usual calls of a scheduler. Whoever sends one fills in the framework's id.

use std::time::Duration;

use crate::scheduler::{AttributeConstraint, Call, OfferConstraints, call};
use crate::v1::offer::{Operation, operation};
use crate::v1::{self, AgentId, Filters, OfferId, TaskId, TaskInfo};

/// Refuses what is left of an offer for this long.
impl From<Duration> for Filters {
    fn from(refuse: Duration) -> Self {
        Self { refuse_seconds: Some(refuse.as_secs_f64()) }
    }
}

impl Operation {
    /// A LAUNCH of these tasks.
    pub fn launch(task_infos: Vec<TaskInfo>) -> Self {
        let launch = Some(operation::Launch { task_infos });
        Self { r#type: Some(operation::Type::Launch.into()), launch, ..Self::default() }
    }

    /// The tasks that it launches, alone or as a group.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskInfo> {
        let tasks = match self.r#type() {
            operation::Type::Launch => self.launch.as_ref().map(|it| &it.task_infos),
            operation::Type::LaunchGroup => {
                self.launch_group.as_ref().map(|it| &it.task_group.tasks)
            }
            _ => None,
        };
        tasks.into_iter().flatten()
    }
}

impl Call {
    /// A call that has nothing but its type so far. TEARDOWN needs no more.
    pub fn of_type(kind: call::Type) -> Self {
        Self { r#type: Some(kind.into()), ..Self::default() }
    }

    /// Applies operations to offers of one agent.
    pub fn accept(
        offer_ids: Vec<OfferId>,
        operations: Vec<Operation>,
        filters: impl Into<Filters>,
    ) -> Self {
        let accept = Some(call::Accept { offer_ids, operations, filters: Some(filters.into()) });
        Self { accept, ..Self::of_type(call::Type::Accept) }
    }

    /// Accepts one offer with one LAUNCH.
    pub fn launch(offer: &OfferId, tasks: Vec<TaskInfo>, filters: impl Into<Filters>) -> Self {
        Self::accept(vec![offer.clone()], vec![Operation::launch(tasks)], filters)
    }

    /// Hands offers back.
    pub fn decline(offers: impl IntoIterator<Item = OfferId>, filters: impl Into<Filters>) -> Self {
        let (offer_ids, filters) = (offers.into_iter().collect(), Some(filters.into()));
        Self {
            decline: Some(call::Decline { offer_ids, filters }),
            ..Self::of_type(call::Type::Decline)
        }
    }

    /// `None` for a status that wants no acknowledgement.
    pub fn acknowledge(status: &v1::TaskStatus) -> Option<Self> {
        let (uuid, agent_id) = status.uuid.clone().zip(status.agent_id.clone())?;
        let acknowledge =
            Some(call::Acknowledge { agent_id, task_id: status.task_id.clone(), uuid });
        Some(Self { acknowledge, ..Self::of_type(call::Type::Acknowledge) })
    }

    /// Kills a task, within its own grace period.
    pub fn kill(task_id: TaskId) -> Self {
        let kill = Some(call::Kill { task_id, ..Default::default() });
        Self { kill, ..Self::of_type(call::Type::Kill) }
    }

    /// Asks for the state of these tasks, or with none of all that the master knows.
    pub fn reconcile(tasks: impl IntoIterator<Item = (TaskId, Option<AgentId>)>) -> Self {
        let entry = |(task_id, agent_id)| call::reconcile::Task { task_id, agent_id };
        let reconcile = Some(call::Reconcile { tasks: tasks.into_iter().map(entry).collect() });
        Self { reconcile, ..Self::of_type(call::Type::Reconcile) }
    }

    /// Asks for no more offers in these roles, or with none in any.
    pub fn suppress(roles: Vec<String>) -> Self {
        Self { suppress: Some(call::Suppress { roles }), ..Self::of_type(call::Type::Suppress) }
    }

    /// Asks for offers again in these roles, or with none in all, and lifts their refusals.
    pub fn revive(roles: Vec<String>) -> Self {
        Self { revive: Some(call::Revive { roles }), ..Self::of_type(call::Type::Revive) }
    }
}

impl From<v1::FrameworkInfo> for call::Subscribe {
    fn from(framework_info: v1::FrameworkInfo) -> Self {
        Self { framework_info, ..Self::default() }
    }
}

impl OfferConstraints {
    /// Admits, in one role, the agents that have every attribute of any one of these lists.
    pub fn any_of<'a>(
        role: &str,
        lists: impl IntoIterator<Item = Vec<(&'a str, &'a str)>>,
    ) -> Option<Self> {
        use crate::scheduler::attribute_constraint::{Predicate, Selector, predicate, selector};
        use crate::scheduler::offer_constraints::{RoleConstraints, role_constraints::Group};
        let equals = |(name, value): (&str, &str)| {
            let text = predicate::TextEquals { value: value.into() };
            AttributeConstraint {
                selector: Selector {
                    selector: Some(selector::Selector::AttributeName(name.into())),
                },
                predicate: Predicate { predicate: Some(predicate::Predicate::TextEquals(text)) },
            }
        };
        let group =
            |list: Vec<_>| Group { attribute_constraints: list.into_iter().map(equals).collect() };
        let groups = Vec::from_iter(lists.into_iter().filter(|list| !list.is_empty()).map(group));
        (!groups.is_empty()).then(|| Self {
            role_constraints: [(role.to_owned(), RoleConstraints { groups })].into(),
        })
    }
}
