//! One instance of a module, alive for one round.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nix::time::ClockId;
use proffer_allocator::guest::{Fault, Guest, Host, Ranked, sanitize_guest_text};
use proffer_sdk::abi::Span;
use wasmtime::{InstancePre, Memory, Store, Trap, TypedFunc, UpdateDeadline};

use crate::fuel::{Bucket, ITEMS_PER_CALL};
use crate::imports::State;
use crate::interface::{BEGIN, DESCRIBE, FILTER, PAGE, RANKS, REMEMBER};
use crate::limits::{FUEL_AT_START, MAX_DOCUMENT_BYTES, MAX_MEMORY, MAX_OWN_MEMORY};
use crate::log::{Log, RoundLog};
use crate::memory::{Limiter, bytes_at};

/// The size of one entry in a call's list.
pub(crate) const ADDRESS_BYTES: u32 = size_of::<u32>() as u32;

type RankExport = TypedFunc<(u32, u32, u32), ()>;

pub(crate) struct Instance {
    store: Store<State>,
    instance: wasmtime::Instance,
    memory: Memory,
    /// Where the memory lay when it last grew. Asking the store each time takes 5% of a large round.
    bytes: *mut [u8],
    /// Each is looked up when it is first called, since a small round calls few.
    ranks: [Option<RankExport>; RANKS.len()],
    filter: TypedFunc<(u32, u32, u32), u32>,
    bucket: Bucket,
    /// What is left of the pages that the host added last.
    spare: Range<usize>,
}

impl Instance {
    pub fn new(
        module: &InstancePre<State>,
        log: Arc<Log>,
        deadline: Duration,
    ) -> Result<Self, Fault> {
        let (limiter, log) = (Limiter::default(), RoundLog::new(log));
        let state = State { limiter, log, memory: None, host: None };
        Self::start(module, Store::new(module.module().engine(), state), deadline)
            .map_err(|error| fault(error, "its start function"))
    }

    fn start(
        module: &InstancePre<State>,
        mut store: Store<State>,
        deadline: Duration,
    ) -> wasmtime::Result<Self> {
        store.limiter(|state| &mut state.limiter);
        store.set_fuel(FUEL_AT_START)?;
        store.set_epoch_deadline(1);
        // Counting from the first tick spares a usual round any look at the clock.
        let mut began = None;
        store.epoch_deadline_callback(move |_| {
            let now = Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?);
            match now.saturating_sub(*began.get_or_insert(now)) < deadline {
                true => Ok(UpdateDeadline::Continue(1)),
                false => Err(Trap::Interrupt.into()),
            }
        });
        let instance = module.instantiate(&mut store)?;

        let memory = instance.get_memory(&mut store, "memory");
        store.data_mut().memory = memory;
        store.data_mut().limiter.has_grown = true;
        Ok(Self {
            memory: memory.ok_or_else(|| wasmtime::format_err!("it exports no memory"))?,
            bytes: &mut [],
            ranks: Default::default(),
            filter: instance.get_typed_func(&mut store, FILTER)?,
            bucket: Bucket::new(),
            spare: 0..0,
            instance,
            store,
        })
    }

    /// What `proffer_describe` returns, if the module exports it.
    pub fn describe(&mut self) -> Result<Option<&[u8]>, Fault> {
        let Some(describe) = self.instance.get_func(&mut self.store, DESCRIBE) else {
            return Ok(None);
        };
        let address = describe
            .typed::<(), u32>(&self.store)
            .and_then(|describe| describe.call(&mut self.store, ()))
            .map_err(|error| self.stop(error, DESCRIBE))?;
        let memory = self.memory.data(&self.store);
        let json = bytes_at(memory, address, size_of::<Span>() as u32)
            .map(bytemuck::pod_read_unaligned)
            .and_then(|span: Span| bytes_at(memory, span.address, span.len))
            .ok_or_else(|| Fault::BadAnswer(format!("{DESCRIBE} points outside its memory")))?;
        if json.len() > MAX_DOCUMENT_BYTES {
            let most = MAX_DOCUMENT_BYTES >> 10;
            return Err(Fault::BadAnswer(format!("{DESCRIBE} returned over {most} KiB")));
        }
        Ok(Some(json))
    }

    fn call_once(&mut self, export: &str, address: u32) -> Result<(), Fault> {
        self.instance
            .get_typed_func::<u32, ()>(&mut self.store, export)
            .and_then(|function| function.call(&mut self.store, address))
            .map_err(|error| self.stop(error, export))
    }

    #[inline]
    fn call_rank(&mut self, what: Ranked, arguments: (u32, u32, u32)) -> wasmtime::Result<()> {
        let export = match &mut self.ranks[what as usize] {
            Some(known) => known,
            new => new.insert(self.instance.get_typed_func(&mut self.store, RANKS[what as usize])?),
        };
        export.call(&mut self.store, arguments)
    }

    fn fuel_left(&self) -> u64 {
        self.store.get_fuel().expect("the engine counts fuel")
    }

    fn set_fuel(&mut self, fuel: u64) {
        self.store.set_fuel(fuel).expect("the engine counts fuel");
    }

    #[inline]
    fn earn(&mut self, items: u32) {
        if !self.bucket.draw_on_advance(items) {
            self.refill(items);
        }
    }

    #[inline(never)]
    fn refill(&mut self, items: u32) {
        let balance = self.bucket.refill(items, self.fuel_left());
        self.set_fuel(balance);
    }

    /// Wasmtime may leave work before a trap uncounted, so a faulty call is charged all it had.
    #[cold]
    fn stop(&mut self, error: wasmtime::Error, export: &str) -> Fault {
        let fault = fault(error, export);
        if fault != Fault::NeedsAllAgents {
            self.set_fuel(0);
        }
        fault
    }

    fn add_pages(&mut self, bytes: usize) -> Result<(), Fault> {
        let size = self.memory.data_size(&self.store);
        // Zero is the null address, even in a module that has no memory of its own.
        let start = size.max(8);
        let added = (start - size).saturating_add(bytes).div_ceil(PAGE).saturating_mul(PAGE);
        let claimed = &mut self.store.data_mut().limiter.claimed;
        *claimed = claimed.saturating_add(added);
        if *claimed > MAX_MEMORY - MAX_OWN_MEMORY {
            return Err(Fault::Host("the round's records do not fit in a module's memory".into()));
        }
        let grown = self.memory.grow(&mut self.store, (added / PAGE) as u64);
        grown.map_err(|error| fault(error, "the host"))?;
        self.spare = start..size + added;
        Ok(())
    }
}

