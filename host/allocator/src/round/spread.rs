//! Each framework's tasks and open offers, counted by one attribute of their agents.

use proffer_sdk::abi::Count;
use rustc_hash::FxHashMap;

use crate::cluster::MembershipKey;
use crate::{AgentKey, Cluster};

pub(super) struct Spread {
    pub by: String,
    /// A number for each value that the attribute has, and by agent the number of its value.
    numbers: FxHashMap<String, u32>,
    number_of_agent: Vec<Option<u32>>,
    /// By number, whether an active agent has that value.
    is_active: Vec<bool>,
    active_values: u32,
    /// Tasks and open offers.
    counts: FxHashMap<(MembershipKey, u32), [u32; 2]>,
    floors: FxHashMap<MembershipKey, Floor>,
    /// How many of the round's offers are among the counts.
    offers_counted: usize,
}

/// The least that a membership has under any active value, and under how many it has just that.
#[derive(Clone, Copy)]
struct Floor {
    least: u32,
    values: u32,
}

impl Spread {
    pub fn new(cluster: &Cluster, by: &str) -> Self {
        let (numbers, number_of_agent, is_active, counts, floors) = Default::default();
        let mut spread = Self {
            by: by.into(),
            numbers,
            number_of_agent,
            is_active,
            active_values: 0,
            counts,
            floors,
            offers_counted: 0,
        };
        for (key, agent) in cluster.agents() {
            let Some(number) = agent.attribute(by).map(|value| spread.number(value)) else {
                continue;
            };
            spread.number_of_agent.resize(key.index(), None);
            spread.number_of_agent.push(Some(number));
            spread.is_active[number as usize] |= agent.is_active;
        }
        spread.active_values = spread.is_active.iter().filter(|it| **it).count() as u32;
        for (key, agent) in cluster.agents() {
            let counts = agent.framework_state.iter().flat_map(|state| &state.counts);
            for (membership, counts) in counts.filter(|(_, counts)| counts.tasks > 0) {
                spread.add(key, *membership, [counts.tasks, 0]);
            }
            agent.offers.iter().for_each(|offer| spread.add(key, offer.membership, [0, 1]));
        }
        spread
    }

    /// `offers` are all that the round has planned so far.
    pub fn count(
        &mut self,
        offers: &[(AgentKey, MembershipKey)],
        membership: MembershipKey,
        value: &str,
    ) -> Count {
        for (agent, membership) in &offers[self.offers_counted..] {
            self.add(*agent, *membership, [0, 1]);
        }
        self.offers_counted = offers.len();
        let [tasks, open_offers] =
            self.numbers.get(value).map_or([0; 2], |number| self.get(membership, *number));
        Count { tasks, open_offers, least: self.least(membership), values: self.active_values }
    }

    fn number(&mut self, value: &str) -> u32 {
        self.numbers.get(value).copied().unwrap_or_else(|| {
            self.is_active.push(false);
            *self.numbers.entry(value.into()).or_insert(self.is_active.len() as u32 - 1)
        })
    }

    fn get(&self, membership: MembershipKey, number: u32) -> [u32; 2] {
        self.counts.get(&(membership, number)).copied().unwrap_or_default()
    }

    fn add(&mut self, agent: AgentKey, membership: MembershipKey, more: [u32; 2]) {
        let Some(&Some(number)) = self.number_of_agent.get(agent.index()) else { return };
        let counts = self.counts.entry((membership, number)).or_default();
        let untouched = Floor { least: 0, values: self.active_values };
        let floor = self.floors.entry(membership).or_insert(untouched);
        if self.is_active[number as usize] && sum(*counts) == floor.least {
            floor.values = floor.values.saturating_sub(1);
        }
        *counts = [0, 1].map(|at| counts[at].saturating_add(more[at]));
    }

    /// The values are gone through only once each has been added to, so this is cheap on average.
    fn least(&mut self, membership: MembershipKey) -> u32 {
        let Some(floor) = self.floors.get(&membership) else { return 0 };
        if floor.values > 0 || self.active_values == 0 {
            return floor.least;
        }
        let active = (0..).zip(&self.is_active).filter(|(_, is_active)| **is_active);
        let sums = active.map(|(number, _)| sum(self.get(membership, number)));
        let least = sums.clone().min().unwrap_or(0);
        let values = sums.filter(|sum| *sum == least).count() as u32;
        self.floors.insert(membership, Floor { least, values });
        least
    }
}

fn sum([tasks, offers]: [u32; 2]) -> u32 {
    tasks.saturating_add(offers)
}
