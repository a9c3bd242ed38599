//! Frameworks take and leave their seats, and say whether they want offers.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Allocator, Ending};
use crate::cluster::{Framework, History, Profile, Seat, SeatKey};
use crate::{Cluster, FrameworkKey, FrameworkSpec, Quantities, Time};

impl Allocator {
    /// Adds a framework, active.
    pub fn add_framework(&mut self, spec: FrameworkSpec, now: Time) -> FrameworkKey {
        self.arrivals += 1;
        let profile = Arc::new(Profile::new(&spec, self.arrivals, Quantities::default()));
        let framework =
            Framework { profile, seats: Default::default(), has_left: false, is_active: true };
        let key = FrameworkKey(self.cluster.frameworks.insert(framework) as u32);
        self.update_framework(key, spec, now);
        key
    }

    /// Replaces what a framework says of itself, its id aside. A role that is no longer suppressed
    /// is revived. Offers in roles that it leaves are the caller's to rescind.
    pub fn update_framework(&mut self, key: FrameworkKey, spec: FrameworkSpec, now: Time) {
        let old = &self.cluster.frameworks[key.index()].profile;
        self.set_profile(key, Profile::new(&spec, old.arrival, old.demand.clone()));
        let seats = self.seats_of(key).iter();
        let mut left: FxHashMap<_, _> = seats.map(|it| (self.role_of(*it).clone(), *it)).collect();
        for role in spec.roles {
            let known = left.remove(role.role.as_str());
            let seat = known.unwrap_or_else(|| self.add_seat(key, &role.role, now));
            if self.seat(seat).is_suppressed && !role.suppressed {
                self.revive_seat(seat, now);
            }
            self.edit_seat(seat, |seat| {
                seat.is_suppressed = role.suppressed;
                seat.subscription = Some(role.into());
            });
        }
        left.into_values().for_each(|seat| self.unsubscribe(seat));
    }

    /// An inactive framework gets no offers, and loses its decline filters.
    pub fn set_framework_active(&mut self, key: FrameworkKey, is_active: bool) {
        self.cluster.frameworks[key.index()].is_active = is_active;
        for seat in self.seats_of(key).to_vec() {
            self.edit_seat(seat, |seat| seat.is_active = is_active);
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
        for seat in self.seats_of(key).to_vec() {
            self.unsubscribe(seat);
        }
        self.cluster.frameworks[key.index()].has_left = true;
        self.forget_framework_if_done(key);
    }

    /// Stops offers in these roles, or in all if none is named.
    pub fn suppress(&mut self, key: FrameworkKey, roles: &[String]) {
        for seat in self.seats_named(key, roles) {
            self.edit_seat(seat, |seat| seat.is_suppressed = true);
        }
    }

    /// Clears suppression and decline filters in these roles, or in all if none is named.
    pub fn revive(&mut self, key: FrameworkKey, roles: &[String], now: Time) {
        for seat in self.seats_named(key, roles) {
            self.revive_seat(seat, now);
        }
    }

    /// Notes what a framework says it needs, for the policy to see.
    pub fn request(&mut self, key: FrameworkKey, demand: &Quantities) {
        let old = &self.cluster.frameworks[key.index()].profile;
        self.set_profile(key, Profile { demand: demand.clone(), ..Profile::clone(old) });
    }

    fn set_profile(&mut self, key: FrameworkKey, profile: Profile) {
        let Cluster { frameworks, seats, .. } = &mut self.cluster;
        let framework = &mut frameworks[key.index()];
        framework.profile = Arc::new(profile);
        for seat in &framework.seats {
            seats[seat.index()].profile = framework.profile.clone();
        }
    }

    pub(super) fn add_seat(&mut self, key: FrameworkKey, role: &str, now: Time) -> SeatKey {
        let Cluster { frameworks, seats, roles, ledger, .. } = &mut self.cluster;
        let (framework, role) = (&mut frameworks[key.index()], roles.ensure(role, ledger));
        let seat = SeatKey(seats.insert(Seat {
            framework: key,
            role,
            account: ledger.open(roles[role].path().clone(), Some(framework.profile.payer.clone())),
            profile: framework.profile.clone(),
            subscription: None,
            is_active: framework.is_active,
            is_suppressed: false,
            allocated: Default::default(),
            used: Default::default(),
            open_offers: 0,
            tasks: 0,
            executors: 0,
            history: History::new(now.as_secs_f64()),
        }) as u32);
        framework.seats.push(seat);
        roles.seat(role, framework.profile.id.clone(), seat);
        if self.indexes.len() <= seat.index() {
            self.indexes.resize_with(seat.index() + 1, Default::default);
        }
        seat
    }

    /// A seat lasts while its framework is subscribed to the role or holds anything in it.
    pub(super) fn remove_seat_if_vacant(&mut self, key: SeatKey) {
        if !self.seat(key).is_vacant() {
            return;
        }
        self.edit_standings(key, |standings| standings.forget(key));
        self.indexes[key.index()] = Default::default();
        let Cluster { frameworks, seats, roles, ledger, .. } = &mut self.cluster;
        let seat = seats.remove(key.index());
        frameworks[seat.framework.index()].seats.retain(|other| *other != key);
        roles.unseat(seat.role, seat.profile.id.clone(), key);
        roles.prune(seat.role, ledger);
        ledger.close(seat.account);
        self.forget_framework_if_done(seat.framework);
    }

    fn forget_framework_if_done(&mut self, key: FrameworkKey) {
        let framework = &self.cluster.frameworks[key.index()];
        if framework.has_left && framework.seats.is_empty() {
            self.cluster.frameworks.remove(key.index());
        }
    }

    fn unsubscribe(&mut self, seat: SeatKey) {
        self.edit_seat(seat, |seat| seat.subscription = None);
        self.edit_standings(seat, |standings| _ = standings.drop_filters(seat, |_| true));
        self.remove_seat_if_vacant(seat);
    }

    fn revive_seat(&mut self, seat: SeatKey, now: Time) {
        self.edit_seat(seat, |seat| {
            seat.is_suppressed = false;
            seat.history.declines_in_a_row = 0;
            seat.history.last_revive = now.as_secs_f64();
        });
        self.edit_standings(seat, |standings| {
            standings.drop_filters(seat, |_| true);
            standings.count(seat, |counts| counts.declines = 0);
        });
    }

    fn edit_seat(&mut self, key: SeatKey, change: impl FnOnce(&mut Seat)) {
        let Cluster { seats, seats_wanting_offers, .. } = &mut self.cluster;
        let seat = &mut seats[key.index()];
        *seats_wanting_offers -= usize::from(seat.wants_offers());
        change(seat);
        *seats_wanting_offers += usize::from(seat.wants_offers());
    }

    fn seats_named(&self, key: FrameworkKey, roles: &[String]) -> Vec<SeatKey> {
        let roles: FxHashSet<_> = roles.iter().map(String::as_str).collect();
        let is_named = |seat: &SeatKey| roles.contains(&**self.role_of(*seat));
        self.seats_of(key)
            .iter()
            .copied()
            .filter(|seat| roles.is_empty() || is_named(seat))
            .collect()
    }
}
