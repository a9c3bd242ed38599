//! Making and reading resources.

use std::ops::RangeInclusive;

use crate::v1::{Offer, Resource, value};

/// An unreserved scalar resource, such as 2 `cpus`.
pub fn scalar(name: impl Into<String>, value: f64) -> Resource {
    Resource {
        name: name.into(),
        r#type: value::Type::Scalar.into(),
        scalar: Some(value::Scalar { value }),
        ..Resource::default()
    }
}

/// An unreserved resource of ranges, such as `ports`.
pub fn ranges(
    name: impl Into<String>,
    ranges: impl IntoIterator<Item = RangeInclusive<u64>>,
) -> Resource {
    let range = ranges.into_iter().map(|r| value::Range { begin: *r.start(), end: *r.end() });
    Resource {
        name: name.into(),
        r#type: value::Type::Ranges.into(),
        ranges: Some(value::Ranges { range: range.collect() }),
        ..Resource::default()
    }
}

impl Resource {
    /// The role that this is reserved for, in either format.
    pub fn reserved_role(&self) -> Option<&str> {
        let refined = self.reservations.last().map(|reservation| reservation.role());
        refined.or(self.role.as_deref()).filter(|role| *role != "*")
    }

    /// The persistence id, if this is a persistent volume.
    pub fn volume_id(&self) -> Option<&str> {
        Some(&self.disk.as_ref()?.persistence.as_ref()?.id)
    }
}

impl crate::v1::FrameworkInfo {
    /// Says in each of its `roles` that it can use no smaller offer than this.
    pub fn declare_minimum<'a>(&mut self, amounts: impl IntoIterator<Item = (&'a str, f64)>) {
        use crate::v1::offer_filters::{MinAllocatableResources, ResourceQuantities};
        let amounts =
            amounts.into_iter().map(|(name, value)| (name.into(), value::Scalar { value }));
        let quantities = vec![ResourceQuantities { quantities: amounts.collect() }];
        let min_allocatable_resources = Some(MinAllocatableResources { quantities });
        let filters = crate::v1::OfferFilters { min_allocatable_resources };
        self.offer_filters =
            self.roles.iter().map(|role| (role.clone(), filters.clone())).collect();
    }
}

impl Offer {
    /// The parts of this offer that add up to the scalars `wanted`, if it has that much of each.
    ///
    /// Volumes and revocable resources are left alone.
    pub fn carve(&self, wanted: &[Resource]) -> Option<Vec<Resource>> {
        self.carve_each(wanted).next()
    }

    /// Such parts again and again, for as long as what is left has that much.
    pub fn carve_each(&self, wanted: &[Resource]) -> impl Iterator<Item = Vec<Resource>> {
        let thousandths = |it: &Resource| it.scalar.map_or(0.0, |it| (it.value * 1000.0).round());
        let plain = self.resources.iter().filter(|it| it.disk.is_none() && it.revocable.is_none());
        let mut left = Vec::from_iter(plain.map(|offered| (offered, thousandths(offered))));
        std::iter::from_fn(move || {
            let mut parts = Vec::new();
            for need in wanted {
                let mut missing = thousandths(need);
                for (offered, left) in left.iter_mut().filter(|it| it.0.name == need.name) {
                    let taken = missing.min(*left);
                    (missing, *left) = (missing - taken, *left - taken);
                    let scalar = Some(value::Scalar { value: taken / 1000.0 });
                    parts.extend((taken > 0.0).then(|| Resource { scalar, ..offered.clone() }));
                }
                if missing > 0.0 {
                    return None;
                }
            }
            Some(parts)
        })
    }
}

/// Sorts ranges, and joins those that touch or overlap.
pub(crate) fn coalesce(ranges: &mut Vec<value::Range>) {
    ranges.sort_by_key(|range| range.begin);
    ranges.dedup_by(|next, kept| {
        let joins = next.begin <= kept.end.saturating_add(1);
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_is_carved_from_as_many_parts_as_it_takes() {
        let reserved = Resource { role: Some("web".into()), ..scalar("cpus", 0.1) };
        let resources = vec![reserved.clone(), scalar("cpus", 0.7), scalar("mem", 64.0)];
        let offer = Offer { resources, ..Offer::default() };
        assert_eq!(offer.carve(&[scalar("cpus", 0.3)]), Some(vec![reserved, scalar("cpus", 0.2)]));
        assert!(offer.carve(&[scalar("cpus", 0.8)]).is_some());
        assert_eq!(offer.carve_each(&[scalar("cpus", 0.3)]).count(), 2);
        assert_eq!(offer.carve(&[scalar("cpus", 0.1), scalar("mem", 64.001)]), None);
    }
}
