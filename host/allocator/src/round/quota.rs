//! Guarantees, limits and headroom, by Mesos's rules. Only unreserved scalars are rationed.
//!
//! Unlike in Mesos, a role at any level may have a quota, which serves and binds every role below it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tables::Node;
use super::{Planned, Stage};
use crate::cluster::RoleKey;
use crate::{Cluster, Quantities, Quota, Resources};

pub(super) struct Budget {
    accounts: Accounts,
    /// For each node, the account of the nearest role at or above it that has a quota.
    account_of: Vec<Option<u32>>,
}

/// What quota keeps out of an offer.
#[derive(Default)]
pub(super) struct Withheld {
    pub by_limit: Quantities,
    pub for_others: Quantities,
}

impl Budget {
    pub fn new(cluster: &Cluster, nodes: &[Node]) -> Self {
        let (accounts, mut account_of) = (Accounts::new(cluster), Vec::with_capacity(nodes.len()));
        for node in nodes {
            let own = node.role.quota.as_ref().map(|_| accounts.by_role[node.role.path()]);
            account_of.push(own.or_else(|| account_of[node.parent? as usize]));
        }
        Self { accounts, account_of }
    }

    pub fn has_unmet_guarantees(&self) -> bool {
        !self.accounts.required.is_empty()
    }

    /// Whether a leaf is under a guarantee that is not met.
    pub fn is_owed(&self, leaf: usize) -> bool {
        !self.accounts.claim(self.account_of[leaf]).is_empty()
    }

    #[inline]
    pub fn has_quota(&self, leaf: usize) -> bool {
        self.account_of[leaf].is_some()
    }

    /// What a leaf may not have of `free`; `None` if this stage has nothing for it.
    pub fn withheld(&self, stage: Stage, leaf: usize, free: &Quantities) -> Option<Withheld> {
        self.accounts.withheld(stage, self.account_of[leaf], free)
    }

    #[inline]
    pub fn spend(&mut self, stage: Stage, leaf: usize, offered: &Resources) {
        if self.has_unmet_guarantees() || self.has_quota(leaf) {
            self.accounts.spend(stage, self.account_of[leaf], &offered.unreserved_scalars());
        }
    }
}

/// One account for each role that has a quota, with or without frameworks.
#[derive(Default)]
struct Accounts {
    all: Vec<Account>,
    by_role: FxHashMap<Arc<str>, u32>,
    /// What agents that have yet to return may be running. Any of it may count against any limit.
    unreported: Quantities,
    /// All that unmet guarantees need.
    required: Quantities,
    /// The unreserved scalars that are free anywhere in the cluster.
    available: Quantities,
}

struct Account {
    /// The nearest account above.
    parent: Option<u32>,
    quota: Arc<Quota>,
    consumed: Quantities,
    /// The sum of the needs of the nearest accounts below.
    needed_below: Quantities,
}

impl Account {
    /// What its own guarantee and those below it still need, as far as its limits allow. What a role
    /// below is given counts towards both.
    fn need(&self) -> Quantities {
        let mut need = self.quota.guarantees.clone() - &self.consumed;
        if !self.needed_below.is_empty() {
            need = need - &self.needed_below + &self.needed_below;
            for (name, limit) in &self.quota.limits {
                need.set(name, need.get(name).min(limit - self.consumed.get(name)));
            }
        }
        need
    }

    /// The part of its need that any role within it may take.
    fn open_need(&self) -> Quantities {
        self.need() - &self.needed_below
    }
}

impl Accounts {
    fn new(cluster: &Cluster) -> Self {
        let (unreported, available) =
            (cluster.unreported.clone(), cluster.unreserved_total.clone());
        let mut accounts = Self { unreported, available, ..Self::default() };
        if cluster.roles_with_quota == 0 {
            return accounts;
        }
        let mut unheld = cluster.scalar_total.clone();
        for key in cluster.roles.top.values() {
            accounts.available -= &cluster.roles[*key].unreserved;
            unheld -= &cluster.roles[*key].share.allocated.amounts;
            accounts.open(cluster, *key, None);
        }
        // This is the lesser only when a shared volume is charged to several roles.
        accounts.available = accounts.available.min(&unheld);
        accounts
    }

