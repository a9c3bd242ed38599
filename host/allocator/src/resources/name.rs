use std::fmt;
use std::sync::Arc;

use proffer_sdk::abi::COMMON_NAMES;

/// The name of a resource. The common ones need no text, so they cost nothing to copy or compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub(super) Kind);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    /// An index into [`COMMON_NAMES`].
    Common(usize),
    Other(Arc<str>),
}

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Kind::Common(index) => COMMON_NAMES[*index],
            Kind::Other(name) => name,
        }
    }

    #[inline]
    pub(crate) fn common_index(&self) -> Option<usize> {
        match self.0 {
            Kind::Common(index) => Some(index),
            Kind::Other(_) => None,
        }
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        let common = COMMON_NAMES.iter().position(|common| *common == name);
        Self(common.map_or_else(|| Kind::Other(name.into()), Kind::Common))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
