use super::labels::{as_text, unpack};
use super::record::{Memory, Record};
use super::{Agent, Calendar, Framework, Minimums, Resources, Role, Spread, Table, Usage};
use crate::abi::{self, COMMON_NAMES, from_thousandths};
use crate::guest::Imports;

/// The part of a round that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Only roles with unmet quota guarantees get offers.
    Guarantees,
    /// Every role does.
    Everyone,
}

/// The cluster as this round finds it, kept current as offers are planned.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub(crate) record: Record<'a>,
    imports: Imports<'a>,
    pub(crate) is_last_link: bool,
    /// The denominators of the common resources' shares; zero where one does not count.
    shared_totals: [f64; COMMON_NAMES.len()],
}

impl<'a> Round<'a> {
    #[doc(hidden)]
    pub fn at(memory: Memory<'a>, imports: Imports<'a>, address: u32) -> Self {
        let mut record = Record { memory, address, now: 0.0 };
        record.now = field!(record, Round.now);
        let is_last_link = field!(record, Round.flags) & abi::ROUND_LAST_LINK != 0;
        let mut round = Self { record, imports, is_last_link, shared_totals: Default::default() };
        round.shared_totals = COMMON_NAMES.map(|name| round.shared_total(name));
        round
    }

    /// The same round, after the memory that holds it has moved.
    #[doc(hidden)]
    #[inline]
    pub fn within<'b>(&self, memory: Memory<'b>, imports: Imports<'b>) -> Round<'b> {
        let Record { address, now, .. } = self.record;
        let Self { is_last_link, shared_totals, .. } = *self;
        Round { record: Record { memory, address, now }, imports, is_last_link, shared_totals }
    }

    /// The master's time in seconds. In a simulation it starts at zero.
    #[inline]
    pub fn now(&self) -> f64 {
        self.record.now
    }

    /// The master's time as a date, in a zone that is this many hours ahead of UTC.
    pub fn calendar(&self, utc_offset: f64) -> Calendar {
        Calendar::at(self.now() + utc_offset * 3600.0)
    }

