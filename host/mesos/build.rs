//! Compiles `proto/` into Rust types, and into the tables that drive `src/codec`.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use heck::{ToSnakeCase, ToUpperCamelCase};
use protox::prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};

const FILES: [&str; 4] = ["scheduler.proto", "executor.proto", "operator.proto", "link.proto"];
const IDS: [&str; 6] = ["AgentID", "ExecutorID", "FrameworkID", "OfferID", "OperationID", "TaskID"];

/// Proffer's own fields start here. The tables omit them, so no client can set one.
const FIRST_OWN_FIELD: u32 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;

    // Clients still use the fields that Mesos deprecates, so Rust must not warn of them.
    let mut files = compiler.file_descriptor_set();
    let messages = files.file.iter_mut().flat_map(|file| &mut file.message_type);
    messages.flat_map(|message| &mut message.field).for_each(|field| field.options = None);

    let mut config = prost_build::Config::new();
    config.btree_map(["."]);
    for id in IDS {
        config.type_attribute(format!(".mesos.v1.{id}"), "#[derive(PartialOrd, Ord)]");
    }
    config.compile_fds(files)?;

    let mut tables = String::new();
    for message in compiler.descriptor_pool().all_messages() {
        if message.package_name().starts_with("mesos.") {
            write_table(&mut tables, &message)?;
        }
    }
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("tables.rs"), tables)?;
    Ok(())
}

fn write_table(out: &mut String, message: &MessageDescriptor) -> std::fmt::Result {
    assert!(message.fields().len() <= 64, "the codec tracks a message's fields in a u64");
    let (table, name) = (table_name(message), message.name());
    writeln!(out, "static {table}: Schema = Schema {{ name: {name:?}, fields: &[")?;
    for field in message.fields().filter(|field| field.number() < FIRST_OWN_FIELD) {
        let label = match field.cardinality() {
            _ if field.is_map() => "Map",
            Cardinality::Optional => "Optional",
            Cardinality::Required => "Required",
            Cardinality::Repeated => "Repeated",
        };
        writeln!(
            out,
            "Field {{ name: {:?}, number: {}, label: Label::{label}, kind: Kind::{}, default: {:?} }},",
            field.name(),
            field.number(),
            kind(&field),
            default_json(&field),
        )?;
    }
    let names = Vec::from_iter(message.reserved_names());
    let numbers = Vec::from_iter(message.reserved_ranges().flatten());
    writeln!(out, "], unread_names: &{names:?}, unread_numbers: &{numbers:?} }};")?;
    if !message.is_map_entry() {
        let path = rust_path(message);
        writeln!(out, "impl Message for {path} {{ const SCHEMA: &Schema = &{table}; }}")?;
    }
    Ok(())
}

fn kind(field: &FieldDescriptor) -> String {
    assert!(!field.is_packed(), "the codec does not read packed lists");
    match field.kind() {
        Kind::Message(message) => format!("Message(&{})", table_name(&message)),
        Kind::Enum(choices) => {
            let pairs = choices.values().map(|value| (value.name().to_owned(), value.number()));
            format!("Enum(&{:?})", pairs.collect::<Vec<_>>())
        }
        scalar => format!("{scalar:?}").to_upper_camel_case(),
    }
}

/// What JSON shows for a field that is absent from the protobuf bytes.
fn default_json(field: &FieldDescriptor) -> Option<String> {
    let declared = field.field_descriptor_proto();
    if declared.options.as_ref().is_some_and(|options| options.deprecated()) {
        return None;
    }
    match (field.kind(), declared.default_value.as_deref()) {
        (Kind::Double, Some(text)) => text.parse::<f64>().ok().map(|number| format!("{number:?}")),
        // prost leaves a zero out when it is the value of a map entry.
        (Kind::Double, None) if field.is_required() => Some("0.0".to_owned()),
        (Kind::String | Kind::Enum(_), Some(text)) => Some(format!("{text:?}")),
        (_, text) => text.map(str::to_owned),
    }
}

fn table_name(message: &MessageDescriptor) -> String {
    message.full_name().replace('.', "__").to_uppercase()
}

fn rust_path(message: &MessageDescriptor) -> String {
    let mut parents: Vec<_> = message.full_name().split('.').map(|s| s.to_snake_case()).collect();
    parents.pop();
    format!("crate::generated::{}::{}", parents.join("::"), message.name().to_upper_camel_case())
}
