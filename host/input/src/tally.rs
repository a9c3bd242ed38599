//! One rule for every reader: a bad row is skipped and shown, and a mostly bad file is refused.

use crate::InputError;
use crate::notes::Notes;

/// Counts a file's rows, and keeps the causes of those that could not be read.
#[derive(Default)]
#[must_use = "its rows are lost in silence unless it is finished"]
pub struct Tally {
    readable: usize,
    notes: Notes,
    /// The first error under each of the notes.
    firsts: Vec<InputError>,
    passed_over: Notes,
}

impl Tally {
    /// Takes what came of one row. Fails only with an error that concerns the whole file.
    pub fn count(&mut self, row: Result<(), InputError>) -> Result<(), InputError> {
        let Err(error) = row else {
            self.readable += 1;
            return Ok(());
        };
        let Some(cause) = &error.row_cause else { return Err(error) };
        let line = error.place.map(|(line, _)| format!("line {line}: ")).unwrap_or_default();
        self.notes.skip(cause, format_args!("{line}{:.240}", error.problem));
        if self.firsts.len() < self.notes.0.len() {
            self.firsts.push(error);
        }
        Ok(())
    }

    /// Notes a row that holds no data.
    pub fn pass_over(&mut self, cause: &str, line: u64) {
        self.passed_over.skip_line(cause, line);
    }

    /// Forgets rows that a reader left unread, which are no evidence that the file is sound.
    pub fn without(self, rows: usize) -> Self {
        Self { readable: self.readable.saturating_sub(rows), ..self }
    }

    /// For a file that must be read whole: refuses it if any row could not be.
    pub fn finish_whole(self) -> Result<Notes, InputError> {
        self.firsts.into_iter().next().map_or(Ok(self.passed_over), Err)
    }

    /// Says which rows were skipped or, if most were, refuses the file with the commonest cause.
    pub fn finish(self) -> Result<Notes, InputError> {
        let counts = || self.notes.0.iter().map(|note| note.count);
        let unreadable: usize = counts().sum();
        match counts().zip(self.firsts).rev().max_by_key(|(count, _)| *count) {
            Some((_, error)) if unreadable > self.readable => {
                let all = unreadable + self.readable;
                Err(error
                    .with([format!("Most of the file is unreadable: {unreadable} of {all} rows")]))
            }
            _ => Ok(Notes([self.notes.0, self.passed_over.0].concat())),
        }
    }
}
