//! Work that the master takes back. A task ends as soon as it is sent its kill, and starts again later.

use proffer_master::Connection;
use proffer_mesos::link::{self, to_agent::Message};
use proffer_mesos::v1::TaskState;

use super::models::{EXECUTOR_TASK, Executor};
use super::scheduler::Scheduler;
use super::world::World;
use super::{Simulation, SimulationError};

impl Simulation<'_> {
    pub(super) fn evict(
        &mut self,
        to: Connection,
        frame: link::ToAgent,
    ) -> Result<(), SimulationError> {
        match frame.message {
            Some(Message::Kill(link::Kill { task_id, eviction: Some(_), .. })) => {
                self.kill(&task_id.value)
            }
            Some(Message::ShutdownExecutor(order)) => {
                let mut all = self.schedulers.iter_mut().flatten();
                let owner = all.find(|it| it.info.id.as_ref() == Some(&order.framework_id));
                owner.into_iter().for_each(|it| it.shut_down(to, &order, &mut self.world));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn kill(&mut self, id: &str) -> Result<(), SimulationError> {
        if let Some(Ok(holding)) = id.strip_prefix(EXECUTOR_TASK).map(str::parse::<usize>) {
            return self.tell(self.world.run.executors[holding].framework, |scheduler, world| {
                let Some(executor) = scheduler.remove_executor(|it| it.holding == holding, world)
                else {
                    return Ok(());
                };
                world.report(executor.agent, scheduler.id(), id.into(), TaskState::TaskKilled);
                scheduler.restart(executor.tasks, world)
            });
        }
        // The rest of a gang has ended with its first victim.
        let task = id
            .split('.')
            .next()
            .and_then(|it| it.parse().ok())
            .filter(|it| self.world.is_running(*it));
        let Some(task) = task else { return Ok(()) };
        let framework = self.world.workload.tasks[task as usize].framework;
        self.tell(framework, |scheduler, world| scheduler.restart(vec![task], world))
    }
}

impl Scheduler<'_> {
    pub fn remove_executor(
        &mut self,
        wanted: impl Fn(&Executor) -> bool,
        world: &mut World,
    ) -> Option<Executor> {
        let executor = self.executors.remove(self.executors.iter().position(wanted)?);
        world.run.executors[executor.holding].until = Some(world.now());
        Some(executor)
    }

    fn shut_down(&mut self, to: Connection, order: &link::ShutdownExecutor, world: &mut World) {
        let agent = world.agent_on(to);
        let is_named = |it: &Executor| it.info.is_some() && Some(it.agent) == agent;
        if let Some(executor) = self.remove_executor(is_named, world) {
            let (framework_id, executor_id) =
                (order.framework_id.clone(), order.executor_id.clone());
            world.send(
                executor.agent,
                link::ExecutorExited { framework_id, executor_id, status: 0 },
            );
        }
    }
}
