//! An operator's change in words, for the history.

use proffer_mesos::v1;

use super::{Action, Prepared};
use crate::Master;

/// What kind of change an operator makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ChangeKind {
    Weight,
    Quota,
    Reserve,
    Unreserve,
    CreateVolume,
    DestroyVolume,
    Kill,
    Teardown,
    ClearFilters,
    Label,
    Deactivate,
    Reactivate,
    MarkGone,
    Drain,
    Maintenance,
}

impl Master {
    /// Says what a change would do. Call it before [`Self::apply`], while what it replaces is known.
    pub fn describe_change(&self, prepared: &Prepared) -> (ChangeKind, String) {
        use ChangeKind::*;
        match &prepared.action {
            Action::Weights(weights) => {
                let each = weights.iter().map(|(role, weight)| {
                    format!("{role} from {} to {weight}", self.weights.get(role).unwrap_or(&1.0))
                });
                (Weight, Vec::from_iter(each).join(", "))
            }
            Action::Quotas(quotas) => {
                let each = quotas.iter().map(|(role, quota)| {
                    format!(
                        "{role} from {} to {quota}",
                        self.quotas.get(role).cloned().unwrap_or_default()
                    )
                });
                (Quota, Vec::from_iter(each).join(", "))
            }
            Action::Convert(agent, it) => {
                let (kind, resources) = match it.gives_up {
                    true if it.consumed.volumes().next().is_some() => (DestroyVolume, &it.consumed),
                    true => (Unreserve, &it.consumed),
                    false if it.converted.volumes().next().is_some() => {
                        (CreateVolume, &it.converted)
                    }
                    false => (Reserve, &it.converted),
                };
                (kind, format!("{resources} on {}", self.agent_name(agent)))
            }
            Action::Kill(id, kill) => {
                let name = self.task(&id.value, &kill.task_id.value).map(|it| it.0.name.clone());
                let (name, framework) = (name.unwrap_or_default(), self.framework_name(id));
                (Kill, format!("{name:.200} ({}) of {framework}", kill.task_id))
            }
            Action::Teardown(id) => {
                let tasks = self
                    .frameworks
                    .key(id)
                    .into_iter()
                    .flat_map(|key| self.frameworks[key].tasks.values());
                let tasks = proffer_allocator::text::count(
                    tasks.filter(|it| it.holds_resources()).count(),
                    "task",
                );
                (Teardown, format!("{}, with {tasks}", self.framework_name(id)))
            }
            Action::ClearFilters(id) => (ClearFilters, self.framework_name(id)),
            Action::Label(id, labels) => {
                let old =
                    self.agent_record(id).map(|known| known.labels.texts()).unwrap_or_default();
                let new = labels.texts();
                let set = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
                let set = set.map(|(name, value)| match value {
                    Some(value) => format!("{name}={value}"),
                    None => format!("{name} removed"),
                });
                let unset = old.keys().filter(|name| !new.contains_key(*name));
                let all =
                    Vec::from_iter(set.chain(unset.map(|name| format!("{name} no longer set"))));
                let all = if all.is_empty() { "no change".into() } else { all.join(", ") };
                (Label, format!("{}: {all}", self.agent_name(id)))
            }
            Action::Deactivate(id, _, Some(drain))
                if self.agent_record(id).is_none_or(|it| it.drain != Some(*drain)) =>
            {
                let wait = drain
                    .deadline
                    .map(|it| proffer_mesos::duration::format(it.saturating_sub(drain.since)));
                let when = wait.map_or("at once".into(), |wait| format!("within {wait}"));
                (Drain, format!("{}, whose tasks end {when}", self.agent_name(id)))
            }
            Action::Maintenance(_, words) => (Maintenance, words.clone()),
            Action::Deactivate(id, true, _) => (Deactivate, self.agent_name(id)),
            Action::Deactivate(id, false, _) => (Reactivate, self.agent_name(id)),
            Action::MarkGone(id) => (MarkGone, self.agent_name(id)),
        }
    }

    fn agent_name(&self, id: &v1::AgentId) -> String {
        format!("{} ({id})", self.labelled_info(id).unwrap_or_default().hostname)
    }

    fn framework_name(&self, id: &v1::FrameworkId) -> String {
        let name = self.frameworks.key(id).map_or("", |key| &self.frameworks[key].info.name);
        format!("{name:.200} ({id})")
    }
}
