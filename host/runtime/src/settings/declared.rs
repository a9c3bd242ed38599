//! The settings that a module says it has.

use std::fmt;

use proffer_allocator::guest::{Fault, sanitize_guest_text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::typed::{self, Unit};
use crate::AdmissionError;

/// One setting of a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    /// The key in `KEY=VALUE`.
    pub name: String,
    /// What its value must be.
    #[serde(rename = "type", default)]
    pub kind: Kind,
    /// What each element of a list or value of a map must be.
    #[serde(default, skip_serializing_if = "Kind::is_any")]
    pub items: Kind,
    /// One line; may be empty.
    #[serde(default)]
    pub description: String,
    /// Its value when it is not set, if the module tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
}

/// The type of a setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Kind {
    Boolean,
    Integer,
    Number,
    Text,
    List,
    Map,
    /// Also any type that a later SDK may name.
    #[default]
    #[serde(other)]
    Any,
}

impl Setting {
    /// Reads what `proffer_describe` returns.
    pub(crate) fn parse_all(json: &[u8]) -> Result<Vec<Self>, Fault> {
        #[derive(Deserialize)]
        struct Description {
            settings: Vec<Setting>,
            defaults: Option<Map<String, Value>>,
        }

        let Description { mut settings, defaults } = serde_json::from_slice(json)
            .map_err(|error| Fault::BadAnswer(sanitize_guest_text(error.to_string().as_bytes())))?;
        for setting in &mut settings {
            setting.default = defaults.as_ref().and_then(|all| all.get(&setting.name)).cloned();
            setting.name = sanitize_guest_text(setting.name.as_bytes());
            setting.description = sanitize_guest_text(setting.description.as_bytes());
        }
        Ok(settings)
    }

    /// The one that its description names.
    fn unit(&self) -> Unit {
        let words = || self.description.split(|char: char| !char.is_alphanumeric());
        let names = |unit: &str| words().any(|word| word.eq_ignore_ascii_case(unit));
        match (names("seconds"), names("MB")) {
            (true, false) => Unit::Seconds,
            (false, true) => Unit::Megabytes,
            (false, false) if names("cpus") || names("GPUs") => Unit::Count,
            _ => Unit::Unknown,
        }
    }

    /// A value as it was typed, with the type and in the unit of this setting.
    pub fn coerce(&self, value: &Value) -> Result<Value, AdmissionError> {
        typed::coerce(value, self.kind, self.items, self.unit()).ok_or_else(|| {
            let mut expected = self.kind.expectation().to_owned();
            if !self.items.is_any() {
                expected += &format!(" with each value {}", self.items.expectation());
            }
            if matches!(self.kind, Kind::Number | Kind::Integer) {
                expected += match self.unit() {
                    Unit::Seconds => " of seconds, or a time such as 90s or 5m",
                    Unit::Megabytes => " of MB, or a size such as 512M or 4G",
                    Unit::Unknown if value.as_str().is_some_and(|it| it.ends_with('m')) => {
                        ", with `min` for minutes or `MB` for megabytes"
                    }
                    Unit::Count | Unit::Unknown => "",
                };
            }
            let value = sanitize_guest_text(value.to_string().as_bytes());
            AdmissionError::WrongType { name: self.name.clone(), expected, value }
        })
    }
}

impl Kind {
    fn is_any(&self) -> bool {
        *self == Self::Any
    }

    fn expectation(self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Text => "text",
            Self::List => "a list (`a,b` or JSON)",
            Self::Map => "a map (`a:1,b:2` or JSON)",
            Self::Any => "a value",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
