use crate::guest::Imports;
use crate::guest::imports::warn;

/// A table that an operator has published. One that is not published has no rows.
///
/// A row is named by its first column. Letter case counts only between rows that differ in nothing
/// else. A lookup costs the same however large the table is.
#[derive(Clone, Copy)]
pub struct Table<'a, 'n> {
    pub(super) imports: Imports<'a>,
    pub(super) name: &'n str,
}

impl<'a> Table<'a, '_> {
    /// A cell, unless it is empty or not there.
    pub fn text(&self, row: &str, column: &str) -> Option<&'a str> {
        self.imports.cell([self.name, row, column])
    }

    /// A cell that is a finite number. The operator is warned of one that is something else.
    pub fn number(&self, row: &str, column: &str) -> Option<f64> {
        let parse = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let number = self.imports.with_cell([self.name, row, column], parse)?;
        if number.is_none() {
            warn(
                &["the table `", self.name, "` has no number for `", row, "` under `", column, "`"]
                    .concat(),
            );
        }
        number
    }

    /// Whether it has this row.
    pub fn has(&self, row: &str) -> bool {
        self.imports.with_cell([self.name, row, ""], |_| ()).is_some()
    }
}
