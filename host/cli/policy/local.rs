//! Turns the POLICY of a command line into a chain of modules, with no master.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, anyhow, ensure};
use proffer_runtime::{
    Compiler, MAX_MODULE_BYTES, Runtime, SandboxedChain, Settings, nearest, parse_chain,
};

use crate::stock;

/// Admits stock policies or files, with the settings after their colons and those of `--set`.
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

/// Whether it names a stock policy or a file.
pub fn is_policy(name: &str) -> bool {
    stock::module(name).is_some() || (name.contains(['/', '.']) && Path::new(name).is_file())
}

/// The bytes of the file that `name` means, unless it is a policy's name or digest, which never
/// holds a slash or a dot.
pub fn read_file(name: &str) -> anyhow::Result<Option<Vec<u8>>> {
    if !name.contains(['/', '.']) {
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
    Ok(Some(wasm))
}

/// The module in a file, or the stock one of this name.
pub fn wasm(name: &str) -> anyhow::Result<Cow<'static, [u8]>> {
    if let Some(wasm) = read_file(name)? {
        return Ok(wasm.into());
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
