//! `proffer policy data`, and the `--data` of the commands that need no master.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use proffer_allocator::data::{Data, MAX_TABLE_BYTES, check_name};
use proffer_allocator::text::count;
use proffer_client::{Method, segment};
use proffer_input::{Input, data};
use proffer_server::documents::{Status, TableRows, TableSet, TableStatus};

use super::remote::{Edit, Query};
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Publish a table, in place of any of that name, from the next round on
    Set {
        /// What policies call it
        name: String,
        /// CSV whose first column names the rows, or JSON; - reads standard input
        file: PathBuf,
        #[command(flatten)]
        edit: Edit,
    },
    /// Show which tables are published
    List(Query),
    /// Show a table's rows
    Show {
        /// Which table
        name: String,
        /// How many rows to show
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
        #[command(flatten)]
        query: Query,
    },
    /// Withdraw a table
    Remove {
        /// Which table
        name: String,
        #[command(flatten)]
        edit: Edit,
    },
}

/// Tables for a policy that runs with no master.
#[derive(clap::Args)]
#[group(id = "tables")]
pub struct Args {
    /// A table for policies to read, as CSV or JSON; may be repeated
    #[arg(long, value_name = "NAME=FILE")]
    data: Vec<String>,
}

impl Args {
    /// The same tables, with these beside them or in their place.
    pub fn add_to(&self, mut tables: Data) -> anyhow::Result<Data> {
        for typed in &self.data {
            let cure = "write --data as NAME=FILE, as in prices=prices.csv";
            let (name, file) = typed.split_once('=').context(cure)?;
            check_name(name)?;
            let (table, notes) = Input::open(Path::new(file)).and_then(data::read)?;
            notes.0.iter().for_each(|note| eprintln!("{}: {note}", output::text(file)));
            Arc::make_mut(&mut tables).insert(name.into(), table.into());
        }
        Ok(tables)
    }

    pub fn read(&self) -> anyhow::Result<Data> {
        self.add_to(Data::default())
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    let path =
        |name: &str| check_name(name).map(|()| format!("/proffer/v1/data/{}", segment(name)));
    match command {
        Command::Set { name, file, edit } => {
            let (client, path) = (edit.client()?, path(&name)?);
            let failure = || format!("cannot publish {}", file.display());
            let bytes = bytes::Bytes::from(read(&file).with_context(failure)?);
            let set = client.json(Method::POST, &path, |request| request.body(bytes.clone()));
            edit.query.show(&set.await.with_context(failure)?, |TableSet { notes, status }| {
                notes.iter().for_each(output::line);
                for table in status.tables.iter().filter(|table| table.name == name) {
                    let (rows, columns) = (count(table.row_count, "row"), table.columns.join(", "));
                    output::line(format!("{name} has {rows}, with the columns {columns}."));
                }
                status.warnings.iter().for_each(output::warning);
            })
        }
        Command::List(query) => {
            query.show(&query.connect.client()?.get("/proffer/v1/data").await?, print_list)
        }
        Command::Show { name, limit, query } => {
            let path = format!("{}?limit={limit}", path(&name)?);
            query.show(&query.connect.client()?.get(&path).await?, |TableRows { table, rows }| {
                let columns = Vec::from_iter(table.columns.iter().map(|it| output::text(it)));
                output::table(&Vec::from_iter(columns.iter().map(String::as_str)), rows.clone());
                if table.row_count > rows.len() {
                    let more = table.row_count - rows.len();
                    output::line(format!("and {more} more, which --limit shows"));
                }
            })
        }
        Command::Remove { name, edit } => {
            edit.query.show(&edit.client()?.delete(&path(&name)?).await?, |status: &Status| {
                output::line(format!("Removed {name}."));
                status.warnings.iter().for_each(output::warning);
            })
        }
    }
}

/// A master would hang up on a larger one while it is being sent, which would say nothing.
fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(MAX_TABLE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let most = MAX_TABLE_BYTES >> 20;
    ensure!(bytes.len() <= MAX_TABLE_BYTES, "it is over a table's limit of {most} MiB");
    Ok(bytes)
}

#[allow(clippy::ptr_arg, reason = "the type that is read from the master")]
fn print_list(tables: &Vec<TableStatus>) {
    if tables.is_empty() {
        return output::line("No table is published.");
    }
    let row = |table: &TableStatus| {
        let (digest, time) = (output::digest(&table.digest), output::moment(table.published));
        [table.name.clone(), table.row_count.to_string(), digest, time, table.columns.join(", ")]
    };
    output::table(&["NAME", "ROWS", "DIGEST", "PUBLISHED", "COLUMNS"], tables.iter().map(row));
}
