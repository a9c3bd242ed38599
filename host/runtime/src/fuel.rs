//! An instance's fuel, as a token bucket.
//!
//! Each item that a hook is asked about earns fuel, so the budget grows with the round. What is
//! saved up is capped, so an endless loop ends as quickly late in a large round as in a small one.
//! Items with much data earn more, beyond the cap, but only for the call that they are in.

use crate::limits::{FUEL_AT_START, FUEL_PER_BYTE, FUEL_PER_ITEM, FUEL_PER_RECORD};

/// Items that are paid for in advance, so that most calls need not touch the store's counter.
const ADVANCE: u32 = 64;

/// The most items that one call can hold before the cap would cut what they earn.
pub(crate) const ITEMS_PER_CALL: u32 = (FUEL_AT_START / FUEL_PER_ITEM) as u32;

/// The store holds the balance; methods take what is left of it and return what it should be.
pub(crate) struct Bucket {
    cap: u64,
    granted: u64,
    prepaid_items: u32,
    /// What the next call earns for the size of its items.
    for_reading: u64,
}

impl Bucket {
    /// For a store that has been given [`FUEL_AT_START`].
    pub fn new() -> Self {
        Self { cap: FUEL_AT_START, granted: FUEL_AT_START, prepaid_items: 0, for_reading: 0 }
    }

    pub fn list_records(&mut self, records: usize, left: u64) -> u64 {
        let earned = records as u64 * FUEL_PER_RECORD;
        self.cap += earned;
        self.granted += earned;
        left + earned
    }

    pub fn allow_reading(&mut self, bytes: u64) {
        self.for_reading = bytes * FUEL_PER_BYTE;
    }

    /// Whether the advance covers `items`. If not, call [`refill`](Self::refill).
    #[inline]
    pub fn draw_on_advance(&mut self, items: u32) -> bool {
        let rest = self.prepaid_items.checked_sub(items).filter(|_| self.for_reading == 0);
        rest.map(|rest| self.prepaid_items = rest).is_some()
    }

    pub fn refill(&mut self, items: u32, left: u64) -> u64 {
        let owed = u64::from(items.saturating_sub(self.prepaid_items)) * FUEL_PER_ITEM;
        // With nothing in advance, the next call comes here too, and the cap takes back the rest.
        self.prepaid_items = if self.for_reading == 0 { ADVANCE } else { 0 };
        let advance = u64::from(self.prepaid_items) * FUEL_PER_ITEM;
        let balance = self.cap.min(left + owed) + advance + std::mem::take(&mut self.for_reading);
        self.granted = self.granted + balance - left;
        balance
    }

    pub fn used(&self, left: u64) -> u64 {
        self.granted - left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuel_for_reading_passes_the_cap_for_one_call_only() {
        let mut bucket = Bucket::new();
        bucket.allow_reading(1 << 20);
        assert!(!bucket.draw_on_advance(1));
        let left = bucket.refill(1, FUEL_AT_START);
        assert_eq!(left, FUEL_AT_START + (FUEL_PER_BYTE << 20));

        assert!(!bucket.draw_on_advance(1));
        let left = bucket.refill(1, left - 5);
        assert_eq!(left, FUEL_AT_START + u64::from(ADVANCE) * FUEL_PER_ITEM);
        assert_eq!(bucket.used(left), 5);
    }

    #[test]
    fn paying_in_advance_never_leaves_less_than_the_documented_bucket_nor_much_more() {
        let mut bucket = Bucket::new();
        let mut left = bucket.list_records(500, FUEL_AT_START);
        let cap = left;
        let (mut documented, mut spent) = (left, 0);
        for call in 0..10_000_u64 {
            let items = [1, 1, 3, 1, 70, 1, 1, 1_000, 2][call as usize % 9];
            if !bucket.draw_on_advance(items) {
                left = bucket.refill(items, left);
            }
            documented = cap.min(documented + u64::from(items) * FUEL_PER_ITEM);
            assert!(documented <= left, "call {call}");
            assert!(left <= cap + u64::from(ADVANCE) * FUEL_PER_ITEM, "call {call}");

            let cost = if call % 101 == 0 { documented } else { documented.min(call * 7) };
            (left, documented, spent) = (left - cost, documented - cost, spent + cost);
            assert_eq!(bucket.used(left), spent);
        }
    }
}
