//! Keeps users' text from acting on whatever shows it: a terminal, a log, a spreadsheet or a page.

use std::borrow::Cow;

/// Whether it could command a terminal, start a new line, or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    let separates_lines = matches!(c, '\u{2028}' | '\u{2029}');
    let sets_direction = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    c.is_control() || separates_lines || sets_direction
}

/// One line of text, with U+FFFD for each character that [`is_unprintable`].
pub fn printable(untrusted: &str) -> Cow<'_, str> {
    match untrusted.contains(is_unprintable) {
        true => untrusted.replace(is_unprintable, "\u{fffd}").into(),
        false => untrusted.into(),
    }
}

/// The same JSON value, with escapes for the unprintable characters that JSON lets a string hold.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c > ' ' && is_unprintable(c) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => escaped.push(c),
        }
    }
    escaped
}

/// As in "1 row" and "2 rows".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_act_on_a_display_is_replaced() {
        assert_eq!(printable("a\n\x1b\u{9b}\u{202e}\u{2066}\u{2028}b"), "a������b");
        let ordinary = "Zoë 作业 שלום می\u{200c}خواهم 👩\u{200d}🔬";
        assert_eq!(printable(ordinary), ordinary);
        assert_eq!(printable_json("[\n\"é\x7f\u{202e}\"]"), "[\n\"é\\u007f\\u202e\"]");
    }
}
