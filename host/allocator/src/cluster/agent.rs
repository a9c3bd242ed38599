use std::sync::Arc;
use std::time::Duration;

use proffer_sdk::abi::{NEVER, key_of, pack_texts};
use smallvec::SmallVec;

use super::{AgentFrameworkState, FrameworkKey, MembershipKey, Texts};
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
    /// The thousandths that tasks hold of each GPU, if of any.
    pub(crate) gpus_used: Option<Arc<Vec<u16>>>,
    pub(crate) is_active: bool,
    pub(crate) is_remote: bool,
    /// It has left, and is kept only until what ran on it is released.
    pub(crate) has_left: bool,
    pub(crate) last_offer: f64,
    pub(crate) last_release: f64,
    pub(crate) last_failure: f64,
    /// Oldest first. They live here so that committing a round touches each agent's memory once.
    pub(crate) offers: SmallVec<[OpenOffer; 1]>,
    pub(crate) framework_state: Option<triomphe::Arc<AgentFrameworkState>>,
    /// The cluster's version when it joined or was last reconfigured.
    pub(crate) described_in: u64,
    /// Apart, so that the records which a round walks through stay small.
    pub(crate) condition: Option<Arc<Condition>>,
}

/// What is known of an agent beside its resources.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Condition {
    /// When its scheduled maintenance begins and ends, in seconds.
    pub maintenance: Option<[f64; 2]>,
    /// The cpus and the mem that its tasks really use.
    pub measured: Option<[f64; 2]>,
    /// The one framework that it is offered to, since room is being made there for it.
    pub held_for: Option<FrameworkKey>,
}

/// An [`Offer`](crate::Offer) as its agent keeps it.
#[derive(Clone, Debug)]
pub(crate) struct OpenOffer {
    pub key: OfferKey,
    pub membership: MembershipKey,
    pub resources: Resources,
    pub made: Time,
    pub expires: Option<Time>,
    pub refusal_at_most: Option<Duration>,
}

impl Agent {
    pub(crate) fn new(spec: AgentSpec, config: &Config, version: u64) -> Self {
        let attributes = pack_texts(spec.attributes.iter().flat_map(|it| [&*it.name, &it.value]));
        let [region, zone] = [&spec.region, &spec.zone].map(|it| it.as_deref().unwrap_or_default());
        let [id, name, region, zone] = [&*spec.id, &spec.name, region, zone].map(str::as_bytes);
        Self {
            key: key_of(&spec.id),
            texts: Texts::new([id, name, region, zone, &attributes]),
            total: spec.total.clone(),
            free: spec.total.clone(),
            used: Resources::default(),
            gpus_used: None,
            is_active: true,
            is_remote: spec.region.is_some()
                && config.region.is_some()
                && spec.region != config.region,
            has_left: false,
            last_offer: NEVER,
            last_release: NEVER,
            last_failure: NEVER,
            offers: SmallVec::new(),
            framework_state: None,
            described_in: version,
            condition: None,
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

    /// The attribute of this name. Without one, `zone`, `region` and `hostname` mean its own.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let AgentSpec { attributes, zone, region, name: hostname, .. } = &*self.spec;
        let own = attributes.iter().find(|attribute| attribute.name == name);
        own.map(|attribute| attribute.value.as_str()).or_else(|| match name {
            "zone" => zone.as_deref(),
            "region" => region.as_deref(),
            "hostname" => Some(hostname),
            _ => None,
        })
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

    /// What else is known of it.
    pub fn condition(&self) -> Condition {
        self.condition.as_deref().copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn held_for(&self) -> Option<FrameworkKey> {
        self.condition.as_ref()?.held_for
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
