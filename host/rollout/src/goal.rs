//! The goals that a live master can measure, for guards and experiments.

use std::collections::BTreeMap;

use proffer_allocator::{Cluster, FrameworkKey, Member, Quantities, is_within};
use proffer_stats::{Better, Goal, Scope, mean};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Counters;

const METRICS: &str = "utilisation, utilisation_RESOURCE, offer_wait_seconds, \
    longest_offer_wait_seconds, launches_per_minute, declines_per_minute, cost, \
    share_on:KEY=VALUE and skew:KEY";

/// Why a live master cannot have this goal.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum GoalError {
    #[error(
        "a live master cannot measure {metric}. The nearest that it can is {nearest}; \
         it measures {METRICS}"
    )]
    NotLive { metric: String, nearest: String },
    #[error("a live master measures {0} only for the whole cluster")]
    WholeCluster(String),
    #[error(
        "a guard's goal is a threshold, as in 'prod.offer_wait_seconds<10' or 'utilisation>0.5'"
    )]
    NoThreshold,
    #[error(
        "no role or framework is named {0} now. If one will be, write role:{0} or framework:{0}"
    )]
    NoScope(String),
    #[error("no agent has {0}, so the goal could not be measured")]
    NoAgent(String),
    #[error("the agent {0:?} has no number in its attribute price, so it would seem free")]
    Unpriced(String),
}

/// A goal that has been found measurable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LiveGoal {
    goal: Goal,
    metric: Metric,
}

#[derive(Clone, Debug, PartialEq)]
enum Metric {
    /// Of one resource, or of the fullest.
    Utilisation(Option<String>),
    OfferWait,
    LongestOfferWait,
    Launches,
    Declines,
    Cost,
    ShareOn(String, String),
    Skew(String),
}

impl TryFrom<String> for LiveGoal {
    type Error = GoalError;

    fn try_from(text: String) -> Result<Self, GoalError> {
        let goal = Goal::parse(&text);
        let metric = match (goal.metric.as_str(), goal.share_on(), goal.skew()) {
            (_, Some((key, value)), _) => Metric::ShareOn(key.into(), value.into()),
            (_, _, Some(key)) => Metric::Skew(key.into()),
            ("utilisation", ..) => Metric::Utilisation(None),
            ("offer_wait_seconds", ..) => Metric::OfferWait,
            ("longest_offer_wait_seconds", ..) => Metric::LongestOfferWait,
            ("launches_per_minute", ..) => Metric::Launches,
            ("declines_per_minute", ..) => Metric::Declines,
            ("cost", ..) => Metric::Cost,
            (other, ..) => match other.strip_prefix("utilisation_") {
                Some(resource) => Metric::Utilisation(Some(resource.into())),
                None => return Err(not_live(&goal)),
            },
        };
        match metric {
            Metric::Launches | Metric::Declines | Metric::Cost if goal.scope.is_some() => {
                Err(GoalError::WholeCluster(goal.metric))
            }
            metric => Ok(Self { goal, metric }),
        }
    }
}

impl From<LiveGoal> for String {
    fn from(it: LiveGoal) -> Self {
        it.goal.to_string()
    }
}

/// A master sees neither when work arrives in a framework, nor how long it would have run.
fn not_live(goal: &Goal) -> GoalError {
    let has = |words: &[&str]| words.iter().any(|word| goal.metric.contains(word));
    let (metric, scope) = match goal.scope.clone() {
        scope if has(&["max", "p9", "longest", "unfinished"]) => {
            ("longest_offer_wait_seconds", scope)
        }
        scope if has(&["wait", "slowdown", "fair"]) => ("offer_wait_seconds", scope),
        scope if has(&["share"]) => ("share_on:KEY=VALUE", scope),
        _ if has(&["decline", "expired"]) => ("declines_per_minute", None),
        _ if has(&["makespan", "launch", "offers"]) => ("launches_per_minute", None),
        scope => ("utilisation", scope),
    };
    let nearest = Goal { scope, metric: metric.into(), better: None }.name();
    GoalError::NotLive { metric: goal.metric.clone(), nearest }
}

impl LiveGoal {
    /// As results name it.
    pub fn name(&self) -> String {
        self.goal.name()
    }

