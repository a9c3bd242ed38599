//! This crate's own source, which `proffer policy new` copies: the SDK is in no registry.

macro_rules! files {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!($path))),*] };
}

/// Each file's path below `src`, and its text.
pub const FILES: &[(&str, &str)] = files![
    "abi.rs",
    "claim.rs",
    "class.rs",
    "defaults.rs",
    "expect.rs",
    "guest/describe.rs",
    "guest/exports.rs",
    "guest/imports.rs",
    "guest/mod.rs",
    "lib.rs",
    "macros.rs",
    "memo.rs",
    "policy.rs",
    "rank.rs",
    "source.rs",
    "state.rs",
    "testing/amounts.rs",
    "testing/builders.rs",
    "testing/cluster.rs",
    "testing/layout.rs",
    "testing/mod.rs",
    "testing/tests.rs",
    "verdict.rs",
    "views/agent.rs",
    "views/calendar.rs",
    "views/framework.rs",
    "views/history.rs",
    "views/labels.rs",
    "views/mod.rs",
    "views/offer.rs",
    "views/plan.rs",
    "views/record.rs",
    "views/resources.rs",
    "views/role.rs",
    "views/round.rs",
    "views/spread.rs",
    "views/table.rs",
    "views/task.rs",
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn count_files(path: &Path) -> usize {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| count_files(&entry.unwrap().path())).sum(),
            Err(_) => usize::from(path.extension().is_some_and(|it| it == "rs")),
        }
    }

    #[test]
    fn every_file_is_listed() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        assert_eq!(super::FILES.len(), count_files(&source));
    }
}
