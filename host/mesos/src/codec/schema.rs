//! Static descriptions of the messages, written by `build.rs`.

use prost::encoding::WireType;

/// A message of the Mesos v1 APIs.
pub trait Message: prost::Message + Default {
    #[doc(hidden)]
    const SCHEMA: &Schema;
}

pub struct Schema {
    pub(super) name: &'static str,
    /// In order of number, which is the order in which prost writes them.
    pub(super) fields: &'static [Field],
    /// The further fields that Mesos defines, which `proto/` lists as reserved.
    pub(super) unread_names: &'static [&'static str],
    pub(super) unread_numbers: &'static [u32],
}

pub(super) struct Field {
    pub name: &'static str,
    pub number: u32,
    pub label: Label,
    pub kind: Kind,
    /// The JSON to write when the field is unset.
    pub default: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Label {
    Optional,
    Required,
    Repeated,
    /// In protobuf, a list of messages whose two fields are a string key and a message.
    Map,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Double,
    String,
    Bytes,
    Enum(&'static [(&'static str, i32)]),
    Message(&'static Schema),
}

impl Kind {
    pub fn wire_type(self) -> WireType {
        match self {
            Kind::Double => WireType::SixtyFourBit,
            Kind::String | Kind::Bytes | Kind::Message(_) => WireType::LengthDelimited,
            _ => WireType::Varint,
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/tables.rs"));
