//! Numbers, sizes, durations and times in a cell. An error says how to write the value.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::{Timestamp, tz::Offset};
use proffer_mesos::text::MAX_SCALAR;

/// The longest time in a workload: about 300 years, so that sums of times cannot overflow.
const MAX_SECONDS: f64 = 1e10;

/// Why a value was not read, and how to write it.
#[derive(Debug, thiserror::Error)]
pub enum BadValue {
    #[error("{0}")]
    Malformed(String),
    /// It stops the file. Such values share a trait, such as being large, so leaving their rows out
    /// would bend the result.
    #[error("{0}")]
    Ambiguous(&'static str),
}

impl From<String> for BadValue {
    fn from(cure: String) -> Self {
        Self::Malformed(cure)
    }
}

impl From<&str> for BadValue {
    fn from(cure: &str) -> Self {
        Self::Malformed(cure.into())
    }
}

/// How a file writes fractions.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    DecimalPoint,
    /// A file with semicolons often comes from a country where `1.024` is a thousand.
    Unknown,
}

impl Numbers {
    pub fn number(self, text: &str) -> Result<f64, BadValue> {
        let groups_thousands = |mark| {
            text.split_once(mark).is_some_and(|(before, after): (&str, &str)| {
                (1..=3).contains(&before.len()) && before != "0" && after.len() == 3
            })
        };
        if groups_thousands(',') || (self == Self::Unknown && groups_thousands('.')) {
            return Err(BadValue::Ambiguous(
                "that may be a fraction or thousands: write it without grouping, or with a fourth \
                 decimal",
            ));
        }
        match text.replacen(',', ".", 1).parse::<f64>() {
            Ok(number) if (0.0..=MAX_SCALAR).contains(&number) => Ok(number),
            Ok(_) => Err(format!("it must be from 0 to {MAX_SCALAR}").into()),
            Err(_) if is_grouped(text) => Err(BadValue::Ambiguous("write it without grouping")),
            Err(_) => Err("write a plain number, as in 2 or 0.5".into()),
        }
    }

    pub fn count(self, text: &str) -> Result<usize, BadValue> {
        let number = self.number(text)?;
        if number.fract() == 0.0 { Ok(number as usize) } else { Err("write a whole number".into()) }
    }

    /// Reads `512`, `512M`, `4 GB` or `4GiB`. A bare number counts in units of `bare` megabytes.
    pub fn megabytes(self, text: &str, bare: f64) -> Result<f64, BadValue> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = text[number.len()..].to_ascii_lowercase();
        let unit = if unit.is_empty() { Some(bare) } else { size_unit(&unit) };
        let unit = unit.ok_or("write a number, or a size such as 512M or 4G")?;
        Ok(self.number(number.trim())? * unit)
    }

    /// Reads seconds, `1h 30m` or `[DAYS-]HH:MM:SS`.
    pub fn duration(self, text: &str) -> Result<Duration, BadValue> {
        if text.starts_with('-') {
            Err("it must not be negative".into())
        } else if text.contains(':') {
            let (days, time) = text.split_once('-').unwrap_or(("0", text));
            let [hours, minutes, rest] = time.split(':').collect::<Vec<_>>()[..] else {
                return Err("write hours, minutes and seconds, as in 00:05:30".into());
            };
            let parts = [(days, 86_400.0), (hours, 3600.0), (minutes, 60.0), (rest, 1.0)];
            let parts = parts.into_iter().map(|(part, unit)| Ok(self.number(part)? * unit));
            Ok(seconds(parts.sum::<Result<f64, BadValue>>()?)?)
        } else if text.ends_with(char::is_alphabetic) {
            let parsed = proffer_mesos::duration::parse(text);
            parsed.map_err(|_| "write seconds, or a duration such as 90s, 2h or 01:30:00".into())
        } else {
            Ok(seconds(self.number(text)?)?)
        }
    }
}

/// Whether it is like `4 096` or `1,234.5`.
fn is_grouped(text: &str) -> bool {
    let groups = || text.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    groups().all(|group| group.parse::<u32>().is_ok())
        && groups().nth(1).is_some_and(|it| it.len() == 3)
}

/// The megabytes in a unit, given in lower case. Each unit is 1,024 of the one before.
pub fn size_unit(unit: &str) -> Option<f64> {
    let power = match unit {
        "bytes" => -2,
        "k" | "kb" | "ki" | "kib" => -1,
        "m" | "mb" | "mi" | "mib" => 0,
        "g" | "gb" | "gi" | "gib" => 1,
        "t" | "tb" | "ti" | "tib" => 2,
        "p" | "pb" | "pi" | "pib" => 3,
        _ => return None,
    };
    Some(1024_f64.powi(power))
}

pub fn seconds(seconds: f64) -> Result<Duration, String> {
    if (0.0..=MAX_SECONDS).contains(&seconds) {
        Ok(Duration::from_secs_f64(seconds))
    } else {
        Err(format!("it must be from 0 to {MAX_SECONDS} seconds"))
    }
}

/// Reads a file's times, which are all dates or all offsets.
#[derive(Default, PartialEq)]
pub struct Clock {
    uses_dates: Option<bool>,
}

impl Clock {
    pub fn time(&mut self, text: &str, numbers: Numbers) -> Result<Duration, BadValue> {
        let has_year = |word: &str| word.len() == 4 && word.bytes().all(|it| it.is_ascii_digit());
        let is_date = text.matches(['-', '/', '.']).count() >= 2
            || (text.contains(' ') && text.split([' ', ',']).any(has_year));
        if self.uses_dates.is_none() && is_day_number(text) {
            return Err(BadValue::Ambiguous(
                "that looks like a spreadsheet's date: save the column as 2024-01-31 09:30:00, or \
                 if it is seconds, round it",
            ));
        }
        let time =
            match is_date || (self.uses_dates == Some(true) && numbers.duration(text).is_err()) {
                true => date(text).ok_or("write the year first, as in 2024-01-31 09:30:00")?,
                false => numbers.duration(text)?,
            };
        // Only a time that could be read says how the file writes them.
        if *self.uses_dates.get_or_insert(is_date) != is_date {
            return Err("this file mixes dates with other times: write them all one way".into());
        }
        Ok(time)
    }
}

/// A spreadsheet keeps a moment as days since 1900, which would pass for seconds.
fn is_day_number(text: &str) -> bool {
    const FROM_2000_TO_2063: std::ops::Range<u32> = 36_526..60_000;
    text.split_once(['.', ',']).is_some_and(|(days, fraction)| {
        days.parse().is_ok_and(|days| FROM_2000_TO_2063.contains(&days)) && fraction.len() > 3
    })
}

/// A time with no zone counts as UTC, so that a policy reads the hour as it is written.
pub fn date(text: &str) -> Option<Duration> {
    let text = text.replace('/', "-");
    let civil = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(civil)?.as_duration().try_into().ok()
}
