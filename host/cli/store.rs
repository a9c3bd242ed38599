//! `proffer store`: looks after what a master has stored.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use proffer_client::zookeeper::ZkUrl;
use proffer_server::store::move_to_zookeeper;

use crate::{connect, output};

#[derive(clap::Subcommand)]
pub enum Command {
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

pub fn run(Command::Move { work_dir, zk, json }: Command) -> anyhow::Result<ExitCode> {
    let url: ZkUrl = zk.parse().context("cannot use --zk")?;
    let (records, backup) =
        connect::block_on(async { Ok(move_to_zookeeper(&work_dir, &url).await?) })?;
    let backup = backup.display().to_string();
    if json {
        let zk = url.to_string();
        output::json(&serde_json::json!({ "records": records, "zk": zk, "backup": backup }))?;
    } else {
        output::print(format_args!(
            "Moved {records} records to {url}. Start masters with that --zk."
        ));
        output::print(format_args!("The SQLite store is kept in {backup}."));
    }
    Ok(ExitCode::SUCCESS)
}
