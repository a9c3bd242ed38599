//! Keeps a leader's lease going, with as few transactions as are safe. ZooKeeper logs each one.
//!
//! The lease must end before the session can, and either of two servers may end that:
//!
//! - ZooKeeper's present leader, a timeout after it last heard of the session. A `sync` reaches it
//!   and is not logged.
//! - A later leader, of which the present one may know nothing. It gives each session a whole
//!   timeout from its own election. Only a transaction shows that there is no such leader yet.

use std::time::{Duration, Instant};

use proffer_client::zookeeper::is_interruption;
use zookeeper_client as zk;

use super::{Lease, Session};

/// Lists the servers of an ensemble, and is empty on a standalone server.
const MEMBERS: &str = "/zookeeper/config";

const RENEWALS_PER_TIMEOUT: u32 = 12;

/// This many leave the lease as long after a `sync` as it is after a transaction, less one pause.
const RENEWALS_PER_TRANSACTION: u32 = 5;

/// What ZooKeeper has confirmed. Each time is that of the asking.
#[derive(Clone, Copy)]
pub(super) struct Confirmed {
    timeout: Duration,
    /// When ZooKeeper's leader had the node.
    node: Instant,
    /// When ZooKeeper had no later leader.
    quorum: Instant,
}

impl Confirmed {
    pub async fn by_transaction(client: zk::Client, node: &str) -> Result<Self, zk::Error> {
        let asked = Instant::now();
        client.new_check_writer(node, None)?.commit().await?;
        Ok(Confirmed { timeout: client.session_timeout(), node: asked, quorum: asked })
    }

    async fn again(self, client: zk::Client, node: &str) -> Result<Self, zk::Error> {
        let asked = Instant::now();
        if self.needs_transaction(asked) {
            return Self::by_transaction(client, node).await;
        }
        // They are answered in this order.
        let (synced, found, members) =
            tokio::join!(client.sync(node), client.check_stat(node), client.check_stat(MEMBERS));
        synced.and(found)?.ok_or(zk::Error::NoNode)?;
        let is_standalone = matches!(members, Ok(Some(list)) if list.data_length == 0);
        let quorum = if is_standalone { asked } else { self.quorum };
        Ok(Confirmed { timeout: client.session_timeout(), node: asked, quorum })
    }

    fn pause(self) -> Duration {
        self.timeout / RENEWALS_PER_TIMEOUT
    }

    fn needs_transaction(self, now: Instant) -> bool {
        now >= self.quorum + self.pause() * RENEWALS_PER_TRANSACTION
    }

    /// The time until which the node will surely exist.
    ///
    /// ZooKeeper's leader may last have heard of the session earlier than it was asked: by a pause
    /// (a twelfth of the timeout), and by the half tick that a follower takes to pass the news on
    /// (at most a quarter). Two thirds are left.
    pub fn until(self) -> Instant {
        (self.node + self.timeout * 2 / 3).min(self.quorum + self.timeout)
    }
}

pub(super) async fn renew(session: Session, node: String, lease: Lease, mut last: Confirmed) {
    while lease.is_held() {
        tokio::time::sleep_until((last.node + last.pause()).into()).await;
        match session.once(|client| last.again(client, &node)).await {
            Ok(confirmed) => {
                lease.set_end(confirmed.until());
                last = confirmed;
            }
            Err(error) if is_interruption(&error) => {}
            Err(_) => lease.end(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(12);

    #[test]
    fn answers_from_a_server_that_lost_its_quorum_do_not_outlast_a_new_leaders_timeout() {
        let quorum = Instant::now();
        for seconds in 0..60 {
            let node = quorum + Duration::from_secs(seconds);
            assert!(Confirmed { timeout: TIMEOUT, node, quorum }.until() <= quorum + TIMEOUT);
        }
    }

    #[test]
    fn more_than_half_the_timeout_is_left_at_every_renewal() {
        let start = Instant::now();
        let mut last = Confirmed { timeout: TIMEOUT, node: start, quorum: start };
        for _ in 0..60 {
            let now = last.node + last.pause();
            assert!(last.until() > now + TIMEOUT / 2);
            let quorum = if last.needs_transaction(now) { now } else { last.quorum };
            last = Confirmed { node: now, quorum, ..last };
        }
    }
}
