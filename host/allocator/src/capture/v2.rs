//! Version 2 of a capture: all of version 1, followed by this.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::v1::Amounts;
use super::{CaptureError, damaged, read, v1, write};
use crate::preemption::{Allowance, Preemptable, Running};
use crate::{AgentKey, Condition, FrameworkKey, Resources, RoundInput};

#[derive(Default, Serialize, Deserialize)]
pub struct Additions {
    conditions: Vec<AgentCondition>,
    preemption: Option<Preemption>,
}

#[derive(Serialize, Deserialize)]
struct AgentCondition {
    agent: u32,
    maintenance: Option<[f64; 2]>,
    measured: Option<[f64; 2]>,
    held_for: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Preemption {
    running: Option<Vec<Task>>,
    budget_left: Amounts,
    is_unspent: bool,
    /// By role.
    leaving: Vec<(String, Amounts)>,
    /// By framework.
    most_tasks: Vec<(u32, u32)>,
}

#[derive(Serialize, Deserialize)]
struct Task {
    framework: u32,
    agent: u32,
    role: String,
    id: String,
    is_executor: bool,
    tasks: u32,
    started: f64,
    resources: Vec<v1::Resource>,
}

impl Additions {
    pub fn of(RoundInput { cluster, preemptable, .. }: &RoundInput) -> Self {
        let agents = write::positions(cluster.agents().map(|(key, _)| key));
        let frameworks =
            write::positions(cluster.frameworks.iter().map(|(key, _)| FrameworkKey(key as u32)));
        let conditions = cluster.agents().filter_map(|(key, agent)| {
            let Condition { maintenance, measured, held_for } = **agent.condition.as_ref()?;
            let held_for = held_for.and_then(|it| frameworks.get(&it).copied());
            Some(AgentCondition { agent: agents[&key], maintenance, measured, held_for })
        });
        let task = |it: &Running| {
            Some(Task {
                framework: *frameworks.get(&it.framework)?,
                agent: *agents.get(&it.agent)?,
                role: it.role.to_string(),
                id: it.id.clone(),
                is_executor: it.is_executor,
                tasks: it.tasks,
                started: it.started,
                resources: it.resources.iter().map(|it| write::resource((it, 1))).collect(),
            })
        };
        let preemption =
            preemptable.as_deref().map(|Preemptable { running, allowance, most_tasks }| {
                Preemption {
                    running: running.as_ref().map(|all| all.iter().filter_map(task).collect()),
                    budget_left: write::amounts(&allowance.left),
                    is_unspent: allowance.is_unspent,
                    leaving: allowance
                        .leaving
                        .iter()
                        .map(|(role, it)| (role.to_string(), write::amounts(it)))
                        .collect(),
                    most_tasks: most_tasks
                        .iter()
                        .filter_map(|(key, most)| Some((*frameworks.get(key)?, *most)))
                        .collect(),
                }
            });
        Self { conditions: conditions.collect(), preemption }
    }

    pub fn apply(self, input: &mut RoundInput) -> Result<(), CaptureError> {
        for AgentCondition { agent, maintenance, measured, held_for } in self.conditions {
            input
                .cluster
                .find_agent(AgentKey(agent))
                .ok_or_else(|| damaged("it describes no agent"))?;
            let condition =
                Condition { maintenance, measured, held_for: held_for.map(FrameworkKey) };
            input.cluster.agent_mut(AgentKey(agent)).condition = Some(condition.into());
        }
        let running = |it: Task| Running {
            framework: FrameworkKey(it.framework),
            agent: AgentKey(it.agent),
            role: it.role.into(),
            id: it.id,
            is_executor: it.is_executor,
            tasks: it.tasks,
            started: it.started,
            resources: Resources::from_copies(it.resources.into_iter().map(read::resource)),
        };
        input.preemptable = self.preemption.map(|it| {
            let leaving =
                it.leaving.into_iter().map(|(role, it)| (role.into(), read::quantities(it)));
            Arc::new(Preemptable {
                running: it.running.map(|all| all.into_iter().map(running).collect()),
                allowance: Allowance {
                    left: read::quantities(it.budget_left),
                    is_unspent: it.is_unspent,
                    leaving: leaving.collect(),
                },
                most_tasks: it
                    .most_tasks
                    .into_iter()
                    .map(|(key, most)| (FrameworkKey(key), most))
                    .collect(),
            })
        });
        Ok(())
    }
}
