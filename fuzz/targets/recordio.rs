//! RecordIO: a stream gives the same records and the same error wherever its chunks end.

#![no_main]

use bytes::{Bytes, BytesMut};
use proffer_mesos::recordio;
use tokio_util::codec::Decoder;

fn read(stream: &[u8], chunk_size: usize) -> (Vec<Bytes>, Option<String>) {
    let (mut decoder, mut buffer) = (recordio::Decoder::default(), BytesMut::new());
    let mut records = Vec::new();
    for chunk in stream.chunks(chunk_size) {
        buffer.extend_from_slice(chunk);
        while let Some(next) = decoder.decode(&mut buffer).transpose() {
            match next {
                Ok(record) => records.push(record),
                Err(error) => return (records, Some(error.to_string())),
            }
        }
    }
    (records, None)
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let whole = read(stream, usize::MAX);
    assert_eq!(read(stream, 1), whole);
    assert_eq!(read(stream, 7), whole);
    assert_eq!(read(&recordio::frame(stream), 7), (vec![stream.to_vec().into()], None));
});
