use bytemuck::Pod;

use super::Resources;
use crate::abi::Span;

/// The module's linear memory; in a native test, a buffer that stands in for it.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    #[cfg(not(target_arch = "wasm32"))]
    bytes: &'a [u8],
    #[cfg(target_arch = "wasm32")]
    borrow: std::marker::PhantomData<&'a [u8]>,
}

#[cfg(not(target_arch = "wasm32"))]
impl<'a> Memory<'a> {
    /// Addresses are offsets into `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes }
    }

    #[inline]
    pub(crate) fn bytes(self, span: Span) -> &'a [u8] {
        &self.bytes[span.address as usize..][..span.len as usize]
    }

    #[inline]
    pub(crate) fn read<T: Pod>(self, address: u32) -> T {
        bytemuck::pod_read_unaligned(&self.bytes[address as usize..][..size_of::<T>()])
    }
}

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
impl<'a> Memory<'a> {
    pub(crate) const LINEAR: Self = Self { borrow: std::marker::PhantomData };

    #[inline]
    pub(crate) fn bytes(self, span: Span) -> &'a [u8] {
        if span.len == 0 {
            return &[];
        }
        // SAFETY: spans come only from the host, which points them at pages that it added for
        // itself. It writes there only between hooks, and no view outlives its hook.
        unsafe { std::slice::from_raw_parts(span.address as *const u8, span.len as usize) }
    }

    #[inline]
    pub(crate) fn read<T: Pod>(self, address: u32) -> T {
        // SAFETY: the address is the host's, as in `bytes`, and any bytes are a valid `T`.
        unsafe { (address as *const T).read_unaligned() }
    }
}

impl<'a> Memory<'a> {
    pub(crate) fn text(self, span: Span) -> &'a str {
        std::str::from_utf8(self.bytes(span)).unwrap_or_default()
    }

    pub(crate) fn optional_text(self, span: Span) -> Option<&'a str> {
        (span.len > 0).then(|| self.text(span))
    }

    #[inline]
    pub(crate) fn list<T: Pod>(self, span: Span) -> impl ExactSizeIterator<Item = T> + Clone {
        (0..span.len).map(move |index| self.read(span.address + index * size_of::<T>() as u32))
    }
}

/// A record that starts with its own size, and so can grow.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub memory: Memory<'a>,
    pub address: u32,
    /// The round's time, so that a view can tell how long ago something was.
    pub now: f64,
}

impl<'a> Record<'a> {
    /// The closure only names the field's type.
    #[inline]
    pub fn field<R, T: Pod>(self, offset: usize, _: impl Fn(&R) -> T) -> T {
        if self.holds(offset + size_of::<T>()) {
            self.memory.read(self.address + offset as u32)
        } else {
            T::zeroed()
        }
    }

    #[inline]
    pub fn amounts(self, offset: usize) -> Resources<'a> {
        Resources::at(self.memory, self.address + offset as u32)
    }

    #[inline]
    fn holds(self, end: usize) -> bool {
        end as u32 <= self.memory.read::<u32>(self.address)
    }

    #[inline]
    pub fn follow(self, address: u32) -> Self {
        Self { address, ..self }
    }

    /// The records that a list of addresses points to.
    #[inline]
    pub fn each(self, list: Span) -> impl ExactSizeIterator<Item = Record<'a>> + Clone {
        self.memory.list(list).map(move |address| self.follow(address))
    }

    #[inline]
    pub fn since(self, time: f64) -> Option<f64> {
        time.is_finite().then(|| (self.now - time).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi;

    fn declines_in_a_record_of(size: u32) -> u32 {
        let offer = abi::Offer { size, declines: 7, ..Default::default() };
        let mut bytes = bytemuck::bytes_of(&offer).to_vec();
        bytes.extend([0xff; 8]);
        let record = Record { memory: Memory::new(&bytes), address: 0, now: 0.0 };
        field!(record, Offer.declines)
    }

    #[test]
    fn a_field_past_the_end_of_an_older_hosts_record_is_zero() {
        assert_eq!(declines_in_a_record_of(28), 0);
    }

    #[test]
    fn what_a_newer_host_appends_is_ignored() {
        assert_eq!(declines_in_a_record_of(32), 7);
        assert_eq!(declines_in_a_record_of(40), 7);
    }
}
