//! The stock policies' modules. They are prebuilt, so building the binary needs no wasm target.

macro_rules! prebuilt {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../policies/prebuilt/", $name, ".wasm")))),*]
    };
}

/// Each stock policy's name and module, the default first.
pub static MODULES: &[(&str, &[u8])] = prebuilt![
    "drf",
    "affinity",
    "avoid-failures",
    "backoff",
    "cheapest",
    "cpu-and-mem",
    "easy-backfill",
    "executor-fit",
    "fair-share",
    "fifo",
    "gpu-guard",
    "gpu-pack",
    "headroom",
    "pack",
    "preempt",
    "priority",
    "random",
    "spread",
    "topology-spread"
];

/// The module of the stock policy with this name.
pub fn module(name: &str) -> Option<&'static [u8]> {
    MODULES.iter().find(|stock| stock.0 == name).map(|stock| stock.1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::Path;

    use sha2::{Digest, Sha256};

    use super::*;

    const ROOT: &str = env!("CARGO_MANIFEST_DIR");

    fn entries(folder: &str) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap())
    }

    /// Lines as `sha256sum` prints them, for the files that `scripts/build-policies` picks.
    fn digests(folder: &str, lines: &mut BTreeSet<String>) {
        for name in entries(folder).filter(|it| !["tests.rs", "tests", "testing"].contains(&&**it))
        {
            let file = format!("{folder}/{name}");
            let path = Path::new(ROOT).join(&file);
            if path.is_dir() {
                digests(&file, lines);
            } else if name.ends_with(".rs") || name == "Cargo.toml" {
                lines.insert(format!("{:x}  {file}", Sha256::digest(fs::read(path).unwrap())));
            }
        }
    }

    fn holds(module: &[u8], text: &str) -> bool {
        String::from_utf8_lossy(module).contains(text)
    }

    #[test]
    fn the_modules_were_built_from_these_sources() {
        let recorded = include_str!("../../policies/prebuilt/sources.sha256");
        let recorded: BTreeSet<_> = recorded.lines().map(String::from).collect();
        let mut current = BTreeSet::new();
        digests("sdk", &mut current);
        digests("policies", &mut current);
        let changed: BTreeSet<_> =
            current.symmetric_difference(&recorded).filter_map(|it| it.split(' ').nth(2)).collect();
        assert!(changed.is_empty(), "run scripts/build-policies, as these changed: {changed:?}");
    }

    #[test]
    fn every_policy_is_embedded_under_its_own_name_and_this_version() {
        let crates: BTreeSet<_> = entries("policies").filter(|name| name != "prebuilt").collect();
        assert_eq!(crates, MODULES.iter().map(|stock| stock.0.to_owned()).collect());
        for name in crates {
            let manifest = format!("\0name={name}\0version={}\0", env!("CARGO_PKG_VERSION"));
            assert!(holds(module(&name).unwrap(), &manifest), "{name}: run scripts/build-policies");
        }
    }

    #[test]
    fn no_module_names_a_folder_of_the_machine_that_built_it() {
        for (name, module) in MODULES {
            for path in ["/registry/src/", "/toolchains/", "/sdk/src/", "/policies/"] {
                assert!(!holds(module, path), "{name} holds {path}");
            }
        }
    }
}
