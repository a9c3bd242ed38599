//! The routes that publish, show and remove data tables.

use std::io::Cursor;
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use proffer_allocator::data::{MAX_TABLE_BYTES, check_name};
use proffer_input::{Input, data};
use proffer_rollout::ChangeError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::documents::{Status, TableRows, TableSet, TableStatus};
use super::{in_turn, records};
use crate::change::{Author, Change, Draft};
use crate::http::body;
use crate::http::json_error::{JsonError, NoParameters, Parameters};
use crate::http::openapi::TableFile;
use crate::store::Batch;
use crate::term::Term;

const DEFAULT_ROWS: usize = 100;

pub(super) async fn list(term: Term) -> Result<Json<Vec<TableStatus>>, JsonError> {
    Ok(Json(term.engine.with_rollout(|rollout, _, _| TableStatus::all(rollout)).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Page {
    /// How many rows. 100 by default.
    limit: Option<usize>,
}

pub(super) async fn show(
    term: Term,
    Path(name): Path<String>,
    Parameters(page): Parameters<Page>,
) -> Result<Json<TableRows>, JsonError> {
    let find = term.engine.with_rollout(move |rollout, _, _| {
        let table = TableStatus::all(rollout).into_iter().find(|table| table.name == name);
        table.zip(rollout.data().get(&name).cloned()).ok_or(ChangeError::NoTable(name))
    });
    let (table, cells) = find.await??;
    let list = move || {
        let rows = cells.rows().take(page.limit.unwrap_or(DEFAULT_ROWS));
        rows.map(|row| row.map(String::from).collect()).collect()
    };
    Ok(Json(TableRows { table, rows: in_turn(&term.policies.explainers, list).await }))
}

pub(super) async fn set(
    term: Term,
    author: Author,
    Path(name): Path<String>,
    _: Parameters<NoParameters>,
    TableFile(file): TableFile,
) -> Result<Json<TableSet>, JsonError> {
    check_name(&name).map_err(|error| JsonError::new(StatusCode::BAD_REQUEST, error))?;
    let (file, shown) = (body::read(file, MAX_TABLE_BYTES).await?, name.clone());
    let read = move || {
        let (table, notes) = Input::new(&shown, Cursor::new(file)).and_then(data::read)?;
        Ok::<_, proffer_input::InputError>((records::put_table(&table), Arc::new(table), notes))
    };
    let read = in_turn(&term.policies.uploaders, || crate::giving_way(read)).await;
    let ((digest, batch), table, notes) =
        read.map_err(|error| JsonError::new(StatusCode::UNPROCESSABLE_ENTITY, error))?;
    let act = move |it: &mut Draft| Ok(it.rollout.set_table(&name, table, digest, it.now)?);
    let status =
        Change { tables: Some(batch), ..Change::default() }.make(&term, author, act).await?.status;
    Ok(Json(TableSet { notes: notes.0.iter().map(ToString::to_string).collect(), status }))
}

pub(super) async fn remove(
    term: Term,
    author: Author,
    Path(name): Path<String>,
    _: Parameters<NoParameters>,
) -> Result<Json<Status>, JsonError> {
    let act = move |it: &mut Draft| Ok(it.rollout.remove_table(&name, it.now)?);
    let change = Change { tables: Some(Batch::new()), ..Change::default() };
    Ok(Json(change.make(&term, author, act).await?.status))
}
