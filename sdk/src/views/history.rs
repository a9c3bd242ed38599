use super::record::Record;
use crate::abi::{self, HALF_LIVES, Span};

/// How quickly a decayed figure forgets. As a setting: `minute`, `hour`, `day` or `week`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HalfLife {
    /// 60 seconds.
    Minute,
    /// 60 minutes.
    Hour,
    /// 24 hours.
    Day,
    /// 7 days.
    Week,
}

impl HalfLife {
    /// The half-life in seconds.
    pub fn seconds(self) -> f64 {
        HALF_LIVES[self as usize]
    }

    /// What is left of 1 after `age` seconds.
    pub(crate) fn remaining(self, age: f64) -> f64 {
        (-age / self.seconds()).exp2()
    }
}

/// What tasks and executors have held, averaged over the past with the recent past counting most.
///
/// Holding 8 cpus from a fresh start gives 4 after one half-life, and approaches 8. The record
/// outlives frameworks.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    pub(crate) owner: Record<'a>,
    pub(crate) entries: Span,
    pub(crate) half_life: HalfLife,
}

impl<'a> Usage<'a> {
    /// The average amount of one resource.
    pub fn get(&self, name: &str) -> f64 {
        let memory = self.owner.memory;
        memory
            .list::<abi::Usage>(self.entries)
            .find(|entry| memory.bytes(entry.name) == name.as_bytes())
            .map_or(0.0, |entry| self.average(&entry))
    }

    /// Each resource that has been used, with its average amount.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
        let (this, memory) = (*self, self.owner.memory);
        memory
            .list::<abi::Usage>(self.entries)
            .map(move |entry| (memory.text(entry.name), this.average(&entry)))
    }

    fn average(&self, entry: &abi::Usage) -> f64 {
        let remaining = self.half_life.remaining(self.owner.since(entry.as_of).unwrap_or(0.0));
        entry.current + (entry.averages[self.half_life as usize] - entry.current) * remaining
    }
}
