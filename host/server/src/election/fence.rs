//! Writes that ZooKeeper itself refuses once their master has been replaced.

use proffer_client::zookeeper::{ZkUrl, is_interruption};
use zookeeper_client::{self as zk, CheckWriteError};

use super::{Lease, Session};

/// How many interruptions a write outlasts once the lease is over, to learn its outcome. The next
/// leader waits meanwhile.
const LATE_INTERRUPTIONS: usize = 2;

/// A leader's session, and the node that makes it the leader.
#[derive(Clone, Debug)]
pub struct Fence {
    pub(crate) session: Session,
    pub(crate) url: ZkUrl,
    pub(super) node: String,
    pub(super) lease: Lease,
}

/// A write did not succeed.
pub(crate) struct WriteError {
    pub cause: zk::Error,
    /// It was sent, and its answer was lost.
    pub may_have_committed: bool,
}

impl Fence {
    /// How long this master may act without asking.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Commits what `operations` adds in one transaction with a check of the leader's node.
    pub(crate) async fn write(
        &self,
        operations: impl Fn(&mut zk::CheckWriter<'_>) -> Result<(), zk::Error>,
    ) -> Result<(), WriteError> {
        let (operations, mut unanswered, mut late) = (&operations, 0, 0);
        let cause = loop {
            let unanswered = &mut unanswered;
            let attempt = self.session.once(|client| async move {
                let mut transaction = client.new_check_writer(&self.node, None)?;
                operations(&mut transaction)?;
                match transaction.commit().await {
                    Ok(_) => Ok(()),
                    Err(CheckWriteError::RequestFailed { source }) => {
                        *unanswered += 1;
                        Err(source)
                    }
                    // The check passed, so nobody else has written: this met its own first attempt.
                    Err(CheckWriteError::OperationFailed {
                        source: zk::Error::NodeExists | zk::Error::NoNode | zk::Error::BadVersion,
                        ..
                    }) if *unanswered > 0 => Ok(()),
                    Err(refusal) => Err(refusal.into()),
                }
            });
            match attempt.await {
                Ok(()) => return Ok(()),
                Err(cause) if is_interruption(&cause) && late < LATE_INTERRUPTIONS => {
                    late += usize::from(!self.lease.is_held());
                }
                Err(cause) => break cause,
            }
        };
        Err(WriteError { cause, may_have_committed: unanswered > 0 })
    }
}
