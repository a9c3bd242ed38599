//! A command's standard output and error, in files of a bounded size and number.
//!
//! When `stdout` is full it becomes `stdout.1`, which becomes `stdout.2`, and so on. Each later file
//! starts with a line that says how much came before it. So a reader that follows by offset goes on
//! where it was, and needs nothing that could be out of step with the file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use super::Sandbox;

/// How many full files of each stream are kept.
pub const OLDER_FILES: usize = 4;

const HEADING: (&str, &str) = ("[proffer: this output continues from byte ", "]\n");

/// One stream's files.
pub struct Output {
    sandbox: Sandbox,
    name: &'static str,
    file: File,
    /// Zero never starts another file.
    file_bytes: u64,
    /// Of the whole stream.
    written: u64,
    file_start: u64,
}

impl Output {
    pub fn create(sandbox: Sandbox, name: &'static str, file_bytes: u64) -> io::Result<Self> {
        let file = sandbox.append_to(name)?;
        Ok(Output { sandbox, name, file, file_bytes, written: 0, file_start: 0 })
    }

    /// Copies until every writer has gone. A full disk loses output, but never blocks the command.
    pub fn drain(mut self, mut pipe: impl Read) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match pipe.read(&mut buffer) {
                Ok(0) => return,
                Ok(count) => _ = self.write(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => return,
            }
        }
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.file_bytes > 0 && self.written - self.file_start >= self.file_bytes {
                self.rotate()?;
            }
            let count = self.file.write(bytes)?;
            (self.written, bytes) = (self.written + count as u64, &bytes[count..]);
        }
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        let (name, next) = (self.name, format!(".{}.next", self.name));
        let mut file = self.sandbox.create(next.as_ref(), 0o644)?;
        write!(file, "{}{}{}", HEADING.0, self.written, HEADING.1)?;
        // The command may have deleted any of them.
        for number in (1..OLDER_FILES).rev() {
            let _ =
                self.sandbox.rename(&format!("{name}.{number}"), &format!("{name}.{}", number + 1));
        }
        let _ = self.sandbox.hard_link(format!("{name}.1").as_ref(), name.as_ref());
        self.sandbox.rename(&next, name)?;
        (self.file, self.file_start) = (file, self.written);
        Ok(())
    }
}

/// Where in its stream a file starts, and the length of the line that says so.
pub fn position(file: &File) -> (u64, u64) {
    let mut start = [0; HEADING.0.len() + 20 + HEADING.1.len()];
    let count = file.read_at(&mut start, 0).unwrap_or(0);
    let text = String::from_utf8_lossy(&start[..count]);
    let digits = text.strip_prefix(HEADING.0).and_then(|rest| rest.split_once(HEADING.1));
    let read = |(digits, _): (&str, _)| {
        let length = HEADING.0.len() + digits.len() + HEADING.1.len();
        Some((digits.parse::<u64>().ok().filter(|it| *it < 1 << 62)?, length as u64))
    };
    digits.and_then(read).unwrap_or_default()
}
