//! What was left out of the input, or assumed about it.

use std::fmt;

use proffer_allocator::text::printable;
use serde::Serialize;

/// How many of the rows or jobs under a note it names.
const EXAMPLES: usize = 5;
/// How many columns or resources it names: enough that none hides behind the others.
const NAMES: usize = 50;

/// One thing that happened to some of the input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// Whether they were left out, rather than adjusted.
    pub skipped: bool,
    /// Why.
    pub cause: String,
    /// How many rows, jobs or columns it concerns.
    pub count: usize,
    /// The first few: line numbers or names.
    pub examples: Vec<String>,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { cause, count, .. } = self;
        let verb = if self.skipped { "Skipped" } else { "Adjusted" };
        let more = if *count > self.examples.len() { ", ..." } else { "" };
        let line = format!("{verb} {count}: {cause} ({}{more})", self.examples.join(", "));
        f.write_str(&printable(&line))
    }
}

/// Notes, one for each cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Notes(pub Vec<Note>);

impl Notes {
    pub fn skip_line(&mut self, cause: &str, line: u64) {
        self.skip(cause, format_args!("line {line}"));
    }

    pub fn adjust_line(&mut self, cause: &str, line: u64) {
        self.adjust(cause, format_args!("line {line}"));
    }

    pub fn skip(&mut self, cause: &str, what: impl fmt::Display) {
        self.add(true, cause, what, EXAMPLES);
    }

    pub fn adjust(&mut self, cause: &str, what: impl fmt::Display) {
        self.add(false, cause, what, EXAMPLES);
    }

    /// Names columns or resources that were left out.
    pub fn skip_all(&mut self, cause: &str, names: impl IntoIterator<Item: AsRef<str>>) {
        for name in names {
            self.add(true, cause, format_args!("{:.60}", name.as_ref()), NAMES);
        }
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    fn add(&mut self, skipped: bool, cause: &str, what: impl fmt::Display, most: usize) {
        let at = self.0.iter().position(|note| note.cause == cause).unwrap_or_else(|| {
            self.0.push(Note { skipped, cause: cause.into(), count: 0, examples: Vec::new() });
            self.0.len() - 1
        });
        let note = &mut self.0[at];
        note.count += 1;
        if note.examples.len() < most {
            note.examples.push(what.to_string());
        }
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
