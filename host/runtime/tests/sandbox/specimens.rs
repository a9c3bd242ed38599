//! Modules that misbehave, and files that are no policy. Other crates' tests use them too.

/// Hostile modules behave until a framework with this name is in the cluster.
pub const VICTIM: &str = "victim";

/// The parts of a module in the text format. By default it passes every offer.
#[derive(Clone, Copy)]
pub struct Wat<'a> {
    /// Entries are separated by `;`.
    pub manifest: &'a str,
    pub imports: &'a str,
    pub memory: &'a str,
    /// Further fields of the module.
    pub extra: &'a str,
    /// Runs last in `proffer_begin`.
    pub begin: &'a str,
    /// Runs first in `proffer_filter`.
    pub filter: &'a str,
    /// Runs first in each ranking hook.
    pub rank: &'a str,
}

pub const HARMLESS: Wat = Wat {
    manifest: "abi=1;name=specimen;version=1",
    imports: "",
    memory: r#"(memory (export "memory") 1)"#,
    extra: "",
    begin: "",
    filter: "",
    rank: "",
};

impl Wat<'_> {
    /// `$armed` is set once [`VICTIM`] is present. The 20 bytes at 16 are a line to log.
    pub fn text(self) -> String {
        let Self { manifest, imports, memory, extra, begin, filter, rank } = self;
        let manifest = match manifest {
            "" => String::new(),
            _ => format!(r#"(@custom "proffer.manifest" "{};")"#, manifest).replace(';', "\\00"),
        };
        let victim = u32::from_le_bytes(*VICTIM.as_bytes().first_chunk().unwrap());
        format!(
            r#"(module {manifest} {imports}
              (import "proffer" "log_line" (func $log_line (param i32 i32)))
              (import "proffer" "fail" (func $fail (param i32 i32)))
              (import "proffer" "need_all_agents" (func $need_all_agents))
              {memory}
              (data (i32.const 16) "one\1b[2J\0aforged line.")
              (global $armed (mut i32) (i32.const 0))
              (func (export "proffer_begin") (param $round i32) (local $at i32) (local $end i32)
                (local.set $at (i32.load offset=176 (local.get $round)))
                (local.set $end (i32.add (local.get $at)
                  (i32.mul (i32.load offset=180 (local.get $round)) (i32.const 4))))
                (loop $frameworks
                  (if (i32.lt_u (local.get $at) (local.get $end)) (then
                    (if (i32.eq (i32.load (i32.load offset=40 (i32.load (local.get $at))))
                                (i32.const {victim}))
                      (then (global.set $armed (i32.const 1))))
                    (local.set $at (i32.add (local.get $at) (i32.const 4)))
                    (br $frameworks))))
                {begin})
              (func (export "proffer_rank_agents") (export "proffer_rank_roles")
                    (export "proffer_rank_frameworks")
                    (param $list i32) (param $len i32) (param $ranks i32)
                {rank})
              (func (export "proffer_filter")
                    (param $list i32) (param $len i32) (param $verdict i32) (result i32)
                {filter} (i32.const 0))
              {extra})"#
        )
    }

    pub fn build(self) -> Vec<u8> {
        wat::parse_str(self.text()).unwrap()
    }
}

/// Offers everything, until `loops` holds of the round at `$round`.
pub fn looping(loops: &str) -> Vec<u8> {
    let module = format!(
        r#"(module
          (@custom "proffer.manifest" "abi=1\00name=looping\00version=1\00")
          (memory (export "memory") 1)
          (func (export "proffer_begin") (param $round i32) (loop $again (br_if $again {loops})))
          (func (export "proffer_rank_agents") (param i32 i32 i32))
          (func (export "proffer_rank_roles") (param i32 i32 i32))
          (func (export "proffer_rank_frameworks") (param i32 i32 i32))
          (func (export "proffer_filter") (param i32 i32) (param $verdict i32) (result i32)
            (i32.store (local.get $verdict) (i32.const 40))
            (i32.const 0)))"#
    );
    wat::parse_str(module).unwrap()
}

/// A module that passes its trial, and fails any round that has [`VICTIM`] and two free agents.
pub struct Hostile {
    pub name: &'static str,
    pub wasm: Vec<u8>,
    /// The kind of its fault, and part of the message.
    pub kind: &'static str,
    pub says: &'static str,
}

/// Fails before it is asked about anyone if [`VICTIM`] is present, so the fault is not confined.
pub fn ejectable() -> Vec<u8> {
    let begin = "(if (global.get $armed) (then (call $fail (i32.const 16) (i32.const 20))))";
    Wat { manifest: "abi=1;name=failure", begin, ..HARMLESS }.build()
}

