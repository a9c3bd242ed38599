//! `proffer export` and `apply`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::prelude::*;
use proffer_allocator::text::{count, printable_json};
use proffer_client::{Client, Method, successful};
use proffer_input::{Input, data};
use proffer_server::cluster_file::{Applied, ClusterFile, Difference, Link, MAX_FILE_BYTES};
use proffer_server::documents::Module;

use crate::output;
use crate::policy::local;
use crate::policy::remote::{Edit, Query};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Include each module that is not built in, for a master that lacks it
    #[arg(long)]
    with_modules: bool,
    #[command(flatten)]
    query: Query,
}

pub async fn export(ExportArgs { with_modules, query }: ExportArgs) -> anyhow::Result<()> {
    let format = if query.json { "json" } else { "toml" };
    let path = format!("/proffer/v1/cluster/export?format={format}&with_modules={with_modules}");
    let response = query.connect.client()?.send(Method::GET, &path, |request| request).await?;
    // A master has escaped these in TOML, so this changes only JSON.
    output::verbatim(printable_json(successful(response).await?.text().await?.trim_end()));
    Ok(())
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// TOML or JSON, as `proffer export` prints it; - reads standard input
    file: PathBuf,
    /// Check everything, show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Accept a guarantee that the cluster cannot meet, or a limit below what is in use
    #[arg(long)]
    force: bool,
    /// Refuse unless the history still ends at this revision, as a dry run showed it
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
    #[command(flatten)]
    edit: Edit,
}

pub async fn apply(
    ApplyArgs { file, dry_run, force, if_revision, edit }: ApplyArgs,
) -> anyhow::Result<()> {
    let (client, failure) = (edit.client()?, || format!("cannot apply {}", file.display()));
    let body = bytes::Bytes::from(read(&file, &client).await.with_context(failure)?);
    let applied = client.json(Method::POST, "/proffer/v1/cluster/apply", |request| {
        let request = request.query(&[("dry_run", dry_run), ("force", force)]);
        request.query(&[("if_revision", if_revision)]).body(body.clone())
    });
    edit.query.show(
        &applied.await.with_context(failure)?,
        |Applied { changes, applied, revision }| {
            if changes.is_empty() {
                return output::line("The cluster is as the file says.");
            }
            let row = |Difference { subject, before, after }| {
                [subject, before.unwrap_or("-".into()), after.unwrap_or("-".into())]
            };
            output::table(&["WHAT", "BEFORE", "AFTER"], changes.iter().cloned().map(row));
            output::line(match (applied, count(changes.len(), "change")) {
                (true, changes) => format!("Made {changes}, up to revision {revision}."),
                (false, changes) => format!(
                    "This would make {changes} to revision {revision}. Nothing was changed."
                ),
            });
        },
    )
}

/// The file as JSON, with the modules and tables that it names put inside it.
async fn read(path: &Path, client: &Client) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut bytes, too_large) =
        (Vec::new(), format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, too_large);
    let (mut file, folder) = (ClusterFile::parse(&bytes)?, path.parent().unwrap_or(Path::new("")));
    let stored: Vec<Module> = client.get("/proffer/v1/modules").await?;
    for link in file.policy.iter_mut().flatten() {
        let is_meant =
            |it: &Module| link.digest.as_ref() == Some(&it.digest) && it.goes_by(&link.module);
        if link.wasm.is_none() && !stored.iter().any(is_meant) {
            include_module(link, folder)?;
        }
    }
    for (name, table) in file.tables.iter_mut().flatten() {
        let Some(path) = table.file.take() else { continue };
        ensure!(
            table.columns.is_empty() && table.rows.is_empty(),
            "table {name}: give a `file` or rows, not both"
        );
        let (read, notes) = Input::open(&folder.join(&path)).and_then(data::read)?;
        notes.0.iter().for_each(|note| eprintln!("{}: {note}", output::text(&path)));
        *table = (&read).into();
    }
    let json = serde_json::to_vec(&file)?;
    ensure!(json.len() <= MAX_FILE_BYTES, "with the files that it names, {too_large}");
    Ok(json)
}

fn include_module(link: &mut Link, folder: &Path) -> anyhow::Result<()> {
    let is_file =
        link.module.contains(['/', '.']) && !link.module.starts_with(proffer_registry::SCHEME);
    let name =
        if is_file { folder.join(&link.module).display().to_string() } else { link.module.clone() };
    if let Some((artifact, source)) = local::fetch(&name)? {
        (link.wasm, link.signature) =
            (Some(BASE64_STANDARD.encode(artifact.wasm)), artifact.signature);
        link.module = source.map_or(name, |it| it.to_string());
    }
    Ok(())
}
