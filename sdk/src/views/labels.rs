use std::fmt;

/// Keys with text values: a framework's labels or an agent's attributes. A key may repeat.
#[derive(Clone, Copy)]
pub struct Labels<'a>(pub(crate) &'a [u8]);

impl<'a> Labels<'a> {
    /// The first value under `key`.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.pairs().find(|pair| pair.0 == key.as_bytes()).map(|pair| as_text(pair.1))
    }

    /// The first value under `key`, if it is a finite number.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every key with its value, in the order given.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.pairs().map(|(key, value)| (as_text(key), as_text(value)))
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut texts = unpack(self.0);
        std::iter::from_fn(move || Some((texts.next()?, texts.next()?)))
    }
}

impl fmt::Debug for Labels<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

pub(crate) fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = packed.split_first_chunk()?;
        let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        packed = rest;
        Some(text)
    })
}

pub(crate) fn as_text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap_or_default()
}
