//! The tables that an operator publishes for policies to read.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};
use serde::{Deserialize, Serialize};

use crate::text::printable;

/// How many tables a master keeps.
pub const MAX_TABLES: usize = 32;
/// The size of the file that a table is read from, and of the text of its cells.
pub const MAX_TABLE_BYTES: usize = 16 << 20;
/// The rows of a table, the columns, and the two multiplied.
pub const MAX_ROWS: usize = 1_000_000;
/// See [`MAX_ROWS`].
pub const MAX_COLUMNS: usize = 256;
/// See [`MAX_ROWS`].
pub const MAX_CELLS: usize = 4_000_000;
/// The size of one cell, or of a column's name.
pub const MAX_CELL_BYTES: usize = 4 << 10;
const MAX_NAME_BYTES: usize = 64;

const NO_ROW: u32 = u32::MAX;

/// The published tables, by name.
pub type Data = Arc<BTreeMap<String, Arc<Table>>>;

/// Rows of text, each named by its first cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Cells", into = "Cells")]
pub struct Table {
    columns: Vec<String>,
    /// All cells, row by row, and where each ends. A large table is then a few allocations.
    text: String,
    ends: Vec<u32>,
    /// The last row whose name has this hash, whatever its letter case, and for each the one before.
    last_row: FxHashMap<u64, u32>,
    earlier_row: Vec<u32>,
}

/// A table as it is stored, in the master's store and in captures. Any change needs a new version
/// of both.
#[derive(Serialize, Deserialize)]
struct Cells {
    columns: Vec<String>,
    text: String,
    lens: Vec<u32>,
}

/// Why some rows make no [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TableError {
    #[error("it has no columns")]
    NoColumns,
    #[error("it has two columns named `{0}`: rename one")]
    RepeatedColumn(String),
    #[error("it has two rows named `{0}`: the first column must tell the rows apart")]
    RepeatedRow(String),
    #[error("a row has nothing in the first column, which names it")]
    UnnamedRow,
    #[error("a row has more cells than there are columns")]
    LongRow,
    #[error("it has more than {limit} {what}, which is the limit")]
    TooLarge { what: &'static str, limit: usize },
    #[error("`{0}` cannot name a table: use up to {MAX_NAME_BYTES} letters, digits, `-` and `_`")]
    BadName(String),
    #[error("its cells are damaged")]
    Damaged,
}

/// Refuses a name that would need escaping in a path, a metric or a shell.
pub fn check_name(name: &str) -> Result<(), TableError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    match is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(TableError::BadName(quoted(name))),
    }
}

impl Table {
    /// A table with no rows yet.
    pub fn new(columns: Vec<String>) -> Result<Self, TableError> {
        within("columns", columns.len(), MAX_COLUMNS)?;
        columns.first().ok_or(TableError::NoColumns)?;
        for (position, name) in columns.iter().enumerate() {
            within("bytes in a column's name", name.len(), MAX_CELL_BYTES)?;
            if columns[..position].iter().any(|earlier| is_same_but_for_case(earlier, name)) {
                return Err(TableError::RepeatedColumn(quoted(name)));
            }
        }
        let (text, ends, last_row, earlier_row) = Default::default();
        Ok(Self { columns, text, ends, last_row, earlier_row })
    }

    /// Adds a row. The cells that it lacks at its end are empty.
    pub fn push(&mut self, cells: &[&str]) -> Result<(), TableError> {
        let name = *cells.first().filter(|name| !name.is_empty()).ok_or(TableError::UnnamedRow)?;
        if cells.len() > self.columns.len() {
            return Err(TableError::LongRow);
        } else if self.find_row(name).is_some_and(|row| self.at(row, 0) == name) {
            return Err(TableError::RepeatedRow(quoted(name)));
        }
        let lens = || cells.iter().map(|cell| cell.len());
        within("rows", self.row_count() + 1, MAX_ROWS)?;
        within("cells", self.ends.len() + self.columns.len(), MAX_CELLS)?;
        within("bytes in a cell", lens().max().unwrap_or(0), MAX_CELL_BYTES)?;
        within("bytes", self.text.len() + lens().sum::<usize>(), MAX_TABLE_BYTES)?;
        let earlier = self.last_row.insert(hash(name), self.row_count() as u32);
        self.earlier_row.push(earlier.unwrap_or(NO_ROW));
        for column in 0..self.columns.len() {
            self.text += cells.get(column).unwrap_or(&"");
            self.ends.push(self.text.len() as u32);
        }
        Ok(())
    }

