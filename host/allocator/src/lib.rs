//! Resources, roles, quota, decline filters and the round. No I/O, no clock, no wasmtime.
//!
//! An [`Allocator`] keeps the books. [`plan`] reads its [`Cluster`] and asks a policy which offers
//! to make; nothing changes until the [`Plan`] is [committed](Allocator::commit). A policy that
//! fails half way, a shadow and an [explanation](explain) are all plans that are never committed.

mod allocator;
mod cluster;
pub mod constraints;
pub mod guest;
#[cfg(any(test, feature = "native"))]
pub mod native;
pub mod prefetch;
mod resources;
mod round;
mod spec;
#[cfg(test)]
mod tests;
pub mod text;

pub use allocator::{Allocator, Ending, Holder, Offer, OfferKey};
pub use cluster::{
    Agent, AgentKey, Cluster, DeclineFilter, FrameworkKey, Ledger, LimitUse, Member, PastUsage,
    RoleSummary,
};
pub use proffer_sdk::Capability;
pub use resources::{
    Footprint, Name, Quantities, Ranges, Reservation, Resource, Resources, Value, Volume,
    is_within, to_thousandths,
};
pub use round::{
    Cause, Explanation, Plan, Planned, Request, Rival, explain, plan, roles_explained,
};
pub use spec::{AgentSpec, Attribute, Config, FrameworkSpec, Limits, Quota, RoleSpec};

/// A moment: the time since the Unix epoch, or since a simulation began.
pub type Time = std::time::Duration;
