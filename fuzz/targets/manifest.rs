//! What the host reads of a module: its outline, its manifest and the settings that it describes.

#![no_main]

// These files are compiled here, as depending on the runtime would instrument all of wasmtime.
#[path = "../../host/runtime/src"]
#[allow(dead_code, unused_imports)]
mod runtime {
    pub mod error;
    pub mod inspect;
    pub mod interface;
    pub mod limits;
    pub mod manifest;
    pub mod settings;
}

use runtime::error::{AdmissionError, nearest};
use runtime::limits::MAX_MODULE_BYTES;
use runtime::manifest::Manifest;
use runtime::settings::{Setting, Settings};
use runtime::{inspect, interface, limits};

fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for read in [Manifest::read(bytes), Manifest::parse(bytes)] {
        assert_printable(&match read {
            Ok(manifest) => manifest.name + &manifest.version + &manifest.description,
            Err(refusal) => refusal.to_string(),
        });
    }
    // A line that a module describes itself with, and a line that an operator types.
    if let Some((described, typed)) = str::from_utf8(bytes).ok().and_then(|it| it.split_once('\n'))
    {
        let declared = Setting::parse_all(described.as_bytes()).ok();
        match Settings::from_list(typed).and_then(|it| it.checked("policy", declared.as_deref())) {
            Ok(settings) => _ = Settings::from_json(settings.to_json().as_bytes()).unwrap(),
            Err(refusal) => assert_printable(&refusal.to_string()),
        }
    }
});
