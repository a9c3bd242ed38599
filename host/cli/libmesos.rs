//! `proffer libmesos`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use proffer_include_cdylib::include_cdylib;

use crate::output;

pub static LIBRARY: &[u8] = include_cdylib!(proffer_libmesos);

#[derive(clap::Args)]
pub struct Args {
    /// Where to put it. No other user may be able to write there [default: /var/tmp/proffer-UID]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A home directory is often closed to the other users.
    let usual = || format!("/var/tmp/proffer-{}", nix::unistd::geteuid()).into();
    let directory = args.dir.unwrap_or_else(usual);
    let path = proffer_agent::write_libmesos(&directory, LIBRARY).with_context(|| {
        format!(
            "cannot put libmesos.so in {}, so name another place with --dir",
            directory.display()
        )
    })?;
    output::verbatim(path.display());
    Ok(ExitCode::SUCCESS)
}