pub fn hostile() -> Vec<Hostile> {
    let module = |name, kind, says, parts: Wat| {
        let armed = |code| format!("(if (global.get $armed) (then {code}))");
        let (filter, rank) = (&armed(parts.filter), &armed(parts.rank));
        let wasm = Wat { manifest: &format!("abi=1;name={name}"), filter, rank, ..parts }.build();
        Hostile { name, wasm, kind, says }
    };
    let filter = |filter| Wat { filter, ..HARMLESS };
    let recursion = Wat { extra: "(func $down (call $down))", ..filter("(call $down)") };
    let nan = "(f64.store offset=8 (local.get $ranks) (f64.div (f64.const 0) (f64.const 0)))";
    let table = "(table 1 funcref)";
    vec![
        module("endless-loop", "fuel", "ran out of fuel", filter("(loop (br 0))")),
        module(
            "failure",
            "panic",
            "one [2J forged line.",
            filter("(call $fail (i32.const 16) (i32.const 20))"),
        ),
        module(
            "memory-growth",
            "memory",
            "more than its 64 MiB",
            filter("(loop (drop (memory.grow (i32.const 16))) (br 0))"),
        ),
        module(
            "table-growth",
            "trap",
            "table grew past 20000",
            Wat { extra: table, ..filter("(drop (table.grow (ref.null func) (i32.const 20000)))") },
        ),
        module("deep-recursion", "trap", "call stack exhausted in proffer_filter", recursion),
        module(
            "bad-load",
            "trap",
            "out of bounds memory access in proffer_filter",
            filter("(drop (i32.load (i32.const -4)))"),
        ),
        module(
            "bad-log-pointer",
            "trap",
            "out of bounds memory access",
            filter("(call $log_line (i32.const 16) (i32.const -1))"),
        ),
        module(
            "bad-verdict-pointer",
            "answer",
            "lies outside its memory",
            filter("(i64.store offset=16 (local.get $verdict) (i64.const 0x1_ffff_fff0))"),
        ),
        module("nan-rank", "answer", "gave NaN", Wat { rank: nan, ..HARMLESS }),
        module("unknown-index", "answer", "chose offer 999", filter("(return (i32.const 999))")),
        module(
            "log-flood",
            "fuel",
            "ran out of fuel",
            filter("(loop (call $log_line (i32.const 16) (i32.const 20)) (br 0))"),
        ),
        module(
            "endless-restart",
            "answer",
            "asked for all agents",
            filter("(call $need_all_agents)"),
        ),
    ]
}

/// Files that must be refused, each with words that name the cause.
pub fn non_policies() -> Vec<(Vec<u8>, &'static str)> {
    let whole = HARMLESS.build();
    let manifest = |manifest| Wat { manifest, ..HARMLESS }.build();
    let imports = |imports| Wat { imports, ..HARMLESS }.build();
    let memory = |memory| Wat { memory, ..HARMLESS }.build();
    let extra = |extra: &str| Wat { extra, ..HARMLESS }.build();
    let renamed = |from, to| wat::parse_str(HARMLESS.text().replace(from, to)).unwrap();
    let describe = |body| extra(&format!(r#"(func (export "proffer_describe") {body})"#));
    let future = r#"(import "proffer" "later" (func))"#;
    vec![
        (Vec::new(), "the file is empty"),
        (whole[..5].to_vec(), "cut short"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0".to_vec(), "a native program"),
        (b"\x1f\x8b\x08\0".to_vec(), "compressed"),
        (b"use proffer_sdk::prelude::*;\r\n".to_vec(), "it is text"),
        (HARMLESS.text().into(), "in the text format"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "a WebAssembly component"),
        (b"\0asm\x01\0\0\0".to_vec(), "no `proffer.manifest` section"),
        (manifest("abi=1;name=../x"), "needs a name"),
        (manifest("name=x"), "needs an ABI version"),
        (
            Wat { manifest: "abi=7;name=x", imports: future, ..HARMLESS }.build(),
            "needs ABI version 7, and this proffer has ABI version 2",
        ),
        (imports(r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#), "`fd_write` from WASI"),
        (imports(r#"(import "env" "system" (func))"#), "imports `env.system`"),
        (imports(r#"(import "proffer" "fail" (global i32))"#), "and is not a function"),
        (renamed("proffer_filter", "filter"), "does not export `proffer_filter`"),
        (memory("(memory 1)"), "does not export `memory`"),
        (describe("(result i64) (i64.const 0)"), "(func (result i32)), and is (func (result i64))"),
        (describe("(result i32) (i32.const -1)"), "proffer_describe points outside its memory"),
        (describe("(result i32) (i32.const 0)"), "could not describe its settings"),
        (memory(r#"(memory (export "memory") 1025)"#), "starts at 65 MiB"),
        (memory(r#"(memory (export "memory") 1 16)"#), "declare no maximum"),
        (memory(r#"(memory (export "memory") 1 65536 shared)"#), "no threads"),
        (extra("(memory 1)"), "too many memories"),
        (extra("(table 20001 funcref)"), "too many table elements"),
        ([&whole[..], &[0; 4 << 20]].concat(), "too large"),
        (extra(&"(func)".repeat(20_000)), "too many functions"),
        (extra(&format!("(func (local {}))", "i32 ".repeat(10_001))), "too many locals"),
        (extra("(func (result i32))"), "type mismatch"),
        (extra("(func (atomic.fence))"), "threads support is not enabled"),
        (
            extra("(func (param v128) (drop (i32x4.relaxed_trunc_f32x4_s (local.get 0))))"),
            "relaxed SIMD support is not enabled",
        ),
        (extra("(func $spin (loop (br 0))) (start $spin)"), "start function failed: it ran out of"),
        (Wat { filter: "(unreachable)", ..HARMLESS }.build(), "specimen failed a trial round"),
    ]
}

/// A compile bomb that wants gigabytes at once: the compiler keeps a slot for each local in each block.
pub fn swelling_bomb() -> Vec<u8> {
    bomb(|local| format!("i32.const 0 local.set {local} "))
}

/// A compile bomb that takes its time: each local is traced back through every block.
pub fn slow_bomb() -> Vec<u8> {
    bomb(|local| format!("local.get {local} drop "))
}

/// One function, within every limit on size.
fn bomb(touch: impl Fn(usize) -> String) -> Vec<u8> {
    let locals = "i32 ".repeat(10_000);
    let blocks = "(block (br_if 0 (local.get 0)))".repeat(60_000);
    let touches: String = (1..10_000).map(touch).collect();
    let extra = format!("(func (param i32) (local {locals}) {blocks} {touches})");
    Wat { manifest: "abi=1;name=bomb", extra: &extra, ..HARMLESS }.build()
}
