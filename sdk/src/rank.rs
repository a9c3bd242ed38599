use std::cmp::Ordering;

use crate::abi::{self, RANK_WIDTH};

/// Up to six numbers, compared in turn. The lowest rank goes first.
///
/// ```
/// use proffer_sdk::Rank;
///
/// let idle = Rank::new(true).then(0.1);
/// let busy = Rank::new(false).then(0.9);
/// assert!(busy < idle);
/// ```
///
/// Missing numbers count as zero. A NaN is a fault, and the round runs again under another policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rank {
    numbers: abi::Rank,
    len: usize,
}

impl Rank {
    /// A rank of one number. `false` goes before `true`.
    #[inline]
    pub fn new(first: impl Into<Rank>) -> Self {
        first.into()
    }

    /// Breaks ties by another number, or by another rank such as one from
    /// [`defaults`](crate::defaults).
    ///
    /// # Panics
    ///
    /// If that makes more than six numbers.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn then(mut self, next: impl Into<Rank>) -> Self {
        let next = next.into();
        assert!(self.len + next.len <= RANK_WIDTH, "a rank holds at most six numbers");
        for index in 0..next.len {
            self.numbers[self.len + index] = next.numbers[index];
        }
        self.len += next.len;
        self
    }

    #[inline]
    pub(crate) fn numbers(self) -> abi::Rank {
        self.numbers
    }
}

impl From<f64> for Rank {
    #[inline]
    fn from(number: f64) -> Self {
        Self { numbers: [number, 0.0, 0.0, 0.0, 0.0, 0.0], len: 1 }
    }
}

impl From<bool> for Rank {
    #[inline]
    fn from(later: bool) -> Self {
        f64::from(later).into()
    }
}

macro_rules! rank_from_integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Rank {
            #[inline]
            fn from(number: $type) -> Self {
                (number as f64).into()
            }
        }
    )*};
}

rank_from_integers!(i32, u32, i64, u64, usize);

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.numbers == other.numbers
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.numbers.partial_cmp(&other.numbers)
    }
}
