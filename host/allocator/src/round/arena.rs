//! The part of a module's memory that the host writes.
//!
//! The module can overwrite any of it, so the host decides nothing by what it reads back. A module
//! that does so only spoils its own views.
//!
//! The links of a chain have the same records at the same addresses. They are written once and
//! copied, and from then on each change goes to every link.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use proffer_sdk::abi::{Amounts, COMMON_NAMES, Span};
use rustc_hash::FxHashMap;

use crate::cluster::AccountKey;
use crate::guest::{Fault, Link};
use crate::{FrameworkKey, prefetch};

const PAGE: usize = 64 << 10;

/// Hands out claimed memory, front to back.
pub(super) struct GuestArena<'a> {
    pub links: Vec<Link<'a>>,
    /// Written once, as every record of usage names them.
    pub common_names: [Span; COMMON_NAMES.len()],
    /// The usage of each principal so far, which its frameworks share.
    pub accounts: FxHashMap<AccountKey, Span>,
    /// Each uncommon resource name so far.
    pub names: FxHashMap<Arc<str>, Span>,
    /// The address of a framework's texts, and its demand, which all of its roles share.
    pub profiles: FxHashMap<FrameworkKey, (u32, Amounts)>,
    next: usize,
    end: usize,
    claimed: usize,
    /// What has been handed out of each claim, until it is copied to the other links.
    written: Vec<Range<usize>>,
    /// How many links after the first have their copy.
    copies: usize,
}

impl<'a> GuestArena<'a> {
    /// Claims about as much as the round needs: each claim is a system call, and all that is
    /// claimed must be wiped afterwards.
    pub fn new(links: Vec<Link<'a>>, expected: usize) -> Result<Self, Fault> {
        let mut arena = Self {
            links,
            common_names: Default::default(),
            accounts: FxHashMap::default(),
            names: FxHashMap::default(),
            profiles: FxHashMap::default(),
            next: 0,
            end: 0,
            claimed: 0,
            written: Vec::new(),
            copies: 0,
        };
        arena.claim(expected)?;
        for (index, name) in COMMON_NAMES.iter().enumerate() {
            arena.common_names[index] = arena.put(name.as_bytes())?;
        }
        Ok(arena)
    }

    /// The address of room for `count` values.
    #[inline]
    pub fn reserve<T>(&mut self, count: usize) -> Result<u32, Fault> {
        let bytes = (count * size_of::<T>()).next_multiple_of(8);
        if self.end - self.next < bytes {
            self.claim(bytes.max(self.claimed / 4))?;
        }
        self.next += bytes;
        Ok((self.next - bytes) as u32)
    }

    /// Copies values to a new place.
    #[inline]
    pub fn put<T: Pod>(&mut self, values: &[T]) -> Result<Span, Fault> {
        if values.is_empty() {
            return Ok(Span::default());
        }
        let address = self.reserve::<T>(values.len())?;
        self.memory().write_all(address, values);
        Ok(Span { address, len: values.len() as u32 })
    }

    /// A list of the addresses of `count` records that lie side by side from `first`.
    pub fn list<T>(&mut self, first: u32, count: usize) -> Result<Span, Fault> {
        let address = self.reserve::<u32>(count)?;
        let mut memory = self.memory();
        for index in 0..count {
            memory.write(nth::<u32>(address, index), nth::<T>(first, index));
        }
        Ok(Span { address, len: count as u32 })
    }

    /// Reads from the first link, and writes to all.
    #[inline]
    pub fn memory(&mut self) -> Memory<'_, 'a> {
        let (first, others) = self.links.split_at_mut(1);
        Memory { bytes: first[0].guest.memory(), copies: &mut others[..self.copies] }
    }

    /// One link's own.
    #[inline]
    pub fn memory_of(&mut self, link: usize) -> Memory<'_, 'a> {
        Memory { bytes: self.links[link].guest.memory(), copies: &mut [] }
    }

    /// Gives every link what has been written so far. None of them may have begun.
    pub fn copy_to_all_links(&mut self) {
        self.written.last_mut().into_iter().for_each(|last| last.end = self.next);
        let (first, others) = self.links.split_at_mut(1);
        self.copies = others.len();
        let original = first[0].guest.memory();
        for link in others {
            for range in &self.written {
                link.guest.memory()[range.clone()].copy_from_slice(&original[range.clone()]);
            }
        }
    }

    /// All that the links have used.
    pub fn fuel_used(&self) -> u64 {
        self.links.iter().map(|link| link.guest.fuel_used()).sum()
    }

    #[cold]
    fn claim(&mut self, bytes: usize) -> Result<(), Fault> {
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        self.written.last_mut().into_iter().for_each(|last| last.end = self.next);
        self.next = match &mut self.links[..] {
            [only] => only.guest.claim(bytes)? as usize,
            links => {
                let sizes = links.iter_mut().map(|link| link.guest.memory().len());
                let start = sizes.fold(PAGE, usize::max);
                for Link { guest, .. } in links {
                    let gap = start - guest.memory().len();
                    guest.claim(gap + bytes)?;
                }
                self.written.push(start..start);
                start
            }
        };
        self.end = self.next + bytes;
        self.claimed += bytes;
        Ok(())
    }
}

/// The address of one element of an array.
#[inline]
pub(super) fn nth<T>(first: u32, index: usize) -> u32 {
    first + (index * size_of::<T>()) as u32
}

/// A module's linear memory, which never shrinks.
pub(super) struct Memory<'m, 'a> {
    bytes: &'m mut [u8],
    /// The other links that each change goes to.
    copies: &'m mut [Link<'a>],
}

impl Memory<'_, '_> {
    /// Reads at an address that the host chose.
    #[inline]
    pub fn read<T: Pod>(&self, address: u32) -> T {
        bytemuck::pod_read_unaligned(&self.bytes[address as usize..][..size_of::<T>()])
    }

    #[inline]
    pub fn prefetch<T>(&self, address: u32) {
        prefetch::value(&self.bytes[address as usize..][..size_of::<T>()]);
    }

    #[inline]
    pub fn write<T: Pod>(&mut self, address: u32, value: T) {
        self.write_all(address, &[value]);
    }

    #[inline]
    pub fn write_all<T: Pod>(&mut self, address: u32, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.each(|memory| memory[address as usize..][..bytes.len()].copy_from_slice(bytes));
    }

    /// Each link's value is changed on its own, so that none can spoil another's views.
    #[inline]
    pub fn update<T: Pod>(&mut self, address: u32, change: impl Fn(T) -> T) {
        self.each(|memory| {
            let place = &mut memory[address as usize..][..size_of::<T>()];
            place.copy_from_slice(bytemuck::bytes_of(&change(bytemuck::pod_read_unaligned(place))));
        });
    }

    #[inline(always)]
    fn each(&mut self, change: impl Fn(&mut [u8])) {
        change(self.bytes);
        self.copies.iter_mut().for_each(|link| change(link.guest.memory()));
    }

    /// Reads `T`s at an address that the module chose.
    pub fn follow<T>(&self, span: Span, what: &str) -> Result<&[u8], Fault> {
        let rest = self.bytes.get(span.address as usize..);
        rest.and_then(|rest| rest.get(..span.len as usize * size_of::<T>()))
            .ok_or_else(|| Fault::BadAnswer(format!("{what} lies outside its memory")))
    }
}

/// The address of a field of the record at `$address`.
macro_rules! at {
    ($address:expr, $record:ident . $($field:tt).+) => {
        $address + std::mem::offset_of!(proffer_sdk::abi::$record, $($field).+) as u32
    };
}
pub(super) use at;
