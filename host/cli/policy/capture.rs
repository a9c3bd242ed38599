//! `proffer policy capture`, and the reading of what it writes.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use proffer_allocator::capture::{Capture, CaptureError, CapturedPolicy, MAGIC, MAX_BYTES};
use proffer_rollout::{Lineup, LoadedPolicy, OnFault, SetAside};
use proffer_runtime::{SandboxedChain, Settings};
use proffer_server::identify;
use reqwest::Method;

use super::local;
use crate::{connect, output};
use proffer_allocator::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Where to save it
    file: PathBuf,
    /// Save the latest round in which a policy faulted
    #[arg(long)]
    fault: bool,
    #[command(flatten)]
    connect: connect::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (client, path) = (args.connect.client()?, "/proffer/v1/policy/capture");
    let response =
        client.send(Method::GET, path, |request| request.query(&[("fault", args.fault)]));
    let bytes = proffer_client::successful(response.await?).await?.bytes().await?;
    let capture = Capture::decode(&bytes).context("cannot read what the master sent")?;
    let file = args.file.display();
    save(&args.file, &bytes).with_context(|| format!("cannot write {file}"))?;
    output::line(format!("Saved {}, in {} KiB.", describe(&capture), bytes.len().div_ceil(1024)));
    capture.outcome.fault.iter().for_each(|fault| output::line(format!("Its fault: {fault}")));
    output::line(format!("Plan it again with `proffer policy replay {file}`."));
    Ok(())
}

/// An older file stays whole until the new one is. Only its owner can read the tenants' labels.
fn save(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The errors below would name the temporary file.
    std::fs::read_dir(folder)?;
    if path.is_dir() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    Ok(new.persist(path).map(drop)?)
}

/// Whether a file begins as a capture does.
pub fn is_capture(path: &Path) -> bool {
    let mut head = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && head == MAGIC
}

pub fn read(path: &Path) -> anyhow::Result<Capture> {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?.take(MAX_BYTES + 1), Vec::new());
        // A foreign file is refused without being read to its end.
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes == MAGIC, CaptureError::Foreign);
        file.read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_BYTES, CaptureError::TooLarge);
        Ok(Capture::decode(&bytes)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Such as `the round of 2026-01-31 12:00:00, with 3 agents and 2 frameworks`.
pub fn describe(Capture { input, .. }: &Capture) -> String {
    let agents = count(input.cluster.agent_count(), "agent");
    let agents = match &input.agents {
        Some(chosen) => format!("{} of {agents}", chosen.len()),
        None => agents,
    };
    let frameworks = count(input.cluster.framework_count(), "framework");
    format!(
        "the round of {}, with {agents} and {frameworks}",
        output::moment(input.now.as_secs_f64())
    )
}

/// Compiles a captured policy. It was admitted once, so it has no trial now.
pub fn restore(policy: &CapturedPolicy) -> anyhow::Result<SandboxedChain> {
    let mut links = Vec::new();
    for link in &policy.links {
        let settings: Settings = serde_json::from_str(&link.settings)?;
        let restored = local::runtime()?.restore(&link.wasm, &settings);
        links.push(restored.context("cannot use a captured module")?);
    }
    Ok(SandboxedChain::of(links))
}

/// The round's own lineup, or else one in which `other` decides with no state, and nobody is set aside yet.
pub fn lineup(capture: &Capture, other: Option<SandboxedChain>) -> anyhow::Result<Lineup> {
    let set_aside =
        capture.set_aside.iter().filter(|_| other.is_none()).filter_map(|(it, fault)| {
            Some(SetAside { subject: capture.input.cluster.name_of(*it)?, fault: fault.clone() })
        });
    let set_aside = set_aside.collect();
    let state = if other.is_none() { capture.policy.state() } else { Default::default() };
    let mut policy = identify(other.map_or_else(|| restore(&capture.policy), Ok)?);
    if capture.policy.withholds {
        policy.id.on_fault = OnFault::Withhold;
    }
    Ok(Lineup { policy, state, fallbacks: Vec::new(), set_aside })
}

pub fn fallbacks(capture: &Capture) -> anyhow::Result<Vec<LoadedPolicy>> {
    capture.fallbacks.iter().map(|it| Ok(identify(restore(it)?))).collect()
}
