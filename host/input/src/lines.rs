//! A file's lines, however they end.

use std::io::{self, BufRead, BufReader, Read};

use crate::InputError;

const MAX_LINE_BYTES: usize = 1 << 20;

/// A line's number, from 1, and its bytes. It ends in `\n` unless the file ends first.
pub(crate) type Line = (u64, Vec<u8>);

pub(crate) struct Lines<'a, R> {
    pub file: &'a str,
    reader: BufReader<Unified<R>>,
    number: u64,
}

impl<'a, R: Read> Lines<'a, R> {
    pub fn new(file: &'a str, inner: R) -> Self {
        Self { file, reader: BufReader::new(Unified { inner, after_return: false }), number: 0 }
    }
}

impl<R: Read> Iterator for Lines<'_, R> {
    type Item = Result<Line, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.number += 1;
        let (mut bytes, most) = (Vec::new(), MAX_LINE_BYTES as u64 + 1);
        let problem = match self.reader.by_ref().take(most).read_until(b'\n', &mut bytes) {
            Ok(0) => return None,
            Ok(count) if count <= MAX_LINE_BYTES || bytes.ends_with(b"\n") => {
                return Some(Ok((self.number, bytes)));
            }
            Ok(_) => "this line is longer than 1 MiB".into(),
            Err(error) => error.to_string(),
        };
        Some(Err(InputError::at(self.file, self.number, 1, problem)))
    }
}

/// Ends every line with `\n` alone.
struct Unified<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for Unified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut kept) = (self.inner.read(buffer)?, 0);
        for at in 0..count {
            let byte = buffer[at];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        // Nothing read would mean the end of the file.
        if kept == 0 && count > 0 { self.read(buffer) } else { Ok(kept) }
    }
}
