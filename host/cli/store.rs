//! `proffer store`: looks after what a master has stored.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use proffer_client::zookeeper::ZkUrl;
use proffer_client::{Method, successful};
use proffer_server::store::{self, Backup, move_to_zookeeper};
use serde_json::json;

use crate::policy::remote::Query;
use crate::{connect, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save all that a running master has stored to a file
    Backup {
        /// Where to. Only you will be able to read it
        file: PathBuf,
        #[command(flatten)]
        query: Query,
    },
    /// Make a new store of a backup, for a master that has yet to start
    Restore {
        /// What `proffer store backup` saved
        file: PathBuf,
        /// The work directory of that master
        #[arg(long, value_name = "DIR")]
        work_dir: PathBuf,
        /// Put the store in ZooKeeper: zk://HOSTS/PATH, or file:///FILE that holds it
        #[arg(long, env = "PROFFER_ZK", hide_env_values = true, value_name = "URL")]
        zk: Option<String>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Move a stopped master's store to ZooKeeper, so that several masters can share it
    Move {
        /// The work directory of that master
        #[arg(long, value_name = "DIR")]
        work_dir: PathBuf,
        /// Where to: zk://HOSTS/PATH, or file:///FILE that holds it
        #[arg(long, env = "PROFFER_ZK", hide_env_values = true, value_name = "URL")]
        zk: String,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Backup { file, query } => connect::succeed(back_up(file, query)),
        Command::Restore { file, work_dir, zk, json } => {
            connect::succeed(restore(file, work_dir, zk, json))
        }
        Command::Move { work_dir, zk, json } => connect::succeed(relocate(work_dir, zk, json)),
    }
}

async fn back_up(file: PathBuf, query: Query) -> anyhow::Result<()> {
    let failure = || format!("cannot write {}", file.display());
    ensure!(!file.exists() || file.is_file(), "{}: give the path of a plain file", failure());
    // An earlier backup of that name stays until this one is whole and on the disk.
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(failure)?;
    let response = query.connect.client()?.send(Method::GET, "/proffer/v1/backup", |it| it).await?;
    let bytes = successful(response).await?.bytes().await.context("the backup broke off")?;
    let backup = Backup::decode(&bytes).context("cannot use what the master sent")?;
    draft.write_all(&bytes).and_then(|()| draft.as_file().sync_all()).with_context(failure)?;
    draft.persist(&file).with_context(failure)?;
    std::fs::File::open(folder).and_then(|folder| folder.sync_all()).with_context(failure)?;
    let (records, shown) = (backup.record_count(), file.display().to_string());
    query.show(
        &json!({"file": shown, "records": records, "bytes": bytes.len(), "taken": backup.taken}),
        |_| {
            output::line(format!(
                "Saved {records} records to {shown} ({} KiB).",
                bytes.len().div_ceil(1024)
            ));
        },
    )
}

async fn restore(
    file: PathBuf,
    work_dir: PathBuf,
    zk: Option<String>,
    json: bool,
) -> anyhow::Result<()> {
    let url = zk.map(|url| url.parse::<ZkUrl>()).transpose().context("cannot use --zk")?;
    let failure = || format!("cannot restore {}", file.display());
    let backup =
        Backup::decode(&std::fs::read(&file).with_context(failure)?).with_context(failure)?;
    let (records, taken) = (backup.record_count(), backup.taken);
    store::restore(backup, &work_dir, url.as_ref()).await?;
    let (work_dir, zk) = (work_dir.display().to_string(), url.map(|url| url.to_string()));
    if json {
        return output::json(
            &json!({"records": records, "taken": taken, "work_dir": work_dir, "zk": zk}),
        );
    }
    let flags = zk.map_or(format!("--work-dir {work_dir}"), |url| format!("--zk {url}"));
    output::line(format!(
        "Restored {records} records as of {}. Start a master with {flags}.",
        output::moment(taken)
    ));
    Ok(())
}

async fn relocate(work_dir: PathBuf, zk: String, json: bool) -> anyhow::Result<()> {
    let url: ZkUrl = zk.parse().context("cannot use --zk")?;
    let (records, backup) = move_to_zookeeper(&work_dir, &url).await?;
    let backup = backup.display().to_string();
    if json {
        return output::json(
            &json!({ "records": records, "zk": url.to_string(), "backup": backup }),
        );
    }
    output::line(format!("Moved {records} records to {url}. Start masters with that --zk."));
    output::line(format!("The SQLite store is kept in {backup}."));
    Ok(())
}
