//! Guarantees, limits and headroom, by Mesos's rules. Only unreserved scalars are rationed.
//!
//! Unlike in Mesos, a role's quota serves and binds every role below it.

use std::sync::Arc;

use super::tables::Node;
use super::{Planned, Stage};
use crate::{Cluster, Name, Quantities, Quota, Resources};

pub(super) struct Budget {
    /// One for each top-level role that has both a quota and frameworks.
    accounts: Vec<Account>,
    /// For each node, the account of the top-level role that it is in.
    account_of: Vec<Option<u32>>,
    /// What agents that have yet to return may be running. Any of it may count against any limit.
    unreported: Quantities,
    /// The sum of all unmet guarantees.
    required: Quantities,
    /// The unreserved scalars that are free anywhere in the cluster.
    available: Quantities,
}

struct Account {
    quota: Arc<Quota>,
    consumed: Quantities,
}

/// What quota keeps out of an offer.
#[derive(Default)]
pub(super) struct Withheld {
    pub by_limit: Quantities,
    pub for_others: Quantities,
}

impl Budget {
    pub fn new(cluster: &Cluster, nodes: &[Node]) -> Self {
        let (mut accounts, mut account_of) = (Vec::new(), Vec::with_capacity(nodes.len()));
        for node in nodes {
            account_of.push(match node.parent {
                Some(parent) => account_of[parent as usize],
                None => node.role.quota.clone().map(|quota| {
                    accounts.push(Account { quota, consumed: node.role.consumed_or_offered() });
                    accounts.len() as u32 - 1
                }),
            });
        }
        let (required, available) = headroom(cluster);
        Self { accounts, account_of, unreported: cluster.unreported.clone(), required, available }
    }

    pub fn has_unmet_guarantees(&self) -> bool {
        !self.required.is_empty()
    }

    /// Whether a leaf is under a guarantee that is not met.
    pub fn is_owed(&self, leaf: usize) -> bool {
        !self.unmet(leaf).is_empty()
    }

    #[inline]
    pub fn has_quota(&self, leaf: usize) -> bool {
        self.account_of[leaf].is_some()
    }

    /// What a leaf may not have of `free`; `None` if this stage has nothing for it.
    pub fn withheld(&self, stage: Stage, leaf: usize, free: &Quantities) -> Option<Withheld> {
        let mut withheld = Withheld::default();
        if let Some(Account { quota, consumed }) = self.account(leaf) {
            for (name, limit) in &quota.limits {
                let taken = consumed.get(name).saturating_add(self.unreported.get(name));
                withheld.by_limit.set(name, free.get(name) - (limit - taken).max(0));
            }
        }
        let mut extra = free.clone() - &withheld.by_limit;
        if stage == Stage::Guarantees {
            extra -= &Some(extra.min(&self.unmet(leaf))).filter(|it| !it.is_empty())?;
        }
        if self.has_unmet_guarantees() {
            withheld.for_others = extra - &(self.available.clone() - &self.required);
        }
        Some(withheld)
    }

    #[inline]
    pub fn spend(&mut self, stage: Stage, leaf: usize, offered: &Resources) {
        if !self.has_unmet_guarantees() && !self.has_quota(leaf) {
            return;
        }
        let offered = &offered.unreserved_scalars();
        if stage == Stage::Guarantees {
            self.required -= &offered.min(&self.unmet(leaf));
        }
        if let Some(account) = self.account_of[leaf] {
            self.accounts[account as usize].consumed += offered;
        }
        self.available -= offered;
    }

    fn account(&self, leaf: usize) -> Option<&Account> {
        self.account_of[leaf].map(|account| &self.accounts[account as usize])
    }

    fn unmet(&self, leaf: usize) -> Quantities {
        self.account(leaf).map(|it| it.quota.guarantees.clone() - &it.consumed).unwrap_or_default()
    }
}

/// The sum of all unmet guarantees, and the unreserved scalars that are free anywhere.
fn headroom(cluster: &Cluster) -> (Quantities, Quantities) {
    let (mut required, mut available) = (Quantities::default(), cluster.unreserved_total.clone());
    if cluster.roles_with_quota == 0 {
        return (required, available);
    }
    let mut unheld = cluster.scalar_total.clone();
    for role in cluster.roles.top.values().map(|key| &cluster.roles[*key]) {
        available -= &role.unreserved;
        unheld -= &role.share.allocated.amounts;
        if role.quota.is_some() {
            required += &role.unmet_guarantees();
        }
    }
    // This is the lesser only when a shared volume is charged to several roles.
    (required, available.min(&unheld))
}

/// Holds a plan's offers to the limits and guarantees as they stand when it is committed.
pub(crate) struct QuotaCheck {
    /// The resources of which some guarantee is unmet, with how much of each no guarantee needs.
    spare: Vec<(Name, i64)>,
    has_limits: bool,
}

impl QuotaCheck {
    /// `None` if no role has a quota.
    pub fn new(cluster: &Cluster) -> Option<Self> {
        (cluster.roles_with_quota > 0).then(|| {
            let (required, available) = headroom(cluster);
            let spare = |(name, required): (Name, i64)| {
                let spare = available.get(&name) - required;
                (name, spare.max(0))
            };
            let mut quotas = cluster.roles.top.values().flat_map(|key| &cluster.roles[*key].quota);
            let has_limits = quotas.any(|quota| !quota.limits.is_empty());
            Self { spare: required.iter().map(spare).collect(), has_limits }
        })
    }

    /// Says whether the offer may be made. If so, the caller must make it before the next call.
    pub fn admit(&mut self, cluster: &Cluster, offer: &Planned) -> bool {
        if self.spare.is_empty() && !self.has_limits {
            return true;
        }
        let role = &cluster.roles[cluster.roles.top_of(cluster.membership(offer.membership).role)];
        let mut beyond_guarantee = offer.resources.unreserved_scalars();
        if let Some(quota) = &role.quota {
            let consumed = role.consumed_or_offered();
            let passes = |(name, limit): (&Name, &i64)| {
                let taken = consumed.get(name).saturating_add(cluster.unreported.get(name));
                beyond_guarantee.get(name) > (limit - taken).max(0)
            };
            if quota.limits.iter().any(passes) {
                return false;
            }
            beyond_guarantee -= &(quota.guarantees.clone() - &consumed);
        }
        let fits = self.spare.iter().all(|(name, spare)| beyond_guarantee.get(name) <= *spare);
        if fits {
            self.spare.iter_mut().for_each(|(name, spare)| *spare -= beyond_guarantee.get(name));
        }
        fits
    }
}
