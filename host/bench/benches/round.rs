//! Prices the sandbox: the same round, under the same policy as a module and linked natively.

use std::cell::RefCell;
use std::sync::Arc;

use divan::Bencher;
use proffer_allocator::guest::Module;
use proffer_allocator::native::Native;
use proffer_bench::{Case, Rig, Size};
use proffer_runtime::{Compiler, Runtime, Settings};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}

#[divan::bench(args = Case::ALL, sample_count = 50, sample_size = 1)]
fn sandboxed(bencher: Bencher, case: Case) {
    let wasm = include_bytes!("../../../policies/prebuilt/drf.wasm");
    let policy = Runtime::new(Compiler::InProcess).admit(wasm, &Settings::default()).unwrap();
    time(bencher, case, Arc::new(policy));
}

#[divan::bench(args = Case::ALL, sample_count = 50, sample_size = 1)]
fn native(bencher: Bencher, case: Case) {
    time(bencher, case, Arc::new(Native(drf::Drf)));
}

fn time(bencher: Bencher, case: Case, policy: Arc<dyn Module>) {
    let size = match case {
        Case::Declined => Size { agents: 1_000, frameworks: 200 },
        _ => Size { agents: 10_000, frameworks: 1_000 },
    };
    let rig = RefCell::new(Rig::new(case, size, policy).unwrap());
    bencher
        .with_inputs(|| rig.borrow_mut().prepare().unwrap())
        .bench_local_values(|()| rig.borrow_mut().round());
    rig.borrow().totals().unwrap();
}
