//! What a test says about each view. Times in the records count back from zero until laid out.

use super::amounts::Amounts;
use crate::Capability;
use crate::abi::{self, NEVER};

/// An idle agent with these resources. Its id is its name.
#[track_caller]
pub fn agent(name: &str, total: &str) -> AgentBuilder {
    AgentBuilder {
        name: name.into(),
        total: Amounts::parse(total),
        record: abi::Agent {
            last_offer: NEVER,
            last_release: NEVER,
            last_failure: NEVER,
            ..Default::default()
        },
        ..Default::default()
    }
}

/// A role of weight 1 with no quota. A framework's role needs describing only if it differs.
pub fn role(path: &str) -> RoleBuilder {
    RoleBuilder { path: path.into(), weight: 1.0, ..Default::default() }
}

/// A framework in the role `*` that has just subscribed. Its id is its name.
pub fn framework(name: &str) -> FrameworkBuilder {
    let record = abi::Framework {
        flags: abi::FRAMEWORK_WANTS_OFFERS,
        last_offer: NEVER,
        last_launch: NEVER,
        last_revive: NEVER,
        last_expiry: NEVER,
        last_decline: NEVER,
        ..Default::default()
    };
    FrameworkBuilder { name: name.into(), role: "*".into(), record, ..Default::default() }
}

/// An offer of all that is free on an agent to a framework, both given by name.
pub fn offer(agent: &str, framework: &str) -> OfferBuilder {
    OfferBuilder { agent: agent.into(), framework: framework.into(), ..Default::default() }
}

/// A task that a framework has run on an agent for `age` seconds, both given by name.
#[track_caller]
pub fn task(agent: &str, framework: &str, resources: &str, age: f64) -> TaskBuilder {
    TaskBuilder {
        agent: agent.into(),
        framework: framework.into(),
        resources: Amounts::parse(resources),
        age,
    }
}

/// Describes a [`Task`](crate::Task). Made by [`task`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TaskBuilder {
    pub(super) agent: String,
    pub(super) framework: String,
    pub(super) resources: Amounts,
    pub(super) age: f64,
}

/// Methods that change a builder and hand it back.
macro_rules! setters {
    ($this:ident; $(
        $(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $body:block
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(mut self, $($argument: $type),*) -> Self {
            let $this = &mut self;
            $body;
            self
        }
    )*};
}
pub(super) use setters;

/// Describes an [`Agent`](crate::Agent). Made by [`agent`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AgentBuilder {
    pub(super) record: abi::Agent,
    pub(super) name: String,
    pub(super) region: String,
    pub(super) zone: String,
    pub(super) attributes: Vec<String>,
    pub(super) total: Amounts,
    pub(super) used: Amounts,
    pub(super) on_offer: Amounts,
    pub(super) gpus: Vec<u16>,
    pub(super) maintenance: Vec<f64>,
    pub(super) measured: Vec<f64>,
}

impl AgentBuilder {
    setters! { it;
        /// What tasks and executors hold.
        fn used(resources: &str) { it.used = Amounts::parse(resources) }
        /// Adds an unanswered offer of these resources.
        fn on_offer(resources: &str) {
            it.on_offer = Amounts::sum([&it.on_offer, &Amounts::parse(resources)]);
            it.record.open_offers += 1;
        }
        /// What tasks leave of each of its GPUs, from 0 to 1.
        fn gpu_devices(free: &[f64]) { it.gpus = free.iter().map(|it| (it * 1000.0).round() as u16).collect() }
        /// What its tasks were last found to use.
        fn measured(cpus: f64, mem: f64) { it.measured = vec![cpus, mem] }
        /// Seconds until its maintenance begins, and until that ends.
        fn maintenance(starts_in: f64, ends_in: f64) { it.maintenance = vec![starts_in, ends_in] }
        /// Adds an attribute.
        fn attribute(key: &str, value: &str) { it.attributes.extend([key.into(), value.into()]) }
        /// Its fault domain.
        fn domain(region: &str, zone: &str) { (it.region, it.zone) = (region.into(), zone.into()) }
        /// Seconds since any of it was offered.
        fn since_offer(seconds: f64) { it.record.last_offer = -seconds }
        /// Seconds since a task or executor ended on it.
        fn since_release(seconds: f64) { it.record.last_release = -seconds }
        /// Seconds since a task failed on it, which was also the last to end there.
        fn since_failure(seconds: f64) { (it.record.last_failure, it.record.last_release) = (-seconds, -seconds) }
    }

    pub(super) fn free(&self) -> Amounts {
        self.total.without(&self.used).without(&self.on_offer)
    }
}

/// Describes a [`Role`](crate::Role). Made by [`role`]. Its allocation, usage and offers are the
/// sums of its frameworks'.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RoleBuilder {
    pub(super) path: String,
    pub(super) weight: f64,
    pub(super) guarantees: Amounts,
    pub(super) limits: Amounts,
}

impl RoleBuilder {
    setters! { it;
        /// Its weight.
        fn weight(weight: f64) { it.weight = weight }
        /// What its quota guarantees.
        fn guarantees(resources: &str) { it.guarantees = Amounts::parse(resources) }
        /// Its quota's limits.
        fn limits(resources: &str) { it.limits = Amounts::parse(resources) }
    }
}

