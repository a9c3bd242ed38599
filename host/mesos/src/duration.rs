//! Durations as Mesos spells them (`1secs`, `15mins`, `250ms`) and as others do (`30s`, `1h 5m`).

use std::time::Duration;

use crate::v1::DurationInfo;

/// Mesos's units in nanoseconds, largest first.
const UNITS: [(&str, u128); 8] = [
    ("weeks", 604_800_000_000_000),
    ("days", 86_400_000_000_000),
    ("hrs", 3_600_000_000_000),
    ("mins", 60_000_000_000),
    ("secs", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Text that is no duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration: write a number and a unit, as in 250ms, 30s, 1secs or 15mins")]
pub struct ParseError(String);

/// Reads a duration of up to 292 years, the most that the APIs can carry.
pub fn parse(text: &str) -> Result<Duration, ParseError> {
    let parsed = humantime::parse_duration(text.trim()).ok();
    parsed.filter(|d| i64::try_from(d.as_nanos()).is_ok()).ok_or_else(|| ParseError(text.into()))
}

/// Writes a duration in the largest of Mesos's units that divides it.
pub fn format(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let divides = |&(_, unit): &(_, u128)| nanos >= unit && nanos.is_multiple_of(unit);
    let (name, unit) = UNITS.into_iter().find(divides).unwrap_or(("ns", 1));
    format!("{}{name}", nanos / unit)
}

impl From<Duration> for DurationInfo {
    fn from(duration: Duration) -> Self {
        DurationInfo { nanoseconds: duration.as_nanos().try_into().unwrap_or(i64::MAX) }
    }
}

impl From<DurationInfo> for Duration {
    /// A negative duration counts as zero.
    fn from(info: DurationInfo) -> Self {
        Duration::from_nanos(info.nanoseconds.try_into().unwrap_or(0))
    }
}
