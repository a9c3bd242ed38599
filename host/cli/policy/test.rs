//! `proffer policy test`: plays scripts through the master and the sandbox.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use proffer_allocator::data::Data;
use proffer_harness::script::{Failure, Problem, Script};
use proffer_rollout::LoadedPolicy;
use proffer_server::identify;
use serde_json::json;

use super::{data, local};
use crate::output;

const MAX_SCRIPT_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name, a .wasm file, or a chain of them
    policy: String,
    /// Scripts, or folders of them
    #[arg(required = true, value_name = "SCRIPT")]
    scripts: Vec<PathBuf>,
    /// A setting of the policy
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    data: data::Args,
    /// Write what happens into each script, as its expectations
    #[arg(long)]
    record: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = list_scripts(&args.scripts)?;
    let (policy, data) = (identify(local::load(&args.policy, &args.set)?), args.data.read()?);
    let (mut results, mut failed) = (Vec::new(), 0);
    for path in &paths {
        let (warnings, error) = match play(path, &policy, &data, args.record) {
            Ok(warnings) => (warnings, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let failure = error.as_ref().and_then(|error| error.downcast_ref::<Failure>());
        let (name, message) = (path.display().to_string(), error.as_ref().map(output::error));
        if let Some(Failure { problem: Problem::Host { message }, .. }) = failure {
            bail!("there is no result for {name}, because {message}");
        }
        failed += usize::from(error.is_some());
        if !args.json {
            let name = output::text(&name);
            output::print(match &message {
                Some(message) => format!("FAILED {name}: {message}"),
                None if args.record => format!("recorded {name}"),
                None => format!("ok {name}"),
            });
            warnings.iter().for_each(output::warning);
        }
        results.push(json!({"script": name, "passed": error.is_none(), "error": message, "failure": failure, "warnings": warnings}));
    }
    let passed = paths.len() - failed;
    if args.json {
        output::json(&json!({"passed": passed, "failed": failed, "scripts": results}))?;
    } else {
        let done = if args.record { "recorded" } else { "passed" };
        output::print(format!("{passed} {done}, {failed} failed"));
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list_scripts(named: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in named {
        if !path.is_dir() {
            paths.push(path.clone());
            continue;
        }
        let entries = path.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut inside: Vec<PathBuf> =
            entries.with_context(|| format!("cannot list {}", path.display()))?;
        inside
            .retain(|it| it.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
        ensure!(!inside.is_empty(), "the folder {} holds no .json script", path.display());
        inside.sort();
        paths.extend(inside);
    }
    Ok(paths)
}

/// Gives what the policy warns of.
fn play(
    path: &Path,
    policy: &LoadedPolicy,
    data: &Data,
    record: bool,
) -> anyhow::Result<Vec<String>> {
    let script = Script::parse(&read(path)?)?;
    if record {
        replace(path, &script.record(policy, data)?.to_json()).context("cannot write it")?;
        return Ok(Vec::new());
    }
    Ok(script.check(policy, data)?)
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    file.and_then(|it| it.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes))
        .context("cannot read it")?;
    ensure!(
        bytes.len() as u64 <= MAX_SCRIPT_BYTES,
        "it is over the limit of {} MiB",
        MAX_SCRIPT_BYTES >> 20
    );
    String::from_utf8(bytes).ok().context("it is not UTF-8 text: save it as UTF-8")
}

/// The old script stays whole until the new one is.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(path.metadata()?.permissions())?;
    new.persist(&path)?;
    Ok(())
}
