//! Reading users' files: opening them, tables, single values, and what to say when that fails.

#![allow(missing_docs, reason = "the readers are its only users, and most names say it all")]

pub mod data;
mod error;
mod lines;
mod notes;
mod records;
pub mod resources;
pub mod table;
mod tally;
pub mod values;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use bzip2::bufread::MultiBzDecoder;
pub use error::InputError;
use flate2::bufread::MultiGzDecoder;
use lines::Lines;
use lzma_rust2::XzReader;
pub use notes::{Note, Notes};
pub use tally::Tally;

/// How much of a file's start is looked at to tell its format.
const HEAD_BYTES: u64 = 64 << 10;
/// What an xz file may ask for in order to be read. `xz -9` needs 65 MiB.
const MAX_XZ_KIB: u32 = 1 << 20;

/// An open file, decompressed and past its byte order mark.
pub struct Input {
    pub name: String,
    /// The first part of it, which `stream` also yields.
    pub head: String,
    pub stream: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| InputError::of(&name, error))?;
        Self::new(&name, file)
    }

    pub fn new(name: &str, bytes: impl Read + 'static) -> Result<Self, InputError> {
        let failed = |error: io::Error| InputError::of(name, error);
        let mut rest = decompressed(bytes).map_err(failed)?;
        let mut start = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut start).map_err(failed)?;
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).to_vec();
        let head = String::from_utf8_lossy(&start).into_owned();
        if head.trim().is_empty() {
            return Err(InputError::of(name, "the file is empty"));
        } else if let Some(problem) = why_not_text(&start) {
            return Err(InputError::of(name, problem));
        }
        Ok(Self { name: name.into(), head, stream: Box::new(Cursor::new(start).chain(rest)) })
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        let name = self.name.to_lowercase();
        let inner = [".gz", ".bz2", ".xz"].into_iter().find_map(|it| name.strip_suffix(it));
        inner.unwrap_or(&name).ends_with(&format!(".{extension}"))
    }

    /// Calls `each` with every line that is not blank, and its number.
    pub fn lines(
        self,
        mut each: impl FnMut(u64, &str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        for line in Lines::new(&self.name, self.stream) {
            let (number, bytes) = line?;
            let text = String::from_utf8_lossy(&bytes);
            if !text.trim().is_empty() {
                each(number, &text)?;
            }
        }
        Ok(())
    }
}

fn decompressed(mut bytes: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut magic = Vec::new();
    bytes.by_ref().take(6).read_to_end(&mut magic)?;
    let bytes: Box<dyn BufRead> = Box::new(BufReader::new(Cursor::new(magic.clone()).chain(bytes)));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(Decoder("gzip", MultiGzDecoder::new(bytes))),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            Box::new(Decoder("bzip2", MultiBzDecoder::new(bytes)))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(Decoder("xz", XzReader::new_mem_limit(bytes, true, MAX_XZ_KIB)))
        }
        _ => bytes,
    })
}

/// Zeros further down are a damaged row, such as a crash leaves, and cost only that row.
fn why_not_text(start: &[u8]) -> Option<&'static str> {
    let mut first_line = start.iter().take_while(|byte| **byte != b'\n');
    if start.starts_with(b"PK\x03\x04") {
        Some("this is a zip archive or a spreadsheet: unpack it, or save it as CSV")
    } else if start.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]) {
        Some("this is compressed with zstd: unpack it, or use gzip, bzip2 or xz")
    } else if start.get(257..262) == Some(b"ustar") && start.contains(&0) {
        Some("this is a tar archive: unpack it, and give one of its files")
    } else if start.starts_with(&[0xff, 0xfe]) || first_line.any(|byte| *byte == 0) {
        Some("this is not UTF-8 text: save it as UTF-8")
    } else {
        None
    }
}

/// Says what the errors of the named format's decoder mean.
struct Decoder<R>(&'static str, R);

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| {
            let problem = format!("this {} file is cut short or damaged: {error}", self.0);
            io::Error::new(error.kind(), problem)
        })
    }
}
