//! `proffer policy build`: has cargo compile a policy, and finds the module.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};
use proffer_runtime::Manifest;
use serde::Deserialize;

use crate::output;

const TARGET: &str = "wasm32-unknown-unknown";
const NO_RUST: &str = "a policy is built with Rust, which https://rustup.rs installs";

#[derive(clap::Args)]
pub struct Args {
    /// The policy's crate, as `proffer policy new` makes it
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Print the module's path and size as JSON
    #[arg(long)]
    json: bool,
}

/// What matters of a line that cargo prints.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let dir = self.dir.display();
        ensure!(
            self.dir.join("Cargo.toml").is_file(),
            "{dir} has no Cargo.toml: give a policy's folder, or make one with `proffer policy new`"
        );
        check_target(&self.dir)?;
        let module = compile(&self.dir)?;
        let wasm =
            std::fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
        Manifest::read(&wasm).context("no master would load what cargo built")?;
        if self.json {
            output::json(
                &serde_json::json!({"module": module.to_string_lossy(), "bytes": wasm.len()}),
            )?;
        } else {
            eprintln!("Built a module of {} KiB:", wasm.len().div_ceil(1024));
            output::print(output::text(&module.to_string_lossy()));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Asks in the crate's folder, where rustup may pick another toolchain.
fn check_target(dir: &Path) -> anyhow::Result<()> {
    let answer = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(dir)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("{NO_RUST}: cannot run rustc"))?;
    ensure!(answer.status.success(), "rustc failed, for the reason above");
    ensure!(
        Path::new(String::from_utf8_lossy(&answer.stdout).trim_end()).is_dir(),
        "Rust's WebAssembly target is not installed: run `rustup target add {TARGET}`"
    );
    Ok(())
}

fn compile(dir: &Path) -> anyhow::Result<PathBuf> {
    let built = Command::new("cargo")
        .args(["rustc", "--lib", "--crate-type", "cdylib", "--target", TARGET])
        // A crate that was made by hand may not define the profile.
        .args(["--profile", "policy", "--config", r#"profile.policy.inherits="release""#])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(dir)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("{NO_RUST}: cannot run cargo"))?;
    ensure!(built.status.success(), "cargo could not build the policy, for the reason above");
    String::from_utf8_lossy(&built.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo built no .wasm file")
}
