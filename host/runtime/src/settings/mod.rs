//! A policy's settings: as an operator types them, and as the policy declares them.

mod declared;
mod typed;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

pub use declared::{Kind, Setting};
use proffer_allocator::guest::sanitize_guest_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub(crate) use typed::outside_brackets;

use crate::limits::{MAX_DOCUMENT_BYTES, MAX_SETTING_DEPTH};
use crate::{AdmissionError, nearest};

/// Values by name. What was typed stays text until a module says what type it should have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Settings(BTreeMap<String, Value>);

impl Settings {
    /// From `KEY=VALUE` pairs. Of two with one key, the later counts.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, AdmissionError> {
        let entry = |pair: &str| match pair.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => {
                Ok((key.trim().to_owned(), value.into()))
            }
            _ => Err(AdmissionError::MalformedSettings(format!(
                "`{}` is not a setting; write KEY=VALUE, as in min_mem=512",
                sanitize_guest_text(pair.as_bytes())
            ))),
        };
        pairs.into_iter().map(|pair| entry(pair.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    /// From `KEY=VALUE,KEY=VALUE`. A comma belongs to the value unless a `KEY=` follows it.
    pub fn from_list(list: &str) -> Result<Self, AdmissionError> {
        Self::from_pairs(typed::split_pairs(list))
    }

    /// From a JSON object.
    pub fn from_json(json: &[u8]) -> Result<Self, AdmissionError> {
        serde_json::from_slice(json).map_err(|error| {
            let error = sanitize_guest_text(error.to_string().as_bytes());
            AdmissionError::MalformedSettings(format!(
                "the settings are not a JSON object: {error}"
            ))
        })
    }

    /// The JSON object that a module is given: compact, its keys in order.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("JSON values can be written as JSON")
    }

    /// Adds one, or replaces its value.
    pub fn insert(&mut self, name: impl Into<String>, value: Value) {
        self.0.insert(name.into(), value);
    }

    /// Adds `other`, whose values replace these.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The same settings, each known to `policy` and of the type that it declares.
    pub(crate) fn checked(
        &self,
        policy: &str,
        declared: Option<&[Setting]>,
    ) -> Result<Self, AdmissionError> {
        let typed = self.iter().map(|(name, value)| {
            let value = match declared {
                Some(declared) => find(policy, declared, name)?.coerce(value)?,
                None => typed::guess(value),
            };
            Ok((name.clone(), value))
        });
        self.check_size()?;
        let checked = Self(typed.collect::<Result<_, _>>()?);
        checked.check_size().map(|()| checked)
    }

    fn check_size(&self) -> Result<(), AdmissionError> {
        Err(AdmissionError::MalformedSettings(if self.to_json().len() > MAX_DOCUMENT_BYTES {
            format!("the settings take over {} KiB as JSON", MAX_DOCUMENT_BYTES >> 10)
        } else if self.values().any(|value| depth(value) > MAX_SETTING_DEPTH) {
            format!("a setting nests more than {MAX_SETTING_DEPTH} lists or maps")
        } else {
            return Ok(());
        }))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(crate) fn find<'a>(
    policy: &str,
    declared: &'a [Setting],
    name: &str,
) -> Result<&'a Setting, AdmissionError> {
    declared.iter().find(|setting| setting.name == name).ok_or_else(|| {
        let names: Vec<_> = declared.iter().map(|setting| setting.name.as_str()).collect();
        let hint = match nearest(name, names.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if names.is_empty() => "it takes none".to_owned(),
            None => format!("it has {}", sanitize_guest_text(names.join(", ").as_bytes())),
        };
        AdmissionError::UnknownSetting {
            policy: policy.to_owned(),
            name: sanitize_guest_text(name.as_bytes()),
            hint,
        }
    })
}

impl Deref for Settings {
    type Target = BTreeMap<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Map<String, Value>> for Settings {
    fn from(object: Map<String, Value>) -> Self {
        Self(object.into_iter().collect())
    }
}

/// As [`from_list`](Settings::from_list) reads them.
impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(index, (name, value))| {
            let comma = if index == 0 { "" } else { "," };
            match value {
                Value::String(text) => write!(f, "{comma}{name}={text}"),
                other => write!(f, "{comma}{name}={other}"),
            }
        })
    }
}

#[cfg(test)]
mod tests;
