//! What each role has, its subtree included.

use std::collections::{BTreeMap, BTreeSet};

use proffer_allocator::{Quantities, Resources};

use super::{FrameworkView, Share, Snapshot, sum_by};
use crate::frameworks::roles_of;
use crate::role::with_ancestors;

#[derive(Default)]
pub struct RoleView<'a> {
    /// Those in this very role.
    pub frameworks: BTreeSet<&'a str>,
    pub allocated: Quantities,
    pub offered: Quantities,
    pub reserved: Quantities,
    /// What counts against quota: reservations, and whatever else tasks and executors use.
    pub consumed: Quantities,
    /// The scalars among `allocated` and `offered`.
    pub held_scalars: Quantities,
}

type Views<'a> = BTreeMap<String, RoleView<'a>>;

impl Snapshot {
    pub fn weight(&self, role: &str) -> f64 {
        self.weights.get(role).copied().unwrap_or(1.0)
    }

    /// Every role that has a framework, a weight, a quota or a reservation, and those above it.
    pub fn role_views(&self) -> Views<'_> {
        let mut views = Views::new();
        for role in self.weights.keys().chain(self.quotas.keys()) {
            charge(&mut views, role, |_| {});
        }
        for framework in &self.frameworks {
            for role in roles_of(&framework.info) {
                charge(&mut views, role, |_| {});
                views.entry(role.to_owned()).or_default().frameworks.insert(framework.id());
            }
        }
        for resource in self.agents.iter().flat_map(|agent| agent.total.iter()) {
            if let Some(role) = resource.role() {
                let reserved = Resources::from(resource.clone());
                charge(&mut views, role, |view| {
                    view.reserved += &reserved.quantities();
                    view.consumed += &reserved.scalars();
                });
            }
        }
        for (role, used) in by_role(self.frameworks.iter().flat_map(FrameworkView::used)) {
            charge(&mut views, role, |view| {
                view.allocated += &used.quantities();
                view.consumed += &used.unreserved_scalars();
                view.held_scalars += &used.scalars();
            });
        }
        for (role, offered) in by_role(self.frameworks.iter().flat_map(FrameworkView::offered)) {
            charge(&mut views, role, |view| {
                view.offered += &offered.quantities();
                view.held_scalars += &offered.scalars();
            });
        }
        views
    }
}

/// Ports and volumes add up only within one agent.
fn by_role<'a>(
    shares: impl Iterator<Item = Share<'a>>,
) -> impl Iterator<Item = (&'a str, Resources)> {
    sum_by(shares, |share| (share.role, share.agent))
        .into_iter()
        .map(|((role, _), sum)| (role, sum))
}

fn charge(views: &mut Views, role: &str, add: impl Fn(&mut RoleView)) {
    with_ancestors(role).for_each(|role| add(views.entry(role.to_owned()).or_default()));
}
