//! What a module may be and use. Modules rely on these figures, so none may ever shrink.

use std::time::Duration;

/// The size of a module.
pub const MAX_MODULE_BYTES: usize = 4 << 20;
/// The functions that a module defines.
pub const MAX_FUNCTIONS: usize = 20_000;
/// The size of one function's body.
pub const MAX_FUNCTION_BYTES: usize = 512 << 10;
/// The locals of one function.
pub const MAX_LOCALS: usize = 10_000;
/// The globals of a module.
pub const MAX_GLOBALS: usize = 1_000;
/// The elements of a module's one table.
pub const MAX_TABLE_ELEMENTS: usize = 20_000;
/// The size of the manifest, of the settings as JSON, and of what `proffer_describe` returns.
pub const MAX_DOCUMENT_BYTES: usize = 64 << 10;
/// How deep lists and maps may nest in a setting. Well below what a JSON reader accepts, so that
/// any document that holds the setting can be read back.
pub const MAX_SETTING_DEPTH: usize = 32;

/// The memory that an instance may have beyond what the host claims for records.
pub const MAX_OWN_MEMORY: usize = 64 << 20;
/// The size of the whole memory, records included.
pub const MAX_MEMORY: usize = 2 << 30;
/// The native stack that an instance may use.
pub const MAX_STACK: usize = 512 << 10;

/// The fuel that an instance starts with.
pub const FUEL_AT_START: u64 = 20_000_000;
/// The fuel that each listed agent, role and framework adds, both to the balance and to its cap.
pub const FUEL_PER_RECORD: u64 = 1_000;
/// The fuel that each item of a call adds to the balance.
pub const FUEL_PER_ITEM: u64 = 20_000;
/// The fuel that a call earns for each byte by which its items' data is larger than usual.
pub const FUEL_PER_BYTE: u64 = 64;
/// What a call of `log_line` costs, whether or not the line is kept.
pub const FUEL_PER_LOG_LINE: u64 = 200;
/// What a call of `read_cell`, `count_by` or `expect_name` costs, besides one for each byte passed.
pub const FUEL_PER_LOOKUP: u64 = 200;
/// How much of the processor's time a round may take. Time spent waiting for it does not count.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// The lines that are kept from one round.
pub const LOG_LINES_PER_ROUND: u32 = 16;
/// The lines that are kept from one policy in a second.
pub const LOG_LINES_PER_SECOND: u32 = 64;
