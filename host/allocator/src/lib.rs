//! Resources, roles, quota, decline filters and the round. No I/O, no clock, no wasmtime.
//!
//! An [`Allocator`] keeps the books. A [`RoundInput`] is a snapshot of them, from which [`plan`] asks a
//! policy which offers to make. Nothing changes until the [`Plan`] is [committed](Allocator::commit),
//! which checks each offer against the books as they are by then. A policy that fails half way, a
//! shadow and an [explanation](Planning::explain) are all plans that are never committed.

mod allocator;
pub mod capture;
mod cluster;
pub mod constraints;
pub mod data;
pub mod guest;
pub mod native;
pub mod preemption;
pub mod prefetch;
mod resources;
mod round;
mod spec;
#[cfg(test)]
mod tests;
pub mod text;

pub use allocator::{Allocator, Commit, Ending, Holder, NewOffer, Offer, OfferKey};
pub use cluster::{
    Agent, AgentKey, Cluster, Condition, DeclineFilter, FrameworkKey, GANG_LABEL, GPU_MODEL,
    GPU_SHARING, GangBar, GpuPicker, Ledger, LimitUse, MAX_GPU_DEVICES, Member, PastUsage,
    RoleSummary,
};
pub use proffer_sdk::Capability;
pub use resources::{
    Footprint, Name, Quantities, Ranges, Reservation, Resource, Resources, Value, Volume,
    is_within, to_thousandths,
};
pub use round::{
    Cause, Explanation, Hook, LinkState, LinkTraits, NamedSubject, Plan, Planned, Planning,
    PolicyState, Rival, RoundFault, RoundInput, Skips, Subject, Warning, Warnings, plan,
    roles_explained,
};
pub use spec::{AgentSpec, Attribute, Config, FrameworkSpec, Limits, Quota, RoleSpec};

/// A moment: the time since the Unix epoch, or since a simulation began.
pub type Time = std::time::Duration;

/// This crate's own source, which is copied into an author's crate to replay captures there.
#[doc(hidden)]
pub static SOURCE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

/// The finaliser of SplitMix64, so that neighbouring seeds have nothing in common.
pub fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
