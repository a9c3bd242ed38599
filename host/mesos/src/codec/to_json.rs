//! Turns the protobuf bytes that prost wrote into compact, all-ASCII JSON in one pass.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::schema::{Kind, Label, Schema};
use super::wire::{RawField, next_field};

pub(super) fn transcode(schema: &Schema, mut input: &[u8], out: &mut Vec<u8>) {
    out.push(b'{');
    let mut next = next_field(&mut input);
    for field in schema.fields {
        let present = next.as_ref().is_some_and(|raw| raw.number == field.number);
        if !present && field.default.is_none() {
            continue;
        }
        out.push(b'"');
        out.extend_from_slice(field.name.as_bytes());
        out.extend_from_slice(b"\":");
        match (field.label, field.default) {
            (_, Some(default)) if !present => {
                out.extend_from_slice(default.as_bytes());
                out.push(b',');
            }
            (Label::Repeated, _) => out.push(b'['),
            (Label::Map, _) => out.push(b'{'),
            _ => {}
        }
        while let Some(raw) = next.take_if(|raw| raw.number == field.number) {
            match (field.label, field.kind) {
                (Label::Map, Kind::Message(entry)) => map_entry(entry, raw.contents, out),
                (_, kind) => value(kind, &raw, out),
            }
            out.push(b',');
            next = next_field(&mut input);
        }
        match field.label {
            Label::Repeated => close(b"],", out),
            Label::Map => close(b"},", out),
            Label::Optional | Label::Required => {}
        }
    }
    close(b"}", out);
}

fn close(bracket: &[u8], out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(bracket);
}

fn map_entry(entry: &Schema, mut input: &[u8], out: &mut Vec<u8>) {
    // prost leaves out an empty key and a default value.
    let (mut key, mut contents) = (&[][..], &[][..]);
    while let Some(raw) = next_field(&mut input) {
        *(if raw.number == 1 { &mut key } else { &mut contents }) = raw.contents;
    }
    string(key, out);
    out.push(b':');
    if let Kind::Message(schema) = entry.fields[1].kind {
        transcode(schema, contents, out);
    }
}

fn value(kind: Kind, raw: &RawField, out: &mut Vec<u8>) {
    match kind {
        Kind::Bool => write(raw.bits != 0, out),
        Kind::Int32 | Kind::Int64 => write(raw.bits as i64, out),
        Kind::Uint32 | Kind::Uint64 => write(raw.bits, out),
        Kind::Double => match f64::from_bits(raw.bits) {
            f64::INFINITY => write("Infinity", out),
            f64::NEG_INFINITY => write("-Infinity", out),
            number if number.is_nan() => write("NaN", out),
            number => write(number, out),
        },
        Kind::String => string(raw.contents, out),
        Kind::Bytes => write(BASE64_STANDARD.encode(raw.contents), out),
        Kind::Enum(values) => {
            write(values.iter().find(|&&(_, n)| n == raw.bits as i32).map(|(name, _)| name), out);
        }
        Kind::Message(schema) => transcode(schema, raw.contents, out),
    }
}

fn string(utf8: &[u8], out: &mut Vec<u8>) {
    write(String::from_utf8_lossy(utf8), out);
}

fn write(plain: impl Serialize, out: &mut Vec<u8>) {
    plain.serialize(&mut Serializer::with_formatter(out, Ascii)).expect("a Vec takes any write");
}

/// Some clients cut a stream by characters at a count of bytes, so the two must be equal.
struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match unit {
            ..0x80 => out.write_all(&[unit as u8]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
