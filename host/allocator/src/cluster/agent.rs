use std::sync::Arc;

use proffer_sdk::abi::{NEVER, key_of, pack_texts};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{SeatKey, Texts};
use crate::{AgentSpec, Config, OfferKey, Resources, Time};

/// An agent's resources, and who has done what with them.
#[derive(Clone, Debug)]
pub struct Agent {
    pub(crate) spec: Arc<AgentSpec>,
    pub(crate) key: u64,
    /// Id, name, region, zone and attributes.
    pub(crate) texts: Texts<5>,
    pub(crate) total: Resources,
    pub(crate) free: Resources,
    pub(crate) used: Resources,
    pub(crate) is_active: bool,
    pub(crate) is_remote: bool,
    /// It has left, and is kept only until what ran on it is released.
    pub(crate) has_left: bool,
    pub(crate) last_offer: f64,
    pub(crate) last_release: f64,
    pub(crate) offers: SmallVec<[OpenOffer; 1]>,
    pub(crate) standings: FxHashMap<SeatKey, Standing>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenOffer {
    pub key: OfferKey,
    pub seat: SeatKey,
    pub made: f64,
}

/// One seat's history on one agent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    pub filters: SmallVec<[Filter; 1]>,
    pub executors: u32,
    pub tasks: u32,
    pub failures: u32,
    pub declines: u32,
}

/// Blocks any offer that `refused` contains.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub refused: Resources,
    pub until: Time,
}

impl Agent {
    pub(crate) fn new(spec: AgentSpec, config: &Config) -> Self {
        let attributes = pack_texts(spec.attributes.iter().flat_map(|it| [&*it.name, &it.value]));
        let [region, zone] = [&spec.region, &spec.zone].map(|it| it.as_deref().unwrap_or_default());
        let [id, name, region, zone] = [&*spec.id, &spec.name, region, zone].map(str::as_bytes);
        Self {
            key: key_of(&spec.id),
            texts: Texts::new([id, name, region, zone, &attributes]),
            total: spec.total.clone(),
            free: spec.total.clone(),
            used: Resources::default(),
            is_active: true,
            is_remote: spec.region.is_some()
                && config.region.is_some()
                && spec.region != config.region,
            has_left: false,
            last_offer: NEVER,
            last_release: NEVER,
            offers: SmallVec::new(),
            standings: FxHashMap::default(),
            spec: Arc::new(spec),
        }
    }

    /// The id that the master gave it.
    pub fn id(&self) -> &str {
        &self.spec.id
    }

    /// Its host name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// All that it has, with today's reservations and volumes.
    pub fn total(&self) -> &Resources {
        &self.total
    }

    /// What is neither used nor on offer, and one copy of every shared volume.
    pub fn free(&self) -> &Resources {
        &self.free
    }

    /// What tasks and executors hold, with a copy of a shared volume for each.
    pub fn used(&self) -> &Resources {
        &self.used
    }

    /// Whether a round could offer any of it.
    #[inline]
    pub fn is_offerable(&self) -> bool {
        self.is_active && !self.free.is_empty()
    }
}

impl Standing {
    /// When the last of the filters that block `resources` ends.
    #[inline]
    pub fn blocks(&self, resources: &Resources, now: Time) -> Option<Time> {
        let blocking =
            self.filters.iter().filter(|it| it.until > now && it.refused.contains(resources));
        blocking.map(|filter| filter.until).max()
    }

    pub fn first_expiry(&self) -> Option<Time> {
        self.filters.iter().map(|filter| filter.until).min()
    }

    pub fn is_blank(&self) -> bool {
        self.filters.is_empty()
            && [self.executors, self.tasks, self.failures, self.declines] == [0; 4]
    }
}
