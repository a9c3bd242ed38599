//! What the commands that ask or change a master have in common.

use anyhow::Context;
use proffer_client::Client;
use proffer_registry::Artifact;
use proffer_runtime::{Settings, parse_chain};
use proffer_server::cluster_documents::Done;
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
    pub edit: Edit,
}

/// The flags of any command that changes something.
#[derive(clap::Args)]
#[group(id = "edit")]
pub struct Edit {
    /// Say why, for the history
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    #[command(flatten)]
    pub query: Query,
}

impl Edit {
    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(self.query.connect.client()?.with_message(self.message.as_deref()))
    }

    /// Makes a change under `/proffer/v1/cluster`, and prints what it did.
    pub async fn post(&self, path: &str, body: &impl serde::Serialize) -> anyhow::Result<()> {
        let done = self.client()?.post(&format!("/proffer/v1/cluster/{path}"), body).await?;
        self.query.show(&done, |Done { detail, .. }| {
            let (first, rest) = detail.split_at(detail.ceil_char_boundary(1));
            output::line(format!("{}{rest}.", first.to_uppercase()));
        })
    }
}

/// The flags of a command that asks a master something.
#[derive(clap::Args)]
#[group(id = "query")]
pub struct Query {
    /// Print the master's answer as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub connect: connect::Args,
}

impl Change {
    /// The revision that the change builds on. It is read before anything is uploaded or compiled,
    /// so that another operator's change in that time is not overwritten.
    pub async fn begin(&self) -> anyhow::Result<(Client, Option<u64>)> {
        let client = self.edit.client()?;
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

/// Names a policy or a chain to the master, and first uploads each link that is a file or in a registry.
pub async fn choose(client: &Client, policy: &str, set: &[String]) -> anyhow::Result<Choice> {
    // Only a `+` among settings is in doubt, and the master knows which names it has.
    let stored: Vec<Module> = match policy.split_once(':').is_some_and(|it| it.1.contains('+')) {
        true => client.get("/proffer/v1/modules").await?,
        false => Vec::new(),
    };
    let is_stored = |name: &str| {
        let is_digest = |it: &Module| name.len() >= 8 && it.digest.starts_with(name);
        stored.iter().any(|module| module.manifest.name == name || is_digest(module))
    };
    let links = parse_chain(policy, |name| local::is_policy(name) || is_stored(name))?;
    let (is_chain, mut names, mut settings) = (links.len() > 1, Vec::new(), Settings::default());
    for (position, (name, own)) in (1..).zip(links) {
        names.push(upload(client, name).await?);
        for (key, value) in own.iter() {
            let key = if is_chain { format!("{position}.{key}") } else { key.clone() };
            settings.insert(key, value.clone());
        }
    }
    settings.extend(Settings::from_pairs(set)?);
    Ok(Choice { policy: names.join("+"), settings })
}

/// Gives the digest of a file or a pulled module, which the master then has. Any other name is left as it is.
async fn upload(client: &Client, name: &str) -> anyhow::Result<String> {
    let Some((Artifact { wasm, signature }, source)) = local::fetch(name)? else {
        return Ok(name.into());
    };
    // What is no module at all is refused here, in the same words and with no upload.
    Module::read(&wasm).with_context(|| format!("cannot use {name}"))?;
    let source = source.map(|it| it.to_string());
    let upload = client.json(Method::POST, "/proffer/v1/modules?for_change=true", |request| {
        request
            .query(&[("signature", &signature), ("source", &source)])
            .header("content-type", "application/wasm")
            .body(wasm.clone())
    });
    let module: Module = upload.await.with_context(|| format!("cannot use {name}"))?;
    Ok(module.digest)
}
