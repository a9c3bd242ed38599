//! Turns JSON into protobuf bytes in one pass, as leniently as Mesos does.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use prost::encoding::{encode_key, encode_varint};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::schema::{Field, Kind, Label, Schema};
use super::wire::nest;

/// serde_json bounds the recursion. Required fields are left to `check`.
pub(super) fn transcode(schema: &'static Schema, json: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut out = Vec::with_capacity(json.len());
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.deserialize_map(Object { schema, out: &mut out })?;
    reader.end()?;
    Ok(out)
}

struct Object<'a> {
    schema: &'static Schema,
    out: &'a mut Vec<u8>,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(known) = map.next_key_seed(Key(self.schema))? {
            match known {
                Some(field) => map.next_value_seed(Value::of(field, self.out))?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

struct Key(&'static Schema);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Option<&'static Field>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for Key {
    type Value = Option<&'static Field>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a field name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.fields.iter().find(|field| field.name == name))
    }
}

struct Value<'a> {
    field: &'static Field,
    in_list: bool,
    out: &'a mut Vec<u8>,
}

impl<'a> Value<'a> {
    fn of(field: &'static Field, out: &'a mut Vec<u8>) -> Self {
        Value { field, in_list: false, out }
    }

    fn unexpected<E: Error>(&self, what: &str) -> E {
        E::custom(format_args!("Not expecting a JSON {what} for field '{}'", self.field.name))
    }

    fn invalid<E: Error>(&self, what: &str) -> E {
        E::custom(format_args!("Field '{}' is not {what}", self.field.name))
    }

    fn key(&mut self) {
        encode_key(self.field.number, self.field.kind.wire_type(), self.out);
    }

    fn varint<E>(mut self, bits: u64) -> Result<(), E> {
        self.key();
        encode_varint(bits, self.out);
        Ok(())
    }

    fn delimited<E>(mut self, contents: &[u8]) -> Result<(), E> {
        self.key();
        encode_varint(contents.len() as u64, self.out);
        self.out.extend_from_slice(contents);
        Ok(())
    }

    fn integer<E: Error>(self, number: i128) -> Result<(), E> {
        let fits = match self.field.kind {
            Kind::Double => return self.visit_f64(number as f64),
            Kind::Int32 => i32::try_from(number).is_ok(),
            Kind::Int64 => i64::try_from(number).is_ok(),
            Kind::Uint32 => u32::try_from(number).is_ok(),
            Kind::Uint64 => u64::try_from(number).is_ok(),
            _ => return Err(self.unexpected("number")),
        };
        if fits { self.varint(number as u64) } else { Err(self.invalid("within its range")) }
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a value for field '{}'", self.field.name)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        match self.field.kind {
            Kind::Bool => self.varint(value.into()),
            _ => Err(self.unexpected("boolean")),
        }
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: Error>(mut self, number: f64) -> Result<(), E> {
        match self.field.kind {
            Kind::Double => {
                self.key();
                self.out.extend_from_slice(&number.to_le_bytes());
                Ok(())
            }
            _ if number.is_nan() => Err(self.invalid("a number")),
            // Python clients compute nanoseconds and ports as floats.
            _ => self.integer(number as i128),
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match self.field.kind {
            Kind::String => self.delimited(text.as_bytes()),
            // Some base64 encoders break lines.
            Kind::Bytes => match STANDARD_PAD_INDIFFERENT.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => self.delimited(&bytes),
                Err(_) => Err(self.invalid("base64")),
            },
            Kind::Enum(values) => match values.iter().find(|&&(name, _)| name == text) {
                Some(&(_, number)) => self.varint(number as u64),
                None if self.field.label == Label::Required => Err(self.invalid("a known name")),
                None => Ok(()),
            },
            Kind::Bool => match text.parse() {
                Ok(value) => self.visit_bool(value),
                Err(_) => Err(self.invalid("true or false")),
            },
            // Mesos's manual writes a drain's grace period as in "10mins".
            Kind::Message(schema) if schema.name == "Seconds" => {
                let time = crate::duration::parse(text).map_err(|_| self.invalid("a duration"))?;
                let (seconds, nanos) =
                    (time.as_secs().try_into().ok(), time.subsec_nanos().try_into().ok());
                self.delimited(&prost::Message::encode_to_vec(&crate::operator::call::Seconds {
                    seconds,
                    nanos,
                }))
            }
            Kind::Message(_) => Err(self.unexpected("string")),
            _ => match (text.parse(), text.parse()) {
                (Ok(integer), _) => self.integer(integer),
                (_, Ok(double)) => self.visit_f64(double),
                _ => Err(self.invalid("a number")),
            },
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if self.in_list || !matches!(self.field.label, Label::Repeated | Label::Map) {
            return Err(self.unexpected("array"));
        }
        let Value { field, out, .. } = self;
        while list.next_element_seed(Value { field, in_list: true, out })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Kind::Message(schema) = self.field.kind else { return Err(self.unexpected("object")) };
        match (self.field.label, self.in_list, schema.fields) {
            (Label::Map, false, [key, value]) => {
                while let Some(name) = map.next_key::<String>()? {
                    nest(self.field.number, self.out, |out| {
                        Value::of(key, out).delimited(name.as_bytes())?;
                        map.next_value_seed(Value::of(value, out))
                    })?;
                }
                Ok(())
            }
            _ => nest(self.field.number, self.out, |out| Object { schema, out }.visit_map(map)),
        }
    }
}
