//! What is measured, and of whom. It is the same for every policy and seed.

use std::collections::BTreeSet;
use std::time::Duration;

use proffer_allocator::data::Data;
use proffer_allocator::{Name, Quantities, is_within};
use proffer_stats::{Goal, Scope};

use super::{Judge, dominant_share, placement};
use crate::cluster::{Cluster, attribute};
use crate::sim::Run;
use crate::workload::{Change, Framework, Workload};

/// The most frameworks that get metrics of their own.
const MAX_LISTED: usize = 1000;
/// With more roles than this, each one's wait is shown only if it is asked for.
const MAX_ROLES_SHOWN: usize = 12;

/// Why a metric cannot be a goal.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum GoalError {
    #[error("there is no metric {metric}")]
    UnknownMetric { metric: String, known: Vec<String> },
    #[error("no role or framework with tasks is named {name}")]
    UnknownScope { name: String, known: Vec<String> },
    #[error("{0} is both a role and a framework: write role:{0} or framework:{0}")]
    AmbiguousScope(String),
    #[error("neither more nor less of {0} is good in itself: write min:{0} or max:{0}")]
    NoDirection(String),
    #[error("no agent has {0}")]
    NoAgent(String),
    #[error("the agent {0:?} has no price, so it would seem free: give each agent a plain number")]
    Unpriced(String),
    #[error("{0} is to be both lower and higher: write the same min: or max: each time")]
    BothDirections(String),
}

#[derive(Clone)]
pub(crate) struct Subjects {
    pub capacity: Quantities,
    /// The resources that tasks ask for.
    pub resources: Vec<Name>,
    /// The busiest frameworks.
    pub listed: Vec<u32>,
    /// What is measured besides the usual metrics of the whole cluster.
    pub more: Vec<Goal>,
}

/// A framework also goes by its user, which in a scenario names all its copies.
pub(super) fn covers(scope: &Scope, framework: &Framework) -> bool {
    let in_role = is_within(&framework.profile.role, scope.name());
    let is_named = framework.name == scope.name() || &*framework.user == scope.name();
    match scope {
        Scope::Role(_) => in_role,
        Scope::Framework(_) => is_named,
        Scope::Either(_) => in_role || is_named,
    }
}

impl Subjects {
    pub fn new(workload: &Workload, cluster: &Cluster, data: &Data) -> Self {
        let capacity = cluster.total();
        let (mut asked, mut work) = (Quantities::default(), vec![0.0; workload.frameworks.len()]);
        let mut roles = BTreeSet::new();
        for task in &workload.tasks {
            let (demand, framework) = (workload.demand(task), task.framework as usize);
            asked += demand;
            roles.insert(&workload.frameworks[framework].profile.role);
            let run = task.run.unwrap_or(Duration::from_secs(3600));
            work[framework] += dominant_share(demand, &capacity) * run.as_secs_f64();
        }
        let mut listed = busiest_first(&work, workload);
        listed.truncate(MAX_LISTED);

        let zones =
            BTreeSet::from_iter(cluster.agents.iter().filter_map(|it| attribute(it, "zone")));
        // A guarantee is what a policy most often preempts for.
        let may_lose = workload.events.iter().any(|it| match &it.1 {
            Change::Role(_, role) => !role.guarantees.is_empty(),
            other => matches!(other, Change::Lose(_)),
        }) || workload.roles.values().any(|role| !role.guarantees.is_empty());
        let usual = [
            ("lost_tasks", may_lose),
            ("lost_cpu_seconds", may_lose),
            ("cost", placement::unpriced(workload, cluster, data).is_empty()),
            ("skew:zone", zones.len() > 1),
        ];
        let mut more = Vec::from_iter(usual.iter().filter(|it| it.1).map(|it| Goal::parse(it.0)));
        if (2..=MAX_ROLES_SHOWN).contains(&roles.len()) {
            more.extend(roles.into_iter().map(|role| {
                let scope = Scope::Either(role.clone());
                let scope =
                    if is_ambiguous(&scope, workload) { Scope::Role(role.clone()) } else { scope };
                Goal { scope: Some(scope), metric: "wait_seconds".into(), better: None }
            }));
        }
        more.retain(|_| workload.patience.is_none());
        Self { resources: asked.iter().map(|(name, _)| name).collect(), capacity, listed, more }
    }

