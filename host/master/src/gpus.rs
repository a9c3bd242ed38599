//! Which of an agent's GPUs each task has.
//!
//! A task's label names its devices. Its agent keeps that label, and so tells a later master of them.

use proffer_allocator::{AgentKey, GPU_SHARING, Resources};
use proffer_mesos::v1;

use crate::refusal::ensure;
use crate::resources::amount;
use crate::{Master, Task};

const LABEL: &str = "proffer.gpus";
const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

impl Master {
    /// Refuses the executor and the tasks of one launch unless each finds its devices.
    pub(crate) fn check_gpus<'a>(
        &self,
        agent: AgentKey,
        parts: impl Iterator<Item = &'a Resources>,
    ) -> Result<(), String> {
        let mut amounts = parts.map(Resources::gpus).filter(|amount| *amount > 0).peekable();
        let agent = self.allocator.agent(agent);
        let mut picker = amounts.peek().and_then(|_| agent.gpu_picker(0));
        for wanted in amounts {
            ensure!(
                wanted % 1000 == 0 || (wanted < 1000 && picker.is_some()),
                "A task takes whole GPUs or a part of one, and {} is neither",
                amount(wanted)
            );
            ensure!(
                picker.as_mut().is_none_or(|picker| picker.pick(wanted).is_some()),
                "No GPU has room for gpus:{} beside the other tasks. An offer is sure to hold only \
                 one fraction: launch the rest from later offers",
                amount(wanted)
            );
        }
        Ok(())
    }

    /// Refuses part of a GPU, as Mesos does, unless the agent allows it.
    pub(crate) fn check_gpu_sharing(
        &self,
        agent: AgentKey,
        task: &Resources,
    ) -> Result<(), String> {
        ensure!(
            task.gpus() % 1000 == 0 || self.allocator.agent(agent).shares_gpus(),
            "The 'gpus' resource must be an unsigned integer, unless the agent has the attribute \
             {GPU_SHARING}:true"
        );
        Ok(())
    }

    /// Chooses a checked task's devices, and names them in its label and its environment.
    pub(crate) fn assign_gpus(&self, agent: AgentKey, task: &mut v1::TaskInfo, of: &Resources) {
        task.labels.iter_mut().for_each(|it| it.labels.retain(|label| label.key != LABEL));
        let Some(devices) = self.choose_gpus(agent, of, &[]) else { return };
        let value = Some(Vec::from_iter(devices.iter().map(u16::to_string)).join(","));
        if let Some(command) = &mut task.command {
            let variable = v1::environment::Variable {
                name: VARIABLE.into(),
                value: value.clone(),
                ..Default::default()
            };
            command.environment.get_or_insert_default().variables.insert(0, variable);
        }
        task.labels.get_or_insert_default().labels.push(v1::Label { key: LABEL.into(), value });
    }

    /// Enters the devices that a new task's label names, or else any that have room.
    pub(crate) fn take_gpus(&mut self, agent: AgentKey, task: &mut Task) {
        if task.resources.gpus() > 0 {
            let labels = task.details().labels.unwrap_or_default().labels;
            let named = labels.iter().filter(|label| label.key == LABEL);
            let named =
                Vec::from_iter(named.flat_map(|it| it.value().split(',')).flat_map(str::parse));
            task.gpus = self.choose_gpus(agent, &task.resources, &named).unwrap_or_default().into();
            self.allocator.use_gpus(agent, &task.gpus, task.resources.gpus(), true);
        }
    }

    pub(crate) fn free_gpus(&mut self, agent: AgentKey, task: &Task) {
        if !task.gpus.is_empty() {
            self.allocator.use_gpus(agent, &task.gpus, task.resources.gpus(), false);
        }
    }

    fn choose_gpus(&self, agent: AgentKey, task: &Resources, named: &[u16]) -> Option<Vec<u16>> {
        let wanted = Some(task.gpus()).filter(|wanted| *wanted > 0)?;
        let mut picker = self.allocator.agent(agent).gpu_picker(0)?;
        if picker.has_room_on(named, wanted) { Some(named.into()) } else { picker.pick(wanted) }
    }
}
