//! What commands print. Names and reasons come from users and policies, and must stay text.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use comfy_table::{Table, presets};
use proffer_allocator::text::{printable, printable_json};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};

/// Prints lines. Text that holds a user's words goes through [`line`], so that it adds none. A
/// reader that has gone, such as `head`, is no error.
pub fn print(lines: impl Display) {
    verbatim(self::lines(&lines.to_string()));
}

/// Prints what holds nothing of a user's, or has it escaped already.
pub fn verbatim(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Prints the one document of `--json`.
pub fn json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    verbatim(printable_json(&serde_json::to_string_pretty(document)?));
    Ok(())
}

/// An error and its causes. Only those that keep users' text to one line may have several.
pub fn error(error: &anyhow::Error) -> String {
    let shown = error.chain().map(|cause| {
        let has_lines = cause.is::<proffer_lab::InputError>()
            || cause.is::<proffer_harness::script::Failure>()
            || cause.is::<Listing>();
        if has_lines { lines(&cause.to_string()) } else { text(&cause.to_string()) }
    });
    shown.collect::<Vec<_>>().join(": ")
}

/// The cause of an error, as lines that another of our processes wrote.
#[derive(Debug)]
pub struct Listing(pub String);

impl Display for Listing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

impl std::error::Error for Listing {}

/// Prints aligned columns under their headings.
pub fn table<Row: IntoIterator<Item = String>>(
    headings: &[&str],
    rows: impl IntoIterator<Item = Row>,
) {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings.iter().map(|it| text(it)));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| text(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt());
}

/// One line of text that cannot command the terminal.
pub fn text(untrusted: &str) -> String {
    printable(untrusted).into_owned()
}

/// Like [`text`], but keeps line breaks.
fn lines(untrusted: &str) -> String {
    untrusted.split('\n').map(text).collect::<Vec<_>>().join("\n")
}

/// Prints one line that holds a user's or a policy's text.
pub fn line(untrusted: impl AsRef<str>) {
    print(text(untrusted.as_ref()));
}

/// Writes a log line's message and fields as [`text`], so that no name can forge a line.
pub struct LogFields;

impl<'a> FormatFields<'a> for LogFields {
    fn format_fields<R: RecordFields>(&self, mut to: Writer<'a>, fields: R) -> std::fmt::Result {
        let mut line = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut line), fields)?;
        to.write_str(&printable(&line))
    }
}

/// Standard error, for a log in JSON. It is given one whole line at a time.
pub struct JsonLog;

impl Write for JsonLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let escaped = printable_json(&String::from_utf8_lossy(line));
        std::io::stderr().write_all(escaped.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}

/// Tells the user of something that is no error, apart from the output.
pub fn warning(untrusted: impl AsRef<str>) {
    eprintln!("warning: {}", text(untrusted.as_ref()));
}

/// The command that activates a policy, safe to paste into a shell.
pub fn activation(policy: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+,-./:=_".contains(c);
    match policy.chars().all(is_plain) {
        true => format!("proffer policy activate {policy}"),
        false => format!("proffer policy activate '{}'", policy.replace('\'', r"'\''")),
    }
}

/// A length of time, to about two figures.
pub fn span(seconds: f64) -> String {
    proffer_rollout::explain::span(Duration::try_from_secs_f64(seconds).unwrap_or_default())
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