    pub(crate) fn better(&self) -> Better {
        self.goal.better.unwrap_or(match self.metric {
            Metric::Utilisation(_) | Metric::Launches | Metric::ShareOn(..) => Better::Higher,
            _ => Better::Lower,
        })
    }

    /// Refuses a name that the cluster does not have, since such a goal could never be missed.
    pub fn check(&self, cluster: &Cluster) -> Result<(), GoalError> {
        if let Some(Scope::Either(name)) = &self.goal.scope
            && cluster.role(name).is_none()
            && !cluster.members().any(|member| member.name == name)
        {
            return Err(GoalError::NoScope(name.clone()));
        }
        let any = |test: &dyn Fn(&proffer_allocator::Agent) -> bool| {
            cluster.agents().any(|it| test(it.1))
        };
        Err(GoalError::NoAgent(match &self.metric {
            Metric::Utilisation(Some(name)) if cluster.total().amount(name) == 0.0 => name.clone(),
            Metric::Cost if !any(&|it| price(it).is_some()) => {
                "a number in the attribute price".into()
            }
            Metric::Cost => {
                let unpriced = cluster.agents().find(|it| price(it.1).is_none());
                let name = unpriced.and_then(|it| it.1.attribute("hostname"));
                return name.map_or(Ok(()), |name| Err(GoalError::Unpriced(name.into())));
            }
            Metric::Skew(key) if !any(&|it| it.attribute(key).is_some()) => key.clone(),
            Metric::ShareOn(key, value) if !any(&|it| it.attribute(key) == Some(value)) => {
                format!("{key}={value}")
            }
            _ => return Ok(()),
        }))
    }

    fn covers(&self, member: &Member) -> bool {
        match &self.goal.scope {
            None => true,
            Some(Scope::Role(path)) => is_within(member.role, path),
            Some(Scope::Framework(name)) => member.name == name,
            Some(Scope::Either(name)) => is_within(member.role, name) || member.name == name,
        }
    }

    /// Its value now, unless it is a rate or there is nothing to measure. Waits count from `since`.
    fn sample(&self, cluster: &Cluster, since: f64, now: f64) -> Option<f64> {
        let members = || cluster.members().filter(|member| self.covers(member));
        let tasks = |agent| cluster.tasks_on(agent).filter(|(member, _)| self.covers(member));
        match &self.metric {
            Metric::Launches | Metric::Declines => None,
            Metric::Utilisation(resource) => {
                let used = members().fold(Quantities::default(), |sum, it| sum + it.used);
                let (used, mut total) = (used.min(&cluster.used()), cluster.scalar_total().clone());
                if let Some(name) = resource {
                    total = total.iter().filter(|(it, _)| it.as_str() == name).collect();
                }
                Some(fullest(&used, &total))
            }
            Metric::OfferWait => Some(mean(&Vec::from_iter(offer_waits(members(), since, now)))),
            Metric::LongestOfferWait => {
                Some(offer_waits(members(), since, now).fold(0.0, f64::max))
            }
            Metric::Cost => {
                let cost = |(_, it): (_, &proffer_allocator::Agent)| {
                    Some(price(it)? * fullest(&it.used().scalars(), &it.total().scalars()))
                };
                Some(cluster.agents().filter_map(cost).sum())
            }
            Metric::ShareOn(key, value) => {
                let (mut on, mut all) = (0, 0);
                for (_, agent) in cluster.agents() {
                    let count: u64 = tasks(agent).map(|(_, count)| u64::from(count)).sum();
                    all += count;
                    on += if agent.attribute(key) == Some(value) { count } else { 0 };
                }
                (all > 0).then(|| on as f64 / all as f64)
            }
            Metric::Skew(key) => {
                let mut values = BTreeMap::new();
                let mut counts = FxHashMap::<FrameworkKey, BTreeMap<usize, u32>>::default();
                for (agent, value) in
                    cluster.agents().filter_map(|it| Some((it.1, it.1.attribute(key)?)))
                {
                    let known = values.len();
                    let value = *values.entry(value).or_insert(known);
                    for (member, count) in tasks(agent) {
                        *counts.entry(member.framework).or_default().entry(value).or_default() +=
                            count;
                    }
                }
                let skew = |it: &BTreeMap<usize, u32>| {
                    let least = it.values().min().filter(|_| it.len() == values.len());
                    f64::from(it.values().max().unwrap_or(&0) - least.unwrap_or(&0))
                };
                (!counts.is_empty()).then(|| mean(&Vec::from_iter(counts.values().map(skew))))
            }
        }
    }
}

