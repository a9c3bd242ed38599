//! The policy that decides.

use std::sync::Arc;

use proffer_allocator::guest::Module;
use proffer_allocator::{Cluster, Plan, Request, plan};

use crate::{Counters, Time};

/// The active policy.
pub struct Rollout(pub Arc<dyn Module>);

impl Rollout {
    pub(crate) fn plan(&mut self, cluster: &Cluster, request: &Request) -> Option<Plan> {
        plan(cluster, &*self.0, request).ok()
    }
    pub(crate) fn advance(&mut self, _: &Cluster, _: &Counters, _: Time) {}
    pub(crate) fn take_changed(&mut self) -> bool {
        false
    }
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        None
    }
}
