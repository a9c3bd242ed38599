use std::ops::RangeInclusive;

/// A set of whole numbers, such as ports, kept as sorted ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// The ranges, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = RangeInclusive<u64>> + '_ {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    /// How many numbers there are.
    pub fn count(&self) -> u64 {
        self.0
            .iter()
            .fold(0, |sum, (first, last)| sum.saturating_add(last - first).saturating_add(1))
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        other.0.iter().all(|&(first, last)| {
            let at = self.0.partition_point(|range| range.1 < first);
            self.0.get(at).is_some_and(|range| range.0 <= first && last <= range.1)
        })
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = self.iter().chain(other.iter()).collect();
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        let mut left = Vec::new();
        for &(first, last) in &self.0 {
            let start = other.0.partition_point(|hole| hole.1 < first);
            let mut next = Some(first);
            for hole in other.0[start..].iter().take_while(|hole| hole.0 <= last) {
                left.extend(next.filter(|next| *next < hole.0).map(|next| (next, hole.0 - 1)));
                next = hole.1.checked_add(1);
            }
            left.extend(next.filter(|next| *next <= last).map(|next| (next, last)));
        }
        self.0 = left;
    }

    /// Keeps the lowest `count` numbers.
    pub(super) fn truncate(&mut self, mut count: u64) {
        self.0.retain_mut(|(first, last)| {
            let Some(more) = count.checked_sub(1) else { return false };
            *last = (*last).min(first.saturating_add(more));
            count = more - (*last - *first);
            true
        });
    }
}

impl FromIterator<RangeInclusive<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u64>>>(ranges: I) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        let mut ranges: Vec<_> = ranges.map(RangeInclusive::into_inner).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The set whose members are the bits of `mask`, placed at the very top of the range.
    fn of(mask: u8) -> Ranges {
        let members = (0..6).filter(|bit| mask >> bit & 1 == 1);
        members.map(|bit| u64::MAX - 5 + bit).map(|member| member..=member).collect()
    }

    #[test]
    fn arithmetic_agrees_with_bit_sets() {
        for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
            let (mut sum, mut difference) = (of(a), of(a));
            sum.add(&of(b));
            difference.subtract(&of(b));
            assert_eq!(sum, of(a | b));
            assert_eq!(difference, of(a & !b));
            assert_eq!(of(a).contains(&of(b)), a & b == b);
            assert_eq!(of(a).count(), u64::from(a.count_ones()));
        }
    }

    #[test]
    fn truncating_keeps_the_lowest() {
        let mut ranges = Ranges::from_iter([1..=2, 10..=20, 30..=40]);
        ranges.truncate(5);
        assert_eq!(ranges, Ranges::from_iter([1..=2, 10..=12]));
    }
}
