//! What a module may ask of the host, and what stands in for it in a native test.

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod host {
    // SAFETY: the host only reads the bytes, checks their bounds itself, and traps where a
    // function never returns.
    #[link(wasm_import_module = "proffer")]
    unsafe extern "C" {
        // Not `log`, which the linker would take for the logarithm.
        pub safe fn log_line(text: *const u8, len: usize);
        pub safe fn fail(text: *const u8, len: usize) -> !;
        pub safe fn need_all_agents() -> !;
    }
}

/// Writes a line to the master's log.
pub fn log(line: &str) {
    #[cfg(target_arch = "wasm32")]
    host::log_line(line.as_ptr(), line.len());
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{line}");
}

/// Has the host start the round again with every agent listed.
pub fn need_all_agents() -> ! {
    #[cfg(target_arch = "wasm32")]
    host::need_all_agents();
    #[cfg(not(target_arch = "wasm32"))]
    panic!("a native round must list every agent from the start")
}

/// Ends the round with a message for the operator.
#[cfg(target_arch = "wasm32")]
pub(super) fn fail(message: &str) -> ! {
    host::fail(message.as_ptr(), message.len())
}
