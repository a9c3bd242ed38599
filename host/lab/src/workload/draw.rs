//! Values in a scenario that each seed draws afresh.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use serde::Deserialize;

/// `"30s"`, `"10s..1m"` (uniform) or `"~30s"` (exponential, with that mean).
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) enum Time {
    Between(Duration, Duration),
    Exponential(Duration),
}

/// `4` or `"1..8"` (uniform, both ends included).
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Count(pub usize, pub usize);

/// A duration that is the same for every seed.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Exact(pub Duration);

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a number, or text in quotes")]
enum Written {
    Number(f64),
    Text(String),
}

impl Written {
    fn text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    proffer_input::values::Numbers::DecimalPoint.duration(text.trim()).map_err(|it| it.to_string())
}

fn range<T: PartialOrd>(text: &str, end: fn(&str) -> Result<T, String>) -> Result<(T, T), String> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let (low, high) = (end(low)?, end(high)?);
    if low <= high { Ok((low, high)) } else { Err("the range ends before it begins".into()) }
}

impl TryFrom<Written> for Time {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let text = written.text();
        match text.trim().strip_prefix('~') {
            Some(mean) => duration(mean).map(Self::Exponential),
            None => range(&text, duration).map(|(low, high)| Self::Between(low, high)),
        }
    }
}

impl TryFrom<Written> for Count {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let end = |text: &str| {
            text.trim().parse().map_err(|_| "write 4, or a range such as \"1..8\"".into())
        };
        range(&written.text(), end).map(|(low, high)| Self(low, high))
    }
}

impl TryFrom<Written> for Exact {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        duration(&written.text()).map(Self)
    }
}

impl Default for Time {
    fn default() -> Self {
        Self::Between(Duration::ZERO, Duration::ZERO)
    }
}

impl Default for Count {
    fn default() -> Self {
        Self(1, 1)
    }
}

impl Time {
    pub fn varies(self) -> bool {
        !matches!(self, Self::Between(low, high) if low == high)
    }

    /// In seconds: the most that is drawn, or the mean where there is no most.
    pub fn reach(self) -> f64 {
        let (Self::Between(_, time) | Self::Exponential(time)) = self;
        time.as_secs_f64()
    }

    /// Whole milliseconds, so that the last bit of a logarithm cannot change a result.
    pub fn draw(self, random: &mut StdRng) -> Duration {
        let unit: f64 = random.random();
        let (base, extra) = match self {
            Self::Between(low, high) => (low, (high - low).mul_f64(unit)),
            Self::Exponential(mean) => (Duration::ZERO, mean.mul_f64((1.0 - unit).ln().abs())),
        };
        base + Duration::from_millis(extra.as_millis() as u64)
    }
}

impl Count {
    pub fn varies(self) -> bool {
        self.0 != self.1
    }

    pub fn draw(self, random: &mut StdRng) -> usize {
        random.random_range(self.0..=self.1)
    }
}