    /// Opens the accounts of a role and of those below it.
    fn open(&mut self, cluster: &Cluster, key: RoleKey, parent: Option<u32>) {
        let role = &cluster.roles[key];
        let own = role.quota.clone().map(|quota| {
            let (number, consumed) = (self.all.len() as u32, role.consumed_or_offered());
            self.all.push(Account { parent, quota, consumed, needed_below: Quantities::default() });
            self.by_role.insert(role.path().clone(), number);
            number
        });
        role.children.values().for_each(|child| self.open(cluster, *child, own.or(parent)));
        if let Some(need) = own.map(|own| self.all[own as usize].need()) {
            match parent {
                Some(parent) => self.all[parent as usize].needed_below += &need,
                None => self.required += &need,
            }
        }
    }

    fn upwards(&self, from: Option<u32>) -> impl Iterator<Item = &Account> {
        let at = |number: Option<u32>| number.map(|number| &self.all[number as usize]);
        std::iter::successors(at(from), move |account| at(account.parent))
    }

    /// How much a role with this account can take towards guarantees.
    fn claim(&self, account: Option<u32>) -> Quantities {
        self.upwards(account).fold(Quantities::default(), |sum, it| sum + &it.open_need())
    }

    fn withheld(&self, stage: Stage, account: Option<u32>, free: &Quantities) -> Option<Withheld> {
        let (mut by_limit, mut for_kin, mut claim) =
            <(Quantities, Quantities, Quantities)>::default();
        for account in self.upwards(account) {
            for (name, limit) in &account.quota.limits {
                let taken = account.consumed.get(name).saturating_add(self.unreported.get(name));
                let left = (limit - taken).max(0);
                by_limit.set(name, by_limit.get(name).max(free.get(name) - left));
                // Room is kept within a limit for the guarantees of the other roles under it.
                let open = claim.get(name) + (left - account.needed_below.get(name)).max(0);
                for_kin.set(name, for_kin.get(name).max(free.get(name) - open));
            }
            claim += &account.open_need();
        }
        let mut for_others = for_kin - &by_limit;
        let mut extra = free.clone() - &by_limit - &for_others;
        if stage == Stage::Guarantees {
            extra -= &Some(extra.min(&claim)).filter(|it| !it.is_empty())?;
        }
        if !self.required.is_empty() {
            for_others += &(extra - &(self.available.clone() - &self.required));
        }
        Some(Withheld { by_limit, for_others })
    }

    fn spend(&mut self, stage: Stage, mut account: Option<u32>, offered: &Quantities) {
        let mut met = Quantities::default();
        while let Some(spender) = account.map(|number| &mut self.all[number as usize]) {
            let before = spender.need();
            spender.consumed += offered;
            spender.needed_below -= &met;
            (met, account) = (before - &spender.need(), spender.parent);
        }
        if stage == Stage::Guarantees {
            self.required -= &met;
        }
        self.available -= offered;
    }
}

/// Holds a plan's offers to the limits and guarantees as they stand when it is committed.
pub(crate) struct QuotaCheck(Accounts);

impl QuotaCheck {
    /// `None` if no quota could stand in the way of an offer.
    pub fn new(cluster: &Cluster) -> Option<Self> {
        let accounts = Accounts::new(cluster);
        let has_limits = accounts.all.iter().any(|account| !account.quota.limits.is_empty());
        (has_limits || !accounts.required.is_empty()).then_some(Self(accounts))
    }

    /// Says whether the offer may be made. If so, the caller must make it.
    pub fn admit(&mut self, cluster: &Cluster, offer: &Planned) -> bool {
        let mut roles = cluster.roles.upwards(cluster.membership(offer.membership).role);
        let account = roles.find(|it| it.quota.is_some()).map(|it| self.0.by_role[it.path()]);
        let amounts = offer.resources.unreserved_scalars();
        // The first stage is the more generous, wherever it has anything for a role.
        let in_stage = |stage| self.0.withheld(stage, account, &amounts);
        let withheld = in_stage(Stage::Guarantees).or_else(|| in_stage(Stage::Everyone));
        let fits = withheld.is_some_and(|it| it.by_limit.is_empty() && it.for_others.is_empty());
        if fits {
            self.0.spend(Stage::Guarantees, account, &amounts);
        }
        fits
    }
}
