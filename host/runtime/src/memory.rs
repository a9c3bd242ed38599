//! Who may grow an instance's memory, and by how much.

use proffer_allocator::guest::Fault;
use wasmtime::ResourceLimiter;

use crate::limits::{MAX_OWN_MEMORY, MAX_TABLE_ELEMENTS};

/// Growth past a limit traps, so a module never sees a failure that might depend on the machine.
#[derive(Default)]
pub(crate) struct Limiter {
    /// The bytes that the host has added for records, which do not count against the module.
    pub claimed: usize,
    /// Set whenever the memory is about to grow, and so perhaps to move.
    pub has_grown: bool,
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        _current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > self.claimed + MAX_OWN_MEMORY {
            return Err(Fault::OutOfMemory((MAX_OWN_MEMORY >> 20) as u32).into());
        }
        self.has_grown = true;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Fault::Host(format!("cannot grow its memory: {error:#}")).into())
    }

    fn table_growing(
        &mut self,
        _current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            let cause = format!("its table grew past {MAX_TABLE_ELEMENTS} elements");
            return Err(Fault::Trap(cause).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        1
    }

    fn tables(&self) -> usize {
        1
    }

    fn memories(&self) -> usize {
        1
    }
}

/// The bytes that a module points at, if they are all in its memory.
pub(crate) fn bytes_at(memory: &[u8], address: u32, len: u32) -> Option<&[u8]> {
    memory.get(address as usize..)?.get(..len as usize)
}
