//! What commands print. Names and reasons come from users and policies, and must stay text.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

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

/// Prints one line that holds a user's or a policy's text.
pub fn line(untrusted: impl AsRef<str>) {
    print(text(untrusted.as_ref()));
}

/// A length of time, to about two figures.
pub fn span(seconds: f64) -> String {
    proffer_master::explain::span(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Seconds since the epoch, as a date and time in UTC.
pub fn moment(seconds: f64) -> String {
    // Any u32 is a year that can be written.
    let time = UNIX_EPOCH + Duration::from_secs(u64::from(seconds as u32));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Enough of a digest to name a module by.
pub fn digest(digest: &str) -> String {
    digest.chars().take(12).collect()
}
