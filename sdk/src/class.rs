use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// What makes some frameworks, or some agents, alike to
/// [`rank_placement`](crate::Policy::rank_placement).
///
/// ```
/// use proffer_sdk::Class;
///
/// assert_eq!(Class::of(("spot", 2)), Class::of(("spot", 2)));
/// assert_ne!(Class::of("spot"), Class::of("ondemand"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(pub(crate) u64);

impl Class {
    /// Equal values give equal classes.
    pub fn of(value: impl Hash) -> Self {
        // With a weaker hash, a tenant could pick a label that puts it in another's class.
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(value))
    }
}
