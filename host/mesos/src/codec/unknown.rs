//! Finds what decoding passes over. A misspelt field reads as absent, and absent may mean "delete".

use serde_json::Value;

use super::schema::{Field, Kind, Label, Schema};
use super::wire::next_field;

/// How much of an unknown name is compared and shown.
const MAX_NAME_CHARS: usize = 64;

pub(super) struct Unknown {
    /// Such as `update_quota.quota_configs[0].limit`.
    pub field: String,
    pub problem: String,
}

impl Unknown {
    fn new(field: impl ToString, problem: String) -> Self {
        Unknown { field: field.to_string(), problem }
    }

    fn within(self, parent: &str) -> Self {
        Unknown { field: format!("{parent}.{}", self.field), ..self }
    }
}

pub(super) fn in_json(schema: &Schema, object: &Value) -> Result<(), Unknown> {
    for (name, value) in object.as_object().into_iter().flatten() {
        let Some(field) = schema.fields.iter().find(|field| field.name == name) else {
            if schema.unread_names.contains(&name.as_str()) {
                continue;
            }
            let known = schema.fields.iter().map(|field| field.name);
            let hint = nearest(name, known.chain(schema.unread_names.iter().copied()));
            return Err(Unknown::new(shown(name), format!("is unknown: {hint}")));
        };
        match (value, field.label, field.kind) {
            (Value::Array(list), ..) => {
                for (index, value) in list.iter().enumerate() {
                    in_json_value(field, value, || format!("{name}[{index}]"))?;
                }
            }
            (Value::Object(map), Label::Map, Kind::Message(entry)) => {
                for (key, value) in map {
                    in_json_value(&entry.fields[1], value, || format!("{name}.{}", shown(key)))?;
                }
            }
            _ => in_json_value(field, value, || name.clone())?,
        }
    }
    Ok(())
}

fn in_json_value(field: &Field, value: &Value, place: impl Fn() -> String) -> Result<(), Unknown> {
    match (field.kind, value) {
        (Kind::Message(inner), _) => in_json(inner, value).map_err(|it| it.within(&place())),
        (Kind::Enum(choices), Value::String(name)) if choices.iter().all(|it| it.0 != name) => {
            let hint = nearest(name, choices.iter().map(|it| it.0));
            Err(Unknown::new(place(), format!("has the unknown value '{}': {hint}", shown(name))))
        }
        _ => Ok(()),
    }
}

pub(super) fn in_protobuf(schema: &Schema, mut input: &[u8]) -> Result<(), Unknown> {
    let (mut previous, mut index) = (0, 0);
    while let Some(raw) = next_field(&mut input) {
        index = if previous == raw.number { index + 1 } else { 0 };
        previous = raw.number;
        let Some(field) = schema.fields.iter().find(|field| field.number == raw.number) else {
            if schema.unread_numbers.contains(&raw.number) {
                continue;
            }
            let hint = match schema.fields.iter().min_by_key(|it| it.number.abs_diff(raw.number)) {
                Some(it) => format!("the nearest known is {} ('{}')", it.number, it.name),
                None => LEAVE_OUT.into(),
            };
            return Err(Unknown::new(raw.number, format!("is unknown: {hint}")));
        };
        let place = || match field.label {
            Label::Repeated | Label::Map => format!("{}[{index}]", field.name),
            Label::Optional | Label::Required => field.name.to_owned(),
        };
        let problem = match field.kind {
            kind if kind.wire_type() != raw.wire_type => {
                format!("has the wire type {:?}, and needs {:?}", raw.wire_type, kind.wire_type())
            }
            Kind::Enum(choices) if choices.iter().all(|it| it.1 != raw.bits as i32) => {
                format!("has the unknown value {}: give one of {choices:?}", raw.bits as i32)
            }
            Kind::Message(inner) => {
                in_protobuf(inner, raw.contents).map_err(|it| it.within(&place()))?;
                continue;
            }
            _ => continue,
        };
        return Err(Unknown::new(place(), problem));
    }
    Ok(())
}

const LEAVE_OUT: &str = "leave it out";

fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed = shown(typed).to_lowercase();
    let nearest = known.min_by_key(|it| strsim::damerau_levenshtein(&typed, &it.to_lowercase()));
    nearest.map_or(LEAVE_OUT.into(), |name| format!("the nearest known is '{name}'"))
}

fn shown(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).flat_map(char::escape_debug).collect()
}