/// Describes a [`Framework`](crate::Framework). Made by [`framework`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FrameworkBuilder {
    pub(super) record: abi::Framework,
    pub(super) name: String,
    pub(super) role: String,
    pub(super) principal: String,
    pub(super) labels: Vec<String>,
    pub(super) minimums: Vec<Amounts>,
    pub(super) demand: Amounts,
    pub(super) used: Amounts,
    pub(super) on_offer: Amounts,
    pub(super) usage: Amounts,
    pub(super) usual_task: Option<Amounts>,
    /// An agent's name, with tasks and open offers there.
    pub(super) places: Vec<(String, u32, u32)>,
}

impl FrameworkBuilder {
    setters! { it;
        /// The role that it is in, such as `eng/web`.
        fn role(path: &str) { it.role = path.into() }
        /// Whom it acts for.
        fn principal(principal: &str) { it.principal = principal.into() }
        /// Adds a label.
        fn label(key: &str, value: &str) { it.labels.extend([key.into(), value.into()]) }
        /// Adds a capability.
        fn capability(capability: Capability) { it.record.capabilities |= capability.bit() }
        /// It has suppressed offers.
        fn suppressed() { it.record.flags &= !abi::FRAMEWORK_WANTS_OFFERS }
        /// Declares one more bundle that is enough for an offer.
        fn minimum(resources: &str) {
            it.minimums.push(Amounts::parse(resources));
            it.record.flags |= abi::FRAMEWORK_DECLARES_MINIMUMS;
        }
        /// What it asked for in a `REQUEST` call.
        fn demand(resources: &str) { it.demand = Amounts::parse(resources) }
        /// What its tasks and executors hold.
        fn used(resources: &str) { it.used = Amounts::parse(resources) }
        /// What its unanswered offers hold in all.
        fn on_offer(resources: &str) { it.on_offer = Amounts::parse(resources) }
        /// What it has held on average, at every half-life.
        fn usage(resources: &str) { it.usage = Amounts::parse(resources) }
        /// How many of its tasks have not ended.
        fn tasks(count: u32) { it.record.tasks = count }
        /// Adds tasks on an agent, for [`Round::spread`](crate::Round::spread) to count.
        fn tasks_on(agent: &str, count: u32) {
            it.places.push((agent.into(), count, 0));
            it.record.tasks += count;
        }
        /// Adds an unanswered offer of an agent, for [`Round::spread`](crate::Round::spread) to count.
        fn offer_on(agent: &str) {
            it.places.push((agent.into(), 0, 1));
            it.record.open_offers += 1;
        }
        /// The task that it usually launches.
        fn usual_task(resources: &str) { it.usual_task = Some(Amounts::parse(resources)) }
        /// Seconds for which it has wanted offers.
        fn waited(seconds: f64) { it.record.waiting_since = -seconds }
        /// How many offers it has not answered.
        fn open_offers(count: u32) { it.record.open_offers = count }
        /// How often it was offered anything before this round.
        fn times_offered(count: u64) { it.record.times_offered = count }
        /// How many offers this round has planned for it so far.
        fn offers_this_round(count: u32) { it.record.offers_this_round = count }
        /// It declined this many offers in a row, all of them `seconds_ago`.
        fn declined(count: u32, seconds_ago: f64) {
            it.record.declines_in_a_row = count.into();
            it.record.declines.fill(count.into());
            it.record.last_decline = -seconds_ago;
        }
        /// It let this many offers expire, the last of them `seconds_ago`.
        fn expired(count: u32, seconds_ago: f64) {
            it.record.expired_offers = count;
            it.record.last_expiry = -seconds_ago;
        }
        /// Seconds since it joined its role.
        fn since_arrival(seconds: f64) { it.record.arrived = -seconds }
        /// Seconds since its last offer.
        fn since_offer(seconds: f64) { it.record.last_offer = -seconds }
        /// Seconds since it launched a task.
        fn since_launch(seconds: f64) { it.record.last_launch = -seconds }
        /// Seconds since it sent `REVIVE`.
        fn since_revive(seconds: f64) { it.record.last_revive = -seconds }
    }
}

/// Describes an [`Offer`](crate::Offer). Made by [`offer`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OfferBuilder {
    pub(super) record: abi::Offer,
    pub(super) agent: String,
    pub(super) framework: String,
    pub(super) resources: Option<Amounts>,
}

impl OfferBuilder {
    setters! { it;
        /// What would be offered, where that is less than all that is free.
        fn resources(resources: &str) { it.resources = Some(Amounts::parse(resources)) }
        /// How many custom executors the framework runs on the agent.
        fn executors(count: u32) { it.record.executors = count }
        /// How many tasks the framework runs on the agent.
        fn tasks(count: u32) { it.record.tasks = count }
        /// How many of the framework's tasks have failed on the agent.
        fn failures(count: u32) { it.record.failures = count }
        /// How many offers from the agent the framework has declined.
        fn declines(count: u32) { it.record.declines = count }
    }
}