    /// The names of its columns.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// How many rows it has.
    pub fn row_count(&self) -> usize {
        self.earlier_row.len()
    }

    /// Its rows, in the order in which they were added.
    pub fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        let row = move |row| (0..self.columns.len()).map(move |column| self.at(row, column));
        (0..self.row_count()).map(row)
    }

    /// The position of a column, in any letter case. No name means the first.
    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| name.is_empty() || is_same_but_for_case(column, name))
    }

    /// A cell, unless it is empty or there is no such row.
    pub fn cell(&self, row: &str, column: usize) -> Option<&str> {
        Some(self.at(self.find_row(row)?, column)).filter(|cell| !cell.is_empty())
    }

    /// The row of just this name, or else the first that differs only in letter case.
    fn find_row(&self, name: &str) -> Option<usize> {
        let (mut row, mut found) = (*self.last_row.get(&hash(name))?, None);
        while row != NO_ROW {
            match self.at(row as usize, 0) {
                exact if exact == name => return Some(row as usize),
                other if is_same_but_for_case(other, name) => found = Some(row as usize),
                _ => {}
            }
            row = self.earlier_row[row as usize];
        }
        found
    }

    fn at(&self, row: usize, column: usize) -> &str {
        let position = row * self.columns.len() + column;
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[position] as usize]
    }
}

impl From<Table> for Cells {
    fn from(Table { columns, text, ends, .. }: Table) -> Self {
        let starts = [&0].into_iter().chain(&ends);
        Self { columns, text, lens: ends.iter().zip(starts).map(|(end, at)| end - at).collect() }
    }
}

impl TryFrom<Cells> for Table {
    type Error = TableError;

    fn try_from(Cells { columns, text, lens }: Cells) -> Result<Self, TableError> {
        let (mut table, mut rest) = (Self::new(columns)?, text.as_str());
        for row in lens.chunks(table.columns.len()) {
            let mut take = |len: &u32| {
                let cell;
                (cell, rest) = rest.split_at_checked(*len as usize).ok_or(TableError::Damaged)?;
                Ok(cell)
            };
            table.push(&row.iter().map(&mut take).collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(table)
    }
}

fn lower_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

fn is_same_but_for_case(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => lower_case(a).eq(lower_case(b)),
    }
}

fn hash(name: &str) -> u64 {
    let mut hasher = FxHasher::default();
    match name.is_ascii() {
        true => name.bytes().for_each(|byte| hasher.write_u32(byte.to_ascii_lowercase().into())),
        false => lower_case(name).for_each(|char| hasher.write_u32(char.into())),
    }
    hasher.finish()
}

fn within(what: &'static str, size: usize, limit: usize) -> Result<(), TableError> {
    if size <= limit { Ok(()) } else { Err(TableError::TooLarge { what, limit }) }
}

fn quoted(text: &str) -> String {
    format!("{:.80}", printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: &[&[&str]]) -> Result<Table, TableError> {
        let mut table = Table::new(vec!["Zone".into(), "Price".into()])?;
        rows.iter().try_for_each(|row| table.push(row)).map(|()| table)
    }

    #[test]
    fn letter_case_counts_only_between_rows_that_differ_in_nothing_else() {
        let prices = table(&[&["Ab", "1"], &["aB", "2"], &["Éire", "3"], &["bare"]]).unwrap();
        let price = |row| prices.cell(row, prices.find_column("price").unwrap());
        assert_eq!(
            ["Ab", "aB", "ab", "éIRE", "bare", "b"].map(price),
            [Some("1"), Some("2"), Some("1"), Some("3"), None, None]
        );
        let stored = postcard::to_stdvec(&prices).unwrap();
        assert_eq!(postcard::from_bytes(&stored), Ok(prices));
    }

    #[test]
    fn rows_that_a_lookup_could_not_tell_apart_are_refused() {
        assert_eq!(table(&[&["a", "1"], &["a", "2"]]), Err(TableError::RepeatedRow("a".into())));
        assert_eq!(table(&[&["", "1"]]), Err(TableError::UnnamedRow));
        assert_eq!(table(&[&["a", "1", "2"]]), Err(TableError::LongRow));
        assert!(Table::new(vec!["a".into(), "A".into()]).is_err());
    }
}
