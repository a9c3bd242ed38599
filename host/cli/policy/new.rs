//! `proffer policy new`: a crate that needs only cargo to build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

use crate::output;

const FILES: &[(&str, &str)] = &[
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("template/policy.toml")),
    ("scripts/memory.json", include_str!("template/script.json")),
    ("src/lib.rs", include_str!("template/lib.rs")),
];

/// The most that a module's manifest allows.
const MAX_NAME: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make the crate. The policy is named after this folder
    dir: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let dir = &self.dir;
        let files = files(&policy_name(&folder_name(dir)?));
        for (path, _) in &files {
            let path = dir.join(path);
            // A new repository often has one, and cargo needs none.
            let may_stay = path.ends_with(".gitignore");
            ensure!(
                may_stay || path.symlink_metadata().is_err(),
                "{} exists already: give a new or empty folder",
                path.display()
            );
        }
        for (path, text) in &files {
            let path = dir.join(path);
            create(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let dir = output::text(&dir.to_string_lossy());
        output::print(format_args!(
            "Made a policy in {dir}. It is all in src/lib.rs. In that folder:\n\
             \n  cargo test                                       runs its unit test\
             \n  proffer policy build .                           prints the path of its MODULE\
             \n  proffer policy test MODULE scripts/memory.json   plays it through a master\
             \n  proffer policy activate MODULE --set min_mem=1024"
        ));
        Ok(ExitCode::SUCCESS)
    }
}

fn files(name: &str) -> Vec<(String, String)> {
    let own = FILES.iter().map(|(path, template)| (path.to_string(), fill(template, name)));
    own.chain(sdk_files()).collect()
}

/// The crate's copy of the SDK: each file's path, and its text.
pub fn sdk_files() -> Vec<(String, String)> {
    let source = proffer_sdk::source::FILES.iter();
    let source = source.map(|(path, text)| (format!("proffer-sdk/src/{path}"), text.to_string()));
    source
        .chain([("proffer-sdk/Cargo.toml".into(), fill(include_str!("template/sdk.toml"), ""))])
        .collect()
}

pub fn fill(template: &str, name: &str) -> String {
    template
        .replace("{name}", name)
        .replace("{version}", env!("CARGO_PKG_VERSION"))
        .replace("{rust_version}", env!("CARGO_PKG_RUST_VERSION"))
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    if path.exists() { Ok(()) } else { fs::write(path, text) }
}

/// The folder's own name, also when it is given as `.` or `..`.
fn folder_name(dir: &Path) -> anyhow::Result<String> {
    let named = match dir.file_name() {
        Some(_) => dir.to_owned(),
        None => dir.canonicalize().with_context(|| format!("cannot find {}", dir.display()))?,
    };
    Ok(named.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// A name that both cargo and a master accept.
fn policy_name(folder: &str) -> String {
    let words = folder.split(|char: char| !char.is_ascii_alphanumeric() && char != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let is_taken = ["proffer-sdk", "serde"].contains(&&*name.replace('_', "-"));
    let mut name = match name.chars().next() {
        None => "policy".into(),
        Some(first) if is_taken || !first.is_ascii_alphabetic() => format!("policy-{name}"),
        Some(_) => name,
    };
    name.truncate(MAX_NAME);
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_name() {
        for (folder, name) in [
            ("needs-memory", "needs-memory"),
            ("needs_memory", "needs_memory"),
            ("My Policy (v2)", "My-Policy-v2"),
            (".tmp\"x", "tmp-x"),
            ("2fast", "policy-2fast"),
            ("proffer_sdk", "policy-proffer_sdk"),
            ("方針", "policy"),
        ] {
            assert_eq!(policy_name(folder), name);
        }
        assert_eq!(policy_name(&"a".repeat(200)).len(), MAX_NAME);
    }
}
