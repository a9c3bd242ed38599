//! What commands print. Names and reasons come from users and policies, and must stay text.

#![allow(dead_code, reason = "the commands that print tables follow")]

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints the one document of `--json`.
pub fn json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(document)?);
    Ok(())
}

/// Prints aligned columns under their headings.
pub fn table<Row: IntoIterator<Item = String>>(
    headings: &[&str],
    rows: impl IntoIterator<Item = Row>,
) {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| text(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt());
}

/// One line of text that cannot command the terminal.
pub fn text(untrusted: &str) -> String {
    untrusted.replace(char::is_control, "\u{fffd}")
}

/// Like [`text`], but keeps line breaks.
pub fn lines(untrusted: &str) -> String {
    untrusted.lines().map(text).collect::<Vec<_>>().join("\n")
}
