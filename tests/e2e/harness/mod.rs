//! Starts clusters on loopback and talks to them. Everything blocks, and panics on failure.

mod cgroups;
mod daemon;
mod fake_agent;
mod http;
mod image;
mod process;
mod registry;
mod scheduler;
mod zookeeper;
pub mod zookeeper_proxy;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use cgroups::CgroupRoot;
pub use daemon::{Daemon, agent, master};
pub use fake_agent::FakeAgent;
pub use http::{Events, Reply, Request, block_on};
pub use process::{Output, Process, proffer, run};
pub use registry::Registry;
pub use scheduler::{Scheduler, amount, scalar, task};
pub use serde_json::{Value, json};
pub use zookeeper::ZooKeeper;

/// How long any one condition may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE));
    }
}

const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// Polls until `holds`.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Whether the test can go on. Otherwise it says that it is skipped.
pub fn is_root(to: &str) -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    assert!(is_root || std::env::var_os("CI").is_none(), "CI must run the tests as root");
    if !is_root {
        eprintln!("skipped: only root can {to}");
    }
    is_root
}

/// One field of each object in a list.
#[track_caller]
pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[field]).collect()
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A program of the virtual environment that `scripts/install-test-tools` makes.
pub fn venv(program: &str) -> Command {
    let root = std::env::var_os("PROFFER_VENV").map_or(repository("target/venv"), PathBuf::from);
    let path = root.join("bin").join(program);
    assert!(path.exists(), "{} is missing: run scripts/install-test-tools", path.display());
    let mut command = Command::new(path);
    command.env("no_proxy", "*").env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// One of the Python programs in `tests/clients`.
pub fn python_client(file: &str) -> Command {
    let mut command = venv("python");
    command.arg(repository("tests/clients").join(file));
    command
}

/// Where PySpark is installed. It also has the jar of Mesos's Java bindings.
pub fn spark_home() -> PathBuf {
    let find = ["-c", "import importlib.util as u; print(u.find_spec('pyspark').origin)"];
    let module = Process::start(venv("python").args(find)).finish().success();
    Path::new(module.trim_end()).parent().unwrap().into()
}

/// Options that halve the processor time of a short-lived JVM.
pub const QUICK_JVM: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData";

/// Has a command's JVM load Proffer's library, which is written to `directory`.
pub fn java_framework(mut command: Command, directory: &Path) -> Command {
    let library = run(&["libmesos", "--dir", directory.join("lib").to_str().unwrap()]).success();
    command
        .env("MESOS_NATIVE_JAVA_LIBRARY", library.trim_end())
        .env("JAVA_TOOL_OPTIONS", QUICK_JVM);
    command.env("no_proxy", "*");
    command
}

/// A stock policy's module with an empty custom section added, so that a master takes it as new.
pub fn own_module(stock: &str) -> tempfile::NamedTempFile {
    let wasm = std::fs::read(repository(&format!("policies/prebuilt/{stock}.wasm"))).unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".wasm").unwrap();
    std::fs::write(&file, [&wasm[..], b"\x00\x04\x03own"].concat()).unwrap();
    file
}
