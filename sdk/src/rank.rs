use std::any::type_name;
use std::cmp::Ordering;

use crate::abi::{self, LINK_RANK_WIDTH, RANK_WIDTH};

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
/// A [link](crate::Policy::is_link)'s rank holds up to four, and `Rank::default()` is no opinion.
///
/// Missing numbers count as zero. A NaN is a fault, and the round runs again under another policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rank {
    numbers: abi::Rank,
    len: usize,
    ends_by_id: bool,
    /// The type of the policy that left the hook at its default, if that is where it comes from.
    unanswered_by: &'static str,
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
        Self { len: self.len + next.len, ends_by_id: next.ends_by_id, unanswered_by: "", ..self }
    }

    /// Leaves the ties that no later link breaks to ids and paths, and not to `drf`.
    #[inline]
    #[must_use]
    pub fn then_by_id(self) -> Self {
        Self { ends_by_id: true, unanswered_by: "", ..self }
    }

    #[inline]
    pub(crate) fn unanswered<P: ?Sized>() -> Self {
        Self { unanswered_by: type_name::<P>(), ..Self::default() }
    }

    /// The type tells `P`'s own default from that of a policy to which it hands some questions.
    #[inline]
    pub(crate) fn is_unanswered<P>(&self) -> bool {
        self.unanswered_by == type_name::<P>()
    }

    /// A link's rank, followed by `drf`'s if it is the last of its chain.
    #[inline]
    pub(crate) fn in_chain(mut self, drf: Option<impl FnOnce() -> Self>) -> Self {
        assert!(self.len <= LINK_RANK_WIDTH, "a link's rank holds at most four numbers");
        if let Some(drf) = drf.filter(|_| !self.ends_by_id) {
            let [first, second, ..] = drf().numbers;
            self.numbers[LINK_RANK_WIDTH..].copy_from_slice(&[first, second]);
        }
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
        Self { numbers: [number, 0.0, 0.0, 0.0, 0.0, 0.0], len: 1, ..Self::default() }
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
