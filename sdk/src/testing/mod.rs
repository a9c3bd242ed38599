//! Builds views, so that `cargo test` can ask a policy's hooks with no master and no WebAssembly.
//!
//! ```
//! use proffer_sdk::prelude::*;
//! use proffer_sdk::testing::*;
//!
//! /// Keeps each framework to one unanswered offer.
//! struct OneAtATime;
//!
//! impl Policy for OneAtATime {
//!     fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
//!         if offer.framework().open_offers() > 0 {
//!             return Verdict::skip("it already has an offer");
//!         }
//!         defaults::filter(round, offer)
//!     }
//! }
//!
//! let cluster = Cluster::new()
//!     .agent(agent("big", "cpus:8;mem:4096").used("cpus:2"))
//!     .framework(framework("spark").used("cpus:2"))
//!     .framework(framework("storm").open_offers(1));
//!
//! assert!(cluster.filter(&OneAtATime, offer("big", "spark")).is_offer());
//! assert!(!cluster.filter(&OneAtATime, offer("big", "storm")).is_offer());
//! assert_eq!(cluster.framework_order(&OneAtATime), ["storm", "spark"]);
//! ```
//!
//! Resources are written as `cpus:8;mem:4096;ports:100`, and times as seconds before the round. A
//! mistake in a test, such as an unknown name, is a panic.
//!
//! Each answer is one hook's, on the cluster as described. To play whole rounds through the real
//! master, write a script for `proffer policy test`.

mod amounts;
mod builders;
mod cluster;
mod layout;
#[cfg(test)]
mod tests;

pub use builders::{
    AgentBuilder, FrameworkBuilder, OfferBuilder, RoleBuilder, TaskBuilder, agent, framework,
    offer, role, task,
};
pub use cluster::Cluster;
use serde::de::DeserializeOwned;

use crate::{Policy, Verdict};

/// Makes a policy from a JSON object of settings and validates it, as a module does.
pub fn configure<P: Policy + DeserializeOwned>(settings: &str) -> Result<P, String> {
    crate::guest::from_settings(settings.as_bytes())
}

/// The verdict on offering an idle agent with these resources to a new framework.
///
/// ```
/// # use proffer_sdk::{Policy, testing::verdict};
/// struct Mesos;
/// impl Policy for Mesos {}
///
/// assert!(verdict(&Mesos, "cpus:1").is_offer());
/// assert!(!verdict(&Mesos, "mem:16").is_offer());
/// ```
pub fn verdict(policy: &impl Policy, resources: &str) -> Verdict {
    let cluster = Cluster::new().agent(agent("agent", resources)).framework(framework("framework"));
    cluster.filter(policy, offer("agent", "framework"))
}
