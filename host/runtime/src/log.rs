//! Carries a policy's lines to `tracing`, a bounded number each round and each second.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use proffer_allocator::guest::sanitize_guest_text;

use crate::limits::{LOG_LINES_PER_ROUND, LOG_LINES_PER_SECOND};

/// The log of one policy, shared by its instances.
pub(crate) struct Log {
    policy: String,
    second: Mutex<Second>,
}

struct Second {
    began: Instant,
    kept: u32,
    /// Lines dropped since one was last kept; the next kept line reports them.
    dropped: u64,
}

impl Log {
    pub fn new(policy: &str) -> Arc<Self> {
        let second = Mutex::new(Second { began: Instant::now(), kept: 0, dropped: 0 });
        Arc::new(Self { policy: policy.to_owned(), second })
    }

    fn second(&self) -> std::sync::MutexGuard<'_, Second> {
        self.second.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Second {
    /// If there is room for a line, how many were dropped before it.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        if now.duration_since(self.began) >= Duration::from_secs(1) {
            (self.began, self.kept) = (now, 0);
        }
        if self.kept == LOG_LINES_PER_SECOND {
            self.dropped += 1;
            return None;
        }
        self.kept += 1;
        Some(std::mem::take(&mut self.dropped))
    }
}

/// One instance's share of a [`Log`].
pub(crate) struct RoundLog {
    log: Arc<Log>,
    lines: u64,
    pub is_muted: bool,
}

impl RoundLog {
    pub fn new(log: Arc<Log>) -> Self {
        Self { log, lines: 0, is_muted: false }
    }

    pub fn write(&mut self, line: &[u8]) {
        if self.is_muted {
            return;
        }
        self.lines += 1;
        if self.lines > LOG_LINES_PER_ROUND.into() {
            return;
        }
        let Some(dropped) = self.log.second().admit(Instant::now()) else { return };
        let dropped_before = (dropped > 0).then_some(dropped);
        tracing::info!(target: "policy", policy = self.log.policy, dropped_before, "{}", sanitize_guest_text(line));
    }
}

impl Drop for RoundLog {
    fn drop(&mut self) {
        if let Some(dropped) = self.lines.checked_sub(LOG_LINES_PER_ROUND.into()) {
            self.log.second().dropped += dropped;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_second_drops_lines_and_the_next_one_says_how_many() {
        let began = Instant::now();
        let mut second = Second { began, kept: 0, dropped: 0 };
        let kept = (0..100).filter_map(|_| second.admit(began + Duration::from_millis(999)));
        assert_eq!(kept.count(), 64);
        assert_eq!(second.admit(began + Duration::from_secs(1)), Some(36));
        assert_eq!(second.admit(began + Duration::from_secs(1)), Some(0));
    }
}
