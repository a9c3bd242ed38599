//! Changes that take effect together.

use std::collections::BTreeMap;

use super::StoreError;

/// The longest key, in bytes.
pub const MAX_KEY: usize = 1 << 10;

/// The largest value, in bytes.
pub const MAX_VALUE: usize = 32 << 20;

/// Each key's new value, or `None` to delete it.
pub(super) type Changes = BTreeMap<String, Option<Vec<u8>>>;

/// Puts and deletes. Of two for one key, the later counts.
#[derive(Debug, Default)]
#[must_use = "a batch does nothing until a store writes it"]
pub struct Batch {
    changes: Changes,
    /// Reported by the write, so that building a batch cannot fail.
    error: Option<StoreError>,
}

impl Batch {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key` to `value`.
    pub fn put(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.changes.insert(key.into(), Some(value.into()));
        self
    }

    /// Sets `key` to the JSON of `record`.
    pub fn put_json(self, key: impl Into<String>, record: &impl serde::Serialize) -> Self {
        match serde_json::to_vec(record) {
            Ok(json) => self.put(key, json),
            Err(cause) => {
                Batch { error: Some(StoreError::Encode { key: key.into(), cause }), ..self }
            }
        }
    }

    /// Removes `key`, if it is there.
    pub fn delete(mut self, key: impl Into<String>) -> Self {
        self.changes.insert(key.into(), None);
        self
    }

    /// Adds the changes of `later`.
    pub fn extend(mut self, later: Batch) -> Self {
        self.changes.extend(later.changes);
        Batch { changes: self.changes, error: self.error.or(later.error) }
    }

    /// Whether writing it would do nothing.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.error.is_none()
    }

    pub(super) fn into_changes(self) -> Result<Changes, StoreError> {
        for (key, value) in &self.changes {
            if key.len() > MAX_KEY || value.as_ref().is_some_and(|value| value.len() > MAX_VALUE) {
                return Err(StoreError::TooLarge { key: format!("{key:.80}") });
            }
        }
        self.error.map_or(Ok(self.changes), Err)
    }
}
