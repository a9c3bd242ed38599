//! A test for each promise of `docs/sandbox.md` that needs no master.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use proffer_allocator::guest::{Fault, Guest, Module, Ranked};
use proffer_runtime::SandboxedPolicy;
use proffer_runtime::limits::*;
use proffer_sdk::abi::Span;

use crate::specimens::{HARMLESS, VICTIM, Wat, hostile};
use crate::{admit, cluster, round};

/// A module whose filter runs `code` once [`VICTIM`] is present.
fn armed(code: &str, parts: Wat) -> SandboxedPolicy {
    let filter = &format!("(if (global.get $armed) (then {code}))");
    admit(&Wat { filter, ..parts }.build(), "").unwrap()
}

/// A module whose filter runs `code` for a verdict at address zero, which the planner never gives.
fn on_request(code: &str, parts: Wat) -> SandboxedPolicy {
    let filter = &format!("(if (i32.eqz (local.get $verdict)) (then {code}))");
    admit(&Wat { filter, ..parts }.build(), "").unwrap()
}

struct EmptyHost;

impl proffer_allocator::guest::Host for EmptyHost {
    fn cell(&self, _: &str, _: &str, _: &str) -> Option<&str> {
        None
    }

    fn count(&self, _: u32, _: &str, _: &str) -> Option<proffer_sdk::abi::Count> {
        None
    }
}

fn begun(policy: &SandboxedPolicy, records: usize) -> Box<dyn Guest + '_> {
    let mut guest = policy.instantiate().unwrap().remove(0).guest;
    let empty_round = guest.claim(1024).unwrap();
    guest.begin(empty_round, records, std::rc::Rc::new(EmptyHost)).unwrap();
    guest
}

fn list(len: u32) -> Span {
    Span { address: 0, len }
}

/// Code that uses about this much fuel.
fn burn(fuel: u64) -> String {
    let turns = fuel / 5;
    format!(
        "(local.set $list (i32.const {turns}))
         (loop (br_if 0 (local.tee $list (i32.sub (local.get $list) (i32.const 1)))))"
    )
}

#[test]
fn each_hostile_module_ends_in_its_fault_and_spoils_no_later_round() {
    let (calm, provoking) = (cluster(&[1.0; 2], &["calm"]), cluster(&[1.0; 2], &[VICTIM]));
    for module in hostile() {
        let policy = admit(&module.wasm, "").unwrap();
        let fault = round(&provoking, &policy).expect_err(module.name);
        assert_eq!(fault.kind(), module.kind, "{}: {fault}", module.name);
        assert!(fault.to_string().contains(module.says), "{}: {fault}", module.name);
        assert_eq!(round(&calm, &policy).unwrap().offers.len(), 2, "{}", module.name);
    }
}

#[test]
fn recursion_is_stopped_on_the_runtimes_threads_and_on_rusts_default_ones() {
    let policy = armed("(call $down)", Wat { extra: "(func $down (call $down))", ..HARMLESS });
    for thread in
        [proffer_runtime::thread("rounds"), std::thread::Builder::new().stack_size(2 << 20)]
    {
        let policy = policy.clone();
        let planned = thread.spawn(move || round(&cluster(&[1.0], &[VICTIM]), &policy)).unwrap();
        assert!(matches!(planned.join().unwrap(), Err(Fault::Trap(_))));
    }
}

#[test]
fn the_limits_are_those_of_abi_1() {
    assert_eq!((FUEL_AT_START, FUEL_PER_RECORD, FUEL_PER_ITEM), (20_000_000, 1_000, 20_000));
    assert_eq!((MAX_OWN_MEMORY, MAX_STACK, DEADLINE.as_secs()), (64 << 20, 512 << 10, 10));
    assert_eq!((MAX_MODULE_BYTES, MAX_FUNCTION_BYTES), (4 << 20, 512 << 10));
    assert_eq!((MAX_FUNCTIONS, MAX_LOCALS, MAX_GLOBALS), (20_000, 10_000, 1_000));
    assert_eq!((MAX_TABLE_ELEMENTS, MAX_DOCUMENT_BYTES), (20_000, 64 << 10));
}

