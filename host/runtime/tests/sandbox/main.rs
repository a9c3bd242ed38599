//! The sandbox and the module interface, through the real planner.

mod abi;
mod admission;
mod compatibility;
mod promises;
#[allow(dead_code, reason = "only the binary can compile the bombs in a child")]
mod specimens;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{
    AgentSpec, Allocator, FrameworkSpec, Plan, Resource, RoleSpec, RoundInput, Time, plan,
};
use proffer_runtime::{AdmissionError, Compiler, Runtime, SandboxedPolicy, Settings};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new(Compiler::InProcess));

fn admit(wasm: &[u8], settings: &str) -> Result<SandboxedPolicy, AdmissionError> {
    RUNTIME.admit(wasm, &Settings::from_list(settings)?)
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Agents `a0`, `a1`... with these cpus and 4 GB, and frameworks with these names in one role.
fn cluster(cpus: &[f64], frameworks: &[&str]) -> Allocator {
    let mut allocator = Allocator::default();
    for (number, &cpus) in cpus.iter().enumerate() {
        let total = [Resource::scalar("cpus", cpus), Resource::scalar("mem", 4096.0)];
        let (id, total) = (format!("a{number}"), total.into_iter().collect());
        allocator.add_agent(AgentSpec { id, total, ..Default::default() });
    }
    for &name in frameworks {
        let roles = vec![RoleSpec { role: "*".into(), ..Default::default() }];
        let spec =
            FrameworkSpec { id: name.into(), name: name.into(), roles, ..Default::default() };
        allocator.add_framework(spec, Time::ZERO);
    }
    allocator
}

fn round(allocator: &Allocator, module: &dyn Module) -> Result<Plan, Fault> {
    plan(&RoundInput::full(allocator, Time::from_secs(1), 1), module).map_err(|fault| fault.cause)
}
