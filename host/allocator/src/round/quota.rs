//! Guarantees, limits and headroom, by Mesos's rules. Only unreserved scalars are rationed.

use std::sync::Arc;

use super::Stage;
use super::tables::Node;
use crate::{Cluster, Quantities, Quota};

pub(super) struct Budget {
    /// By node, for the leaf that holds the frameworks of a role with quota. As in Mesos, a role's
    /// quota neither serves nor binds the roles below it.
    accounts: Vec<Option<Box<Account>>>,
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
        let account = |node: &Node| {
            let quota = node.role.quota.clone().filter(|_| node.is_leaf)?;
            Some(Box::new(Account { quota, consumed: node.role.consumed_or_offered() }))
        };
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
        Self { accounts: nodes.iter().map(account).collect(), required, available }
    }

    pub fn has_unmet_guarantees(&self) -> bool {
        !self.required.is_empty()
    }

    /// Whether a leaf has a guarantee that is not met.
    pub fn is_owed(&self, leaf: usize) -> bool {
        !self.unmet(leaf).is_empty()
    }

    #[inline]
    pub fn has_quota(&self, leaf: usize) -> bool {
        self.accounts[leaf].is_some()
    }

    /// What a leaf may not have of `free`; `None` if this stage has nothing for it.
    pub fn withheld(&self, stage: Stage, leaf: usize, free: &Quantities) -> Option<Withheld> {
        let guaranteed = match stage {
            Stage::Guarantees => Some(free.min(&self.unmet(leaf))).filter(|it| !it.is_empty())?,
            Stage::Everyone => Quantities::default(),
        };
        let (mut extra, mut withheld) = (free.clone() - &guaranteed, Withheld::default());
        if let Some(account) = &self.accounts[leaf] {
            for (name, limit) in &account.quota.limits {
                let taken = account.consumed.get(name).saturating_add(guaranteed.get(name));
                withheld.by_limit.set(name, extra.get(name) - (limit - taken).max(0));
            }
            extra -= &withheld.by_limit;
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
        if let Some(account) = &mut self.accounts[leaf] {
            account.consumed += offered;
        }
        self.available -= offered;
    }

    fn unmet(&self, leaf: usize) -> Quantities {
        let account = self.accounts[leaf].as_ref();
        account.map(|it| it.quota.guarantees.clone() - &it.consumed).unwrap_or_default()
    }
}
