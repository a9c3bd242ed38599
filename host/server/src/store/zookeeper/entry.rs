//! The bytes of one batch in the log, and the names of the nodes that hold them.

use prost::Message;

use crate::store::batch::Changes;
use crate::store::checksum;

/// ZooKeeper takes requests of just under 1 MB.
pub const CHUNK_SIZE: usize = 512 << 10;

#[derive(Message)]
struct Entry {
    #[prost(message, repeated, tag = "1")]
    changes: Vec<Change>,
}

#[derive(Message)]
struct Change {
    #[prost(string, tag = "1")]
    key: String,
    /// Absent for a delete.
    #[prost(bytes = "vec", optional, tag = "2")]
    value: Option<Vec<u8>>,
}

/// A checksum, then the changes as protobuf.
pub fn encode(number: u64, changes: Changes) -> Vec<u8> {
    let changes = changes.into_iter().map(|(key, value)| Change { key, value }).collect();
    let body = Entry { changes }.encode_to_vec();
    [&checksum(&[&number.to_be_bytes(), &body])[..], &body].concat()
}

/// `None` unless `bytes` is the whole of entry `number`.
pub fn decode(number: u64, bytes: &[u8]) -> Option<Changes> {
    let (sum, body) = bytes.split_first_chunk()?;
    if *sum != checksum(&[&number.to_be_bytes(), body]) {
        return None;
    }
    let changes = Entry::decode(body).ok()?.changes;
    Some(changes.into_iter().map(|change| (change.key, change.value)).collect())
}

/// Names sort in the order in which their chunks were written.
pub fn node_name(number: u64, chunk: usize) -> String {
    format!("{number:020}-{chunk:06}")
}

/// The entry that a node belongs to.
pub fn number_of(node_name: &str) -> Option<u64> {
    node_name.split_once('-')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_format_1_never_change() {
        let changes = Changes::from([("a".into(), Some(vec![])), ("b".into(), None)]);
        let bytes = encode(7, changes.clone());
        assert_eq!(bytes[32..], *b"\x0a\x05\x0a\x01a\x12\x00\x0a\x03\x0a\x01b");
        assert_eq!(bytes[..4], [227, 190, 254, 202]);
        assert_eq!(node_name(7, 1), "00000000000000000007-000001");
        assert_eq!(decode(7, &bytes), Some(changes));
        assert_eq!(decode(8, &bytes), None);
        assert_eq!(decode(7, &bytes[..bytes.len() - 5]), None);
    }
}
