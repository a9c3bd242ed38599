use std::cmp::Ordering;
use std::fmt;
use std::mem::offset_of;

use super::record::Memory;
use crate::abi::{self, COMMON_NAMES, from_thousandths};

const GPUS: usize = 3;

/// How much there is of each resource, summed across reservations.
///
/// Memory and disk are in MB. Ranges and sets, such as `ports`, count their members.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    memory: Memory<'a>,
    address: u32,
}

impl<'a> Resources<'a> {
    #[inline]
    pub(crate) fn at(memory: Memory<'a>, address: u32) -> Self {
        Self { memory, address }
    }

    /// The amount of `cpus`.
    #[inline]
    pub fn cpus(&self) -> f64 {
        from_thousandths(self.common(0))
    }

    /// The amount of `mem`, in MB.
    #[inline]
    pub fn mem(&self) -> f64 {
        from_thousandths(self.common(1))
    }

    /// The amount of `disk`, in MB.
    #[inline]
    pub fn disk(&self) -> f64 {
        from_thousandths(self.common(2))
    }

    /// The number of `gpus`.
    #[inline]
    pub fn gpus(&self) -> f64 {
        from_thousandths(self.common(GPUS))
    }

    /// The amount of any resource; zero if there is none.
    #[inline]
    pub fn get(&self, name: &str) -> f64 {
        from_thousandths(match COMMON_NAMES.iter().position(|common| *common == name) {
            Some(index) => self.common(index),
            None => {
                crate::expect::resource(name);
                self.other(name.as_bytes())
            }
        })
    }

    /// Each resource of which there is some, with its amount.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
        let this = *self;
        let common = (0..COMMON_NAMES.len()).map(move |i| (COMMON_NAMES[i], this.common(i)));
        let other = this.others().map(move |it| (this.memory.text(it.name), it.thousandths));
        common.chain(other).filter(|it| it.1 != 0).map(|it| (it.0, from_thousandths(it.1)))
    }

    /// Whether there is nothing at all.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether there is at least as much of everything as in `other`.
    #[inline]
    pub fn contains(&self, other: &Resources) -> bool {
        (0..COMMON_NAMES.len()).all(|index| self.common(index) >= other.common(index))
            && other.others().all(|it| self.other(other.memory.bytes(it.name)) >= it.thousandths)
    }

    #[inline]
    pub(crate) fn has_gpus(&self) -> bool {
        self.common(GPUS) > 0
    }

    #[inline]
    pub(crate) fn common(&self, index: usize) -> i64 {
        self.memory.read(self.address + (index * size_of::<i64>()) as u32)
    }

    #[inline]
    pub(crate) fn others(&self) -> impl Iterator<Item = abi::Amount> + use<'a> {
        self.memory.list(self.other_list())
    }

    /// The list is sorted by name. A share looks up every name in it, so this must not be linear.
    fn other(&self, name: &[u8]) -> i64 {
        let list = self.other_list();
        let (mut low, mut high) = (0, list.len);
        while low < high {
            let middle = (low + high) / 2;
            let address = list.address + middle * size_of::<abi::Amount>() as u32;
            let amount: abi::Amount = self.memory.read(address);
            match self.memory.bytes(amount.name).cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return amount.thousandths,
                Ordering::Greater => high = middle,
            }
        }
        0
    }

    #[inline]
    fn other_list(&self) -> abi::Span {
        self.memory.read(self.address + offset_of!(abi::Amounts, other) as u32)
    }
}

impl fmt::Debug for Resources<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Alternative bundles, any one of which is enough for an offer.
#[derive(Clone)]
pub struct Minimums<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) rest: abi::Span,
}

impl<'a> Iterator for Minimums<'a> {
    type Item = Resources<'a>;

    #[inline]
    fn next(&mut self) -> Option<Resources<'a>> {
        let next = Resources::at(self.memory, self.rest.address);
        self.rest.len = self.rest.len.checked_sub(1)?;
        self.rest.address += size_of::<abi::Amounts>() as u32;
        Some(next)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.rest.len as usize, Some(self.rest.len as usize))
    }
}

impl ExactSizeIterator for Minimums<'_> {}
