//! Logs refused logins, at a rate that cannot fill a disk.

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const LINES_PER_WINDOW: u32 = 100;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<Allowance>);

impl RefusalLog {
    /// `principal` must be one that the server knows, since any other may be a misplaced secret.
    pub fn note(&self, from: IpAddr, principal: Option<&str>) {
        let taken = self.0.lock().unwrap_or_else(PoisonError::into_inner).take(Instant::now());
        let Some(unlogged) = taken else { return };
        let unlogged = Some(unlogged).filter(|count| *count > 0);
        let cause = if principal.is_some() { "wrong secret" } else { "unknown principal" };
        tracing::warn!(target: "audit", %from, principal, unlogged, "refused a login: {cause}");
    }
}

#[derive(Default)]
struct Allowance {
    since: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl Allowance {
    /// If another line may be written, how many were left out before it.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if self.since.is_none_or(|since| now - since >= WINDOW) {
            (self.since, self.lines) = (Some(now), 0);
        }
        if self.lines == LINES_PER_WINDOW {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted_in_the_next_line() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        assert_eq!((0..250).filter_map(|_| allowance.take(start)).count(), 100);
        let later = [(); 2].map(|()| allowance.take(start + WINDOW));
        assert_eq!(later, [Some(150), Some(0)]);
    }
}
