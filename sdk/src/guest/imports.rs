//! What a module may ask of the host, and what stands in for it in a native test.

use crate::abi::Count;

/// Answers the questions that no record does. A module reaches it through imports.
pub trait Host {
    /// A cell of a data table, unless it is empty or not there. No column's name means the first.
    fn cell(&self, table: &str, row: &str, column: &str) -> Option<&str>;

    /// What the framework at this address has on the agents whose attribute `by` has this value.
    /// `None` if the round has counted by too many attributes.
    fn count(&self, framework: u32, by: &str, value: &str) -> Option<Count>;

    /// Warns unless the cluster has this name. With any kind but the `EXPECT_`s, the name is the warning.
    fn expect(&self, _kind: u32, _name: &str) {}
}

#[cfg(target_arch = "wasm32")]
pub use in_module::*;
#[cfg(not(target_arch = "wasm32"))]
pub use natively::*;

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod in_module {
    use std::cell::{Cell, RefCell};
    use std::collections::BTreeSet;

    use crate::abi::{Count, NO_CELL, Span};

    mod host {
        use crate::abi::{Count, Span};

        // SAFETY: the host checks all bounds itself, and traps where a function never returns. It
        // writes only through the `mut` pointers.
        #[link(wasm_import_module = "proffer")]
        unsafe extern "C" {
            // Not `log`, which the linker would take for the logarithm.
            pub safe fn log_line(text: *const u8, len: usize);
            pub safe fn fail(text: *const u8, len: usize) -> !;
            pub safe fn need_all_agents() -> !;
            pub safe fn expect_name(kind: u32, text: *const u8, len: usize);
            pub safe fn count_by(framework: u32, names: &[Span; 2], count: &mut Count);
            pub fn read_cell(names: &[Span; 3], room: *mut u8, len: usize) -> u32;
        }
    }

    /// The way to the [`Host`](super::Host).
    #[derive(Clone, Copy)]
    pub struct Imports<'a>(pub(crate) std::marker::PhantomData<&'a ()>);

    impl<'a> Imports<'a> {
        pub(crate) fn with_cell<T>(
            self,
            names: [&str; 3],
            read: impl FnOnce(&str) -> T,
        ) -> Option<T> {
            let names = names.map(|name| span_of(name.as_bytes()));
            // SAFETY: the host writes at most the room's length.
            let fill =
                |room: &mut [u8]| unsafe { host::read_cell(&names, room.as_mut_ptr(), room.len()) };
            let (mut small, mut large) = ([0; 64], Vec::new());
            let len = Some(fill(&mut small)).filter(|len| *len != NO_CELL)? as usize;
            let bytes = small.get(..len).unwrap_or_else(|| {
                large.resize(len, 0);
                fill(&mut large);
                &large
            });
            str::from_utf8(bytes).ok().map(read)
        }

        /// Each distinct text is kept until the instance ends, which is with the round.
        pub(crate) fn cell(self, names: [&str; 3]) -> Option<&'a str> {
            thread_local!(static KEPT: RefCell<BTreeSet<&'static str>> = RefCell::default());
            self.with_cell(names, |text| {
                KEPT.with_borrow_mut(|kept| {
                    kept.get(text).copied().unwrap_or_else(|| {
                        let text = &*text.to_owned().leak();
                        kept.insert(text);
                        text
                    })
                })
            })
        }

        pub(crate) fn count(self, framework: u32, by: &str, value: &str) -> Count {
            let mut count = Count::default();
            host::count_by(framework, &[by, value].map(|it| span_of(it.as_bytes())), &mut count);
            count
        }
    }

    /// Writes a line to the master's log.
    pub fn log(line: &str) {
        host::log_line(line.as_ptr(), line.len());
    }

    /// Has the host start the round again with every agent listed.
    pub fn need_all_agents() -> ! {
        host::need_all_agents()
    }

    /// Ends the round with a message for the operator.
    pub fn fail(message: &str) -> ! {
        host::fail(message.as_ptr(), message.len())
    }

    /// Views call this in every hook, so a text at the same address as before is not sent again.
    #[inline]
    pub fn expect(kind: u32, name: &str) {
        const SLOTS: usize = 61;
        thread_local!(static SENT: [Cell<u64>; SLOTS] = const { [const { Cell::new(0) }; SLOTS] });
        let mark = (u64::from(kind) << 56) | (name.len() as u64) << 32 | name.as_ptr() as u64;
        if SENT.with(|sent| sent[name.as_ptr() as usize % SLOTS].replace(mark)) != mark {
            host::expect_name(kind, name.as_ptr(), name.len());
        }
    }

    /// Shows the operator a warning.
    pub fn warn(text: &str) {
        host::expect_name(0, text.as_ptr(), text.len());
    }

    /// Where some bytes are.
    pub fn span_of(bytes: &[u8]) -> Span {
        Span { address: bytes.as_ptr() as u32, len: bytes.len() as u32 }
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod natively {
    use super::{Count, Host};

    /// The way to the [`Host`].
    #[derive(Clone, Copy)]
    pub struct Imports<'a>(pub Option<&'a dyn Host>);

    impl<'a> Imports<'a> {
        pub(crate) fn with_cell<T>(
            self,
            names: [&str; 3],
            read: impl FnOnce(&str) -> T,
        ) -> Option<T> {
            self.cell(names).map(read)
        }

        pub(crate) fn cell(self, [table, row, column]: [&str; 3]) -> Option<&'a str> {
            self.0?.cell(table, row, column)
        }

        pub(crate) fn count(self, framework: u32, by: &str, value: &str) -> Count {
            let count = self.0.and_then(|host| host.count(framework, by, value));
            count.expect("the round has counted by too many attributes")
        }
    }

    /// Writes a line to the master's log.
    pub fn log(line: &str) {
        eprintln!("{line}");
    }

    pub use log as warn;

    /// Has the host start the round again with every agent listed.
    pub fn need_all_agents() -> ! {
        panic!("a native round must list every agent from the start")
    }

    /// A test's cluster need not have all that a real one would.
    pub fn expect(_kind: u32, _name: &str) {}
}
