//! Reads and writes protobuf one field at a time.

use prost::encoding::{self, DecodeContext, WireType};

pub(super) struct RawField<'a> {
    pub number: u32,
    pub wire_type: WireType,
    /// The value of a varint, or the bits of a double.
    pub bits: u64,
    /// The contents of a string, bytes or message.
    pub contents: &'a [u8],
    /// The whole field, with its key.
    pub encoded: &'a [u8],
}

/// Takes the next field off `input`. Gives `None` if the input is empty or malformed.
pub(super) fn next_field<'a>(input: &mut &'a [u8]) -> Option<RawField<'a>> {
    let start = *input;
    if start.is_empty() {
        return None;
    }
    let (number, wire_type) = encoding::decode_key(input).ok()?;
    let (mut bits, mut contents) = (0, &[][..]);
    match wire_type {
        WireType::Varint => bits = encoding::decode_varint(input).ok()?,
        WireType::SixtyFourBit => bits = u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?),
        WireType::LengthDelimited => {
            let length = usize::try_from(encoding::decode_varint(input).ok()?).ok()?;
            contents = input.split_off(..length)?;
        }
        _ => encoding::skip_field(wire_type, number, input, DecodeContext::default()).ok()?,
    }
    let encoded = &start[..start.len() - input.len()];
    Some(RawField { number, wire_type, bits, contents, encoded })
}

/// Writes a field whose contents `fill` appends.
///
/// The length is a varint padded to five bytes, so that it can be set afterwards without moving
/// the contents.
pub(super) fn nest<T>(number: u32, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    encoding::encode_key(number, WireType::LengthDelimited, out);
    let at = out.len();
    out.extend_from_slice(&[0x80, 0x80, 0x80, 0x80, 0]);
    let filled = fill(out);
    let length = (out.len() - at - 5) as u64;
    for (group, byte) in out[at..at + 5].iter_mut().enumerate() {
        *byte |= (length >> (7 * group)) as u8 & 0x7f;
    }
    filled
}
