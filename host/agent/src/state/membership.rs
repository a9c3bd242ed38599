//! The agent's place in the cluster: its id, its resources, and what it tells a master on joining.

use std::collections::BTreeMap;

use proffer_mesos::v1::resource::reservation_info;
use proffer_mesos::{link, text, v1};

use super::{Effect, Executor, Records, State, report};
use crate::Error;

impl Records {
    /// Takes on the settings of this start. `info` has the resources `given`, and detected ones.
    pub fn adopt(&mut self, info: v1::AgentInfo, given: &[v1::Resource]) -> Result<(), Error> {
        let before = std::mem::replace(&mut self.identity.info, info);
        self.identity.info.id = before.id;
        if self.identity.given == given && !before.resources.is_empty() {
            self.identity.info.resources = before.resources;
            return Ok(());
        }
        if let Some(holding) = self.holding() {
            let before = match &self.identity.given[..] {
                [] => "not given".to_owned(),
                resources => format!("'{}'", text::format_resources(resources)),
            };
            return Err(Error::ResourcesChanged { before, holding });
        }
        self.identity.given = given.to_vec();
        self.identity.total = self.identity.info.resources.clone();
        // Newer than any total that a master remembers.
        self.identity.generation += u64::from(self.identity.info.id.is_some());
        Ok(())
    }

    /// What would be lost, or no longer fit, if the resources changed.
    fn holding(&self) -> Option<&'static str> {
        let total = &self.identity.total;
        let mut reservations = total.iter().flat_map(|resource| &resource.reservations);
        if total.iter().any(|resource| resource.volume_id().is_some()) {
            Some("volumes")
        } else if reservations.any(|made| made.r#type() == reservation_info::Type::Dynamic) {
            Some("reservations")
        } else {
            let survives = |e: &Executor| e.framework.checkpoint() && e.is_running();
            self.executors.values().any(survives).then_some("tasks")
        }
    }
}

impl State {
    /// The first frame of a link.
    pub fn registration(&self) -> link::Register {
        let Records { identity, executors, tasks } = &self.records;
        let owned = executors.values().filter(|executor| !executor.disowned);
        let frameworks: BTreeMap<_, _> = owned.map(|e| (&e.framework_id, &e.framework)).collect();
        let charged = executors.values().filter(|executor| executor.is_charged());
        let tasks = tasks.values().filter_map(|task| {
            Some(v1::Task {
                statuses: report::reported_statuses(&task.statuses),
                command_line: task.command_line.clone(),
                ..task.describe(executors.get(&task.run)?)
            })
        });
        let mut registration = link::Register {
            agent_info: identity.info.clone(),
            ip: self.settings.ip.to_string(),
            version: proffer_mesos::MESOS_VERSION.to_owned(),
            total: identity.total.clone(),
            generation: Some(identity.generation),
            frameworks: frameworks.into_values().cloned().collect(),
            executors: charged.map(|executor| executor.info.clone()).collect(),
            tasks: tasks.collect(),
        };
        // The frame wraps it in a few bytes more.
        report::shrink_to_fit(&mut registration, link::MAX_FRAME - 16);
        registration
    }

    pub fn handle_registered(&mut self, id: v1::AgentId) {
        self.identity_mut().info.id = Some(id);
        self.repeat_updates(|_| true);
    }

    /// Ends every task and gives up the agent's id. Reservations and volumes stay.
    pub fn start_afresh(&mut self) {
        self.disown(|_| true);
        self.identity_mut().info.id = None;
    }

    /// Like [`State::start_afresh`], and tells the master not to wait for the agent's return.
    pub fn leave(&mut self) {
        self.start_afresh();
        self.has_left = true;
        self.tell_master(link::Unregister {});
    }

    pub fn has_left(&self) -> bool {
        self.has_left
    }

    pub(super) fn checkpoint(&mut self, checkpoint: link::Checkpoint) {
        let identity = self.identity_mut();
        identity.generation = checkpoint.generation();
        let before = std::mem::replace(&mut identity.total, checkpoint.total.clone());
        identity.former_volumes =
            before.iter().filter(|resource| resource.volume_id().is_some()).cloned().collect();
        self.effects.push(Effect::Volumes { before, after: checkpoint.total });
    }

    pub(super) fn update_framework(&mut self, framework: v1::FrameworkInfo) {
        let Some(id) = &framework.id else { return };
        for run in self.runs_where(|e| e.framework_id == *id && e.framework != framework) {
            if let Some(executor) = self.executor_mut(&run) {
                // Its processes were started under the old value.
                let checkpoint = executor.framework.checkpoint;
                executor.framework = v1::FrameworkInfo { checkpoint, ..framework.clone() };
            }
        }
        self.repeat_updates(|task| task.framework_id == *id);
    }
}
