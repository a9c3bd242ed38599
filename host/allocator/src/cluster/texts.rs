use std::sync::Arc;

use proffer_sdk::abi::Span;

/// The texts of one record, joined once so that each round copies them in one piece.
#[derive(Clone, Debug)]
pub(crate) struct Texts<const N: usize> {
    pub bytes: Arc<[u8]>,
    lens: [u32; N],
}

impl<const N: usize> Texts<N> {
    pub fn new(texts: [&[u8]; N]) -> Self {
        Self { bytes: texts.concat().into(), lens: texts.map(|text| text.len() as u32) }
    }

    pub fn parts(&self) -> [&[u8]; N] {
        self.spans(0).map(|span| &self.bytes[span.address as usize..][..span.len as usize])
    }

    /// Where each text is, once the bytes are at `address`.
    #[inline]
    pub fn spans(&self, mut address: u32) -> [Span; N] {
        self.lens.map(|len| {
            address += len;
            Span { address: address - len, len }
        })
    }
}
