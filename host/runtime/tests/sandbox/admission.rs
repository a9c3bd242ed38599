//! What is refused before it can decide a round.

use proffer_runtime::{AdmissionError, Compiler, Manifest, Runtime, Settings, digest};

use crate::specimens::{HARMLESS, Wat, non_policies};
use crate::{admit, repository};

#[test]
fn each_file_that_is_no_policy_is_refused_with_its_cause() {
    let wrong: Vec<_> = non_policies()
        .into_iter()
        .map(|(file, cause)| (admit(&file, "").expect_err(cause), cause))
        .filter(|(refusal, cause)| refusal.is_hosts_fault() || !refusal.to_string().contains(cause))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_real_module_cut_inside_any_section_is_called_cut_short() {
    let wasm = std::fs::read(repository("policies/prebuilt/drf.wasm")).unwrap();
    for len in [1, 7, 9, 20, 500, wasm.len() / 2, wasm.len() - 1] {
        assert_eq!(Manifest::read(&wasm[..len]), Err(AdmissionError::CutShort(len)));
    }
}

#[test]
fn no_damaged_byte_makes_inspection_panic() {
    let whole = HARMLESS.build();
    let mut refused = 0;
    for at in 0..whole.len() {
        for byte in [0, 1, 0x7f, 0x80, 0xff] {
            let mut damaged = whole.clone();
            damaged[at] = byte;
            if let Err(refusal) = Manifest::read(&damaged) {
                assert!(!refusal.to_string().contains(char::is_control), "{refusal:?}");
                refused += 1;
            }
        }
    }
    assert!(refused > whole.len());
}

#[test]
fn the_manifest_is_read_without_running_anything() {
    let manifest = r"abi=1;name=spin;version=2.0-rc.1;licence=MIT;description=a=b\1b[0m";
    let extra = "(func $spin (loop (br 0))) (start $spin)";
    let read = Manifest::read(&Wat { manifest, extra, ..HARMLESS }.build()).unwrap();
    assert_eq!([read.name, read.version, read.description], ["spin", "2.0-rc.1", "a=b [0m"]);
}

#[test]
fn a_digest_is_the_sha_256_of_the_file() {
    assert_eq!(digest(b"abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn the_cache_keeps_the_most_recently_used_modules() {
    let runtime = Runtime::new(Compiler::InProcess);
    let load = |number: usize| {
        let manifest = format!("abi=1;name=n{number}");
        runtime.load(&Wat { manifest: &manifest, ..HARMLESS }.build()).unwrap()
    };
    let (used, unused) = (load(0), load(1));
    for number in 2..=32 {
        assert!(std::ptr::eq(load(0).manifest(), used.manifest()));
        load(number);
    }
    assert!(std::ptr::eq(load(0).manifest(), used.manifest()));
    assert!(!std::ptr::eq(load(1).manifest(), unused.manifest()));
}

#[test]
fn restoring_plays_no_trial() {
    let wasm = Wat { filter: "(unreachable)", ..HARMLESS }.build();
    let runtime = Runtime::new(Compiler::InProcess);
    assert!(matches!(
        runtime.admit(&wasm, &Settings::default()),
        Err(AdmissionError::Trial { .. })
    ));
    assert!(runtime.restore(&wasm, &Settings::default()).is_ok());
}

#[test]
fn a_policy_refuses_settings_in_its_own_words() {
    let wasm = std::fs::read(repository("policies/prebuilt/cpu-and-mem.wasm")).unwrap();
    assert_eq!(
        admit(&wasm, "min_mem=64").unwrap().checked_settings().to_json(),
        r#"{"min_mem":64}"#
    );
    assert_eq!(
        admit(&wasm, "min_mem=-1").unwrap_err().to_string(),
        "cpu-and-mem refused its settings: min_mem cannot be negative"
    );
}

#[test]
fn answers_that_depend_on_batching_are_caught() {
    let count = "(global.set $calls (i32.add (global.get $calls) (i32.const 1)))";
    let counting = Wat { extra: "(global $calls (mut i32) (i32.const 0))", ..HARMLESS };
    let every_third = format!(
        "{count} (if (i32.rem_u (global.get $calls) (i32.const 3)) (then (return (local.get $len))))"
    );
    let expiry_by_turn = format!(
        "{count} (i32.store offset=4 (local.get $verdict) (i32.const 1))
         (f64.store offset=24 (local.get $verdict) (f64.convert_i32_u (global.get $calls)))"
    );
    let last_of_the_batch = "(return (i32.sub (local.get $len) (i32.const 1)))";
    let skips_small_batches = format!(
        "(if (i32.eq (local.get $len) (i32.const 1)) (then (return (i32.const 1)))) {last_of_the_batch}"
    );
    let check_batching = |module: &Wat| {
        proffer_runtime::SandboxedChain::of([admit(&module.build(), "").unwrap()]).check_batching()
    };
    let by_length = "(f64.store (local.get $ranks) (f64.convert_i32_u (local.get $len)))";
    for (module, hook) in [
        (Wat { filter: &every_third, ..counting }, "filter"),
        (Wat { filter: &expiry_by_turn, ..counting }, "filter"),
        (Wat { filter: &skips_small_batches, ..HARMLESS }, "filter"),
        (Wat { rank: by_length, ..HARMLESS }, "rank_"),
    ] {
        let refusal = check_batching(&module).unwrap_err();
        assert!(refusal.to_string().contains(&format!("batching: {hook}")), "{refusal}");
    }
    assert_eq!(check_batching(&HARMLESS), Ok(()));
}