impl Guest for Instance {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        let bytes = bytes.clamp(1, MAX_MEMORY).next_multiple_of(8);
        if bytes > self.spare.len() {
            self.add_pages(bytes)?;
        }
        let address = self.spare.start;
        self.spare.start += bytes;
        Ok(address as u32)
    }

    #[allow(unsafe_code)]
    fn memory(&mut self) -> &mut [u8] {
        if std::mem::take(&mut self.store.data_mut().limiter.has_grown) {
            let (start, len) =
                (self.memory.data_ptr(&self.store), self.memory.data_size(&self.store));
            self.bytes = std::ptr::slice_from_raw_parts_mut(start, len);
        }
        // SAFETY: a memory moves or changes its size only by growing, which the limiter hears of first.
        // The borrow of `self` keeps the store alive, and keeps the module from running meanwhile.
        unsafe { &mut *self.bytes }
    }

    fn mute(&mut self) {
        self.store.data_mut().log.is_muted = true;
    }

    fn begin(&mut self, round: u32, records: usize, host: Rc<dyn Host>) -> Result<u32, Fault> {
        self.store.data_mut().host = Some(host);
        let balance = self.bucket.list_records(records, self.fuel_left());
        self.set_fuel(balance);
        self.call_once(BEGIN, round)?;
        let module = self.instance.module(&self.store);
        let lacking = Ranked::ALL.into_iter().zip(RANKS).skip(Ranked::Placements as usize);
        let lacking = lacking.filter(|(_, name)| module.get_export_index(name).is_none());
        Ok(lacking.fold(0, |bits, (what, _)| bits | what.bit()))
    }

    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault> {
        if self.instance.get_func(&mut self.store, REMEMBER).is_none() {
            return Err(Fault::BadAnswer(format!("it keeps a state, and lacks {REMEMBER}")));
        }
        self.earn(items);
        self.call_once(REMEMBER, plan)
    }

    fn allow_reading(&mut self, bytes: u64) {
        self.bucket.allow_reading(bytes);
    }

    fn rank(&mut self, what: Ranked, mut list: Span, mut ranks: u32) -> Result<(), Fault> {
        while list.len > 0 {
            let len = list.len.min(ITEMS_PER_CALL);
            self.earn(len);
            self.call_rank(what, (list.address, len, ranks))
                .map_err(|error| self.stop(error, RANKS[what as usize]))?;
            list = Span { address: list.address + len * ADDRESS_BYTES, len: list.len - len };
            ranks += len * what.answer_bytes();
        }
        Ok(())
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        let mut skipped = 0;
        loop {
            let len = (offers.len - skipped).min(ITEMS_PER_CALL);
            self.earn(len);
            let position = self
                .filter
                .call(&mut self.store, (offers.address + skipped * ADDRESS_BYTES, len, verdict))
                .map_err(|error| self.stop(error, FILTER))?;
            if position > len {
                let cause = format!("{FILTER} chose offer {position} from a list of {len}");
                return Err(Fault::BadAnswer(cause));
            }
            skipped += position;
            if position < len || skipped == offers.len {
                return Ok(skipped);
            }
        }
    }

    fn fuel_used(&self) -> u64 {
        self.bucket.used(self.fuel_left())
    }
}

fn fault(error: wasmtime::Error, place: &str) -> Fault {
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => Fault::OutOfFuel,
        Some(Trap::Interrupt) => Fault::Deadline,
        Some(trap) => {
            let cause = trap.to_string();
            Fault::Trap(format!("{} in {place}", cause.trim_start_matches("wasm trap: ")))
        }
        None => error.downcast().unwrap_or_else(|error| {
            Fault::Host(sanitize_guest_text(format!("{error:#}").as_bytes()))
        }),
    }
}
