use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

use proffer_sdk::abi::{COMMON_NAMES, from_thousandths};

use super::name::{Kind, Name};

type Others = Vec<(Arc<str>, i64)>;

/// Thousandths by name, never negative: subtraction stops at zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quantities {
    pub(crate) common: [i64; COMMON_NAMES.len()],
    /// Sorted by name, with no zeros, and `None` rather than empty.
    other: Option<Arc<Others>>,
}

impl Quantities {
    /// The thousandths of one resource.
    #[inline]
    pub fn get(&self, name: &Name) -> i64 {
        match &name.0 {
            Kind::Common(index) => self.common[*index],
            Kind::Other(name) => find(self.others(), name).map_or(0, |at| self.others()[at].1),
        }
    }

    /// The amount of one resource, in its own units.
    pub fn amount(&self, name: &str) -> f64 {
        from_thousandths(self.get(&name.into()))
    }

    /// Replaces the thousandths of one resource.
    pub fn set(&mut self, name: &Name, thousandths: i64) {
        match &name.0 {
            Kind::Common(index) => self.common[*index] = thousandths.max(0),
            Kind::Other(name) => self.change_other(name, |_| thousandths),
        }
    }

    /// Each resource of which there is some, with its thousandths.
    pub fn iter(&self) -> impl Iterator<Item = (Name, i64)> + '_ {
        let common = self.common.iter().enumerate().map(|(at, amount)| (Kind::Common(at), *amount));
        let other = self.others().iter().map(|(name, amount)| (Kind::Other(name.clone()), *amount));
        common.chain(other).filter(|it| it.1 > 0).map(|(kind, amount)| (Name(kind), amount))
    }

    /// Whether there is nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.common.iter().all(|amount| *amount == 0) && self.other.is_none()
    }

    /// Whether there is at least as much of everything as in `other`.
    pub fn contains(&self, other: &Self) -> bool {
        (other.clone() - self).is_empty()
    }

    /// How many times over it holds `task`.
    pub fn times(&self, task: &Self) -> i64 {
        task.iter().map(|(name, amount)| self.get(&name) / amount.max(1)).min().unwrap_or(i64::MAX)
    }

    /// The lesser of each resource.
    pub fn min(&self, other: &Self) -> Self {
        self.clone() - &(self.clone() - other)
    }

    /// The names besides cpus, mem, disk, gpus and ports.
    pub fn uncommon_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.others().iter().map(|(name, _)| &**name)
    }

    #[inline]
    pub(crate) fn others(&self) -> &[(Arc<str>, i64)] {
        self.other.as_deref().map_or(&[], Vec::as_slice)
    }

    fn change_other(&mut self, name: &Arc<str>, change: impl FnOnce(i64) -> i64) {
        let found = find(self.others(), name);
        let amount = change(found.map_or(0, |at| self.others()[at].1));
        if found.is_err() && amount <= 0 {
            return;
        }
        let others = Arc::make_mut(self.other.get_or_insert_default());
        match found {
            Ok(at) if amount > 0 => others[at].1 = amount,
            Ok(at) => drop(others.remove(at)),
            Err(at) => others.insert(at, (name.clone(), amount)),
        }
        if others.is_empty() {
            self.other = None;
        }
    }

    #[inline(always)]
    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (mine, theirs) in self.common.iter_mut().zip(other.common) {
            *mine = operation(*mine, theirs);
        }
        if other.other.is_some() {
            self.combine_others(other, operation);
        }
    }

    /// Apart, so that the usual sum is small enough to be inlined.
    #[inline(never)]
    fn combine_others(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (name, theirs) in other.others() {
            self.change_other(name, |mine| operation(mine, *theirs));
        }
    }
}

/// A saturating sum of two amounts that are not negative. Unlike `saturating_add`, it vectorises.
#[inline(always)]
pub(super) fn add(a: i64, b: i64) -> i64 {
    let sum = a.wrapping_add(b);
    (sum | sum >> 63) & i64::MAX
}

fn find(others: &[(Arc<str>, i64)], name: &str) -> Result<usize, usize> {
    others.binary_search_by(|it| (*it.0).cmp(name))
}

impl AddAssign<&Self> for Quantities {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        if self.other.is_none() && other.other.is_some() {
            self.other.clone_from(&other.other);
            return self.combine(&Self { common: other.common, other: None }, add);
        }
        self.combine(other, add);
    }
}

impl SubAssign<&Self> for Quantities {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, |mine, theirs| (mine - theirs).max(0));
    }
}

impl Add<&Self> for Quantities {
    type Output = Self;

    #[inline]
    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Sub<&Self> for Quantities {
    type Output = Self;

    #[inline]
    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}

/// Sums thousandths by name.
impl FromIterator<(Name, i64)> for Quantities {
    fn from_iter<I: IntoIterator<Item = (Name, i64)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for (name, thousandths) in amounts {
            sum.set(&name, sum.get(&name).saturating_add(thousandths));
        }
        sum
    }
}

/// As `cpus:2;mem:512`.
impl fmt::Display for Quantities {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts =
            self.iter().map(|(name, amount)| format!("{name}:{}", from_thousandths(amount)));
        f.write_str(&parts.collect::<Vec<_>>().join(";"))
    }
}
