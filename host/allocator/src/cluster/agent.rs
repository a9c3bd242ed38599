use std::sync::Arc;

use proffer_sdk::abi::{NEVER, key_of, pack_texts};
use smallvec::SmallVec;

use super::{Standings, Texts};
use crate::{AgentSpec, Config, Offer, Resources};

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
    /// Oldest first. They live here so that committing a round touches each agent's memory once.
    pub(crate) offers: SmallVec<[Offer; 1]>,
    pub(crate) standings: Option<Box<Standings>>,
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
            standings: None,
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

    /// Frees what was offered or used.
    pub(crate) fn put_back(&mut self, resources: &Resources) {
        self.free.put_back(resources);
        self.free.share_with(&self.total);
    }

    /// Whether a round could offer any of it.
    #[inline]
    pub fn is_offerable(&self) -> bool {
        self.is_active && !self.free.is_empty()
    }
}
