//! Turns a module into native code, here or in a child process.
//!
//! Fuel and memory limits do not apply to the compiler, and a small module can keep it busy for
//! minutes or swell it to gigabytes. Only a process can be stopped from doing that.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use proffer_allocator::guest::sanitize_guest_text;
use wasmtime::{Engine, Module};

use crate::AdmissionError;
use crate::engine::{self, Layout};

/// The child's exit status when its output is the reason that the module is invalid.
const INVALID: u8 = 3;
/// How many times its processor time a child may take by the clock, on a busy machine.
const PATIENCE: u32 = 6;
/// Set for a child whose parent has [`Layout::Compact`].
const COMPACT: &str = "PROFFER_COMPILE_COMPACT";

/// Where modules are compiled.
#[derive(Clone, Debug)]
pub enum Compiler {
    /// In this process, with no limit on time or memory. For tests and benchmarks.
    InProcess,
    /// In a process that is killed if it takes too much.
    Child(ChildCompiler),
}

/// How to start a compiler process, and what it may use.
#[derive(Clone, Debug)]
pub struct ChildCompiler {
    /// A program whose subcommand `compile-module SECONDS BYTES` calls [`compile_for_parent`]. Its
    /// output is run as native code, so it must be trusted as much as this one.
    program: PathBuf,
    /// The processor time that it may use, in whole seconds.
    pub seconds: u64,
    /// The memory that it may allocate. Only Linux enforces this.
    pub bytes: u64,
}

impl Compiler {
    /// A child that runs this same program, which must be `proffer`.
    pub fn this_program() -> io::Result<Self> {
        // Unlike its path, this still names the running version after an upgrade on disk.
        let program = match cfg!(target_os = "linux") {
            true => "/proc/self/exe".into(),
            false => std::env::current_exe()?,
        };
        Ok(Self::Child(ChildCompiler::new(program)))
    }

    pub(crate) fn compile(&self, engine: &Engine, wasm: &[u8]) -> Result<Module, AdmissionError> {
        let Self::Child(child) = self else {
            return Module::from_binary(engine, wasm).map_err(|error| invalid(&error));
        };
        let code = child.compile(wasm)?;
        // SAFETY: the bytes are the whole output of our own compiler, which exited with success,
        // and they came through a pipe that nobody else holds.
        #[allow(unsafe_code)]
        unsafe { Module::deserialize(engine, code) }.map_err(|error| {
            AdmissionError::Host(format!("cannot load the compiled module: {error:#}"))
        })
    }
}

impl ChildCompiler {
    /// A child that runs the `proffer` binary at `program`, with 20 seconds and 1 GiB.
    pub fn new(program: PathBuf) -> Self {
        Self { program, seconds: 20, bytes: 1 << 30 }
    }

    fn compile(&self, wasm: &[u8]) -> Result<Vec<u8>, AdmissionError> {
        let cannot_run = |error| AdmissionError::Host(format!("cannot run the compiler: {error}"));
        let time = Duration::from_secs(self.seconds);
        let mut child = self.spawn().map_err(cannot_run)?;
        let output = exchange(&mut child, wasm, time * PATIENCE);
        let status = child.wait().map_err(cannot_run)?;
        let Some(output) = output.map_err(cannot_run)? else {
            return Err(AdmissionError::CompileTime(time));
        };
        match (status.code(), status.signal().and_then(|signal| Signal::try_from(signal).ok())) {
            (Some(0), _) => output.map_err(cannot_run),
            (Some(code), _) if code == i32::from(INVALID) => {
                Err(AdmissionError::Invalid(sanitize_guest_text(&output.map_err(cannot_run)?)))
            }
            (_, Some(Signal::SIGXCPU)) => Err(AdmissionError::CompileTime(time)),
            // Rust aborts when an allocation fails.
            (_, Some(Signal::SIGABRT)) if self.has_its_memory() => {
                Err(AdmissionError::CompileMemory(self.bytes))
            }
            (_, Some(Signal::SIGABRT)) => Err(AdmissionError::Host(
                "this machine leaves the compiler too little memory: raise `ulimit -v` and `ulimit -d`"
                    .into(),
            )),
            _ => Err(AdmissionError::Host(format!("the compiler stopped ({status}): is this machine short of threads or memory?"))),
        }
    }

    /// Whether the limits that it inherits let it reach its own. Code and stacks take addresses too.
    fn has_its_memory(&self) -> bool {
        getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft / 2 >= self.bytes)
            && getrlimit(Resource::RLIMIT_DATA).is_ok_and(|(_, hard)| hard >= self.bytes)
    }

    fn spawn(&self) -> io::Result<Child> {
        // Few threads keep their stacks small beside the limit.
        let threads = engine::cores().min(4);
        Command::new(&self.program)
            .args(["compile-module", &self.seconds.to_string(), &self.bytes.to_string()])
            .env("RAYON_NUM_THREADS", threads.to_string())
            // The allocator's first reservation, 1 GiB by default, would use up the limit.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .env("RUST_BACKTRACE", "0")
            .env(COMPACT, if Layout::of_this_process() == Layout::Compact { "1" } else { "0" })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    }
}

/// Sends `input` and reads the whole answer. If that takes too long, kills the child instead. Fails
/// if there is no thread to do it on.
fn exchange(
    child: &mut Child,
    input: &[u8],
    patience: Duration,
) -> io::Result<Option<io::Result<Vec<u8>>>> {
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (mut stdin, mut stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (answer, answered) = mpsc::channel();
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut output = Vec::new();
            let sent = stdin.write_all(input);
            drop(stdin);
            let _ =
                answer.send(sent.and_then(|()| stdout.read_to_end(&mut output)).map(|_| output));
        })?;
        Ok(answered.recv_timeout(patience).inspect_err(|_| _ = child.kill()).ok())
    })
}

/// The child's side: limits this process, compiles standard input and writes standard output.
pub fn compile_for_parent(seconds: u64, bytes: u64) -> io::Result<ExitCode> {
    // The child limits itself, so that it also ends if its parent has been killed.
    for (resource, limit) in [
        (Resource::RLIMIT_CORE, 0),
        (Resource::RLIMIT_CPU, seconds),
        #[cfg(target_os = "linux")]
        (Resource::RLIMIT_DATA, bytes),
    ] {
        let (_, ceiling) = getrlimit(resource)?;
        setrlimit(resource, limit.min(ceiling), ceiling)?;
    }
    #[cfg(not(target_os = "linux"))]
    let _ = bytes;

    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    let is_compact = std::env::var_os(COMPACT).is_some_and(|value| value == "1");
    let layout = if is_compact { Layout::Compact } else { Layout::Spacious };
    let engine = Engine::new(&engine::config(layout)).map_err(io::Error::other)?;
    let (output, status) = match engine.precompile_module(&wasm) {
        Ok(code) => (code, ExitCode::SUCCESS),
        Err(error) if error.is::<wasmtime::OutOfMemory>() => std::process::abort(),
        Err(error) => (error.root_cause().to_string().into_bytes(), INVALID.into()),
    };
    let mut stdout = io::stdout().lock();
    stdout.write_all(&output)?;
    stdout.flush().map(|()| status)
}

fn invalid(error: &wasmtime::Error) -> AdmissionError {
    AdmissionError::Invalid(sanitize_guest_text(error.root_cause().to_string().as_bytes()))
}
