//! Writes that ZooKeeper itself refuses once their master has been replaced.

use proffer_client::zookeeper::ZkUrl;
use zookeeper_client as zk;

use super::Lease;

/// A leader's session, and the node that makes it the leader.
#[derive(Clone, Debug)]
pub struct Fence {
    pub(crate) session: zk::Client,
    pub(crate) url: ZkUrl,
    pub(super) node: String,
    pub(super) lease: Lease,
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
    ) -> Result<(), zk::Error> {
        let mut was_sent = false;
        loop {
            let mut transaction = self.session.new_check_writer(&self.node, None)?;
            operations(&mut transaction)?;
            match transaction.commit().await {
                Err(zk::CheckWriteError::RequestFailed { source })
                    if is_interruption(&source) && self.lease.is_held() =>
                {
                    was_sent = true;
                }
                // The check passed, so nobody else has written: this met its own first attempt.
                Err(zk::CheckWriteError::OperationFailed {
                    source: zk::Error::NodeExists | zk::Error::NoNode | zk::Error::BadVersion,
                    ..
                }) if was_sent => return Ok(()),
                outcome => return outcome.map(drop).map_err(Into::into),
            }
        }
    }
}

/// Whether the connection broke, and the session may yet resume on another. The client reports a
/// reset or a silent server as a custom error.
pub(super) fn is_interruption(error: &zk::Error) -> bool {
    matches!(error, zk::Error::ConnectionLoss | zk::Error::Custom(_))
}

/// Repeats a request whose connection broke. The session's end puts a stop to that.
pub(crate) async fn retrying<T, Request: Future<Output = Result<T, zk::Error>>>(
    request: impl Fn() -> Request,
) -> Result<T, zk::Error> {
    loop {
        match request().await {
            Err(error) if is_interruption(&error) => {}
            outcome => return outcome,
        }
    }
}
