//! Reads values as people type them on a command line.

use proffer_input::values::Numbers;
use serde_json::{Number, Value};

use super::Kind;

/// What a number counts, which decides the suffixes that it may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Seconds,
    Megabytes,
    /// Cpus or GPUs, which take no suffix.
    Count,
    /// Either, so long as the suffix tells which.
    Unknown,
}

/// Splits `a=1,b=x,y` before each `KEY=` that follows a comma, outside brackets and quotes.
pub(super) fn split_pairs(list: &str) -> Vec<&str> {
    let (mut pairs, mut start) = (Vec::new(), 0);
    for at in outside_brackets(list, ',').filter(|at| starts_a_pair(&list[at + 1..])) {
        pairs.push(&list[start..at]);
        start = at + 1;
    }
    pairs.push(&list[start..]);
    pairs.retain(|pair| !pair.trim().is_empty());
    pairs
}

/// Where a mark stands outside brackets and quotes.
pub(crate) fn outside_brackets(text: &str, mark: char) -> impl Iterator<Item = usize> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    text.char_indices().filter_map(move |(at, char)| {
        match char {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => return (char == mark && depth == 0).then_some(at),
        }
        None
    })
}

/// A comma at the very end is no part of a value either.
fn starts_a_pair(rest: &str) -> bool {
    let mut marks = rest.chars().filter(|char| !char.is_alphanumeric() && !"_-. ".contains(*char));
    rest.trim().is_empty() || marks.next() == Some('=')
}

/// `value` as a `kind` whose elements are `items`, if it can be read as one. A null passes, as only
/// the module knows whether a setting is optional.
pub(super) fn coerce(value: &Value, kind: Kind, items: Kind, unit: Unit) -> Option<Value> {
    let item = |value: &Value| coerce(value, items, Kind::Any, unit);
    match (kind, value) {
        (Kind::Any, _) => Some(guess(value)),
        (_, Value::Null)
        | (Kind::Text, Value::String(_))
        | (Kind::Boolean, Value::Bool(_))
        | (Kind::Number, Value::Number(_)) => Some(value.clone()),
        (_, Value::String(text)) => parse(text.trim(), kind, items, unit),
        (Kind::Text, Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        (Kind::Integer, Value::Number(number)) => whole(number),
        // JSON says what type each element has, unless the module says otherwise.
        (Kind::List, Value::Array(_)) | (Kind::Map, Value::Object(_)) if items == Kind::Any => {
            Some(value.clone())
        }
        (Kind::List, Value::Array(list)) => list.iter().map(item).collect(),
        (Kind::Map, Value::Object(map)) => {
            map.iter().map(|(key, value)| Some((key, item(value)?))).collect()
        }
        _ => None,
    }
}

/// For a setting of no declared type: text that is JSON stands for that JSON.
pub(super) fn guess(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

fn parse(text: &str, kind: Kind, items: Kind, unit: Unit) -> Option<Value> {
    let item = |text: &str| coerce(&text.trim().into(), items, Kind::Any, unit);
    let elements = text.split([',', ';']).filter(|element| !element.trim().is_empty());
    match (kind, text.to_ascii_lowercase().as_str()) {
        (_, "null") | (Kind::Boolean | Kind::Integer | Kind::Number, "none") => Some(Value::Null),
        (Kind::Boolean, "true" | "yes" | "on" | "1") => Some(true.into()),
        (Kind::Boolean, "false" | "no" | "off" | "0") => Some(false.into()),
        (Kind::Integer, _) => whole(&number(text, unit)?),
        (Kind::Number, _) => number(text, unit).map(Value::Number),
        (Kind::List | Kind::Map, _) if text.starts_with(['[', '{']) => {
            coerce(&serde_json::from_str(text).ok()?, kind, items, unit)
        }
        (Kind::List, _) => elements.map(item).collect(),
        (Kind::Map, _) => elements
            .map(|entry| {
                let (key, value) = entry.split_once('=').or_else(|| entry.rsplit_once(':'))?;
                Some((key.trim(), item(value)?))
            })
            .collect(),
        _ => None,
    }
}

/// Rust reads more spellings than JSON does, such as `.5` and `+1`.
fn number(text: &str, unit: Unit) -> Option<Number> {
    let plain = text.parse().ok().or_else(|| Number::from_f64(text.parse().ok()?));
    plain.or_else(|| {
        let seconds = proffer_mesos::duration::parse(text).ok().map(|time| time.as_secs_f64());
        let has_suffix = text.ends_with(char::is_alphabetic);
        let megabytes = Numbers::DecimalPoint.megabytes(text, 1.0).ok().filter(|_| has_suffix);
        let number = Number::from_f64(match unit {
            // To the reader of durations, `M` is months.
            Unit::Seconds => seconds.filter(|_| !text.ends_with('M')),
            Unit::Megabytes => megabytes,
            Unit::Count => None,
            Unit::Unknown if text.ends_with('M') => megabytes,
            Unit::Unknown => seconds.xor(megabytes),
        }?)?;
        whole(&number).and_then(|it| it.as_number().cloned()).or(Some(number))
    })
}

fn whole(number: &Number) -> Option<Value> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if !number.is_f64() {
        return Some(number.clone().into());
    }
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT)?;
    Some((float as i64).into())
}
