//! `proffer policy push` and `pull`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use proffer_registry::{Artifact, Reference};
use proffer_runtime::MAX_MODULE_BYTES;
use proffer_server::documents::Module;

use super::local;
use crate::output;

#[derive(clap::Args)]
pub struct PushArgs {
    /// A .wasm file, a stock name, or a module in another registry. A FILE.minisig goes with it
    policy: String,
    /// oci://HOST/REPOSITORY:TAG
    // Parsed later, because clap's messages would repeat a password in it.
    reference: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct PullArgs {
    /// oci://HOST/REPOSITORY:TAG, or with @sha256:DIGEST
    reference: String,
    /// Where to write the module. Any signature goes to FILE.minisig
    file: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn push(PushArgs { policy, reference, json }: PushArgs) -> anyhow::Result<()> {
    let to: Reference = reference.parse()?;
    let artifact = match local::fetch(&policy)? {
        Some((artifact, _)) => artifact,
        None => Artifact { wasm: local::wasm(&policy)?.into(), signature: None },
    };
    let module = Module::read(&artifact.wasm).with_context(|| format!("cannot use {policy}"))?;
    let about = [
        ("title", &*module.manifest.name),
        ("version", &module.manifest.version),
        ("description", &module.manifest.description),
    ];
    let pinned = proffer_registry::push(&to, &artifact, &about)
        .with_context(|| format!("cannot push to {to}"))?;
    report("Pushed", Module { signature: artifact.signature, ..module }, &pinned, json)
}

pub fn pull(PullArgs { reference, file, json }: PullArgs) -> anyhow::Result<()> {
    let from: Reference = reference.parse()?;
    let failure = || format!("cannot pull {from}");
    let (Artifact { wasm, signature }, pinned) =
        proffer_registry::pull(&from, MAX_MODULE_BYTES).with_context(failure)?;
    let module = Module::read(&wasm).with_context(failure)?;
    let beside = file.with_added_extension("minisig");
    write(&file, &wasm)?;
    match &signature {
        Some(text) => write(&beside, text.as_bytes())?,
        // One that is left from another module would be sent with this one.
        None => match std::fs::remove_file(&beside) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot remove {}", beside.display()))?,
        },
    }
    report("Pulled", Module { signature, ..module }, &pinned, json)
}

fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let written = std::fs::File::create(path).and_then(|mut file| file.write_all(bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn report(verb: &str, module: Module, pinned: &Reference, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&Module { source: Some(pinned.to_string()), ..module });
    }
    let signed = if module.signature.is_some() { "with its signature" } else { "unsigned" };
    output::line(format!(
        "{verb} {} ({}), {signed}. By digest it is",
        module.manifest.name,
        output::digest(&module.digest)
    ));
    output::line(pinned.to_string());
    Ok(())
}
