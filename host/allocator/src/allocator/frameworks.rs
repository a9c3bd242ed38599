//! Frameworks join and leave roles, and say whether they want offers.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Allocator, Ending};
use crate::cluster::{Framework, Membership, MembershipKey, Profile};
use crate::{Cluster, FrameworkKey, FrameworkSpec, Quantities, Time};

impl Allocator {
    /// Adds a framework, active.
    pub fn add_framework(&mut self, spec: FrameworkSpec, now: Time) -> FrameworkKey {
        self.arrivals += 1;
        let profile = Arc::new(Profile::new(&spec, self.arrivals, Quantities::default()));
        let framework = Framework {
            profile,
            memberships: Default::default(),
            has_left: false,
            is_active: true,
        };
        let key = FrameworkKey(self.cluster.frameworks.insert(framework) as u32);
        self.update_framework(key, spec, now);
        key
    }

    /// Replaces what a framework says of itself, its id aside. A role that is no longer suppressed
    /// is revived. Offers in roles that it leaves are the caller's to rescind.
    pub fn update_framework(&mut self, key: FrameworkKey, spec: FrameworkSpec, now: Time) {
        let old = &self.cluster.frameworks[key.index()].profile;
        self.set_profile(key, Profile::new(&spec, old.arrival, old.demand.clone()));
        let memberships = self.memberships_of(key).iter();
        let mut left: FxHashMap<_, _> =
            memberships.map(|it| (self.role_of(*it).clone(), *it)).collect();
        let version = self.cluster.next_version();
        for role in spec.roles {
            let known = left.remove(role.role.as_str());
            let membership = known.unwrap_or_else(|| self.add_membership(key, &role.role, now));
            if self.membership(membership).is_suppressed && !role.suppressed {
                self.revive_membership(membership, now);
            }
            self.edit_membership(membership, |membership| {
                membership.is_suppressed = role.suppressed;
                membership.subscription = Some(role.into());
                membership.described_in = version;
            });
        }
        left.into_values().for_each(|membership| self.unsubscribe(membership));
    }

    /// An inactive framework gets no offers, and loses its decline filters.
    pub fn set_framework_active(&mut self, key: FrameworkKey, is_active: bool) {
        self.cluster.frameworks[key.index()].is_active = is_active;
        for membership in self.memberships_of(key).to_vec() {
            self.edit_membership(membership, |membership| membership.is_active = is_active);
        }
        if !is_active {
            self.clear_filters(key);
        }
    }

    /// Removes a framework, and ends any offers to it. What it ran is released as usual, before or
    /// after.
    pub fn remove_framework(&mut self, key: FrameworkKey) {
        for offer in self.offers_of(key).collect::<Vec<_>>() {
            self.end_offer(offer, Ending::Rescinded, Time::ZERO);
        }
        for membership in self.memberships_of(key).to_vec() {
            self.unsubscribe(membership);
        }
        self.cluster.frameworks[key.index()].has_left = true;
        self.forget_framework_if_done(key);
    }

    /// Stops offers in these roles, or in all if none is named.
    pub fn suppress(&mut self, key: FrameworkKey, roles: &[String]) {
        for membership in self.memberships_named(key, roles) {
            self.edit_membership(membership, |membership| membership.is_suppressed = true);
        }
    }

    /// Clears suppression and decline filters in these roles, or in all if none is named.
    pub fn revive(&mut self, key: FrameworkKey, roles: &[String], now: Time) {
        for membership in self.memberships_named(key, roles) {
            self.revive_membership(membership, now);
        }
    }

    /// Notes what a framework says it needs, for the policy to see.
    pub fn request(&mut self, key: FrameworkKey, demand: &Quantities) {
        let old = &self.cluster.frameworks[key.index()].profile;
        self.set_profile(key, Profile { demand: demand.clone(), ..Profile::clone(old) });
    }

    fn set_profile(&mut self, key: FrameworkKey, profile: Profile) {
        let Cluster { frameworks, memberships, .. } = &mut self.cluster;
        let framework = &mut frameworks[key.index()];
        framework.profile = Arc::new(profile);
        for membership in &framework.memberships {
            memberships[membership.index()].profile = framework.profile.clone();
        }
    }

    pub(super) fn add_membership(
        &mut self,
        key: FrameworkKey,
        role: &str,
        now: Time,
    ) -> MembershipKey {
        let membership = self.cluster.add_membership(key, role, now);
        if self.indexes.len() <= membership.index() {
            self.indexes.resize_with(membership.index() + 1, Default::default);
        }
        membership
    }

    /// A membership lasts while its framework is subscribed to the role or holds anything in it.
    pub(super) fn remove_membership_if_vacant(&mut self, key: MembershipKey) {
        if !self.membership(key).is_vacant() {
            return;
        }
        self.edit_state_everywhere(key, |state| state.forget(key));
        self.indexes[key.index()] = Default::default();
        let Cluster { frameworks, memberships, roles, ledger, .. } = &mut self.cluster;
        let membership = memberships.remove(key.index());
        frameworks[membership.framework.index()].memberships.retain(|other| *other != key);
        roles.remove_membership(membership.role, membership.profile.id.clone(), key);
        roles.prune(membership.role, ledger);
        ledger.close(membership.account);
        self.forget_framework_if_done(membership.framework);
    }

    fn forget_framework_if_done(&mut self, key: FrameworkKey) {
        let framework = &self.cluster.frameworks[key.index()];
        if framework.has_left && framework.memberships.is_empty() {
            self.cluster.frameworks.remove(key.index());
        }
    }

    fn unsubscribe(&mut self, membership: MembershipKey) {
        self.edit_membership(membership, |membership| membership.subscription = None);
        self.edit_state_everywhere(membership, |state| {
            _ = state.drop_filters(membership, |_| true)
        });
        self.remove_membership_if_vacant(membership);
    }

    fn revive_membership(&mut self, membership: MembershipKey, now: Time) {
        self.edit_membership(membership, |membership| {
            let history = &mut membership.history;
            // Reviving again and again for the same work must not put off the end of a hold.
            if membership.is_suppressed || history.last_launch >= history.waiting_since {
                history.waiting_since = now.as_secs_f64();
            }
            (history.declines_in_a_row, history.last_revive) = (0, now.as_secs_f64());
            membership.is_suppressed = false;
        });
        self.edit_state_everywhere(membership, |state| {
            state.drop_filters(membership, |_| true);
            state.count(membership, |counts| counts.declines = 0);
        });
    }

    fn edit_membership(&mut self, key: MembershipKey, change: impl FnOnce(&mut Membership)) {
        let Cluster { memberships, memberships_wanting_offers, .. } = &mut self.cluster;
        let membership = &mut memberships[key.index()];
        *memberships_wanting_offers -= usize::from(membership.wants_offers());
        change(membership);
        *memberships_wanting_offers += usize::from(membership.wants_offers());
    }

    fn memberships_named(&self, key: FrameworkKey, roles: &[String]) -> Vec<MembershipKey> {
        let roles: FxHashSet<_> = roles.iter().map(String::as_str).collect();
        let is_named = |membership: &MembershipKey| roles.contains(&**self.role_of(*membership));
        self.memberships_of(key)
            .iter()
            .copied()
            .filter(|membership| roles.is_empty() || is_named(membership))
            .collect()
    }
}
