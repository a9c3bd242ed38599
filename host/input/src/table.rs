//! Tables with a header, as programs write them and as spreadsheets save them.

use std::time::Duration;

use crate::lines::Lines;
use crate::records::{Layout, Record, Records};
use crate::values::{BadValue, Clock, Numbers};
use crate::{Input, InputError, Tally};

/// How far down a title may push the header.
const MAX_HEADER_ROW: usize = 20;

/// The spellings of one column's name, in lower case and without punctuation.
pub type Names = &'static [&'static str];

/// A row that names columns.
pub struct Header {
    layout: Layout,
    line: u64,
    pub titles: Vec<String>,
    /// The titles as [`Names`] spell them.
    pub names: Vec<String>,
    /// The column whose text may hold the separator, in a format that has no quotes.
    pub free_text: Option<usize>,
}

/// What a file starts with, when it has no header that a reader knows.
pub enum Top {
    Titles(Header),
    Values,
    NoTable,
}

impl Top {
    pub fn of(input: &Input) -> Self {
        let width = |row: &Header| row.titles.iter().filter(|title| !title.is_empty()).count();
        let has_values = |row: &Header| row.titles.iter().any(|title| starts_with_digit(title));
        let head = input.head.trim_start();
        let widest = Header::candidates(input).max_by_key(width).filter(|row| width(row) > 1);
        match widest {
            _ if head.lines().take(3).any(|line| line.starts_with(['{', '[', '<'])) => {
                Self::NoTable
            }
            Some(widest) => {
                let is_titles = |row: &Header| {
                    row.layout == widest.layout
                        && 2 * width(row) > width(&widest)
                        && !has_values(row)
                };
                Header::find(input, is_titles).map_or(Self::Values, Self::Titles)
            }
            None if starts_with_digit(head) => Self::Values,
            None => Self::NoTable,
        }
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

impl Header {
    /// The first row near the top that `suits`.
    pub fn find(input: &Input, suits: impl Fn(&Self) -> bool) -> Option<Self> {
        Self::candidates(input).find(suits)
    }

    /// The header of a table whose columns may have any names: by the separator that cuts the most
    /// rows alike, the first row that has as many words as any.
    pub fn guess(input: &Input) -> Option<Self> {
        let rows = Vec::from_iter(Self::candidates(input));
        let words = |row: &Self| row.titles.iter().filter(|title| !title.is_empty()).count();
        let alike = |row: &Self| {
            let is_alike =
                |it: &&Self| it.layout == row.layout && it.titles.len() == row.titles.len();
            rows.iter().filter(is_alike).count()
        };
        // Rows that a separator does not cut show nothing, unless they are most of a list of names.
        let is_cut = |row: &&Self| row.titles.len() > 1 && (alike(row) > 1 || rows.len() <= 4);
        let usual = rows.iter().filter(is_cut).rev().max_by_key(|row| (alike(row), words(row)));
        let usual = usual.or(rows.first())?;
        let (layout, width) = (usual.layout.clone(), words(usual));
        rows.into_iter().find(|row| row.layout == layout && words(row) >= width)
    }

    /// The rows above it that are not blank.
    pub fn lines_above(&self, input: &Input) -> Vec<u64> {
        let rows = Self::candidates(input).filter(|row| row.layout == self.layout);
        rows.map(|row| row.line).filter(|line| *line < self.line).collect()
    }

    /// An error that is about this row.
    pub fn error(&self, input: &Input, problem: impl ToString) -> InputError {
        InputError::at(&input.name, self.line, 1, problem)
    }

    fn candidates(input: &Input) -> impl Iterator<Item = Self> {
        Layout::candidates(&input.head).flat_map(|layout| {
            let records = Records::new(&layout, Lines::new(&input.name, input.head.as_bytes()));
            let rows = records.map_while(Result::ok).filter(|record| !is_blank(&record.cells));
            let header = |Record { line, cells, .. }| Self {
                layout: layout.clone(),
                line,
                names: cells.iter().map(|title| plain(title)).collect(),
                titles: cells,
                free_text: None,
            };
            rows.take(MAX_HEADER_ROW).map(header).collect::<Vec<_>>()
        })
    }

    /// Whether it is laid out as `sacct` prints: with bars, or aligned over dashes.
    pub fn is_laid_out_like_sacct(&self) -> bool {
        matches!(self.layout, Layout::Bars | Layout::Aligned(_))
    }

    /// The column with the earliest of these names.
    pub fn column(&self, names: Names) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|it| it == name))
    }

    pub fn has(&self, names: Names) -> bool {
        self.column(names).is_some()
    }

    /// The columns that are titled, other than those `used`.
    pub fn others(&self, used: &[Option<usize>]) -> Vec<usize> {
        let is_other = |at: &usize| !used.contains(&Some(*at)) && !self.titles[*at].is_empty();
        (0..self.titles.len()).filter(is_other).collect()
    }

    /// Says that `table` needs the `lacking` columns.
    pub fn lacks(&self, table: &str, lacking: &[&str]) -> String {
        let needs = match lacking {
            [first @ .., last] if !first.is_empty() => {
                format!("columns named {} and {last}", first.join(", "))
            }
            _ => format!("a column named {}", lacking.concat()),
        };
        format!("{table} needs {needs}, and has {:.200}", self.titles.join(", "))
    }

    /// Calls `each` with the rows below, apart from blank ones and repeats of the header.
    pub fn rows(
        &self,
        input: Input,
        mut each: impl FnMut(&Row) -> Result<(), InputError>,
    ) -> Result<Tally, InputError> {
        let (file, mut tally) = (&input.name, Tally::default());
        let mut records = Records::new(&self.layout, Lines::new(file, input.stream)).peekable();
        while let Some(record) = records.next() {
            let Record { line, mut cells, flaw } = record?;
            if line <= self.line || cells == self.titles || is_blank(&cells) {
                continue;
            }
            if is_totals(&cells) {
                tally.pass_over("row of totals", line);
                continue;
            }
            // Free text may hold a line break, after which the rest of the row follows.
            while self.free_text == Some(cells.len() - 1) && cells.len() < self.titles.len() {
                let fits = |next: &Record| cells.len() + next.cells.len() <= self.titles.len() + 1;
                let Some(next) = records.next_if(|next| next.as_ref().is_ok_and(fits)) else {
                    break;
                };
                cells.extend(next?.cells.into_iter().skip(1));
            }
            if let Some(at) = self.free_text.filter(|_| cells.len() > self.titles.len()) {
                cells.drain(at + 1..=at + cells.len() - self.titles.len());
            }
            let row = Row { file, header: self, cells: &cells, line };
            let flaw = flaw.map(|flaw| (cells.len().saturating_sub(1), flaw));
            tally.count(match flaw.or_else(|| self.misfit(&cells)) {
                Some((at, flaw)) => {
                    Err(row.error(Some(at), flaw).costing("row that does not match the header"))
                }
                None => each(&row),
            })?;
        }
        Ok(tally)
    }

    fn misfit(&self, cells: &[String]) -> Option<(usize, &'static str)> {
        let titled = self.titles.iter().rposition(|title| !title.is_empty()).map_or(0, |it| it + 1);
        if cells.len() < titled {
            Some((cells.len(), "it has fewer columns than the header: is it cut short?"))
        } else if cells.iter().skip(self.titles.len()).any(|cell| !cell.is_empty()) {
            let flaw = "it has more columns than the header: does a cell hold the separator?";
            Some((self.titles.len(), flaw))
        } else {
            None
        }
    }
}