fn price(agent: &proffer_allocator::Agent) -> Option<f64> {
    agent.attribute("price")?.parse().ok().filter(|price: &f64| price.is_finite())
}

fn fullest(used: &Quantities, total: &Quantities) -> f64 {
    total.iter().map(|(name, total)| used.get(&name) as f64 / total as f64).fold(0.0, f64::max)
}

/// How long each framework that seems to have work has gone without an offer.
pub fn offer_waits<'a>(
    members: impl Iterator<Item = Member<'a>>,
    since: f64,
    now: f64,
) -> impl Iterator<Item = f64> {
    let working = members.filter(|it| it.wants_offers && it.declines_in_a_row == 0);
    working.map(move |member| match member.open_offers {
        0 => now - member.last_offer.unwrap_or(member.arrived).max(since),
        _ => 0.0,
    })
}

/// One goal over a stretch of time. Each sample stands until the next.
#[derive(Clone, Debug)]
pub(crate) struct Meter {
    goal: LiveGoal,
    /// A wait that began earlier counts from this time.
    since: f64,
    pub began: f64,
    pub sampled: f64,
    counted_before: u64,
    latest: Option<f64>,
    area: f64,
    /// For how long there was anything to measure.
    seconds: f64,
    highest: f64,
}

impl Meter {
    pub fn new(
        goal: LiveGoal,
        cluster: &Cluster,
        counters: &Counters,
        since: f64,
        now: f64,
    ) -> Self {
        let (latest, counted_before) = (goal.sample(cluster, since, now), count(&goal, counters));
        let (area, seconds, highest) = (0.0, 0.0, 0.0);
        Self {
            goal,
            since,
            began: now,
            sampled: now,
            counted_before,
            latest,
            area,
            seconds,
            highest,
        }
    }

    pub fn sample(&mut self, cluster: &Cluster, now: f64) {
        if let Some(value) = self.latest {
            self.area += value * (now - self.sampled);
            self.seconds += now - self.sampled;
        }
        (self.latest, self.sampled) = (self.goal.sample(cluster, self.since, now), now);
        self.highest = self.highest.max(self.latest.unwrap_or(0.0));
    }

    pub fn read(&self, counters: &Counters) -> Option<f64> {
        match self.goal.metric {
            Metric::Launches | Metric::Declines => {
                let counted = count(&self.goal, counters) - self.counted_before;
                Some(counted as f64 * 60.0 / (self.sampled - self.began).max(f64::EPSILON))
            }
            Metric::LongestOfferWait => Some(self.highest),
            _ => (self.seconds > 0.0).then(|| self.area / self.seconds),
        }
    }
}

fn count(goal: &LiveGoal, counters: &Counters) -> u64 {
    if goal.metric == Metric::Launches { counters.tasks_launched } else { counters.offers_declined }
}

/// A goal that must stay below or above a number, as in `prod.offer_wait_seconds<10`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Threshold {
    /// What is measured.
    pub goal: LiveGoal,
    is_upper: bool,
    limit: f64,
}

impl Threshold {
    pub(crate) fn allows(&self, value: f64) -> bool {
        if self.is_upper { value <= self.limit } else { value >= self.limit }
    }
}

impl TryFrom<String> for Threshold {
    type Error = GoalError;

    fn try_from(text: String) -> Result<Self, GoalError> {
        let (goal, rest) = text.split_at(text.rfind(['<', '>']).unwrap_or(text.len()));
        let goal = LiveGoal::try_from(goal.to_owned())?;
        let limit = rest.trim_start_matches(['<', '>', '=']).trim().parse().ok();
        let limit = limit.filter(|it: &f64| it.is_finite()).ok_or(GoalError::NoThreshold)?;
        Ok(Self { goal, is_upper: rest.starts_with('<'), limit })
    }
}

impl std::fmt::Display for Threshold {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}{}", self.goal.name(), if self.is_upper { '<' } else { '>' }, self.limit)
    }
}

impl From<Threshold> for String {
    fn from(it: Threshold) -> Self {
        it.to_string()
    }
}
