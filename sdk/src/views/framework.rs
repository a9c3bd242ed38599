use super::record::Record;
use super::{HalfLife, Labels, Minimums, Resources, Role, Usage};
use crate::abi;

/// Something that a framework declared it can handle. The numbers are Mesos's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// `REVOCABLE_RESOURCES`
    RevocableResources = 1,
    /// `TASK_KILLING_STATE`
    TaskKillingState = 2,
    /// `GPU_RESOURCES`
    GpuResources = 3,
    /// `SHARED_RESOURCES`
    SharedResources = 4,
    /// `PARTITION_AWARE`
    PartitionAware = 5,
    /// `MULTI_ROLE`
    MultiRole = 6,
    /// `RESERVATION_REFINEMENT`
    ReservationRefinement = 7,
    /// `REGION_AWARE`
    RegionAware = 8,
}

impl Capability {
    #[doc(hidden)]
    #[inline]
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// A framework in one of its roles. Amounts and history are those of that role alone.
#[derive(Clone, Copy)]
pub struct Framework<'a>(pub(crate) Record<'a>);

impl<'a> Framework<'a> {
    /// The id that the master gave it.
    pub fn id(&self) -> &'a str {
        self.0.memory.text(field!(self.0, Framework.id))
    }

    /// A hash of the id, for [`Round::random`](crate::Round::random).
    #[inline]
    pub fn key(&self) -> u64 {
        field!(self.0, Framework.key)
    }

    /// The name that it gave itself.
    pub fn name(&self) -> &'a str {
        self.0.memory.text(field!(self.0, Framework.name))
    }

    /// Whom it acts for.
    pub fn principal(&self) -> Option<&'a str> {
        self.0.memory.optional_text(field!(self.0, Framework.principal))
    }

    /// The labels that it gave itself.
    pub fn labels(&self) -> Labels<'a> {
        Labels(self.0.memory.bytes(field!(self.0, Framework.labels)))
    }

    /// The leaf of the role tree that it is in.
    #[inline]
    pub fn role(&self) -> Role<'a> {
        Role(self.0.follow(field!(self.0, Framework.role)))
    }

    /// Whether it declared a capability.
    #[inline]
    pub fn has(&self, capability: Capability) -> bool {
        field!(self.0, Framework.capabilities) & capability.bit() != 0
    }

    /// Whether it is connected and has not suppressed offers.
    #[inline]
    pub fn wants_offers(&self) -> bool {
        field!(self.0, Framework.flags) & abi::FRAMEWORK_WANTS_OFFERS != 0
    }

    /// Its place in the order of subscription: lower came earlier.
    #[inline]
    pub fn arrival(&self) -> u64 {
        field!(self.0, Framework.arrival)
    }

    /// The smallest offers that it can use, if it declared any. An empty list means any offer.
    #[inline]
    pub fn minimums(&self) -> Option<Minimums<'a>> {
        (field!(self.0, Framework.flags) & abi::FRAMEWORK_DECLARES_MINIMUMS != 0)
            .then(|| Minimums { memory: self.0.memory, rest: field!(self.0, Framework.minimums) })
    }

    /// The scalars, disk aside, of the task that it has launched most often of late. Until its first
    /// launch, that is its first declared minimum.
    pub fn usual_task(&self) -> Option<Resources<'a>> {
        Some(amounts!(self.0, Framework.usual_task)).filter(|task| !task.is_empty())
    }

    /// Seconds since it began to want offers for its present work: since it subscribed, or revived
    /// after suppressing offers or launching a task.
    pub fn waited(&self) -> f64 {
        self.0.since(self.waiting_since()).unwrap_or(0.0)
    }

    #[inline]
    pub(crate) fn waiting_since(&self) -> f64 {
        field!(self.0, Framework.waiting_since)
    }

    /// The sum of its latest `REQUEST` call. Few frameworks send one.
    pub fn demand(&self) -> Resources<'a> {
        amounts!(self.0, Framework.demand)
    }

    /// What its tasks and executors hold, a shared volume once.
    #[inline]
    pub fn used(&self) -> Resources<'a> {
        amounts!(self.0, Framework.used)
    }

    /// What it uses or has on offer, a shared volume once. This is what fair shares count.
    #[inline]
    pub fn allocated(&self) -> Resources<'a> {
        amounts!(self.0, Framework.allocated)
    }

    /// How much of a resource it has on offer and does not use.
    pub fn on_offer(&self, name: &str) -> f64 {
        self.allocated().get(name) - self.used().get(name)
    }

    /// How many of its tasks have not ended.
    pub fn tasks(&self) -> u32 {
        field!(self.0, Framework.tasks)
    }

    /// How often it has been offered anything.
    #[inline]
    pub fn times_offered(&self) -> u64 {
        field!(self.0, Framework.times_offered)
    }

    /// How many offers this round has planned for it so far.
    pub fn offers_this_round(&self) -> u32 {
        field!(self.0, Framework.offers_this_round)
    }

    /// How many offers it has not answered, this round's included.
    pub fn open_offers(&self) -> u32 {
        field!(self.0, Framework.open_offers)
    }

    /// How many of its offers were rescinded because it held them too long.
    pub fn expired_offers(&self) -> u32 {
        field!(self.0, Framework.expired_offers)
    }

    /// Offers declined or left to expire, each counting less as it ages. What remains of an
    /// accepted offer is not a decline.
    pub fn declines(&self, half_life: HalfLife) -> f64 {
        self.since_decline().map_or(0.0, |age| {
            field!(self.0, Framework.declines)[half_life as usize] * half_life.remaining(age)
        })
    }

    /// Offers declined or left to expire since it last used one or revived. This never decays:
    /// alone, it would starve a framework that once had no work.
    pub fn declines_in_a_row(&self) -> u64 {
        field!(self.0, Framework.declines_in_a_row)
    }

    /// The past usage of its principal in this role. Frameworks with no principal are counted
    /// together by user.
    pub fn usage(&self, half_life: HalfLife) -> Usage<'a> {
        Usage { owner: self.0, entries: field!(self.0, Framework.usage), half_life }
    }

    /// Seconds since it joined this role.
    pub fn since_arrival(&self) -> f64 {
        self.0.since(field!(self.0, Framework.arrived)).unwrap_or(0.0)
    }

    /// Seconds since its last offer.
    pub fn since_offer(&self) -> Option<f64> {
        self.0.since(field!(self.0, Framework.last_offer))
    }

    /// Seconds since it last launched a task.
    pub fn since_launch(&self) -> Option<f64> {
        self.0.since(field!(self.0, Framework.last_launch))
    }

    /// Seconds since it last declined an offer or let one expire.
    pub fn since_decline(&self) -> Option<f64> {
        self.0.since(field!(self.0, Framework.last_decline))
    }

    /// Seconds since it last let an offer expire.
    pub fn since_expiry(&self) -> Option<f64> {
        self.0.since(field!(self.0, Framework.last_expiry))
    }

    /// Seconds since it last sent `REVIVE`.
    pub fn since_revive(&self) -> Option<f64> {
        self.0.since(field!(self.0, Framework.last_revive))
    }
}
