//! Tells whoever wrote a file which key has the wrong kind of value. Serde's messages name Rust's
//! types and no key.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

/// Reads a JSON document, or [`describe`]s what is wrong with it and where.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut json = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let (line, column) = (error.inner().line(), error.inner().column());
        let problem = describe(error.path(), &without_place(error.inner()));
        format!("{problem} at line {line} column {column}")
    })?;
    json.end().map(|()| value).map_err(|error| error.to_string())
}

/// Reads a part of a JSON document, or [`describe`]s what is wrong with it.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| describe(error.path(), &error.inner().to_string()))
}

/// Serde's `message` about the value at `path`, as in `copies takes a whole number, not "two"`.
pub fn describe(path: &Path, message: &str) -> String {
    let mut key = String::new();
    for segment in path {
        match segment {
            Segment::Seq { index } => key += &format!("[{index}]"),
            // TOML's spans pose as keys.
            Segment::Map { key: name } if !name.starts_with("$__") => {
                key += &format!(".{name:.80}")
            }
            _ => {}
        }
    }
    match (key.trim_start_matches('.'), wanted_and_found(message)) {
        ("", _) => in_plain_words(message),
        (key, Some((wanted, found))) => format!("{key} takes {wanted}, not {found}"),
        (key, None) if message == "wanted string or table" => {
            format!("{key} takes a name in quotes")
        }
        (_, None) if message.starts_with("unknown field") => message.into(),
        (key, None) => format!("{key}: {message}"),
    }
}

/// Serde's `message` where the key is not known.
pub fn in_plain_words(message: &str) -> String {
    match wanted_and_found(message) {
        Some((wanted, found)) => format!("it has {found} where it needs {wanted}"),
        None => message.into(),
    }
}

/// The error's message, without the line and column at its end.
pub fn without_place(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).into()
}

fn wanted_and_found(message: &str) -> Option<(&str, String)> {
    let (problem, wanted) = message.strip_prefix("invalid ")?.rsplit_once(", expected ")?;
    let wanted = match wanted {
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a string" => "text in quotes",
        "a sequence" => "a list",
        "a tuple of size 2" | "fewer elements in array" => "a list of two",
        "string or map" | "variant identifier" => "a name in quotes",
        _ if wanted.starts_with("enum ") || wanted.starts_with("variant of") => "a name in quotes",
        _ if ["map", "struct ", " enum "].iter().any(|it| wanted.contains(it)) => {
            "keys with values"
        }
        other => other,
    };
    let found = match problem.split_once(": ").map(|(_, found)| found) {
        None => problem.replace("length", "a list of"),
        Some("sequence") => "a list".into(),
        Some("map") => "keys with values".into(),
        Some("unit value") => "null".into(),
        Some(found) => {
            let kinds = ["string ", "integer ", "floating point ", "boolean "];
            let value = kinds.into_iter().find_map(|kind| found.strip_prefix(kind));
            format!("{:.60}", value.unwrap_or(found).trim_matches('`'))
        }
    };
    Some((wanted, found))
}
