use super::record::Record;
use super::{Framework, HalfLife, Resources, Usage};
use crate::abi::{self, Span, from_thousandths};

/// A node of the role tree. Its figures cover its whole subtree.
///
/// A role that has both frameworks and child roles keeps the frameworks in an extra child,
/// `role/.`, of weight 1.
#[derive(Clone, Copy)]
pub struct Role<'a>(pub(crate) Record<'a>);

impl<'a> Role<'a> {
    /// The full path, such as `eng/web`.
    pub fn path(&self) -> &'a str {
        self.0.memory.text(field!(self.0, Role.path))
    }

    /// A hash of the path, for [`Round::random`](crate::Round::random).
    #[inline]
    pub fn key(&self) -> u64 {
        field!(self.0, Role.key)
    }

    /// The role above, unless this one is at the top.
    pub fn parent(&self) -> Option<Role<'a>> {
        let address = field!(self.0, Role.parent);
        (address != 0).then(|| Role(self.0.follow(address)))
    }

    /// Whether it is the role `path` or lies below it, as `eng/web` does below `eng`.
    pub fn is_within(&self, path: &str) -> bool {
        crate::expect::role(path);
        let own = self.0.memory.bytes(field!(self.0, Role.path));
        own.strip_prefix(path.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// The weight that the operator gave it; 1 by default.
    #[inline]
    pub fn weight(&self) -> f64 {
        field!(self.0, Role.weight)
    }

    /// How much of a resource its quota guarantees.
    pub fn guarantee(&self, name: &str) -> f64 {
        self.quota(field!(self.0, Role.guarantees), name).unwrap_or(0.0)
    }

    /// Its quota's limit on a resource.
    pub fn limit(&self, name: &str) -> Option<f64> {
        self.quota(field!(self.0, Role.limits), name)
    }

    /// What is in use or on offer, a shared volume once. This is what fair shares count.
    #[inline]
    pub fn allocated(&self) -> Resources<'a> {
        amounts!(self.0, Role.allocated)
    }

    /// What tasks and executors hold.
    #[inline]
    pub fn used(&self) -> Resources<'a> {
        amounts!(self.0, Role.used)
    }

    /// How often it has been offered anything since it last had no framework.
    #[inline]
    pub fn times_offered(&self) -> u64 {
        field!(self.0, Role.times_offered)
    }

    /// Seconds since its last offer.
    pub fn since_offer(&self) -> Option<f64> {
        self.0.since(field!(self.0, Role.last_offer))
    }

    /// Its past usage.
    pub fn usage(&self, half_life: HalfLife) -> Usage<'a> {
        Usage { owner: self.0, entries: field!(self.0, Role.usage), half_life }
    }

    /// The frameworks in its subtree.
    pub fn frameworks(&self) -> impl ExactSizeIterator<Item = Framework<'a>> + use<'a> {
        self.0.each(field!(self.0, Role.frameworks)).map(Framework)
    }

    fn quota(&self, amounts: Span, name: &str) -> Option<f64> {
        let memory = self.0.memory;
        memory
            .list::<abi::Amount>(amounts)
            .find(|amount| memory.bytes(amount.name) == name.as_bytes())
            .map(|amount| from_thousandths(amount.thousandths))
    }
}
