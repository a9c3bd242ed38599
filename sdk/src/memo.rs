use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// Remembers, until the round ends, what is costly to work out in every call of a hook.
///
/// Keep in it only what no offer changes, such as labels or past usage. An allocation or a count of
/// offers would go stale. A unit test makes a new policy for each cluster, as the master does.
///
/// ```
/// use proffer_sdk::prelude::*;
///
/// proffer_sdk::settings! {
///     struct Tiers {
///         #[serde(skip)]
///         tiers: Memo<f64> = Memo::default(),
///     }
/// }
///
/// impl Policy for Tiers {
///     fn rank_framework(&self, _: &Round, framework: &Framework) -> Rank {
///         let read = || framework.labels().number("tier").unwrap_or(9.0);
///         Rank::new(self.tiers.get(framework.key(), read))
///     }
/// }
/// # use proffer_sdk::testing::*;
/// # let cluster = Cluster::new().framework(framework("a"));
/// # let cluster = cluster.framework(framework("b").label("tier", "1"));
/// # assert_eq!(cluster.framework_order(&Tiers::default()), ["b", "a"]);
/// ```
pub struct Memo<T>(RefCell<HashMap<u64, T, BuildHasherDefault<KeyHasher>>>);

impl<T: Clone> Memo<T> {
    /// The value under `key`, which is usually a view's `key()`. Only the first call works it out.
    #[inline]
    pub fn get(&self, key: u64, work_out: impl FnOnce() -> T) -> T {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = work_out();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

/// One multiplication, where the standard hasher would cost more than most of what is remembered.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64(u64::from(*byte)));
    }

    #[inline]
    fn write_u64(&mut self, key: u64) {
        self.0 = (self.0 ^ key).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
