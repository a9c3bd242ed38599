//! Turns the POLICY of a command line into a module, with no master.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, anyhow, ensure};
use proffer_runtime::{Compiler, MAX_MODULE_BYTES, Runtime, SandboxedPolicy, Settings, nearest};

use crate::stock;

/// Admits a stock policy or a file, with the settings after its colon and those of `--set`.
pub fn load(policy: &str, set: &[String]) -> anyhow::Result<SandboxedPolicy> {
    let (name, settings) = split(policy, set)?;
    let compiled = runtime()?.load(&wasm(name)?).with_context(|| format!("cannot use {name}"))?;
    Ok(compiled.admit(&settings)?)
}

/// It compiles in a child, as a master does: the same limits hold, and that memory is not this process's.
pub fn runtime() -> anyhow::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let compiler = Compiler::this_program()?;
    Ok(RUNTIME.get_or_init(|| Runtime::new(compiler)))
}

/// The name or path in `NAME:KEY=VALUE,...`, and those settings overridden by `set`.
pub fn split<'a>(policy: &'a str, set: &[String]) -> anyhow::Result<(&'a str, Settings)> {
    // A path may hold colons of its own.
    let mut cuts = policy.match_indices(':').map(|(at, _)| (&policy[..at], &policy[at + 1..]));
    let (name, list) = match cuts.find(|(name, _)| Path::new(name).is_file()) {
        _ if Path::new(policy).is_file() => (policy, ""),
        cut => cut.or_else(|| policy.split_once(':')).unwrap_or((policy, "")),
    };
    let mut settings = Settings::from_list(list)?;
    settings.extend(Settings::from_pairs(set)?);
    Ok((name, settings))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(policy: &str, set: &[&str]) -> (String, String) {
        let set: Vec<_> = set.iter().map(|pair| pair.to_string()).collect();
        let (name, settings) = split(policy, &set).unwrap();
        (name.to_owned(), settings.to_string())
    }

    #[test]
    fn settings_follow_the_first_colon_and_set_overrides_them() {
        assert_eq!(parts("drf", &[]), ("drf".into(), "".into()));
        assert_eq!(parts("p:a=1,m=x:2", &["a=3"]), ("p".into(), "a=3,m=x:2".into()));
    }

    #[test]
    fn a_path_keeps_its_colons() {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/12:30.wasm", folder.path().display());
        std::fs::write(&path, "").unwrap();
        assert_eq!(parts(&path, &[]), (path.clone(), "".into()));
        assert_eq!(parts(&format!("{path}:a=1"), &[]), (path, "a=1".into()));
    }
}
