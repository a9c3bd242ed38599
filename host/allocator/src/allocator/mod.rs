//! Every change to the books.

mod agents;
mod filters;
mod frameworks;
mod holdings;
mod offers;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Deref;
use std::sync::Arc;

pub use holdings::Holder;
pub use offers::{Ending, Offer, OfferKey};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cluster::{Ledger, RoleKey, Roles, SeatKey};
use crate::{AgentKey, Cluster, Config, Quota, Resources, Time};

/// The books: a [`Cluster`], which it dereferences to, and indexes into it.
///
/// It trusts its caller to have validated each change. What a framework may do is the master's
/// business.
#[derive(Debug, Default)]
pub struct Allocator {
    cluster: Cluster,
    /// Where each open offer is.
    offers: FxHashMap<OfferKey, AgentKey>,
    /// By seat. No round needs these, so a snapshot does not pay for them.
    indexes: Vec<SeatIndex>,
    offer_expiries: BTreeSet<(Time, OfferKey)>,
    /// The first filter to end, of each standing that has any.
    filter_expiries: BTreeSet<(Time, AgentKey, SeatKey)>,
    /// The totals of the latest kinds of agent. Most clusters have few.
    models: VecDeque<Resources>,
    offers_made: u64,
    arrivals: u64,
}

#[derive(Debug, Default)]
struct SeatIndex {
    /// Oldest first. Some may have ended, but never many more than are open.
    offers: Vec<OfferKey>,
    /// Where it has a standing.
    agents: FxHashSet<AgentKey>,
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

    /// Sets a role's weight, which must be positive, and says whether it is in force. As in Mesos,
    /// it is not for a role that already competes only through the roles below it.
    pub fn set_weight(&mut self, role: &str, weight: f64) -> bool {
        self.configure(role, |roles, key| roles.set_weight(key, weight))
    }

    /// Notes a round, whether or not it offered anything.
    pub fn note_round(&mut self) {
        self.cluster.roles.rounds += u64::from(self.agent_count > 0);
    }

    /// Replaces a top-level role's quota. An empty one removes it.
    pub fn set_quota(&mut self, role: &str, quota: Quota) {
        let quota = (quota != Quota::default()).then(|| quota.into());
        self.configure(role, |roles, key| roles.get_mut(key).quota = quota);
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

    fn configure<T>(&mut self, role: &str, change: impl FnOnce(&mut Roles, RoleKey) -> T) -> T {
        let Cluster { roles, ledger, .. } = &mut self.cluster;
        let key = roles.ensure(role, ledger);
        let outcome = change(roles, key);
        roles.prune(key, ledger);
        outcome
    }
}

impl Deref for Allocator {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