#[test]
fn instructions_cost_what_they_did_in_abi_1() {
    let extra = r#"(table 4 funcref) (func $f) (elem $e func $f) (data $d "12345678")"#;
    let fuel = |code: &str| {
        let policy = on_request(code, Wat { extra, ..HARMLESS });
        let mut guest = begun(&policy, 0);
        let before = guest.fuel_used();
        guest.filter(list(1), 0).unwrap();
        guest.fuel_used() - before
    };
    let idle = fuel("");
    let wrong: Vec<_> = [
        ("nop block end loop end", 0),
        ("i32.const 1 i32.const 2 i32.div_u drop", 3),
        ("f64.const 2 f64.sqrt drop", 2),
        ("i32.const 0 i32.const 0 i64.load i64.store", 4),
        ("v128.const i64x2 1 2 i8x16.popcnt drop", 2),
        ("call $f", 2),
        ("i32.const 2 memory.grow drop", 1 + 200),
        ("i32.const 0 i32.const 0 i32.const 1000 memory.fill", 3 + 10 + 1000),
        ("i32.const 0 i32.const 8 i32.const 1000 memory.copy", 3 + 10 + 1000),
        ("i32.const 0 i32.const 0 i32.const 8 memory.init $d", 3 + 10 + 8),
        ("data.drop $d", 10),
        ("ref.func $f drop", 50),
        ("ref.null func i32.const 3 table.grow drop", 2 + 200 + 3),
        ("i32.const 0 ref.null func i32.const 3 table.fill", 3 + 50 + 3),
        ("i32.const 0 i32.const 1 i32.const 3 table.copy", 3 + 50 + 3),
        ("i32.const 0 i32.const 0 i32.const 1 table.init $e", 3 + 50 + 1),
        ("elem.drop $e", 50),
        ("i32.const 16 i32.const 0 call $log_line", 3 + 200),
    ]
    .into_iter()
    .map(|(code, cost)| (code, cost, fuel(code) - idle))
    .filter(|(_, cost, found)| cost != found)
    .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_hook_may_spend_its_allowance_on_any_number_of_items_and_no_more() {
    let calls_survived = |fuel| {
        let policy = on_request(&burn(fuel), HARMLESS);
        let mut guest = begun(&policy, 0);
        (0..5_000).take_while(|_| guest.filter(list(1), 0).is_ok()).count()
    };
    assert_eq!(calls_survived(19_900), 5_000);
    assert!((1_000..1_100).contains(&calls_survived(40_000)));
}

#[test]
fn one_long_list_earns_as_much_as_many_short_ones() {
    let turns = "(local.set $list (i32.mul (local.get $len) (i32.const 3900)))
        (loop (br_if 0 (local.tee $list (i32.sub (local.get $list) (i32.const 1)))))";
    let filter = &format!("{turns} (return (local.get $len))");
    let policy = admit(&Wat { rank: turns, filter, ..HARMLESS }.build(), "").unwrap();
    let mut guest = begun(&policy, 0);
    assert_eq!(guest.rank(Ranked::Agents, list(5_500), 0), Ok(()));
    assert_eq!(guest.filter(list(5_500), 0), Ok(5_500));
    assert!(guest.fuel_used() > 11_000 * 19_500);
}

#[test]
fn what_is_saved_up_is_enough_to_scan_every_record_but_is_capped() {
    let spend_late = |fuel| {
        let policy = on_request(&burn(fuel), HARMLESS);
        let mut guest = begun(&policy, 100_000);
        guest.rank(Ranked::Agents, list(100_000), 0).unwrap();
        guest.filter(list(1), 0)
    };
    assert_eq!(spend_late(119_000_000), Ok(0));
    assert_eq!(spend_late(122_000_000), Err(Fault::OutOfFuel));
}

#[test]
fn the_deadline_stops_a_round_that_never_runs_out_of_fuel() {
    let policy = on_request(&burn(15_000), HARMLESS).with_deadline(Duration::from_millis(500));
    let mut guest = policy.instantiate().unwrap().remove(0).guest;
    let fault = (0..10_000_000).find_map(|_| guest.filter(list(1), 0).err());
    assert_eq!(fault, Some(Fault::Deadline));
}

#[test]
fn the_hosts_records_do_not_count_against_a_modules_memory() {
    let policy = on_request("(drop (memory.grow (local.get $list)))", HARMLESS);
    let mut guest = begun(&policy, 0);
    guest.claim(100 << 20).unwrap();
    let mut grow = |pages| guest.filter(Span { address: pages, len: 1 }, 0);
    assert_eq!(grow(1023), Ok(0));
    assert_eq!(grow(1), Err(Fault::OutOfMemory(64)));
}

#[test]
fn growing_past_what_webassembly_allows_is_the_modules_fault_and_not_the_hosts() {
    let policy = on_request("(drop (memory.grow (local.get $list)))", HARMLESS);
    for pages in [32_768, 65_536, u32::MAX] {
        let grown = begun(&policy, 0).filter(Span { address: pages, len: 1 }, 0);
        assert_eq!(grown, Err(Fault::OutOfMemory(64)), "{pages}");
    }
}

#[test]
fn a_module_at_the_limits_of_size_is_admitted() {
    let functions = MAX_FUNCTIONS - 4;
    let indexes: String = (0..functions).map(|index| format!("{index} ")).collect();
    let extra = &format!(
        "(table {MAX_TABLE_ELEMENTS} funcref) (elem (i32.const 0) {indexes}) {} {} (func (local {}))",
        "(global (mut i64) (i64.const 0))".repeat(MAX_GLOBALS - 1),
        "(func)".repeat(functions),
        "i32 ".repeat(MAX_LOCALS),
    );
    let memory = r#"(memory (export "memory") 1024 32768)"#;
    admit(&Wat { extra, memory, ..HARMLESS }.build(), "").unwrap();
}

#[test]
fn claims_are_aligned_and_never_overlap_each_other_or_the_modules_pages() {
    let policy = on_request("(drop (memory.grow (i32.const 1)))", HARMLESS);
    let mut guest = policy.instantiate().unwrap().remove(0).guest;
    let mut taken = vec![(0, guest.memory().len())];
    for bytes in [1, 13, 70_000, 8, 65_536] {
        let address = guest.claim(bytes).unwrap() as usize;
        assert_eq!(address % 8, 0);
        let end = guest.memory().len();
        guest.filter(list(1), 0).unwrap();
        taken.extend([(address, address + bytes), (end, guest.memory().len())]);
    }
    taken.sort_unstable();
    assert!(taken.windows(2).all(|pair| pair[0].1 <= pair[1].0), "{taken:?}");
    assert!(matches!(guest.claim(usize::MAX), Err(Fault::Host(_))));
}

#[test]
fn nothing_is_carried_from_one_instance_to_the_next() {
    let policy = admit(&Wat { manifest: "abi=1;name=forgetful", ..HARMLESS }.build(), "").unwrap();
    // More than a pooled memory keeps resident, so that both ways of wiping it are tried.
    let fresh = || {
        let mut guest = policy.instantiate().unwrap().remove(0).guest;
        guest.claim(20 << 20).unwrap();
        let found = guest.memory().to_vec();
        guest.memory().fill(0xa5);
        found
    };
    let mut expected = vec![0; (64 << 10) + (20 << 20)];
    expected[16..36].copy_from_slice(b"one\x1b[2J\nforged line.");
    assert!((0..3).all(|_| fresh() == expected));
}

#[test]
fn a_module_that_overwrites_its_records_changes_no_offer() {
    let scribble =
        "(memory.fill (i32.const 0) (i32.const 255) (i32.mul (memory.size) (i32.const 65536)))
        (memory.fill (local.get $verdict) (i32.const 0) (i32.const 40))";
    let allocator = cluster(&[1.0, 2.0], &[VICTIM]);
    let offers = |code| round(&allocator, &armed(code, HARMLESS)).unwrap().offers;
    assert_eq!(offers(scribble), offers(""));
    assert_eq!(offers(scribble).len(), 2);
}

#[test]
fn a_nan_has_the_same_bits_on_every_machine() {
    let divide =
        "(f64.store (i32.const 0) (f64.div (f64.load (i32.const 8)) (f64.load (i32.const 8))))";
    let policy = on_request(divide, HARMLESS);
    let mut guest = begun(&policy, 0);
    guest.filter(list(1), 0).unwrap();
    assert_eq!(guest.memory()[..8], 0x7ff8_0000_0000_0000_u64.to_le_bytes());
}

#[test]
fn many_instances_run_at_once_and_decide_alike() {
    let policy = armed(&burn(10_000), HARMLESS);
    let allocator = cluster(&[1.0; 20], &[VICTIM, "other"]);
    let expected = round(&allocator, &policy).unwrap();
    let held: Vec<_> = (0..16).map(|_| begun(&policy, 0)).collect();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(round(&allocator, &policy).as_ref(), Ok(&expected)));
        }
    });
    drop(held);
}

