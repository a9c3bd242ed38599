//! Refuses what is no policy before any of it is compiled, in time linear in its size.
//!
//! Function bodies are not validated here: that can take far longer, so it is the compiler's job.

use proffer_allocator::guest::sanitize_guest_text;
use proffer_sdk::abi::MANIFEST_SECTION;
use wasmparser::{
    BinaryReaderError, Export, ExternalKind, FuncType, FunctionBody, Import, MemoryType, Parser,
    Payload, TypeRef, ValType,
};

use crate::interface::{BEGIN, DESCRIBE, FILTER, MODULE, PAGE, RANKS, REMEMBER};
use crate::limits::{
    MAX_FUNCTION_BYTES, MAX_FUNCTIONS, MAX_GLOBALS, MAX_LOCALS, MAX_MEMORY, MAX_MODULE_BYTES,
    MAX_OWN_MEMORY, MAX_TABLE_ELEMENTS,
};
use crate::{AdmissionError, Manifest};

/// A function's name, and how many `i32`s it takes and returns.
type Signature = (&'static str, usize, usize);

const IMPORTS: [Signature; 6] = [
    ("log_line", 2, 0),
    ("fail", 2, 0),
    ("need_all_agents", 0, 0),
    ("expect_name", 3, 0),
    ("count_by", 3, 0),
    ("read_cell", 3, 1),
];
const EXPORTS: [Signature; 5] =
    [(BEGIN, 1, 0), (RANKS[0], 3, 0), (RANKS[1], 3, 0), (RANKS[2], 3, 0), (FILTER, 3, 1)];
const OPTIONAL_EXPORTS: [Signature; 7] = [
    (DESCRIBE, 0, 1),
    (RANKS[3], 3, 0),
    (RANKS[4], 3, 0),
    (RANKS[5], 3, 0),
    (RANKS[6], 3, 0),
    (RANKS[7], 3, 0),
    (REMEMBER, 1, 0),
];

pub(crate) fn inspect(wasm: &[u8]) -> Result<Manifest, AdmissionError> {
    check_format(wasm)?;
    let mut outline = Outline::default();
    let read = Parser::new(0).parse_all(wasm).try_for_each(|payload| outline.note(payload?));
    // A module for a later host may break any of today's rules, so its version is the cause.
    let manifest = outline.manifest.map(Manifest::parse).transpose()?;
    read.map_err(|error| malformed(&error, wasm))?;
    outline.check_imports()?;
    let manifest = manifest.ok_or(AdmissionError::NoManifest)?;
    outline.check_exports()?;
    outline.check_sizes()?;
    outline.memories.iter().try_for_each(check_memory)?;
    Ok(manifest)
}

fn check_format(wasm: &[u8]) -> Result<(), AdmissionError> {
    const HEADER: &[u8] = b"\0asm\x01\0\0\0";
    Err(match wasm {
        [] => AdmissionError::Empty,
        _ if Parser::is_component(wasm) => AdmissionError::Component,
        _ if HEADER.starts_with(wasm) && wasm != HEADER => AdmissionError::CutShort(wasm.len()),
        _ if !wasm.starts_with(&HEADER[..4]) => AdmissionError::NotWasm(other_format(wasm)),
        _ if wasm.len() > MAX_MODULE_BYTES => AdmissionError::TooLarge,
        _ => return Ok(()),
    })
}

fn other_format(bytes: &[u8]) -> &'static str {
    let start = &bytes[..bytes.len().min(256)];
    match bytes {
        [0x7f, b'E', b'L', b'F', ..]
        | [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
        | [0xca, 0xfe, 0xba, 0xbe, ..]
        | [b'M', b'Z', ..]
        | [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => {
            "a native program or library; build the policy with `proffer policy build`"
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "compressed; unpack it first"
        }
        _ if start.windows(7).any(|word| word == b"(module") => {
            "in the text format; assemble it first, as with `wat2wasm`"
        }
        _ if start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace()) => {
            "text; if it is a policy's source, build it with `proffer policy build`"
        }
        _ => "data that does not start with `\\0asm`",
    }
}

fn malformed(error: &BinaryReaderError, wasm: &[u8]) -> AdmissionError {
    // A section that is whole but ends too soon inside gives the same message, and is damaged.
    let sections_are_whole = Parser::new(0).parse_all(wasm).all(|payload| payload.is_ok());
    let ends_early = ["unexpected end", "code section is absent", "data section is absent"];
    if !sections_are_whole && ends_early.iter().any(|words| error.message().contains(words)) {
        return AdmissionError::CutShort(wasm.len());
    }
    AdmissionError::Invalid(sanitize_guest_text(error.to_string().as_bytes()))
}

/// What a module declares, short of its code and data.
#[derive(Default)]
struct Outline<'a> {
    manifest: Option<&'a [u8]>,
    types: Vec<FuncType>,
    imports: Vec<Import<'a>>,
    /// The type of each function that the module defines.
    functions: Vec<u32>,
    exports: Vec<Export<'a>>,
    memories: Vec<MemoryType>,
    tables: u64,
    table_elements: u64,
    globals: u64,
    largest_body: u64,
    most_locals: u64,
}

