//! A data table as JSON: a list of rows, or an object that has each under its name.

use std::fmt;

use proffer_allocator::data::{MAX_COLUMNS, Table};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::InputError;

/// The columns that JSON has no names for.
const KEY: &str = "key";
const VALUE: &str = "value";

/// Unlike `serde_json::Value`, it keeps the order of an object's keys, and any that repeat.
enum Json {
    Cell(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

pub(super) fn read(file: &str, bytes: &[u8]) -> Result<Table, InputError> {
    let json = serde_json::from_slice(bytes)
        .map_err(|error| InputError::json_line(file, error.line() as u64, &error))?;
    let rows: Vec<Vec<(String, Json)>> = match json {
        Json::Object(rows) => {
            let named =
                |(name, row)| [(KEY.into(), Json::Cell(name))].into_iter().chain(cells(row, VALUE));
            rows.into_iter().map(|row| named(row).collect()).collect()
        }
        Json::List(rows) => rows.into_iter().map(|row| cells(row, KEY)).collect(),
        cell => vec![cells(cell, KEY)],
    };
    let mut columns = Vec::<String>::new();
    for (name, _) in rows.iter().flatten() {
        if columns.len() <= MAX_COLUMNS && !columns.contains(name) {
            columns.push(name.clone());
        }
    }
    columns.extend(rows.is_empty().then(|| KEY.into()));
    let mut table = Table::new(columns).map_err(|error| InputError::of(file, error))?;
    for (number, row) in (1..).zip(&rows) {
        let failed = |problem: String| InputError::of(file, format!("row {number}: {problem}"));
        let mut cells = vec![None; table.columns().len()];
        for (name, cell) in row {
            let (Json::Cell(text), Some(column)) = (cell, table.find_column(name)) else {
                let cure = "a cell is a text, a number, true, false or null";
                return Err(failed(format!("`{name:.80}` holds a list or an object, and {cure}")));
            };
            if cells[column].replace(text.as_str()).is_some() {
                return Err(failed(format!("it has `{name:.80}` twice")));
            }
        }
        let cells = Vec::from_iter(cells.into_iter().map(Option::unwrap_or_default));
        table.push(&cells).map_err(|error| failed(error.to_string()))?;
    }
    Ok(table)
}

/// A row that is no object is one cell.
fn cells(row: Json, column: &str) -> Vec<(String, Json)> {
    match row {
        Json::Object(cells) => cells,
        cell => vec![(column.into(), cell)],
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

macro_rules! visit_cells {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Json, E> {
            Ok(Json::Cell(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_cells!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Cell(String::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json, A::Error> {
        let entries = std::iter::from_fn(|| object.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Json::Object)
    }
}
