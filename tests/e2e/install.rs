//! Installing from the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::*;

/// The manifests that Cargo finds in a git repository: all but those in hidden directories,
/// whatever a workspace excludes.
fn manifests(directory: &Path) -> Vec<PathBuf> {
    let visit = |entry: std::fs::DirEntry| match &*entry.file_name().to_string_lossy() {
        "Cargo.toml" => vec![entry.path()],
        "target" | "node_modules" => Vec::new(),
        name if !name.starts_with('.') && entry.path().is_dir() => manifests(&entry.path()),
        _ => Vec::new(),
    };
    directory.read_dir().unwrap().flatten().flat_map(visit).collect()
}

/// Otherwise `cargo install --git URL` has to be told which to install.
#[test]
fn cargo_finds_only_one_package_with_binaries() {
    let (mut unread, mut found) = (manifests(&repository("")), BTreeSet::new());
    while let Some(manifest) = unread.pop() {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]);
        let workspace = Process::start(cargo.arg(manifest)).finish().json();
        for package in workspace["packages"].as_array().unwrap() {
            unread.retain(|other| other.to_str() != package["manifest_path"].as_str());
            if package["targets"].as_array().unwrap().iter().any(|it| it["kind"][0] == "bin") {
                found.insert(package["name"].as_str().unwrap().to_owned());
            }
        }
    }
    assert_eq!(Vec::from_iter(found), ["proffer"]);
}