/// The lines that the policy of this name has logged.
fn logged_by(name: &str) -> Vec<String> {
    struct Shared(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Shared {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    static LOG: LazyLock<Arc<Mutex<Vec<u8>>>> = LazyLock::new(|| {
        tracing_subscriber::fmt().with_ansi(false).with_writer(|| Shared(LOG.clone())).init();
        Arc::default()
    });
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    log.lines()
        .filter(|line| line.contains(&format!("policy=\"{name}\"")))
        .map(Into::into)
        .collect()
}

#[test]
fn a_chatty_policy_decides_its_round_and_only_its_first_lines_are_logged() {
    assert_eq!(logged_by("chatty"), [""; 0]);
    let log = "(call $log_line (i32.const 16) (i32.const 60000))";
    let policy = armed(log, Wat { manifest: "abi=1;name=chatty", ..HARMLESS });
    let allocator = cluster(&[1.0; 100], &[VICTIM]);
    for _ in 0..2 {
        assert_eq!(round(&allocator, &policy).unwrap().offers.len(), 100);
    }
    let lines = logged_by("chatty");
    assert_eq!(lines.len(), 32);
    assert!(lines.iter().all(|line| line.contains("one [2J forged line.") && line.len() < 700));
    assert!(lines[16].ends_with("dropped_before=84"), "{}", lines[16]);
}
