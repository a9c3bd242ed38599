//! Tables with a header, as programs write them and as spreadsheets save them.

use std::io::Read;
use std::time::Duration;

use csv::{ByteRecord, ReaderBuilder};

use super::values::{Clock, Numbers};
use super::{Input, InputError, Lines};

/// How far down a title may push the header.
const MAX_HEADER_ROW: usize = 20;

/// The spellings of one column's name, in lower case and without punctuation.
pub(crate) type Names = &'static [&'static str];

/// A row that names columns.
pub(crate) struct Header {
    separator: u8,
    rows_before: usize,
    pub titles: Vec<String>,
}

impl Header {
    /// The first row near the top that has all the `required` columns.
    pub fn find(input: &Input, required: &[Names]) -> Option<Self> {
        let mut headers = b",;\t|".iter().flat_map(|&separator| {
            let rows = reader(separator).from_reader(input.head.as_bytes()).into_records();
            rows.take(MAX_HEADER_ROW).flatten().enumerate().map(move |(rows_before, row)| Self {
                separator,
                rows_before,
                titles: row.iter().map(|title| title.trim().into()).collect(),
            })
        });
        headers.find(|header| required.iter().all(|names| header.column(names).is_some()))
    }

    /// The column with the earliest of these names.
    pub fn column(&self, names: Names) -> Option<usize> {
        names.iter().find_map(|name| self.titles.iter().position(|title| plain(title) == *name))
    }

    /// The columns that are titled, other than those `used`.
    pub fn others(&self, used: &[Option<usize>]) -> Vec<usize> {
        let is_other = |at: &usize| !used.contains(&Some(*at)) && !self.titles[*at].is_empty();
        (0..self.titles.len()).filter(is_other).collect()
    }

    /// Calls `each` with the rows below, apart from empty ones and repeats of the header.
    pub fn rows(
        &self,
        input: Input,
        mut each: impl FnMut(&Row) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let (file, mut cells) = (&input.name.clone(), ByteRecord::new());
        let mut reader =
            reader(self.separator).from_reader(Lines::new(input.stream.chain(&b"\n"[..])));
        for index in 0.. {
            let line = reader.position().line();
            let read = reader.read_byte_record(&mut cells);
            if !read.map_err(|error| InputError::at(file, line, 1, error))? {
                break;
            }
            // Every record ends in a line break, so the reader stands on the line after it.
            let row = Row { file, header: self, cells: &cells, line: reader.position().line() - 1 };
            let texts = || cells.iter().map(<[u8]>::trim_ascii);
            let is_header = texts().eq(self.titles.iter().map(String::as_bytes));
            let columns =
                self.titles.iter().rposition(|title| !title.is_empty()).map_or(0, |it| it + 1);
            if index <= self.rows_before || is_header || texts().all(<[u8]>::is_empty) {
                continue;
            } else if cells.len() < columns {
                let problem = "this row has fewer columns than the header: is it cut short, or is a quote left open?";
                return Err(row.error(Some(cells.len()), problem));
            } else if texts().skip(self.titles.len()).any(|cell| !cell.is_empty()) {
                let problem =
                    "this row has more columns than the header: does a cell hold the separator?";
                return Err(row.error(Some(self.titles.len()), problem));
            }
            each(&row)?;
        }
        Ok(())
    }
}

fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    // Slurm separates with bars, and leaves quotes in a job's name as they are.
    builder.has_headers(false).flexible(true).delimiter(separator).quoting(separator != b'|');
    builder
}

fn plain(title: &str) -> String {
    title.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// One row. A column that the table lacks reads like an empty cell.
pub(crate) struct Row<'a> {
    file: &'a str,
    header: &'a Header,
    cells: &'a ByteRecord,
    pub line: u64,
}

impl Row<'_> {
    pub fn text(&self, column: Option<usize>) -> Option<String> {
        let text = String::from_utf8_lossy(self.cells.get(column?)?);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn parse<T>(
        &self,
        column: Option<usize>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, InputError> {
        let (Some(at), Some(text)) = (column, self.text(column)) else { return Ok(None) };
        let shown: String = text.chars().take(40).collect();
        let problem = |problem| format!("{} is {shown:?}: {problem}", self.header.titles[at]);
        parse(&text).map(Some).map_err(|error| self.error(column, problem(error)))
    }

    pub fn number(&self, column: Option<usize>) -> Result<Option<f64>, InputError> {
        self.parse(column, |text| self.numbers().number(text))
    }

    pub fn count(&self, column: Option<usize>) -> Result<Option<usize>, InputError> {
        self.parse(column, |text| self.numbers().count(text))
    }

    pub fn megabytes(&self, column: Option<usize>) -> Result<Option<f64>, InputError> {
        self.parse(column, |text| self.numbers().megabytes(text))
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

    pub fn error(&self, column: Option<usize>, problem: impl ToString) -> InputError {
        InputError::at(self.file, self.line, column.unwrap_or(0) + 1, problem)
    }

    fn numbers(&self) -> Numbers {
        if self.header.separator == b';' { Numbers::Unknown } else { Numbers::DecimalPoint }
    }
}
