//! What to say when a file cannot be read.

use std::fmt;

use proffer_allocator::text::printable;
use proffer_mesos::mistyped;

/// A file could not be read. Shown as `FILE:LINE:COLUMN: PROBLEM`, with any details
/// on lines of their own. What it quotes from the file is printable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    file: Box<str>,
    pub(crate) place: Option<(u64, usize)>,
    pub(crate) problem: String,
    details: Vec<String>,
    /// Set if only one row is lost, to the cause under which such rows are counted.
    pub(crate) row_cause: Option<Box<str>>,
}

impl InputError {
    pub fn of(file: &str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self { file: file.into(), place: None, problem, details: Vec::new(), row_cause: None }
    }

    /// Both count from 1. In a table or an SWF file, a column is a field.
    pub fn at(file: &str, line: u64, column: usize, problem: impl ToString) -> Self {
        Self { place: Some((line, column)), ..Self::of(file, problem) }
    }

    /// For an error in JSON text that is all on `line`.
    pub fn json_line(file: &str, line: u64, error: &serde_json::Error) -> Self {
        let problem = mistyped::in_plain_words(&mistyped::without_place(error));
        Self::at(file, line, error.column().max(1), problem)
    }

    pub fn with(self, details: impl IntoIterator<Item: ToString>) -> Self {
        Self { details: details.into_iter().map(|it| it.to_string()).collect(), ..self }
    }

    /// Makes it cost one row and not the file. See [`Tally`](crate::Tally).
    pub fn costing(self, row: &str) -> Self {
        Self { row_cause: Some(row.into()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = self.place.map(|(line, column)| format!(":{line}:{column}"));
        let (file, problem) = (printable(&self.file), printable(&self.problem));
        write!(f, "{file}{}: {problem}", place.unwrap_or_default())?;
        self.details.iter().try_for_each(|line| write!(f, "\n  {}", printable(line)))
    }
}