impl<'a> Outline<'a> {
    fn note(&mut self, payload: Payload<'a>) -> Result<(), BinaryReaderError> {
        match payload {
            Payload::CustomSection(section) if section.name() == MANIFEST_SECTION => {
                self.manifest.get_or_insert(section.data());
            }
            Payload::TypeSection(types) => self.types = all(types.into_iter_err_on_gc_types())?,
            Payload::ImportSection(imports) => self.imports = all(imports.into_imports())?,
            Payload::FunctionSection(functions) => self.functions = all(functions)?,
            Payload::ExportSection(exports) => self.exports = all(exports)?,
            Payload::MemorySection(memories) => self.memories = all(memories)?,
            Payload::GlobalSection(globals) => self.globals = globals.count().into(),
            Payload::TableSection(tables) => {
                for table in tables {
                    self.tables += 1;
                    self.table_elements = table?.ty.initial;
                }
            }
            Payload::CodeSectionEntry(body) => self.note_body(&body)?,
            _ => {}
        }
        Ok(())
    }

    fn note_body(&mut self, body: &FunctionBody) -> Result<(), BinaryReaderError> {
        let mut locals = 0;
        for group in body.get_locals_reader()? {
            locals += u64::from(group?.0);
        }
        self.most_locals = self.most_locals.max(locals);
        self.largest_body = self.largest_body.max(body.as_bytes().len() as u64);
        Ok(())
    }

    fn check_imports(&self) -> Result<(), AdmissionError> {
        if let Some(import) = self.imports.iter().find(|it| it.module.starts_with("wasi")) {
            return Err(AdmissionError::Wasi(sanitize_guest_text(import.name.as_bytes())));
        }
        self.imports.iter().try_for_each(|import| {
            let Import { module, name, ty } = *import;
            match IMPORTS.iter().find(|known| module == MODULE && name == known.0) {
                Some(known) => self.check_type(*known, type_index(ty)),
                None => Err(AdmissionError::UnknownImport(sanitize_guest_text(
                    format!("{module}.{name}").as_bytes(),
                ))),
            }
        })
    }

    fn check_exports(&self) -> Result<(), AdmissionError> {
        let export = |name| self.exports.iter().find(|export| export.name == name);
        for signature in EXPORTS.into_iter().chain(OPTIONAL_EXPORTS) {
            match export(signature.0) {
                Some(export) => self.check_type(signature, self.type_of(export))?,
                None if OPTIONAL_EXPORTS.contains(&signature) => {}
                None => return Err(AdmissionError::MissingExport(signature.0)),
            }
        }
        match export("memory") {
            Some(Export { kind: ExternalKind::Memory, .. }) => Ok(()),
            _ => Err(AdmissionError::MissingExport("memory")),
        }
    }

    /// Imported functions are numbered first, and every import has been found to be one.
    fn type_of(&self, export: &Export) -> Option<u32> {
        let imported = self.imports.iter().filter_map(|import| type_index(import.ty));
        let mut functions = imported.chain(self.functions.iter().copied());
        functions.nth(export.index as usize).filter(|_| export.kind == ExternalKind::Func)
    }

    fn check_type(&self, signature: Signature, index: Option<u32>) -> Result<(), AdmissionError> {
        let (name, params, results) = signature;
        let expected = FuncType::new(vec![ValType::I32; params], vec![ValType::I32; results]);
        let found = match index.and_then(|index| self.types.get(index as usize)) {
            Some(found) if *found == expected => return Ok(()),
            Some(found) => sanitize_guest_text(found.to_string().as_bytes()),
            None => "not a function".to_owned(),
        };
        Err(AdmissionError::Mistyped { name, expected: expected.to_string(), found })
    }

    fn check_sizes(&self) -> Result<(), AdmissionError> {
        let sizes = [
            ("functions", self.functions.len() as u64, MAX_FUNCTIONS),
            ("bytes in one function", self.largest_body, MAX_FUNCTION_BYTES),
            ("locals in one function", self.most_locals, MAX_LOCALS),
            ("globals", self.globals, MAX_GLOBALS),
            ("memories", self.memories.len() as u64, 1),
            ("tables", self.tables, 1),
            ("table elements", self.table_elements, MAX_TABLE_ELEMENTS),
        ];
        match sizes.into_iter().find(|&(_, found, limit)| found > limit as u64) {
            Some((what, found, limit)) => Err(AdmissionError::TooMany { what, found, limit }),
            None => Ok(()),
        }
    }
}

fn check_memory(memory: &MemoryType) -> Result<(), AdmissionError> {
    let mib = |pages: u64| pages.div_ceil(((1 << 20) / PAGE) as u64);
    Err(AdmissionError::Memory(match *memory {
        MemoryType { shared: true, .. } => "is shared, and a policy has no threads".to_owned(),
        MemoryType { memory64: true, .. } => "is 64-bit; build it for wasm32".to_owned(),
        MemoryType { initial, .. } if initial > (MAX_OWN_MEMORY / PAGE) as u64 => {
            format!("starts at {} MiB, and the limit is {} MiB", mib(initial), MAX_OWN_MEMORY >> 20)
        }
        MemoryType { maximum: Some(maximum), .. } if maximum < (MAX_MEMORY / PAGE) as u64 => {
            let maximum = mib(maximum);
            format!("cannot grow past {maximum} MiB to hold a round's records; declare no maximum")
        }
        _ => return Ok(()),
    }))
}

fn type_index(import: TypeRef) -> Option<u32> {
    match import {
        TypeRef::Func(index) => Some(index),
        _ => None,
    }
}

fn all<T, E>(items: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    items.into_iter().collect()
}
