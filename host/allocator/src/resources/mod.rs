//! Resources in fixed-point thousandths, cheap to copy and compare.

mod footprint;
mod items;
mod name;
mod quantities;
mod ranges;
mod resource;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

pub use footprint::Footprint;
use items::{Item, Items};
use name::Kind;
pub use name::Name;
pub use quantities::Quantities;
pub use ranges::Ranges;
pub use resource::{Reservation, Resource, Value, Volume, is_within, to_thousandths};

use crate::prefetch;

/// How many of the common names are scalars: all but `ports`.
const PLAIN: usize = 4;

/// A bundle of resources on one agent.
///
/// Unreserved cpus, mem, disk and gpus are four numbers. All else is shared between copies until
/// it changes, so the usual offer and the usual task allocate nothing.
///
/// A volume is whole or absent. Adding a shared one again adds a copy, which is how its users are
/// counted, but its size counts once.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Resources {
    plain: [i64; PLAIN],
    items: Option<Arc<Items>>,
}

impl Resources {
    /// Each resource once, however many copies of a volume there are.
    pub fn iter(&self) -> impl Iterator<Item = Resource> + '_ {
        let plain = self.plain.iter().enumerate().filter(|it| *it.1 > 0);
        let plain = plain.map(|(at, it)| Resource::new(Name(Kind::Common(at)), Value::Scalar(*it)));
        plain.chain(self.list().iter().map(|item| item.resource.clone()))
    }

    /// The persistent volumes.
    pub fn volumes(&self) -> impl Iterator<Item = &Resource> {
        self.list().iter().map(|item| &item.resource).filter(|resource| resource.volume.is_some())
    }

    /// Whether there is nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.plain == [0; PLAIN] && self.items.is_none()
    }

    /// Whether all of `other` could be taken out.
    #[inline]
    pub fn contains(&self, other: &Self) -> bool {
        self.plain.iter().zip(&other.plain).all(|(mine, theirs)| mine >= theirs)
            && match (&self.items, &other.items) {
                (Some(mine), Some(theirs)) => Arc::ptr_eq(mine, theirs) || mine.contains(theirs),
                (_, theirs) => theirs.is_none(),
            }
    }

    /// The amounts by name, across reservations. Ranges and sets count their members.
    #[inline]
    pub fn quantities(&self) -> Quantities {
        self.plain_and(|items| &items.quantities)
    }

    /// The thousandths of `gpus`, across reservations.
    #[inline]
    pub fn gpus(&self) -> i64 {
        const GPUS: usize = 3;
        let reserved = self.items.as_ref().map_or(0, |items| items.quantities.common[GPUS]);
        self.plain[GPUS].saturating_add(reserved)
    }

    /// The amounts of the scalars alone.
    pub fn scalars(&self) -> Quantities {
        self.filter(Resource::is_scalar).quantities()
    }

    /// The amounts of the unreserved scalars, which are what quota rations.
    #[inline]
    pub fn unreserved_scalars(&self) -> Quantities {
        self.plain_and(|items| &items.unreserved_scalars)
    }

    /// The resources that pass a test.
    pub fn filter(&self, mut keep: impl FnMut(&Resource) -> bool) -> Self {
        let mut kept = self.filter_items(&mut keep);
        for (at, amount) in kept.plain.iter_mut().enumerate().filter(|it| *it.1 > 0) {
            if !keep(&Resource::new(Name(Kind::Common(at)), Value::Scalar(*amount))) {
                *amount = 0;
            }
        }
        kept
    }

    /// The shared volumes.
    pub fn shared(&self) -> Self {
        if self.has_shared() { self.filter(Resource::is_shared) } else { Self::default() }
    }

    /// All but the shared volumes.
    #[inline]
    pub fn non_shared(&self) -> Self {
        if self.has_shared() { self.filter_items(|it| !it.is_shared()) } else { self.clone() }
    }

    /// Whether there is a shared volume.
    #[inline]
    pub fn has_shared(&self) -> bool {
        self.items.as_ref().is_some_and(|items| items.any_shared)
    }

    /// Whether anything is reserved.
    #[inline]
    pub fn has_reserved(&self) -> bool {
        self.items.as_ref().is_some_and(|items| items.any_reserved)
    }

    #[inline]
    pub(crate) fn has_refined(&self) -> bool {
        self.items.as_ref().is_some_and(|items| items.any_refined)
    }

    /// Fetches the part that copies share. See [`prefetch`].
    #[inline]
    pub fn prefetch(&self) {
        self.items.iter().for_each(prefetch::shared);
    }

    /// Points at `other`'s items if they equal these, which makes later comparisons trivial. Says
    /// whether they did.
    #[inline]
    pub(crate) fn share_with(&mut self, other: &Self) -> bool {
        match (&mut self.items, &other.items) {
            (Some(mine), Some(theirs)) if Arc::ptr_eq(mine, theirs) => true,
            (Some(mine), Some(theirs)) if mine == theirs => {
                *mine = theirs.clone();
                true
            }
            (mine, _) => mine.is_none(),
        }
    }

    /// What a role may be offered.
    pub(crate) fn open_to(&self, role: &str) -> Self {
        if self.has_reserved() { self.filter_items(|it| it.is_open_to(role)) } else { self.clone() }
    }

    /// Takes from what is free. A shared volume stays free however many have it.
    #[inline]
    pub(crate) fn take(&mut self, taken: &Self) {
        if taken.has_shared() { *self -= &taken.non_shared() } else { *self -= taken }
    }

    /// Like [`Self::take`], and returns what was taken. Taking everything copies nothing.
    #[inline]
    pub(crate) fn split_off(&mut self, taken: &Self) -> Self {
        let items = |it: &Self| it.items.as_ref().map(Arc::as_ptr);
        if self.plain == taken.plain && items(self) == items(taken) && !self.has_shared() {
            return std::mem::take(self);
        }
        self.take(taken);
        taken.clone()
    }

    /// Each resource with its number of copies, which is 1 for all but a shared volume.
    pub(crate) fn with_copies(&self) -> impl Iterator<Item = (Resource, u32)> {
        let plain = self.plain.iter().filter(|amount| **amount > 0).map(|_| 1);
        self.iter().zip(plain.chain(self.list().iter().map(|item| item.copies)))
    }

    /// Undoes [`Self::with_copies`]. Amounts of zero or less are left out.
    pub(crate) fn from_copies(resources: impl IntoIterator<Item = (Resource, u32)>) -> Self {
        let (mut plain, mut list) = ([0i64; PLAIN], Vec::new());
        for (resource, copies) in resources {
            match (&resource.name.0, &resource.value) {
                (Kind::Common(at @ ..PLAIN), Value::Scalar(amount @ 0..))
                    if resource.reservations.is_empty() && resource.volume.is_none() =>
                {
                    plain[*at] = plain[*at].saturating_add(*amount);
                }
                _ => list.push(Item { resource, copies }),
            }
        }
        Self { plain, items: Items::new(list).map(Arc::new) }
    }

    /// Undoes [`Self::take`].
    #[inline]
    pub(crate) fn put_back(&mut self, taken: &Self) {
        if taken.has_shared() { *self += &taken.non_shared() } else { *self += taken }
    }

    /// Cuts one resource down to `thousandths`. Volumes stay while they fit whole, then what is
    /// reserved, since other roles have no use for it.
    pub(crate) fn cap(&mut self, name: &Name, mut thousandths: i64) {
        if let Kind::Common(at @ ..PLAIN) = name.0
            && self.list().iter().all(|item| item.resource.name != *name)
        {
            self.plain[at] = self.plain[at].min(thousandths);
            return;
        }
        let mut named: Vec<_> = self.iter().filter(|resource| resource.name == *name).collect();
        named.sort_by_key(|it| Reverse((it.volume.is_some(), it.reservations.len())));
        named.retain_mut(|resource| {
            if resource.volume.is_none() {
                resource.value.truncate(thousandths);
            }
            let fits = resource.value.thousandths() <= thousandths;
            thousandths -= if fits { resource.value.thousandths() } else { 0 };
            fits
        });
        *self = self.filter(|resource| resource.name != *name) + &named.into_iter().collect();
    }

    fn list(&self) -> &[Item] {
        self.items.as_ref().map_or(&[], |items| &items.list)
    }

    fn filter_items(&self, mut keep: impl FnMut(&Resource) -> bool) -> Self {
        let kept: Vec<_> = self.list().iter().filter(|item| keep(&item.resource)).collect();
        if kept.len() == self.list().len() {
            return self.clone();
        }
        let items = Items::new(kept.into_iter().cloned().collect());
        Self { plain: self.plain, items: items.map(Arc::new) }
    }

    #[inline(always)]
    fn plain_and(&self, part: impl Fn(&Items) -> &Quantities) -> Quantities {
        let mut sum = self.items.as_ref().map(|items| part(items).clone()).unwrap_or_default();
        for (amount, plain) in sum.common.iter_mut().zip(self.plain) {
            *amount = quantities::add(*amount, plain);
        }
        sum
    }
}

