//! Cuts lines into cells, so that a broken line never takes its neighbours with it.

use std::collections::VecDeque;
use std::io::{Cursor, Read, SeekFrom};
use std::ops::Range;

use csv::{ByteRecord, Position, ReaderBuilder};

use crate::InputError;
use crate::lines::{Line, Lines};

/// How many more lines a cell in quotes may run over.
const MAX_CONTINUATIONS: usize = 200;

/// How a table sets its cells apart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Layout {
    Separated(u8),
    /// By bars, with no quoting: Slurm leaves quotes in a job's name as they are.
    Bars,
    /// By the bytes that each column takes, as in `sacct`'s default output.
    Aligned(Vec<Range<usize>>),
}

impl Layout {
    /// Those that a file with this start may have.
    pub fn candidates(head: &str) -> impl Iterator<Item = Self> {
        let is_rule =
            |line: &&str| line.contains("- -") && line.trim_matches(['-', ' ']).is_empty();
        let aligned = head.split(['\r', '\n']).find(is_rule).map(|rule| {
            let mut start = 0;
            let columns = rule.split(' ').map(|dashes| {
                start += dashes.len() + 1;
                start - 1 - dashes.len()..start - 1
            });
            Self::Aligned(columns.filter(|column| !column.is_empty()).collect())
        });
        let has_quotes = head
            .split(['\r', '\n'])
            .find(|it| it.contains('|'))
            .is_some_and(|it| it.starts_with('"'));
        let bars = if has_quotes { Self::Separated(b'|') } else { Self::Bars };
        b",;\t".iter().copied().map(Self::Separated).chain([bars]).chain(aligned)
    }
}

/// One row's cells.
pub(crate) struct Record {
    /// Where it starts.
    pub line: u64,
    pub cells: Vec<String>,
    /// Why the cells cannot be trusted.
    pub flaw: Option<&'static str>,
}

pub(crate) struct Records<'a, R> {
    layout: &'a Layout,
    lines: Lines<'a, R>,
    /// Lines that were read in search of a closing quote.
    ahead: VecDeque<Line>,
    /// Given one record at a time. Building one for each would be slow.
    parser: csv::Reader<Cursor<Vec<u8>>>,
}

impl<'a, R: Read> Records<'a, R> {
    pub fn new(layout: &'a Layout, lines: Lines<'a, R>) -> Self {
        let mut builder = ReaderBuilder::new();
        match *layout {
            Layout::Separated(separator) => builder.delimiter(separator),
            _ => builder.delimiter(b'|').quoting(false),
        };
        let parser = builder.has_headers(false).flexible(true).from_reader(Cursor::default());
        Self { layout, lines, ahead: VecDeque::new(), parser }
    }

    fn read(&mut self, (line, bytes): Line) -> Result<Record, InputError> {
        let (cells, flaw) = match self.layout {
            Layout::Aligned(columns) => aligned(columns, &bytes),
            Layout::Separated(_) | Layout::Bars => match self.parse(line, &bytes)? {
                cells if !is_open(&cells) => (cells, None),
                cells => match self.continued(line, bytes)? {
                    Some(whole) => (whole, None),
                    None => (cells, Some("a quote is left open")),
                },
            },
        };
        Ok(Record { line, cells: cells.iter().map(|cell| cell.trim().into()).collect(), flaw })
    }

    /// Joins the lines of a cell in quotes. A stray quote joins nothing: no later one closes it at
    /// the end of a cell.
    fn continued(
        &mut self,
        line: u64,
        mut bytes: Vec<u8>,
    ) -> Result<Option<Vec<String>>, InputError> {
        for taken in 0..MAX_CONTINUATIONS {
            if taken == self.ahead.len() {
                let Some(next) = self.lines.next() else { break };
                self.ahead.push_back(next?);
            }
            let next = &self.ahead[taken].1;
            bytes.extend(next);
            if !next.contains(&b'"') {
                continue;
            }
            let (cells, text) = (self.parse(line, &bytes)?, String::from_utf8_lossy(&bytes));
            if !is_open(&cells) {
                let is_quoted =
                    |cell: &String| text.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
                if !cells.iter().filter(|cell| cell.contains('\n')).all(is_quoted) {
                    break;
                }
                self.ahead.drain(..=taken);
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    /// Marks the end, so that [`is_open`] can tell a quote that never closed.
    fn parse(&mut self, line: u64, bytes: &[u8]) -> Result<Vec<String>, InputError> {
        let (mut record, text) = (ByteRecord::new(), self.parser.get_mut().get_mut());
        text.clear();
        text.extend(bytes.strip_suffix(b"\n").unwrap_or(bytes));
        text.push(b'\r');
        let rewound = self.parser.seek_raw(SeekFrom::Start(0), Position::new());
        let read = rewound.and_then(|()| self.parser.read_byte_record(&mut record));
        read.map_err(|error| InputError::at(self.lines.file, line, 1, error))?;
        Ok(record.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect())
    }
}

impl<R: Read> Iterator for Records<'_, R> {
    type Item = Result<Record, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.ahead.pop_front().map(Ok).or_else(|| self.lines.next())?;
        Some(line.and_then(|line| self.read(line)))
    }
}

/// No line holds a `\r` of its own, so a cell has one only if a quote took in the record's end.
fn is_open(cells: &[String]) -> bool {
    cells.last().is_some_and(|cell| cell.ends_with('\r'))
}

fn aligned(columns: &[Range<usize>], line: &[u8]) -> (Vec<String>, Option<&'static str>) {
    let cell = |column: &Range<usize>| {
        let bytes = line.get(column.start..column.end.min(line.len())).unwrap_or_default();
        String::from_utf8_lossy(bytes).into()
    };
    let spills =
        |column: &Range<usize>| line.get(column.end).is_some_and(|it| !it.is_ascii_whitespace());
    let flaw = columns.iter().any(spills).then_some("it does not line up with the header");
    (columns.iter().map(cell).collect(), flaw)
}
