//! The process's one wasmtime engine, and the clock behind its deadlines.

use std::num::NonZero;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use proffer_allocator::guest::MAX_LINKS;
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, OperatorCost, PoolingAllocationConfig,
    Strategy, WasmBacktraceDetails, WasmFeatures,
};

use crate::AdmissionError;
use crate::limits::{MAX_MEMORY, MAX_STACK, MAX_TABLE_ELEMENTS};

/// The stack for a thread that runs policies. A module recurses on its caller's stack, and if that
/// ends before the module's own limit does, the process aborts.
pub const STACK_SIZE: usize = 16 * MAX_STACK;

/// A thread with a stack of [`STACK_SIZE`].
pub fn thread(name: impl Into<String>) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE)
}

/// How often the epoch advances.
const TICK: Duration = Duration::from_millis(100);

/// WebAssembly 2.0 without `externref`, and two later additions that compilers emit.
const PROPOSALS: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::TAIL_CALL);

/// What Wasmtime reserves for one instance by default, guard pages included.
const RESERVED_BY_DEFAULT: u64 = (4 << 30) + (64 << 20);

/// How instances lie in the address space. Compiled code suits only the layout that it was made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Each reserves all that a module could address, so that its code needs no bounds checks.
    Spacious,
    /// Each reserves little, and moves when it outgrows that. Fuel and answers are the same.
    Compact,
}

impl Layout {
    /// Settled once, since the engine is.
    pub fn of_this_process() -> Self {
        static LAYOUT: LazyLock<Layout> = LazyLock::new(|| match getrlimit(Resource::RLIMIT_AS) {
            // The pool must leave as much again for the rest of the process.
            Ok((limit, _)) if limit / 2 < RESERVED_BY_DEFAULT * u64::from(instances()) => {
                Layout::Compact
            }
            _ => Layout::Spacious,
        });
        *LAYOUT
    }
}

/// The engine that runs every module.
pub(crate) fn shared() -> Result<&'static Engine, AdmissionError> {
    static ENGINE: LazyLock<Result<Engine, String>> =
        LazyLock::new(|| start().map_err(|error| format!("{error:#}")));
    ENGINE
        .as_ref()
        .map_err(|error| AdmissionError::Host(format!("cannot start the sandbox: {error}")))
}

fn start() -> wasmtime::Result<Engine> {
    let layout = Layout::of_this_process();
    let pooled = match layout {
        Layout::Spacious => Engine::new(
            config(layout).allocation_strategy(InstanceAllocationStrategy::Pooling(pool())),
        ),
        Layout::Compact => Err(wasmtime::format_err!("`ulimit -v` is too low")),
    };
    let engine = pooled.or_else(|error| {
        tracing::warn!(
            "rounds will be slower, as no pool of instances fits: {}",
            error.root_cause()
        );
        Engine::new(&config(layout))
    })?;
    let ticking = engine.clone();
    std::thread::Builder::new().name("policy-deadline".into()).spawn(move || {
        loop {
            std::thread::sleep(TICK);
            ticking.increment_epoch();
        }
    })?;
    Ok(engine)
}

/// All that shapes compiled code, so that a child's output suits its parent.
pub(crate) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .strategy(Strategy::Cranelift)
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(PROPOSALS, true)
        .cranelift_nan_canonicalization(true)
        .consume_fuel(true)
        .operator_cost(operator_cost())
        .epoch_interruption(true)
        .max_wasm_stack(MAX_STACK)
        .wasm_backtrace_max_frames(None)
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .generate_address_map(false);
    if layout == Layout::Compact {
        config
            .memory_reservation(2 << 20)
            .memory_reservation_for_growth(32 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

/// Wasmtime's costs, raised where an instruction leaves compiled code: at 1 each, a loop of those
/// would take a hundred times as long to run out of fuel as any other.
fn operator_cost() -> OperatorCost {
    let mut cost = OperatorCost::new();
    cost.MemoryGrow = 200;
    cost.TableGrow = 200;
    cost.RefFunc = 50;
    cost.TableCopy = 50;
    cost.TableFill = 50;
    cost.TableInit = 50;
    cost.ElemDrop = 50;
    cost.MemoryCopy = 10;
    cost.MemoryFill = 10;
    cost.MemoryInit = 10;
    cost.DataDrop = 10;
    cost
}

/// A pool keeps a finished round's pages mapped and wipes them, which is several times cheaper than
/// faulting them in again. It also bounds the address space that instances reserve.
fn pool() -> PoolingAllocationConfig {
    let instances = instances();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(instances)
        .total_memories(instances)
        .total_tables(instances)
        .max_memories_per_module(1)
        .max_tables_per_module(1)
        .max_memory_size(MAX_MEMORY)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_unused_warm_slots(MAX_LINKS as u32)
        // Enough for the records of 100,000 agents.
        .linear_memory_keep_resident(48 << 20)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}

/// Simulations run one chain on each core; a master adds shadows, trials and explanations.
fn instances() -> u32 {
    (MAX_LINKS * (12 + cores())) as u32
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
