//! The three functions that a module may import.

use proffer_allocator::guest::{Fault, sanitize_guest_text};
use wasmtime::{Caller, Engine, Linker, Memory, Trap};

use crate::interface::MODULE;
use crate::limits::FUEL_PER_LOG_LINE;
use crate::log::RoundLog;
use crate::memory::{Limiter, bytes_at};

/// What the host keeps for one instance.
pub(crate) struct State {
    pub limiter: Limiter,
    pub log: RoundLog,
    /// Unknown while a start function runs.
    pub memory: Option<Memory>,
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(MODULE, "log_line", log_line)?;
    linker.func_wrap(MODULE, "fail", fail)?;
    linker.func_wrap(MODULE, "need_all_agents", need_all_agents)?;
    Ok(linker)
}

fn log_line(mut caller: Caller<State>, address: u32, len: u32) -> wasmtime::Result<()> {
    // Neither fuel nor the deadline sees time spent here, so a flood pays its way.
    let left = caller.get_fuel()?.checked_sub(FUEL_PER_LOG_LINE).ok_or(Trap::OutOfFuel)?;
    caller.set_fuel(left)?;
    let (line, state) = text(&mut caller, address, len)?;
    state.log.write(line);
    Ok(())
}

fn fail(mut caller: Caller<State>, address: u32, len: u32) -> wasmtime::Result<()> {
    let message = match text(&mut caller, address, len)?.0 {
        [] => "it failed without saying why".to_owned(),
        message => sanitize_guest_text(message),
    };
    Err(Fault::Failed(message).into())
}

fn need_all_agents() -> wasmtime::Result<()> {
    Err(Fault::NeedsAllAgents.into())
}

fn text<'a>(
    caller: &'a mut Caller<State>,
    address: u32,
    len: u32,
) -> Result<(&'a [u8], &'a mut State), Trap> {
    let memory = caller.data().memory.or_else(|| caller.get_export("memory")?.into_memory());
    let (bytes, state) = memory.ok_or(Trap::MemoryOutOfBounds)?.data_and_store_mut(caller);
    Ok((bytes_at(bytes, address, len).ok_or(Trap::MemoryOutOfBounds)?, state))
}
