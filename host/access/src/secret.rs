//! A password or token that cannot be printed by accident.

use std::fmt;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Has no `Display` or `Serialize`, and its `Debug` shows nothing.
#[derive(Clone, serde::Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// A new secret of 122 random bits.
    pub fn random() -> Self {
        Secret(uuid::Uuid::new_v4().simple().to_string())
    }

    /// Takes no longer for a near miss. Comparing digests hides the length as well.
    pub fn matches(&self, guess: &str) -> bool {
        Sha256::digest(&self.0).ct_eq(&Sha256::digest(guess)).into()
    }

    /// The text itself, to send to whoever checks it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Secret(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}
