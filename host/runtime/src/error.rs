//! Why a module or its settings were not admitted.

use std::time::Duration;

use proffer_allocator::guest::Fault;

/// Why a module or its settings were not admitted. What it quotes is bounded, and free of control
/// characters.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum AdmissionError {
    #[error("the file is empty; `proffer policy build` makes a module and prints its path")]
    Empty,
    #[error("the file is not a WebAssembly module: it is {0}")]
    NotWasm(&'static str),
    #[error("the module is cut short after {0} bytes; copy or build it again")]
    CutShort(usize),
    #[error(
        "the file is a WebAssembly component, and a policy is a core module; build it for \
         wasm32-unknown-unknown"
    )]
    Component,
    #[error("the module is damaged, or uses WebAssembly that a policy may not: {0}")]
    Invalid(String),
    #[error(
        "the module is too large: the limit is {} MiB; build it in release mode, without debug \
         information",
        crate::MAX_MODULE_BYTES >> 20
    )]
    TooLarge,
    #[error("the module has too many {what}: {found}, and the limit is {limit}")]
    TooMany { what: &'static str, found: u64, limit: usize },
    #[error("the module's memory {0}")]
    Memory(String),
    #[error(
        "the module imports `{0}` from WASI, and a policy has no files, clock or entropy; build it \
         for wasm32-unknown-unknown"
    )]
    Wasi(String),
    #[error(
        "the module imports `{0}`; a policy may import only log_line, fail, need_all_agents, \
         expect_name, count_by and read_cell from `proffer`"
    )]
    UnknownImport(String),
    #[error("the module does not export `{0}`; in Rust, `proffer_sdk::export!` provides it")]
    MissingExport(&'static str),
    #[error("the module's `{name}` must be {expected}, and is {found}")]
    Mistyped { name: &'static str, expected: String, found: String },
    #[error(
        "the module is not a policy: it has no `proffer.manifest` section; in Rust, add \
         `proffer_sdk::export!(YourPolicy);`"
    )]
    NoManifest,
    #[error("the module's manifest {0}")]
    BadManifest(String),
    #[error(
        "the module is too new: it needs ABI version {needed}, and this proffer has ABI version \
         {supported}; upgrade proffer, or build the module with an older SDK"
    )]
    TooNew { needed: u32, supported: u32 },
    #[error("compiling the module took over {0:?} and was cut off; make its functions smaller")]
    CompileTime(Duration),
    #[error(
        "compiling the module took over {} MiB of memory and was cut off; make its functions \
         smaller",
        .0 >> 20
    )]
    CompileMemory(u64),
    #[error("the module's start function failed: {0}")]
    Start(Fault),
    #[error("the module could not describe its settings: {0}")]
    Describe(Fault),
    #[error("{0}")]
    MalformedSettings(String),
    #[error("{0}")]
    MalformedChain(String),
    #[error("{policy} has no setting `{name}`; {hint}")]
    UnknownSetting { policy: String, name: String, hint: String },
    #[error("the setting `{name}` must be {expected}, and {value} is not")]
    WrongType { name: String, expected: String, value: String },
    #[error("{policy} refused its settings: {words}")]
    Settings { policy: String, words: String },
    #[error("{policy} failed a trial round: {fault}")]
    Trial { policy: String, fault: Box<proffer_allocator::RoundFault> },
    #[error(
        "the answers of {policy} depend on batching: {hook} answered differently when asked one \
         item at a time; a hook must keep no state between questions"
    )]
    Batching { policy: String, hook: &'static str },
    #[error("{0}")]
    Host(String),
}

impl AdmissionError {
    /// Whether the machine is to blame, so that the same request may succeed later.
    pub fn is_hosts_fault(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    /// Has `blame` word a fault, unless it is the host's, which no message may pin on the module.
    pub(crate) fn of(fault: Fault, blame: impl FnOnce(Fault) -> Self) -> Self {
        match fault {
            Fault::Host(why) => Self::Host(format!("this machine cannot run policies now: {why}")),
            fault => blame(fault),
        }
    }
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 128;
    let plain = |name: &str| -> String {
        name.chars().take(LONGEST).collect::<String>().to_lowercase().replace('-', "_")
    };
    let typed = plain(typed);
    let close = candidates.into_iter().filter_map(|candidate| {
        let name = plain(candidate);
        let edits = strsim::damerau_levenshtein(&typed, &name);
        let overlaps =
            typed.len().min(name.len()) >= 3 && (name.contains(&typed) || typed.contains(&name));
        (overlaps || edits <= typed.len().max(name.len()).div_ceil(3)).then_some((edits, candidate))
    });
    close.min().map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["drf", "cpu-and-mem", "fair-share", "pack", "backoff"];
        for (typed, meant) in [
            ("dfr", Some("drf")),
            ("DRF", Some("drf")),
            ("cpu_and_memory", Some("cpu-and-mem")),
            ("fair", Some("fair-share")),
            ("binpack", Some("pack")),
            ("back-off", Some("backoff")),
            ("lottery", None),
            ("", None),
        ] {
            assert_eq!(nearest(typed, names), meant, "{typed}");
        }
    }
}
