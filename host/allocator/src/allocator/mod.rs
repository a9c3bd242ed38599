//! Every change to the books.

mod agents;
mod commit;
mod filters;
mod footprint;
mod frameworks;
mod holdings;
mod offers;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Deref;
use std::sync::Arc;

pub use commit::{Commit, NewOffer};
pub use holdings::Holder;
pub use offers::{Ending, Offer, OfferKey};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cluster::{Ledger, MembershipKey, Role};
use crate::{AgentKey, Cluster, Config, Quantities, Quota, Resources, Time};

/// The books: a [`Cluster`], which it dereferences to, and indexes into it.
///
/// It trusts its caller to have validated each change. What a framework may do is the master's
/// business.
#[derive(Debug, Default)]
pub struct Allocator {
    cluster: Cluster,
    /// Where each open offer is.
    offers: FxHashMap<OfferKey, AgentKey>,
    /// By membership. No round needs these, so a snapshot does not pay for them.
    indexes: Vec<MembershipIndex>,
    offer_expiries: BTreeSet<(Time, OfferKey)>,
    /// The first filter to end, of each membership on each agent.
    filter_expiries: BTreeSet<(Time, AgentKey, MembershipKey)>,
    /// The totals of the latest kinds of agent. Most clusters have few.
    models: VecDeque<Resources>,
    filter_bytes: u64,
    /// By the principal that each reservation or volume names.
    reservation_bytes: FxHashMap<String, u64>,
    offers_made: u64,
    arrivals: u64,
}

#[derive(Debug, Default)]
struct MembershipIndex {
    /// Oldest first. Some may have ended, but never many more than are open.
    offers: Vec<OfferKey>,
    /// The agents that keep counts or filters for it.
    agents: FxHashSet<AgentKey>,
    filter_bytes: u64,
}

impl Allocator {
    /// An empty cluster.
    pub fn new(config: Config) -> Self {
        Self {
            cluster: Cluster { config: Arc::new(config), ..Default::default() },
            ..Default::default()
        }
    }

    /// What a round plans from.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Sets a role's weight, which must be positive.
    pub fn set_weight(&mut self, role: &str, weight: f64) {
        self.configure(role, |role| role.weight = weight);
    }

    /// Says how much the agents that have yet to return after a restart have in all. Since nobody
    /// knows what runs there, it counts against every role's limits.
    pub fn set_unreported(&mut self, capacity: Quantities) {
        self.cluster.unreported = capacity;
    }

    /// Replaces a top-level role's quota. An empty one removes it.
    pub fn set_quota(&mut self, role: &str, quota: Quota) {
        let quota = (quota != Quota::default()).then(|| quota.into());
        self.configure(role, |role| role.quota = quota);
    }

    /// Past usage.
    pub fn ledger(&self) -> &Ledger {
        &self.cluster.ledger
    }

    /// For storing past usage, and restoring it.
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.cluster.ledger
    }

    /// When the next offer or decline filter runs out.
    pub fn next_expiry(&self) -> Option<Time> {
        self.next_offer_expiry().into_iter().chain(self.next_filter_expiry()).min()
    }

    fn configure(&mut self, role: &str, change: impl FnOnce(&mut Role)) {
        self.cluster.shares_changed_in = self.cluster.next_version();
        let Cluster { roles, ledger, roles_with_quota, .. } = &mut self.cluster;
        let key = roles.ensure(role, ledger);
        *roles_with_quota -= usize::from(roles[key].quota.is_some());
        change(roles.get_mut(key));
        *roles_with_quota += usize::from(roles[key].quota.is_some());
        roles.prune(key, ledger);
    }
}

impl Deref for Allocator {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
