//! RecordIO, the framing of event streams: a decimal count of bytes, a newline, and those bytes.

use bytes::{Buf, Bytes, BytesMut};

/// Enough for any `u64`.
const MAX_DIGITS: usize = 20;

/// Frames one record.
pub fn frame(record: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(record.len() + 8);
    frame_into(record, &mut out);
    out
}

/// Frames one record at the end of `out`.
pub fn frame_into(record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(record.len().to_string().as_bytes());
    out.push(b'\n');
    out.extend_from_slice(record);
}

/// A stream is not RecordIO, or could not be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the stream is not RecordIO: a record must start with its length and a newline")]
    BadLength,
    #[error("a record of {length} bytes is over the limit of {limit}")]
    TooLarge { length: u64, limit: usize },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Splits a stream into records, wherever its chunks end.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    limit: usize,
}

impl Decoder {
    /// A decoder that refuses records of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Decoder { limit }
    }
}

impl Default for Decoder {
    /// Takes records of up to 64 MiB.
    fn default() -> Self {
        Decoder::new(64 << 20)
    }
}

impl tokio_util::codec::Decoder for Decoder {
    type Item = Bytes;
    type Error = Error;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        let digits = input.iter().take(MAX_DIGITS).take_while(|b| b.is_ascii_digit()).count();
        match input.get(digits) {
            None => return Ok(None),
            Some(b'\n') => {}
            Some(_) => return Err(Error::BadLength),
        }
        let length: u64 =
            String::from_utf8_lossy(&input[..digits]).parse().map_err(|_| Error::BadLength)?;
        if length > self.limit as u64 {
            return Err(Error::TooLarge { length, limit: self.limit });
        }
        if input.len() - digits - 1 < length as usize {
            return Ok(None);
        }
        input.advance(digits + 1);
        Ok(Some(input.split_to(length as usize).freeze()))
    }
}
