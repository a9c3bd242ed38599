//! The tree of roles. A role is in it while it has a framework, a reservation, a weight or a quota,
//! or a role below it has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use proffer_sdk::abi::{NEVER, key_of};

use super::{AccountKey, CowSlab, Ledger, MembershipKey, Tally};
use crate::{Quantities, Quota};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RoleKey(usize);

/// Shared between snapshots, since roles come and go far less often than their shares change.
type ByPath = Arc<BTreeMap<Arc<str>, RoleKey>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Roles {
    nodes: CowSlab<Role>,
    by_path: ByPath,
    pub top: ByPath,
}

#[derive(Clone, Debug)]
pub(crate) struct Role {
    pub parent: Option<RoleKey>,
    pub children: ByPath,
    /// By framework id, which breaks ties.
    pub memberships: Arc<BTreeSet<(Arc<str>, MembershipKey)>>,
    /// Its own memberships and those of every role below.
    pub subtree_memberships: usize,
    pub weight: f64,
    pub quota: Option<Arc<Quota>>,
    /// The whole subtree's.
    pub share: Share,
    /// That of its own memberships, which compete with its children as the leaf `role/.`.
    pub own_share: Share,
    /// The subtree's reserved scalars, used or not.
    pub reserved: Quantities,
    /// The unreserved scalars that the subtree uses or has on offer.
    pub unreserved: Quantities,
    /// Those of them that it uses.
    pub unreserved_used: Quantities,
}

#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub path: Arc<str>,
    pub key: u64,
    pub account: AccountKey,
    pub allocated: Tally,
    pub used: Tally,
    pub times_offered: u64,
    pub last_offer: f64,
}

impl Share {
    fn new(path: Arc<str>, ledger: &mut Ledger) -> Self {
        Self {
            key: key_of(&path),
            account: ledger.open(path.clone(), None),
            path,
            allocated: Tally::default(),
            used: Tally::default(),
            times_offered: 0,
            last_offer: NEVER,
        }
    }
}

impl Role {
    pub fn path(&self) -> &Arc<str> {
        &self.share.path
    }

    /// Whether a role below it has a framework.
    pub fn has_memberships_below(&self) -> bool {
        self.subtree_memberships > self.memberships.len()
    }

    /// What counts against its quota.
    pub fn consumed_or_offered(&self) -> Quantities {
        self.reserved.clone() + &self.unreserved
    }

    pub fn unmet_guarantees(&self) -> Quantities {
        let guarantees = self.quota.as_ref().map(|quota| quota.guarantees.clone());
        guarantees.unwrap_or_default() - &self.consumed_or_offered()
    }

    fn is_needed(&self) -> bool {
        !(self.children.is_empty() && self.memberships.is_empty() && self.reserved.is_empty())
            || self.quota.is_some()
            || self.weight != 1.0
    }
}

impl Roles {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn get(&self, path: &str) -> Option<&Role> {
        self.by_path.get(path).map(|key| &self[*key])
    }

    /// A role and each one above it.
    pub fn upwards(&self, key: RoleKey) -> impl Iterator<Item = &Role> {
        std::iter::successors(Some(&self[key]), |role| Some(&self[role.parent?]))
    }

    pub fn keys(&self) -> impl Iterator<Item = RoleKey> {
        self.by_path.values().copied()
    }

    /// Every role, by path.
    pub fn iter(&self) -> impl Iterator<Item = &Role> {
        self.by_path.values().map(|key| &self[*key])
    }

    /// Finds a role, or adds it and those above it. [`Self::prune`] must follow.
    pub fn ensure(&mut self, path: &str, ledger: &mut Ledger) -> RoleKey {
        if let Some(key) = self.by_path.get(path) {
            return *key;
        }
        let parent = path.rsplit_once('/').map(|(parent, _)| self.ensure(parent, ledger));
        let path = Arc::<str>::from(path);
        let key = RoleKey(self.nodes.insert(Role {
            parent,
            children: Arc::default(),
            memberships: Arc::default(),
            subtree_memberships: 0,
            weight: 1.0,
            quota: None,
            share: Share::new(path.clone(), ledger),
            own_share: Share::new(format!("{path}/.").into(), ledger),
            reserved: Quantities::default(),
            unreserved: Quantities::default(),
            unreserved_used: Quantities::default(),
        }));
        self.children_of(parent).insert(path.clone(), key);
        Arc::make_mut(&mut self.by_path).insert(path, key);
        key
    }

    /// Removes a role, and then those above it, if nothing needs them.
    pub fn prune(&mut self, key: RoleKey, ledger: &mut Ledger) {
        let mut next = Some(key);
        while let Some(key) = next.filter(|key| !self[*key].is_needed()) {
            let role = self.nodes.remove(key.0);
            self.children_of(role.parent).remove(role.path());
            Arc::make_mut(&mut self.by_path).remove(role.path());
            ledger.close(role.share.account);
            ledger.close(role.own_share.account);
            next = role.parent;
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: RoleKey) -> &mut Role {
        &mut self.nodes[key.0]
    }

    /// Changes a role and each one above it.
    #[inline]
    pub fn climb(&mut self, key: RoleKey, mut change: impl FnMut(&mut Role)) {
        let mut next = Some(key);
        while let Some(key) = next {
            let role = self.get_mut(key);
            change(role);
            next = role.parent;
        }
    }

    pub fn add_membership(
        &mut self,
        key: RoleKey,
        framework_id: Arc<str>,
        membership: MembershipKey,
    ) {
        let mut is_above = false;
        self.climb(key, |role| {
            // As in Mesos, the leaf `role/.` starts as a copy of the role that it is split from.
            if is_above && !role.has_memberships_below() {
                role.own_share.times_offered = role.share.times_offered;
            }
            role.subtree_memberships += 1;
            is_above = true;
        });
        let role = self.get_mut(key);
        if role.memberships.is_empty() {
            role.own_share.times_offered = 0;
        }
        Arc::make_mut(&mut role.memberships).insert((framework_id, membership));
    }

    pub fn remove_membership(
        &mut self,
        key: RoleKey,
        framework_id: Arc<str>,
        membership: MembershipKey,
    ) {
        Arc::make_mut(&mut self.get_mut(key).memberships).remove(&(framework_id, membership));
        self.climb(key, |role| {
            role.subtree_memberships -= 1;
            if role.subtree_memberships == 0 {
                role.share.times_offered = 0;
            }
        });
    }

    fn children_of(&mut self, parent: Option<RoleKey>) -> &mut BTreeMap<Arc<str>, RoleKey> {
        Arc::make_mut(match parent {
            Some(parent) => &mut self.nodes[parent.0].children,
            None => &mut self.top,
        })
    }
}

impl Index<RoleKey> for Roles {
    type Output = Role;

    #[inline]
    fn index(&self, key: RoleKey) -> &Role {
        &self.nodes[key.0]
    }
}
