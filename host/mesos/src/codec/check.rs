//! The rules of proto2 that prost leaves out, and the limits on a message's shape.

use super::schema::{Field, Kind, Label, Schema};
use super::wire::{nest, next_field};
use super::{DecodeError, Encoding, MAX_DEPTH, MAX_PARTS};

const MAX_MISSING_NAMED: usize = 20;

/// Copies `input` without unknown fields and enum values, and checks for required fields.
pub(super) fn check(
    schema: &Schema,
    input: &[u8],
    encoding: Encoding,
) -> Result<Vec<u8>, DecodeError> {
    let mut checker = Checker { root: schema.name, parts: 0, missing: Vec::new() };
    let mut out = Vec::with_capacity(input.len() * 3 / 2);
    checker.message(schema, input, None, &mut out)?;
    if checker.missing.is_empty() {
        return Ok(out);
    }
    Err(DecodeError::Missing { encoding, message: schema.name, fields: checker.missing })
}

struct Checker {
    root: &'static str,
    parts: usize,
    missing: Vec<String>,
}

/// Where a nested message sits, as a list through the call stack.
struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    field: &'a Field,
    index: usize,
    depth: usize,
}

impl Checker {
    fn message(
        &mut self,
        schema: &Schema,
        mut input: &[u8],
        place: Option<&Place>,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let depth = place.map_or(1, |place| place.depth + 1);
        self.parts += 1;
        if depth > MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        } else if self.parts > MAX_PARTS {
            return Err(DecodeError::TooManyParts);
        }
        let mut seen = 0u64;
        let (mut previous, mut index) = (0, 0);
        while !input.is_empty() {
            let raw = next_field(&mut input).ok_or(DecodeError::Protobuf { message: self.root })?;
            let known = schema.fields.iter().enumerate().find(|(_, field)| {
                field.number == raw.number && field.kind.wire_type() == raw.wire_type
            });
            let Some((position, field)) = known else { continue };
            index = if previous == raw.number { index + 1 } else { 0 };
            previous = raw.number;
            match field.kind {
                Kind::Message(inner) => {
                    let place = Place { parent: place, field, index, depth };
                    nest(raw.number, out, |out| {
                        self.message(inner, raw.contents, Some(&place), out)
                    })?;
                }
                Kind::Enum(values) if values.iter().all(|&(_, n)| n != raw.bits as i32) => continue,
                _ => out.extend_from_slice(raw.encoded),
            }
            seen |= 1 << position;
        }
        for (position, field) in schema.fields.iter().enumerate() {
            let missing = field.label == Label::Required && seen & (1 << position) == 0;
            if missing && self.missing.len() < MAX_MISSING_NAMED {
                self.missing.push(prefix(place) + field.name);
            }
        }
        Ok(())
    }
}

fn prefix(place: Option<&Place>) -> String {
    let Some(&Place { parent, field, index, .. }) = place else { return String::new() };
    match field.label {
        Label::Repeated | Label::Map => format!("{}{}[{index}].", prefix(parent), field.name),
        Label::Optional | Label::Required => format!("{}{}.", prefix(parent), field.name),
    }
}