    /// Has a metric measured and judged, and gives the name that it has in results.
    pub fn add(
        &mut self,
        text: &str,
        workload: &Workload,
        cluster: &Cluster,
        data: &Data,
    ) -> Result<String, GoalError> {
        let goal = Goal::parse(text);
        goal.scope.iter().try_for_each(|scope| check_scope(scope, workload))?;
        let values = |key| cluster.agents.iter().filter_map(move |agent| attribute(agent, key));
        match (goal.share_on(), goal.skew()) {
            (Some((key, value)), _) if values(key).all(|it| it != value) => {
                return Err(GoalError::NoAgent(format!("the attribute {key}={value}")));
            }
            (_, Some(key)) if values(key).next().is_none() => {
                return Err(GoalError::NoAgent(format!("the attribute {key}")));
            }
            _ if goal.metric == "cost" => {
                let unpriced = placement::unpriced(workload, cluster, data);
                let cure = "a price: give the cluster a column price, or give --data prices=FILE";
                if unpriced.len() == cluster.agents.len() {
                    return Err(GoalError::NoAgent(cure.into()));
                } else if let Some(agent) = unpriced.first() {
                    return Err(GoalError::Unpriced(agent.hostname.clone()));
                }
            }
            _ => {}
        }
        let (mut nothing, run) = (Workload::default(), Run::default());
        nothing.patience = workload.patience;
        let judge = Judge::new(&nothing, cluster, data, &run, self, Duration::ZERO);
        let usual = judge.usual(goal.scope.as_ref().map(|_| &[][..])).0;
        let found = usual.iter().find(|it| it.name == goal.metric).cloned();
        let Some(found) = found.or_else(|| judge.special(&goal, None)) else {
            let special =
                ["lost_tasks", "lost_cpu_seconds", "cost", "share_on:KEY=VALUE", "skew:KEY"]
                    .map(String::from);
            let known = usual.into_iter().map(|it| it.name).chain(special).collect();
            return Err(GoalError::UnknownMetric { metric: goal.metric, known });
        };
        goal.better.or(found.better).ok_or_else(|| GoalError::NoDirection(goal.name()))?;
        let mut stated = self.more.iter().filter(|it| it.name() == goal.name());
        if stated.any(|it| it.better.zip(goal.better).is_some_and(|(a, b)| a != b)) {
            return Err(GoalError::BothDirections(goal.name()));
        }
        Ok(self.more.push_mut(goal).name())
    }
}

fn is_ambiguous(scope: &Scope, workload: &Workload) -> bool {
    let [role, framework] = [Scope::Role, Scope::Framework].map(|kind| {
        let scope = kind(scope.name().into());
        Vec::from_iter(workload.frameworks.iter().map(|it| covers(&scope, it)))
    });
    matches!(scope, Scope::Either(_))
        && role.contains(&true)
        && framework.contains(&true)
        && role != framework
}

fn check_scope(scope: &Scope, workload: &Workload) -> Result<(), GoalError> {
    let busy = || workload.tasks.iter().map(|task| &workload.frameworks[task.framework as usize]);
    if is_ambiguous(scope, workload) {
        return Err(GoalError::AmbiguousScope(scope.name().into()));
    } else if busy().any(|framework| covers(scope, framework)) {
        return Ok(());
    }
    let roles = BTreeSet::from_iter(busy().map(|it| it.profile.role.as_str()));
    let users = BTreeSet::from_iter(busy().map(|it| &*it.user).filter(|it| !roles.contains(it)));
    let known = roles.iter().chain(&users).map(ToString::to_string).collect();
    Err(GoalError::UnknownScope { name: scope.name().into(), known })
}

/// In turn by work and by tasks, or a starved framework with many short tasks would go unseen.
fn busiest_first(work: &[f64], workload: &Workload) -> Vec<u32> {
    let tasks = workload.task_counts();
    let mut by_work: Vec<usize> = (0..work.len()).collect();
    by_work.sort_by(|&a, &b| work[b].total_cmp(&work[a]));
    let mut by_tasks = by_work.clone();
    by_tasks.sort_by_key(|&it| std::cmp::Reverse(tasks[it]));
    let mut is_listed = vec![false; work.len()];
    let in_turn = by_work.into_iter().zip(by_tasks).flat_map(<[_; 2]>::from);
    in_turn.filter(|&it| !std::mem::replace(&mut is_listed[it], true)).map(|it| it as u32).collect()
}