/// Whether it is empty, or a rule of dashes.
fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim_matches('-').is_empty())
}

/// Whether it is the word that spreadsheets write, followed only by sums.
fn is_totals(cells: &[String]) -> bool {
    let mut words = cells.iter().filter(|cell| cell.contains(char::is_alphabetic));
    matches!(cells[0].as_str(), "Total" | "TOTAL") && words.nth(1).is_none()
}

fn plain(title: &str) -> String {
    title.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// One row. A column that the table lacks reads like an empty cell.
pub struct Row<'a> {
    file: &'a str,
    header: &'a Header,
    cells: &'a [String],
    pub line: u64,
}

impl Row<'_> {
    pub fn cell(&self, column: Option<usize>) -> Option<&str> {
        Some(self.cells.get(column?)?.as_str()).filter(|text| !text.is_empty())
    }

    pub fn text(&self, column: Option<usize>) -> Option<String> {
        self.cell(column).map(String::from)
    }

    /// Whether `sacct` ran out of room for the cell, which it marks with a plus sign.
    pub fn is_cut(&self, column: Option<usize>) -> bool {
        matches!(self.header.layout, Layout::Aligned(_))
            && self.cell(column).is_some_and(|text| text.ends_with('+'))
    }

    pub fn parse<T>(
        &self,
        column: Option<usize>,
        parse: impl FnOnce(&str) -> Result<T, BadValue>,
    ) -> Result<Option<T>, InputError> {
        let (Some(at), Some(text)) = (column, self.cell(column)) else { return Ok(None) };
        let cut = "it is cut short: run sacct with --parsable2";
        let parsed = if self.is_cut(column) { Err(cut.into()) } else { parse(text) };
        parsed.map(Some).map_err(|bad| {
            let (title, shown) = (&self.header.titles[at], format!("{text:.40}"));
            let error = self.error(column, format!("{title} is {shown:?}: {bad}"));
            match bad {
                BadValue::Malformed(_) => {
                    error.costing(&format!("row whose {title} cannot be read"))
                }
                BadValue::Ambiguous(_) => error,
            }
        })
    }

    pub fn number(&self, column: Option<usize>) -> Result<Option<f64>, InputError> {
        self.parse(column, |text| self.numbers().number(text))
    }

    pub fn count(&self, column: Option<usize>) -> Result<Option<usize>, InputError> {
        self.parse(column, |text| self.numbers().count(text))
    }

    pub fn duration(&self, column: Option<usize>) -> Result<Option<Duration>, InputError> {
        self.parse(column, |text| self.numbers().duration(text))
    }

    pub fn time(
        &self,
        column: Option<usize>,
        clock: &mut Clock,
    ) -> Result<Option<Duration>, InputError> {
        self.parse(column, |text| clock.time(text, self.numbers()))
    }

    /// An error that stops the file.
    pub fn error(&self, column: Option<usize>, problem: impl ToString) -> InputError {
        InputError::at(self.file, self.line, column.unwrap_or(0) + 1, problem)
    }

    pub fn numbers(&self) -> Numbers {
        match self.header.layout {
            Layout::Separated(b';') => Numbers::Unknown,
            _ => Numbers::DecimalPoint,
        }
    }
}
