//! The metrics of where tasks ran: cost, the share on some agents, and skew.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_allocator::data::{Data, Table};
use proffer_mesos::v1::AgentInfo;
use proffer_stats::{Better, Block};
use rustc_hash::FxHashMap;

use super::timeline::Integrals;
use super::{Judge, Measure, dominant_share};
use crate::cluster::{Cluster, attribute, quantities};
use crate::workload::{Change, Workload};

/// The table that `cheapest` reads by default, and the attributes that may name its rows.
const PRICES: &str = "prices";
const PRICED_BY: [&str; 4] = ["hostname", "type", "zone", "region"];

/// Of the whole agent for an hour.
fn price(agent: &AgentInfo, table: Option<&Table>) -> Option<f64> {
    let number = |text: &str| text.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite());
    let listed = |key: &&str| table?.cell(&attribute(agent, key)?, table?.find_column("price")?);
    let own = attribute(agent, "price").and_then(|it| number(&it));
    own.or_else(|| number(PRICED_BY.iter().find_map(listed)?))
}

/// Each table of prices, with the time from which it holds. The first holds from the start.
fn tables<'a>(workload: &'a Workload, data: &'a Data) -> Vec<(Duration, Option<&'a Table>)> {
    let later = workload.events.iter().filter_map(|(at, change)| match change {
        Change::Table(name, table) if name == PRICES => Some((*at, Some(&**table))),
        _ => None,
    });
    let later = Vec::from_iter(later);
    let first = data.get(PRICES).map(|it| &**it).or_else(|| later.first()?.1);
    [(Duration::ZERO, first)].into_iter().chain(later).collect()
}

/// The agents that lack a price at some time. Work on them would seem to be free.
pub(super) fn unpriced<'a>(
    workload: &Workload,
    cluster: &'a Cluster,
    data: &Data,
) -> Vec<&'a AgentInfo> {
    let tables = tables(workload, data);
    let lacks = |agent: &&AgentInfo| tables.iter().any(|it| price(agent, it.1).is_none());
    cluster.agents.iter().filter(lacks).collect()
}

impl Judge<'_> {
    /// When a task ran. A service runs to the end.
    fn ran(&self, task: usize) -> Option<(Duration, Duration)> {
        let start = self.run.starts[task]?.at;
        Some((start, self.workload.tasks[task].run.map_or(self.end(), |run| start + run)))
    }

    /// Each task pays for its dominant share of its agent.
    pub(super) fn cost(&self, blocks: &[Vec<usize>]) -> Measure {
        let tables = tables(self.workload, self.data);
        let cost = |&task: &usize| {
            let (from, until) = self.ran(task)?;
            let parts = (0..).zip(self.run.agents_of(task)).map(|(part, agent)| {
                let agent = &self.cluster.agents[*agent as usize];
                let mut to = until;
                let earlier = tables[..tables.partition_point(|it| it.0 < until)].iter().rev();
                let each = earlier.map_while(|(since, table)| {
                    let hours = to.checked_sub(from.max(*since))?.as_secs_f64() / 3600.0;
                    to = *since;
                    Some(hours * price(agent, *table).unwrap_or(0.0))
                });
                let demand = self.workload.part(&self.workload.tasks[task], part);
                each.sum::<f64>() * dominant_share(&demand, &quantities(&agent.resources))
            });
            Some(parts.sum::<f64>())
        };
        Measure::sum("cost", blocks.iter().map(|tasks| tasks.iter().filter_map(cost).sum()))
    }

    /// Of all the time that tasks ran.
    pub(super) fn share_on(&self, blocks: &[Vec<usize>], key: &str, value: &str) -> Measure {
        let agents = self.cluster.agents.iter();
        let is_on =
            Vec::from_iter(agents.map(|it| attribute(it, key).is_some_and(|it| it == value)));
        let block = |tasks: &Vec<usize>| {
            let mut block = Block::default();
            for (task, (from, until)) in tasks.iter().filter_map(|&it| Some((it, self.ran(it)?))) {
                for agent in self.run.agents_of(task) {
                    let seconds = (until - from).as_secs_f64();
                    block.weight += seconds;
                    block.total += if is_on[*agent as usize] { seconds } else { 0.0 };
                }
            }
            block
        };
        Measure::of_blocks("share_on", Better::Higher, blocks.iter().map(block).collect())
    }

    /// A framework's tasks in its fullest zone less those in its emptiest, averaged over the
    /// frameworks that run any, and over time.
    pub(super) fn skew(&self, blocks: &[Vec<usize>], key: &str) -> Measure {
        let mut zones = BTreeMap::new();
        let zone_of = Vec::from_iter(self.cluster.agents.iter().map(|agent| {
            let known = zones.len();
            Some(*zones.entry(attribute(agent, key)?).or_insert(known))
        }));
        let mut changes = Vec::new();
        for (task, (from, until)) in
            blocks.iter().flatten().filter_map(|&it| Some((it, self.ran(it)?)))
        {
            let framework = self.workload.tasks[task].framework;
            for zone in self.run.agents_of(task).iter().filter_map(|it| zone_of[*it as usize]) {
                changes.extend([(from, 1, framework, zone), (until, -1, framework, zone)]);
            }
        }
        changes.sort_by_key(|change| change.0);
        let skew = |counts: &BTreeMap<usize, i64>| {
            let least = counts.values().min().filter(|_| counts.len() == zones.len());
            counts.values().max().unwrap_or(&0) - least.unwrap_or(&0)
        };
        let (mut running, mut sum) = (FxHashMap::<u32, BTreeMap<usize, i64>>::default(), 0);
        let mut integrals = Integrals::new(self.spans(), 1);
        for (at, &(time, step, framework, zone)) in changes.iter().enumerate() {
            let counts = running.entry(framework).or_default();
            sum -= skew(counts);
            *counts.entry(zone).or_default() += step;
            counts.retain(|_, count| *count > 0);
            sum += skew(counts);
            if counts.is_empty() {
                running.remove(&framework);
            }
            if let Some(next) = changes.get(at + 1).filter(|_| !running.is_empty()) {
                integrals.add(time, next.0, &[sum as f64 / running.len() as f64]);
            }
        }
        Measure::of_blocks("skew", Better::Lower, integrals.blocks.remove(0))
    }
}
