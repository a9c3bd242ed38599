//! `proffer policy replay --add-test`: makes a capture a test in an author's crate.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};

use super::new;
use crate::output;

const PLANNER: &str = "proffer-allocator";

/// Copies the capture and the planner's source into the crate, and appends a test to its library.
pub fn add(dir: &Path, capture: &Path) -> anyhow::Result<()> {
    let read = |path: &str| {
        let hint = "give the folder of a crate that `proffer policy new` made";
        let path = dir.join(path);
        fs::read_to_string(&path).with_context(|| format!("{hint}; cannot read {}", path.display()))
    };
    let (mut manifest, mut library) = (read("Cargo.toml")?, read("src/lib.rs")?);
    read("proffer-sdk/Cargo.toml")?;
    let policy = exported(&library).context("src/lib.rs does not name its policy in `export!`")?;
    let name = test_name(capture);
    let copy = dir.join(format!("captures/{name}.capture"));
    ensure!(
        !library.contains(&format!("fn replays_{name}(")) && copy.symlink_metadata().is_err(),
        "the crate has a capture named {name} already: rename the file, or remove that test"
    );
    library += &include_str!("template/capture_test.rs.in")
        .replace("{name}", &name)
        .replace("{policy}", policy);
    if !manifest.contains(PLANNER) {
        manifest += &format!("\n[dev-dependencies.{PLANNER}]\npath = \"{PLANNER}\"\n");
    }

    // The planner needs the SDK of its own release.
    let mut files = new::sdk_files();
    files.push((
        format!("{PLANNER}/Cargo.toml"),
        new::fill(include_str!("template/allocator.toml"), ""),
    ));
    list_source(&proffer_allocator::SOURCE, &mut files);
    files.extend([("Cargo.toml".into(), manifest), ("src/lib.rs".into(), library)]);
    let write = |path: &Path, bytes: &[u8]| {
        let written =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
        written.with_context(|| format!("cannot write {}", path.display()))
    };
    write(&copy, &fs::read(capture)?)?;
    files.iter().try_for_each(|(path, text)| write(&dir.join(path), text.as_bytes()))?;
    output::line(format!(
        "Added the test replays_{name} to src/lib.rs, and this release's SDK and planner beside it."
    ));
    output::line(format!("In {}, run it with `cargo test replays_{name}`.", dir.display()));
    Ok(())
}

/// The first argument of `export!`.
fn exported(library: &str) -> Option<&str> {
    let code = library.lines().filter(|line| !line.trim_start().starts_with("//"));
    let (_, arguments) = code.filter_map(|line| line.split_once("export!(")).next()?;
    Some(arguments.split([',', ')']).next()?.trim()).filter(|name| !name.is_empty())
}

fn test_name(capture: &Path) -> String {
    let stem = capture.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem.split(|char: char| !char.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    Some(words.collect::<Vec<_>>().join("_")).filter(|it| !it.is_empty()).unwrap_or("round".into())
}

fn list_source(folder: &include_dir::Dir, files: &mut Vec<(String, String)>) {
    files.extend(folder.files().filter_map(|file| {
        Some((format!("{PLANNER}/src/{}", file.path().display()), file.contents_utf8()?.to_owned()))
    }));
    folder.dirs().for_each(|inner| list_source(inner, files));
}
