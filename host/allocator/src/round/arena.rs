//! The part of a module's memory that the host writes.
//!
//! The module can overwrite any of it, so the host decides nothing by what it reads back. A module
//! that does so only spoils its own views.

use std::sync::Arc;

use bytemuck::Pod;
use proffer_sdk::abi::{Amounts, COMMON_NAMES, Span};
use rustc_hash::FxHashMap;

use crate::cluster::AccountKey;
use crate::guest::{Fault, Guest};
use crate::{FrameworkKey, prefetch};

const PAGE: usize = 64 << 10;

/// Hands out claimed memory, front to back.
pub(super) struct GuestArena<'a> {
    pub guest: &'a mut dyn Guest,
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
}

impl<'a> GuestArena<'a> {
    /// Claims about as much as the round needs: each claim is a system call, and all that is
    /// claimed must be wiped afterwards.
    pub fn new(guest: &'a mut dyn Guest, expected: usize) -> Result<Self, Fault> {
        let mut arena = Self {
            guest,
            common_names: Default::default(),
            accounts: FxHashMap::default(),
            names: FxHashMap::default(),
            profiles: FxHashMap::default(),
            next: 0,
            end: 0,
            claimed: 0,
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

    #[inline]
    pub fn memory(&mut self) -> Memory<'_> {
        Memory(self.guest.memory())
    }

    #[cold]
    fn claim(&mut self, bytes: usize) -> Result<(), Fault> {
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        self.next = self.guest.claim(bytes)? as usize;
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
pub(super) struct Memory<'a>(&'a mut [u8]);

impl Memory<'_> {
    /// Reads at an address that the host chose.
    #[inline]
    pub fn read<T: Pod>(&self, address: u32) -> T {
        bytemuck::pod_read_unaligned(&self.0[address as usize..][..size_of::<T>()])
    }

    #[inline]
    pub fn prefetch<T>(&self, address: u32) {
        prefetch::value(&self.0[address as usize..][..size_of::<T>()]);
    }

    #[inline]
    pub fn write<T: Pod>(&mut self, address: u32, value: T) {
        self.write_all(address, &[value]);
    }

    #[inline]
    pub fn write_all<T: Pod>(&mut self, address: u32, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.0[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    pub fn update<T: Pod>(&mut self, address: u32, change: impl FnOnce(T) -> T) {
        self.write(address, change(self.read(address)));
    }

    /// Reads `T`s at an address that the module chose.
    pub fn follow<T>(&self, span: Span, what: &str) -> Result<&[u8], Fault> {
        let rest = self.0.get(span.address as usize..);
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
