//! The time for which a leader can be sure that no other has been elected.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

/// Permission to act as the leader. It runs out by the clock, so a master that was frozen knows
/// on waking, before it has heard from ZooKeeper.
#[derive(Clone, Debug)]
pub struct Lease(Option<Arc<watch::Sender<Instant>>>);

impl Lease {
    /// The lease of a master that has no rivals.
    pub fn forever() -> Self {
        Lease(None)
    }

    /// A lease that ends at `end` unless it is extended.
    pub fn until(end: Instant) -> Self {
        Lease(Some(Arc::new(watch::Sender::new(end))))
    }

    /// Whether this master may still act. Once false, it stays false.
    pub fn is_held(&self) -> bool {
        self.0.as_ref().is_none_or(|end| {
            // The clock is read under the lock, so that no extension can follow a lapse seen here.
            let end = end.borrow();
            Instant::now() < *end
        })
    }

    /// Moves the end, unless it has passed.
    pub(super) fn set_end(&self, new_end: Instant) {
        let Some(end) = &self.0 else { return };
        end.send_modify(|end| {
            if Instant::now() < *end {
                *end = new_end;
            }
        });
    }

    /// Gives the lease up.
    pub fn end(&self) {
        self.set_end(Instant::now());
    }

    /// Resolves once the lease has run out.
    pub async fn lapsed(&self) {
        let Some(end) = &self.0 else { return std::future::pending().await };
        let mut end = end.subscribe();
        while self.is_held() {
            let deadline = *end.borrow_and_update();
            let _ = tokio::time::timeout_at(deadline.into(), end.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_lease_that_has_lapsed_cannot_be_extended() {
        let later = Instant::now() + Duration::from_secs(3600);
        let lease = Lease::until(later);
        assert!(lease.is_held());
        lease.end();
        lease.lapsed().await;
        lease.set_end(later);
        assert!(!lease.is_held());
    }
}
