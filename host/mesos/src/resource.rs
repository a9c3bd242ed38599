//! Making and reading resources.

use std::ops::RangeInclusive;

use crate::v1::{Resource, value};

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