impl AddAssign<&Self> for Resources {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        for (mine, theirs) in self.plain.iter_mut().zip(other.plain) {
            *mine = mine.saturating_add(theirs);
        }
        match (&self.items, &other.items) {
            (_, None) => {}
            (None, theirs) => self.items.clone_from(theirs),
            (Some(mine), Some(theirs)) => {
                self.items = Items::new([&mine.list[..], &theirs.list].concat()).map(Arc::new);
            }
        }
    }
}

/// Takes out as much of `other` as there is.
impl SubAssign<&Self> for Resources {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        for (mine, theirs) in self.plain.iter_mut().zip(other.plain) {
            *mine = (*mine - theirs).max(0);
        }
        if let (Some(mine), Some(theirs)) = (&self.items, &other.items) {
            self.items = if mine == theirs { None } else { mine.without(theirs).map(Arc::new) };
        }
    }
}

impl Add<&Self> for Resources {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Sub<&Self> for Resources {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}

/// Adds resources up. Amounts of zero or less are left out.
impl FromIterator<Resource> for Resources {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        Self::from_copies(resources.into_iter().map(|resource| (resource, 1)))
    }
}

impl From<Resource> for Resources {
    fn from(resource: Resource) -> Self {
        Self::from_iter([resource])
    }
}

/// Unreserved scalars of these amounts.
impl From<&Quantities> for Resources {
    fn from(quantities: &Quantities) -> Self {
        if let ([plain @ .., 0], []) = (quantities.common, quantities.others()) {
            return Self { plain, items: None };
        }
        quantities.iter().map(|(name, amount)| Resource::new(name, Value::Scalar(amount))).collect()
    }
}

/// As `cpus:2;disk(web):1024`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.iter().map(|it| it.to_string()).collect::<Vec<_>>().join(";"))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")?;
        let mut copied = self.list().iter().filter(|item| item.copies > 1);
        copied.try_for_each(|item| write!(f, " ({} x {})", item.copies, item.resource))
    }
}
