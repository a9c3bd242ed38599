//! What the commands that change a master's policies have in common.

use std::io::ErrorKind;

use anyhow::Context;
use proffer_client::Client;
use proffer_server::documents::{Choice, Module, Status};
use reqwest::Method;

use super::local;
use crate::{connect, output};

/// The flags of a command that changes the policies.
#[derive(clap::Args)]
#[group(id = "change")]
pub struct Change {
    /// Refuse unless `policy status` still shows this revision
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
    #[command(flatten)]
    pub query: Query,
}

/// The flags of a command that asks a master something.
#[derive(clap::Args)]
#[group(id = "query")]
pub struct Query {
    /// Print the master's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub connect: connect::Args,
}

impl Change {
    /// The revision that the change builds on. It is read before anything is uploaded or compiled,
    /// so that another operator's change in that time is not overwritten.
    pub async fn begin(&self) -> anyhow::Result<(Client, Option<u64>)> {
        let client = self.query.connect.client()?;
        let revision = match self.if_revision {
            Some(revision) => revision,
            None => status(&client).await?.revision,
        };
        Ok((client, Some(revision)))
    }
}

impl Query {
    /// Prints an answer as JSON or in words, whichever was asked for.
    pub fn show<T: serde::Serialize>(
        &self,
        answer: &T,
        in_words: impl FnOnce(&T),
    ) -> anyhow::Result<()> {
        if self.json {
            return output::json(answer);
        }
        in_words(answer);
        Ok(())
    }
}

pub async fn status(client: &Client) -> anyhow::Result<Status> {
    Ok(client.get("/proffer/v1/policy").await?)
}

/// Names a policy to the master, and first uploads it if it is a file.
pub async fn choose(client: &Client, policy: &str, set: &[String]) -> anyhow::Result<Choice> {
    let (name, settings) = local::split(policy, set)?;
    let Some(wasm) = local::read_file(name)? else {
        return Ok(Choice { policy: name.into(), settings });
    };
    // What is no module at all is refused here, in the same words and with no upload.
    Module::read(&wasm).with_context(|| format!("cannot use {name}"))?;
    let signature = match std::fs::read_to_string(format!("{name}.minisig")) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.with_context(|| format!("cannot read {name}.minisig"))?),
    };
    let upload = client.json(Method::POST, "/proffer/v1/modules", |request| {
        request
            .query(&[("signature", &signature)])
            .header("content-type", "application/wasm")
            .body(wasm.clone())
    });
    let module: Module = upload.await.with_context(|| format!("cannot use {name}"))?;
    Ok(Choice { policy: module.digest, settings })
}
