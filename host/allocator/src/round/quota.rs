//! Guarantees, limits and headroom, by Mesos's rules. Only unreserved scalars are rationed.
//!
//! Unlike in Mesos, a role's quota serves and binds every role below it.

use std::sync::Arc;

use super::Stage;
use super::tables::Node;
use crate::{Cluster, Quantities, Quota};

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
        let (mut required, mut available) =
            (Quantities::default(), cluster.unreserved_total.clone());
        let mut unheld = cluster.scalar_total.clone();
        for role in cluster.roles.top.values().map(|key| &cluster.roles[*key]) {
            available -= &role.unreserved;
            unheld -= &role.share.allocated.amounts;
            if role.quota.is_some() {
                required += &role.unmet_guarantees();
            }
        }
        // This is the lesser only when a shared volume is charged to several roles.
        let available = available.min(&unheld);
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

    /// Counts the unreserved scalars of an offer.
    #[inline]
    pub fn spend(&mut self, stage: Stage, leaf: usize, offered: &Quantities) {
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
