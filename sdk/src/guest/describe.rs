//! Finds out a policy's settings from its `Deserialize` implementation, which is all that a policy
//! must have. Defaults and descriptions come with `Serialize` and with `settings!`.

use std::cell::Cell;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

/// Implemented by `settings!`.
pub trait Documented {
    /// Each setting's name and doc comment.
    const DESCRIPTIONS: &[(&str, &str)];
}

/// Method lookup on `&Optional<P>` prefers the traits below that take it by value, so a macro gets
/// the richer answer exactly when `P` can give it.
pub struct Optional<P>(pub PhantomData<P>);

/// For a policy that can show its defaults.
pub trait KnownDefaults {
    /// The default settings as a JSON object.
    fn defaults(&self) -> Option<String>;
}

impl<P: Default + Serialize> KnownDefaults for Optional<P> {
    fn defaults(&self) -> Option<String> {
        serde_json::to_string(&P::default()).ok()
    }
}

/// For a policy made by `settings!`.
pub trait KnownDescriptions {
    /// Each setting's name and doc comment.
    fn descriptions(&self) -> &'static [(&'static str, &'static str)];
}

impl<P: Documented> KnownDescriptions for Optional<P> {
    fn descriptions(&self) -> &'static [(&'static str, &'static str)] {
        P::DESCRIPTIONS
    }
}

/// For any other policy.
pub trait UnknownDefaults {
    /// None.
    fn defaults(&self) -> Option<String> {
        None
    }
}

impl<P> UnknownDefaults for &Optional<P> {}

/// For any other policy.
pub trait UnknownDescriptions {
    /// None.
    fn descriptions(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
}

impl<P> UnknownDescriptions for &Optional<P> {}

/// The JSON that `proffer_describe` returns.
pub fn describe<P: DeserializeOwned>(
    defaults: Option<String>,
    descriptions: &[(&str, &str)],
) -> String {
    let quoted = |text: &str| serde_json::to_string(text).unwrap_or_default();
    let found = Findings::default();
    // Each probe ends in an error once it has seen what it came for.
    let _ = P::deserialize(Probe { found: &found, field: None, is_item: false });
    let mut settings = String::new();
    for name in found.fields.take() {
        let _ = P::deserialize(Probe { found: &found, field: Some(name), is_item: false });
        let description = descriptions.iter().find(|it| it.0 == *name).map_or("", |it| it.1);
        settings += &format!(
            r#"{}{{"name":{},"type":"{}","items":"{}","description":{}}}"#,
            if settings.is_empty() { "" } else { "," },
            quoted(name),
            found.kind.take().unwrap_or("any"),
            found.items.take().unwrap_or("any"),
            quoted(description.trim()),
        );
    }
    format!(r#"{{"settings":[{settings}],"defaults":{}}}"#, defaults.as_deref().unwrap_or("null"))
}

#[derive(Default)]
struct Findings {
    fields: Cell<&'static [&'static str]>,
    kind: Cell<Option<&'static str>>,
    items: Cell<Option<&'static str>>,
}

/// Notes what a type asks to be deserialised from; given a `field`, what that field asks for.
#[derive(Clone, Copy)]
struct Probe<'a> {
    found: &'a Findings,
    field: Option<&'static str>,
    /// Whether it stands for an element of a list or a value of a map.
    is_item: bool,
}

impl Probe<'_> {
    fn note<T>(self, kind: &'static str) -> Result<T, Error> {
        if self.is_item { &self.found.items } else { &self.found.kind }.set(Some(kind));
        Err(Error::custom(""))
    }

    /// Notes a list or a map, and has `look_inside` find out what it holds.
    fn note_container<T>(
        self,
        kind: &'static str,
        look_inside: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !self.is_item {
            let _ = look_inside(Self { is_item: true, ..self });
        }
        self.note(kind)
    }
}

macro_rules! note_kind {
    ($($kind:literal: $($method:ident($($argument:ty),*))*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Error> {
            self.note($kind)
        }
    )*)*};
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Error;

    note_kind! {
        "boolean": deserialize_bool();
        "integer": deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64();
        "number": deserialize_f32() deserialize_f64();
        "text": deserialize_char() deserialize_str() deserialize_string()
            deserialize_enum(&'static str, &'static [&'static str]);
        "list": deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize);
        "any": deserialize_any();
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct identifier ignored_any }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note_container("list", |item| visitor.visit_seq(item))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note_container("map", |item| visitor.visit_map(Self { field: Some(""), ..item }))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.field.is_some() {
            return visitor.visit_map(self);
        }
        self.found.fields.set(fields);
        self.note("map")
    }
}

impl<'de> de::SeqAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        // A list that never ends would hang a type that needs no input, so one element is all.
        seed.deserialize(*self).and(Err(Error::custom("")))
    }
}

impl<'de> de::MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.field.take().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(*self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    crate::settings! {
        struct Rich {
            /// How many
            /// at once.
            cap: Option<u32> = None,
            half_life: crate::HalfLife = crate::HalfLife::Day,
            ranks: BTreeMap<String, f64> = BTreeMap::new(),
        }
    }

    #[derive(serde::Deserialize)]
    #[allow(dead_code)]
    struct Plain {
        min_mem: f64,
        names: Vec<String>,
    }

    #[test]
    fn the_settings_macro_gives_defaults_and_descriptions() {
        let described: Value = serde_json::from_str(&crate::__describe!(Rich)).unwrap();
        assert_eq!(
            described,
            json!({
                "settings": [
                    {"name": "cap", "type": "integer", "items": "any", "description": "How many at once."},
                    {"name": "half_life", "type": "text", "items": "any", "description": ""},
                    {"name": "ranks", "type": "map", "items": "number", "description": ""},
                ],
                "defaults": {"cap": null, "half_life": "day", "ranks": {}},
            })
        );
    }

    #[test]
    fn a_plain_struct_gives_names_and_types() {
        let described: Value = serde_json::from_str(&crate::__describe!(Plain)).unwrap();
        assert_eq!(
            described,
            json!({
                "settings": [
                    {"name": "min_mem", "type": "number", "items": "any", "description": ""},
                    {"name": "names", "type": "list", "items": "text", "description": ""},
                ],
                "defaults": null,
            })
        );
    }
}
