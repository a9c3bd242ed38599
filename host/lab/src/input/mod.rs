//! Reading users' files: opening them, tables, single values, and what to say when that fails.

pub(crate) mod table;
pub(crate) mod values;

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

/// How much of a file's start is looked at to tell its format.
const HEAD_BYTES: u64 = 64 << 10;
const MAX_LINE_BYTES: usize = 1 << 20;

/// A workload or cluster could not be read. Shown as `FILE:LINE:COLUMN: PROBLEM`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    file: String,
    place: Option<(u64, usize)>,
    problem: String,
}

impl InputError {
    pub(crate) fn of(file: &str, problem: impl ToString) -> Self {
        Self { file: file.into(), place: None, problem: problem.to_string() }
    }

    /// Both count from 1. In a table or an SWF file, a column is a field.
    pub(crate) fn at(file: &str, line: u64, column: usize, problem: impl ToString) -> Self {
        Self { place: Some((line, column)), ..Self::of(file, problem) }
    }

    /// For an error in JSON text that starts on `first_line`.
    pub(crate) fn json(file: &str, first_line: u64, error: &serde_json::Error) -> Self {
        let (line, column, text) = (error.line(), error.column(), error.to_string());
        let problem = text.trim_end_matches(&format!(" at line {line} column {column}"));
        Self::at(file, first_line + line.saturating_sub(1) as u64, column, problem)
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            Some((line, column)) => write!(f, "{}:{line}:{column}: {}", self.file, self.problem),
            None => write!(f, "{}: {}", self.file, self.problem),
        }
    }
}

/// An open file, unzipped and past its byte order mark.
pub(crate) struct Input {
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
        let mut bytes = BufReader::new(bytes);
        let zipped = bytes.fill_buf().map_err(failed)?.starts_with(&[0x1f, 0x8b]);
        let mut rest: Box<dyn Read> =
            if zipped { Box::new(Unzipped(MultiGzDecoder::new(bytes))) } else { Box::new(bytes) };
        let mut start = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut start).map_err(failed)?;
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).to_vec();
        let head = String::from_utf8_lossy(&start).into_owned();
        if head.trim().is_empty() {
            return Err(InputError::of(name, "the file is empty"));
        } else if head.contains('\0') {
            return Err(InputError::of(name, "this is not UTF-8 text: save it as UTF-8"));
        }
        Ok(Self { name: name.into(), head, stream: Box::new(Cursor::new(start).chain(rest)) })
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.name.to_lowercase().trim_end_matches(".gz").ends_with(&format!(".{extension}"))
    }

    /// Calls `each` with every line that is not blank, and its number.
    pub fn lines(
        self,
        mut each: impl FnMut(u64, &str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let (mut reader, mut bytes) = (BufReader::new(Lines::new(self.stream)), Vec::new());
        for number in 1.. {
            bytes.clear();
            let read = reader.read_until(b'\n', &mut bytes);
            if read.map_err(|error| InputError::at(&self.name, number, 1, error))? == 0 {
                break;
            }
            let line = String::from_utf8_lossy(&bytes);
            if !line.trim().is_empty() {
                each(number, &line)?;
            }
        }
        Ok(())
    }
}

/// Says what the decoder's errors mean.
struct Unzipped<R>(MultiGzDecoder<R>);

impl<R: BufRead> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let problem = format!("this gzip file is cut short or damaged: {error}");
            io::Error::new(error.kind(), problem)
        })
    }
}

/// Ends every line with `\n` alone, and fails at a line too long to hold.
struct Lines<R> {
    inner: R,
    length: usize,
    after_return: bool,
}

impl<R: Read> Lines<R> {
    fn new(inner: R) -> Self {
        Self { inner, length: 0, after_return: false }
    }
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut kept) = (self.inner.read(buffer)?, 0);
        for at in 0..count {
            let byte = buffer[at];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                self.length = if buffer[kept] == b'\n' { 0 } else { self.length + 1 };
                kept += 1;
            }
        }
        if self.length > MAX_LINE_BYTES {
            return Err(io::Error::other("this line is longer than 1 MiB"));
        }
        // Nothing read would mean the end of the file.
        if kept == 0 && count > 0 { self.read(buffer) } else { Ok(kept) }
    }
}
