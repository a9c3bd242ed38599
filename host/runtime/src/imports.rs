//! The functions that a module may import.

use std::rc::Rc;

use proffer_allocator::guest::{Fault, Host, sanitize_guest_text};
use proffer_sdk::abi::{Count, NO_CELL, Span};
use wasmtime::{Caller, Engine, Linker, Memory, Trap};

use crate::interface::MODULE;
use crate::limits::{FUEL_PER_LOG_LINE, FUEL_PER_LOOKUP};
use crate::log::RoundLog;
use crate::memory::{Limiter, bytes_at};

/// What the host keeps for one instance.
pub(crate) struct State {
    pub limiter: Limiter,
    pub log: RoundLog,
    /// Unknown while a start function runs.
    pub memory: Option<Memory>,
    /// Absent until the round begins.
    pub host: Option<Rc<dyn Host>>,
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(MODULE, "log_line", log_line)?;
    linker.func_wrap(MODULE, "fail", fail)?;
    linker.func_wrap(MODULE, "need_all_agents", need_all_agents)?;
    linker.func_wrap(MODULE, "expect_name", expect_name)?;
    linker.func_wrap(MODULE, "count_by", count_by)?;
    linker.func_wrap(MODULE, "read_cell", read_cell)?;
    Ok(linker)
}

fn log_line(mut caller: Caller<State>, address: u32, len: u32) -> wasmtime::Result<()> {
    charge(&mut caller, FUEL_PER_LOG_LINE)?;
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

fn expect_name(
    mut caller: Caller<State>,
    kind: u32,
    address: u32,
    len: u32,
) -> wasmtime::Result<()> {
    charge(&mut caller, FUEL_PER_LOOKUP + u64::from(len))?;
    let (name, state) = text(&mut caller, address, len)?;
    state.host.iter().for_each(|host| host.expect(kind, &String::from_utf8_lossy(name)));
    Ok(())
}

fn count_by(
    mut caller: Caller<State>,
    framework: u32,
    names: u32,
    answer: u32,
) -> wasmtime::Result<()> {
    let (memory, state) = memory(&mut caller)?;
    let ([by, value], bytes) = names_at(memory, names)?;
    let count = state.host.as_ref().and_then(|host| host.count(framework, by, value));
    let cause = "it counted by more than 16 attributes in one round, or for what is no framework";
    let count = count.ok_or_else(|| Fault::BadAnswer(cause.into()))?;
    room_at(memory, answer, size_of::<Count>())?.copy_from_slice(bytemuck::bytes_of(&count));
    charge(&mut caller, FUEL_PER_LOOKUP + bytes)
}

/// Gives the cell's whole length, however little of it fits the room.
fn read_cell(mut caller: Caller<State>, names: u32, room: u32, len: u32) -> wasmtime::Result<u32> {
    let (memory, state) = memory(&mut caller)?;
    let ([table, row, column], bytes) = names_at(memory, names)?;
    let cell = state.host.as_ref().and_then(|host| host.cell(table, row, column));
    let part = cell.map_or(&[][..], |cell| &cell.as_bytes()[..cell.len().min(len as usize)]);
    room_at(memory, room, part.len())?.copy_from_slice(part);
    let (answer, copied) = (cell.map_or(NO_CELL, |cell| cell.len() as u32), part.len() as u64);
    charge(&mut caller, FUEL_PER_LOOKUP + bytes + copied).map(|()| answer)
}

/// Neither fuel nor the deadline sees time spent in the host, so a flood of calls pays its way.
fn charge(caller: &mut Caller<State>, fuel: u64) -> wasmtime::Result<()> {
    let left = caller.get_fuel()?.checked_sub(fuel).ok_or(Trap::OutOfFuel)?;
    caller.set_fuel(left)
}

fn memory<'a>(caller: &'a mut Caller<State>) -> Result<(&'a mut [u8], &'a mut State), Trap> {
    let memory = caller.data().memory.or_else(|| caller.get_export("memory")?.into_memory());
    Ok(memory.ok_or(Trap::MemoryOutOfBounds)?.data_and_store_mut(caller))
}

fn text<'a>(
    caller: &'a mut Caller<State>,
    address: u32,
    len: u32,
) -> Result<(&'a [u8], &'a mut State), Trap> {
    let (bytes, state) = memory(caller)?;
    Ok((bytes_at(bytes, address, len).ok_or(Trap::MemoryOutOfBounds)?, state))
}

/// The texts of the spans at an address, and the sum of their lengths.
fn names_at<const N: usize>(memory: &[u8], address: u32) -> wasmtime::Result<([&str; N], u64)> {
    let spans = bytes_at(memory, address, size_of::<[Span; N]>() as u32);
    let spans = spans.ok_or(Trap::MemoryOutOfBounds)?.chunks_exact(size_of::<Span>());
    let mut names = [""; N];
    for (name, span) in names.iter_mut().zip(spans.map(bytemuck::pod_read_unaligned::<Span>)) {
        let bytes = bytes_at(memory, span.address, span.len).ok_or(Trap::MemoryOutOfBounds)?;
        *name =
            str::from_utf8(bytes).map_err(|_| Fault::BadAnswer("a name is not UTF-8".into()))?;
    }
    Ok((names, names.iter().map(|name| name.len() as u64).sum()))
}

fn room_at(memory: &mut [u8], address: u32, len: usize) -> Result<&mut [u8], Trap> {
    let rest = memory.get_mut(address as usize..);
    rest.and_then(|rest| rest.get_mut(..len)).ok_or(Trap::MemoryOutOfBounds)
}
