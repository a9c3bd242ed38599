//! What a module says of itself, in a section that can be read without running anything.

use proffer_allocator::guest::sanitize_guest_text;
use proffer_sdk::abi;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_DOCUMENT_BYTES;
use crate::{AdmissionError, inspect};

const LONGEST_WORD: usize = 64;

/// A module's name, version and description.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The oldest ABI that can run it.
    pub abi: u32,
    /// Letters, digits, `-` and `_`.
    pub name: String,
    /// The author's own version; may be empty.
    pub version: String,
    /// One line; may be empty.
    pub description: String,
}

impl Manifest {
    /// The manifest of a module that looks like a policy. Nothing is compiled or run.
    pub fn read(wasm: &[u8]) -> Result<Self, AdmissionError> {
        inspect::inspect(wasm)
    }

    /// Reads `KEY=VALUE` entries, each ended by a zero byte. Unknown keys are for later hosts.
    pub(crate) fn parse(section: &[u8]) -> Result<Self, AdmissionError> {
        let bad = |problem: &str| AdmissionError::BadManifest(problem.to_owned());
        if section.len() > MAX_DOCUMENT_BYTES {
            return Err(bad(&format!("is over {} KiB", MAX_DOCUMENT_BYTES >> 10)));
        }
        let text = str::from_utf8(section).map_err(|_| bad("is not UTF-8"))?;
        let value = |key: &str| {
            let mut entries = text.split('\0').filter_map(|entry| entry.split_once('='));
            entries.find(|entry| entry.0 == key).map_or("", |entry| entry.1)
        };

        let Ok(abi @ 1..) = value("abi").parse() else {
            return Err(bad("needs an ABI version, such as `abi=1`"));
        };
        if abi > abi::VERSION {
            return Err(AdmissionError::TooNew { needed: abi, supported: abi::VERSION });
        }
        let (name, version) = (value("name"), value("version"));
        if name.is_empty() || name.starts_with('-') || !is_word(name, "-_") {
            return Err(bad("needs a name of up to 64 letters, digits, `-` and `_`"));
        }
        if !is_word(version, "-_.+") {
            return Err(bad("needs a version of up to 64 letters, digits, `.`, `+`, `-` and `_`"));
        }
        let description = sanitize_guest_text(value("description").trim().as_bytes());
        Ok(Self { abi, name: name.to_owned(), version: version.to_owned(), description })
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    text.len() <= LONGEST_WORD
        && text.chars().all(|char| char.is_ascii_alphanumeric() || marks.contains(char))
}