    /// The table that the operator has published under this name.
    pub fn data<'n>(&self, name: &'n str) -> Table<'a, 'n> {
        Table { imports: self.imports, name }
    }

    /// A framework's tasks and open offers, counted by an [attribute](Agent::attribute).
    ///
    /// A round that asks has the master read every agent once, for each attribute.
    pub fn spread<'n>(&self, framework: &Framework, by: &'n str) -> Spread<'a, 'n> {
        Spread { imports: self.imports, framework: framework.0.address, by }
    }

    /// The seconds between full rounds.
    pub fn interval(&self) -> f64 {
        field!(self.record, Round.interval)
    }

    /// A number that differs from round to round.
    #[inline]
    pub fn seed(&self) -> u64 {
        field!(self.record, Round.seed)
    }

    /// The stage under way.
    #[inline]
    pub fn stage(&self) -> Stage {
        match field!(self.record, Round.stage) {
            abi::STAGE_GUARANTEES => Stage::Guarantees,
            _ => Stage::Everyone,
        }
    }

    /// A number in `[0, 1)` that looks random, and is fixed by the seed, the stage and `key`.
    #[inline]
    pub fn random(&self, key: u64) -> f64 {
        let stage = u64::from(field!(self.record, Round.stage));
        // The finaliser of SplitMix64.
        let mut bits = (self.seed() ^ key).wrapping_add(stage.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// The resources of all agents together.
    pub fn total(&self) -> Resources<'a> {
        amounts!(self.record, Round.total)
    }

    /// What the active agents have that is neither in use nor on offer, this round's offers included.
    pub fn free(&self) -> Resources<'a> {
        amounts!(self.record, Round.free)
    }

    /// What all tasks and executors hold.
    pub fn used(&self) -> Resources<'a> {
        amounts!(self.record, Round.used)
    }

    /// The master's `--min-allocatable-resources`. An empty list means any offer.
    #[inline]
    pub fn minimums(&self) -> Minimums<'a> {
        Minimums { memory: self.record.memory, rest: field!(self.record, Round.minimums) }
    }

    /// The master's `--filter-gpu-resources`.
    #[inline]
    pub fn filters_gpu_agents(&self) -> bool {
        field!(self.record, Round.flags) & abi::ROUND_FILTERS_GPU_AGENTS != 0
    }

    /// The master's `--fair-sharing-excluded-resource-names`.
    pub fn excluded_from_shares(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        unpack(self.record.memory.bytes(field!(self.record, Round.unshared_names))).map(as_text)
    }

    /// The largest fraction of the cluster that `resources` holds of any one scalar resource,
    /// leaving out those [excluded from shares](Self::excluded_from_shares).
    #[inline]
    pub fn dominant_share(&self, resources: &Resources) -> f64 {
        self.fold_shares(
            resources,
            |dominant, share| if share > dominant { share } else { dominant },
        )
    }

    /// The sum of the fractions of which [`dominant_share`](Self::dominant_share) is the largest:
    /// one number for the size of a bundle.
    #[inline]
    pub fn summed_share(&self, resources: &Resources) -> f64 {
        self.fold_shares(resources, |sum, share| sum + share)
    }

    /// Like [`dominant_share`](Self::dominant_share), for past usage.
    pub fn dominant_usage(&self, usage: &Usage) -> f64 {
        usage.iter().fold(0.0, |dominant, (name, amount)| {
            let total = match COMMON_NAMES.iter().position(|common| *common == name) {
                Some(index) => self.shared_totals[index],
                None => self.shared_total(name),
            };
            if total > 0.0 { dominant.max(amount / total) } else { dominant }
        })
    }

    /// How many agents the cluster has. Cheaper than counting [`agents`](Self::agents).
    pub fn agent_count(&self) -> usize {
        field!(self.record, Round.agent_count) as usize
    }

    /// Every agent, not only those that this round may offer.
    ///
    /// A round that calls this pays for a table of the whole cluster.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = Agent<'a>> + use<'a> {
        if field!(self.record, Round.flags) & abi::ROUND_LISTS_ALL_AGENTS == 0 {
            crate::guest::need_all_agents();
        }
        self.record.each(field!(self.record, Round.agents)).map(Agent)
    }

    /// Every role that has a framework in its subtree, parents before children.
    pub fn roles(&self) -> impl ExactSizeIterator<Item = Role<'a>> + use<'a> {
        self.record.each(field!(self.record, Round.roles)).map(Role)
    }

    /// Every framework, once for each role that it is in.
    pub fn frameworks(&self) -> impl ExactSizeIterator<Item = Framework<'a>> + use<'a> {
        self.record.each(field!(self.record, Round.frameworks)).map(Framework)
    }

    #[doc(hidden)]
    pub fn reply(&self) -> u32 {
        field!(self.record, Round.reply)
    }

    pub(crate) fn state(&self) -> &'a [u8] {
        self.record.memory.bytes(field!(self.record, Round.state))
    }

    /// The framework that agents are being ranked for.
    #[inline]
    pub(crate) fn placing(&self) -> Framework<'a> {
        Framework(self.record.follow(field!(self.record, Round.placing)))
    }

    /// The rules that earlier links have waived for the offer in question.
    #[inline]
    pub(crate) fn waived(&self) -> u32 {
        field!(self.record, Round.waived)
    }

    pub(crate) fn settings(&self) -> &'a [u8] {
        self.record.memory.bytes(field!(self.record, Round.settings))
    }

    #[inline]
    fn fold_shares(&self, resources: &Resources, combine: impl Fn(f64, f64) -> f64) -> f64 {
        let mut result = 0.0;
        let mut weigh = |thousandths: i64, total: f64| {
            if thousandths > 0 && total > 0.0 {
                result = combine(result, from_thousandths(thousandths) / total);
            }
        };
        for (index, total) in self.shared_totals.iter().enumerate() {
            weigh(resources.common(index), *total);
        }
        for other in resources.others() {
            weigh(other.thousandths, self.shared_total(self.record.memory.text(other.name)));
        }
        result
    }

    fn shared_total(&self, name: &str) -> f64 {
        if self.excluded_from_shares().any(|excluded| excluded == name) {
            return 0.0;
        }
        amounts!(self.record, Round.scalar_total).get(name)
    }
}
