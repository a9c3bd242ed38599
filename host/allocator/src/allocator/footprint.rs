//! The memory that tenants make the books hold in decline filters, reservations and volumes.

use super::Allocator;
use crate::{FrameworkKey, Resources};

impl Allocator {
    /// The bytes of all decline filters.
    pub fn filter_bytes(&self) -> u64 {
        self.filter_bytes
    }

    /// The bytes of one framework's decline filters.
    pub fn filter_bytes_of(&self, framework: FrameworkKey) -> u64 {
        self.memberships_of(framework)
            .iter()
            .map(|membership| self.indexes[membership.index()].filter_bytes)
            .sum()
    }

    /// The bytes of all dynamic reservations and volumes.
    pub fn reservation_bytes(&self) -> u64 {
        self.reservation_bytes.values().sum()
    }

    /// The bytes of those that name one principal. The empty text stands for none.
    pub fn reservation_bytes_of(&self, principal: &str) -> u64 {
        self.reservation_bytes.get(principal).copied().unwrap_or(0)
    }

    /// An agent's total has changed from `before` to `after`.
    pub(super) fn count_reservations(&mut self, before: &Resources, after: &Resources) {
        for (principal, made) in after.made_by_principal() {
            *self.reservation_bytes.entry(principal.to_owned()).or_default() += made.bytes;
        }
        for (principal, made) in before.made_by_principal() {
            let Some(bytes) = self.reservation_bytes.get_mut(principal) else { continue };
            *bytes -= made.bytes;
            if *bytes == 0 {
                self.reservation_bytes.remove(principal);
            }
        }
    }
}
