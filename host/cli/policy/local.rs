//! Turns the POLICY of a command line into a chain of modules, with no master.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, anyhow, ensure};
use proffer_registry::{Artifact, Reference};
use proffer_runtime::{
    Compiler, MAX_MODULE_BYTES, Runtime, SandboxedChain, Settings, nearest, parse_chain,
};

use crate::stock;

/// Admits stock policies, files or modules in registries, with the settings after their colons and those of `--set`.
pub fn load(policy: &str, set: &[String]) -> anyhow::Result<SandboxedChain> {
    let mut links = Vec::new();
    for (name, settings) in parse_chain(policy, is_policy)? {
        let compiled =
            runtime()?.load(&wasm(name)?).with_context(|| format!("cannot use {name}"))?;
        links.push((compiled, settings));
    }
    Ok(SandboxedChain::admit(links, &Settings::from_pairs(set)?)?)
}

/// It compiles in a child, as a master does: the same limits hold, and that memory is not this process's.
pub fn runtime() -> anyhow::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let compiler = Compiler::this_program()?;
    Ok(RUNTIME.get_or_init(|| Runtime::new(compiler)))
}

/// Whether it names a stock policy, a file or a module in a registry.
pub fn is_policy(name: &str) -> bool {
    stock::module(name).is_some()
        || name.parse::<Reference>().is_ok()
        || (name.contains(['/', '.']) && Path::new(name).is_file())
}

/// The module in the file or the registry that `name` means, with its signature and, from a registry,
/// its reference by digest. `None` for a policy's name or digest, which holds no slash or dot.
pub fn fetch(name: &str) -> anyhow::Result<Option<(Artifact, Option<Reference>)>> {
    if name.starts_with(proffer_registry::SCHEME) {
        let (artifact, source) = pull(name).with_context(|| format!("cannot pull {name}"))?;
        return Ok(Some((artifact, Some(source))));
    } else if !name.contains(['/', '.']) {
        return Ok(None);
    }
    ensure!(
        !Path::new(name).is_dir(),
        "{name} is a directory; `proffer policy build {name}` prints the path of its module"
    );
    // One byte too many is enough to have it refused as too large.
    let mut wasm = Vec::new();
    File::open(name)
        .and_then(|file| file.take(MAX_MODULE_BYTES as u64 + 1).read_to_end(&mut wasm))
        .with_context(|| format!("cannot read {name}"))?;
    let signature = match std::fs::read_to_string(format!("{name}.minisig")) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.with_context(|| format!("cannot read {name}.minisig"))?),
    };
    Ok(Some((Artifact { wasm, signature }, None)))
}

/// A tag means one module for as long as a command runs.
fn pull(name: &str) -> anyhow::Result<(Artifact, Reference)> {
    static PULLED: Mutex<BTreeMap<String, (Artifact, Reference)>> = Mutex::new(BTreeMap::new());
    let mut pulled = PULLED.lock().unwrap_or_else(PoisonError::into_inner);
    if !pulled.contains_key(name) {
        pulled.insert(name.into(), proffer_registry::pull(&name.parse()?, MAX_MODULE_BYTES)?);
    }
    Ok(pulled[name].clone())
}

/// The module in a file or a registry, or the stock one of this name.
pub fn wasm(name: &str) -> anyhow::Result<Cow<'static, [u8]>> {
    if let Some((artifact, _)) = fetch(name)? {
        return Ok(artifact.wasm.into());
    }
    stock::module(name).map(Cow::from).ok_or_else(|| {
        let names: Vec<_> = stock::MODULES.iter().map(|stock| stock.0).collect();
        let hint = match nearest(name, names.iter().copied()) {
            _ if Path::new(name).is_dir() => {
                format!("to use that crate, give $(proffer policy build {name})")
            }
            _ if Path::new(name).exists() => format!("for the path of that name, write ./{name}"),
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("give a .wasm file, or one of {}", names.join(", ")),
        };
        anyhow!("there is no stock policy `{name}`; {hint}")
    })
}
