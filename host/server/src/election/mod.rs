//! Which of several masters leads.
//!
//! Each master holds an ephemeral, numbered node in ZooKeeper, and the lowest number leads. Two
//! things stop a leader that has been replaced: its [`Lease`] runs out before ZooKeeper can end
//! its session, and its [`Fence`] makes each write depend on its node.

mod fence;
mod lease;
pub(crate) mod lifecycle;
mod renewal;
mod session;

use std::time::Duration;

use proffer_client::zookeeper::{CONTENDER_PREFIX, Leader, ZkUrl, watch_leader};
use proffer_mesos::{Encoding, v1::MasterInfo};
use tokio::task::JoinSet;
use zookeeper_client::{self as zk, Acl, Acls, CreateMode, Permission};

pub use fence::Fence;
pub(crate) use fence::WriteError;
pub use lease::Lease;
use renewal::{Confirmed, renew};
pub(crate) use session::Session;

/// As in Mesos: with a login, anyone may find the leader, and only masters may stand.
const FINDABLE: &[Acl] = &[
    Acl::new_const(Permission::READ, "world", "anyone"),
    Acl::new_const(Permission::ALL, "auth", ""),
];

/// How long a master that is leaving waits for ZooKeeper to hear of it.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// A master cannot take part in the election.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ElectionError {
    #[error("cannot reach ZooKeeper at {url}: {cause}. Check that it is running")]
    Unreachable { url: ZkUrl, cause: zk::Error },
    #[error(
        "ZooKeeper does not let this master use {0}: give zk://USER:PASSWORD@... as the other masters do"
    )]
    Forbidden(ZkUrl),
    #[error("the ZooKeeper at {0} is too old: Proffer needs ZooKeeper 3.5 or later")]
    TooOld(ZkUrl),
}

impl ElectionError {
    fn new(url: &ZkUrl, cause: zk::Error) -> Self {
        match cause {
            zk::Error::NoAuth | zk::Error::AuthFailed => Self::Forbidden(url.clone()),
            zk::Error::Unimplemented => Self::TooOld(url.clone()),
            cause => Self::Unreachable { url: url.clone(), cause },
        }
    }
}

/// Another master, which led when ZooKeeper was last asked.
pub struct Rival {
    /// What it says of itself.
    pub info: MasterInfo,
    node: String,
    session: Session,
}

impl Rival {
    /// Asks again, since a client may hear of a change before this master does.
    pub async fn still_leads(&self) -> bool {
        let node = self.session.retrying(|client| async move {
            // The client may have asked a server that is ahead of this one.
            client.sync(&self.node).await?;
            client.check_stat(&self.node).await
        });
        matches!(node.await, Ok(Some(_)))
    }
}

/// A place in the line of masters, for the length of one ZooKeeper session.
pub struct Candidate {
    session: Session,
    session_timeout: Duration,
    url: ZkUrl,
    node: String,
    lease: Option<Lease>,
    renewal: JoinSet<()>,
}

impl Candidate {
    /// Joins the end of the line.
    pub async fn stand(
        url: &ZkUrl,
        session_timeout: Duration,
        info: &MasterInfo,
    ) -> Result<Self, ElectionError> {
        let failed = |cause| ElectionError::new(url, cause);
        let session = Session::open(url, session_timeout).await.map_err(failed)?;
        // If an answer is lost, the session is dropped, and the node goes with it.
        let joined = session.once(|client| async move {
            let acls = if url.has_login() { Acls::new(FINDABLE) } else { Acls::anyone_all() };
            if client.check_stat(url.path()).await?.is_none() {
                client.mkdir(url.path(), &CreateMode::Persistent.with_acls(acls)).await?;
            }
            let prefix = format!("{}/{CONTENDER_PREFIX}", url.path());
            let (json, mode) = (Encoding::Json.encode(info), CreateMode::EphemeralSequential);
            let (_, number) = client.create(&prefix, &json, &mode.with_acls(acls)).await?;
            Ok((format!("{prefix}{number}"), client.session_timeout()))
        });
        let (node, session_timeout) = joined.await.map_err(failed)?;
        let (url, renewal) = (url.clone(), JoinSet::new());
        Ok(Candidate { session, session_timeout, url, node, lease: None, renewal })
    }

    /// The timeout that ZooKeeper granted, which its own limits may have changed.
    pub fn session_timeout(&self) -> Duration {
        self.session_timeout
    }

    /// The master that leads, unless it is this one, and a future that ends when that may change.
    pub async fn rival(
        &self,
    ) -> Result<Option<(Rival, impl Future<Output: Send> + use<>)>, ElectionError> {
        let path = self.url.path();
        let watched =
            self.session.watching(|client| async move { watch_leader(&client, path).await }).await;
        let (leader, changed) = watched.map_err(|cause| ElectionError::new(&self.url, cause))?;
        match leader {
            Some(leader) if leader.node == self.node => Ok(None),
            Some(Leader { node, info }) if node < self.node => {
                Ok(Some((Rival { info, node, session: self.session.clone() }, changed)))
            }
            _ => Err(ElectionError::new(&self.url, zk::Error::NoNode)),
        }
    }

    /// The means to lead, once there is no [rival](Self::rival). The lease is renewed until this
    /// candidate is dropped.
    pub async fn take_office(&mut self) -> Result<Fence, ElectionError> {
        let (session, node) = (self.session.clone(), self.node.clone());
        let confirmed = session.retrying(|client| Confirmed::by_transaction(client, &node)).await;
        let confirmed = confirmed.map_err(|cause| ElectionError::new(&self.url, cause))?;
        let lease = self.lease.insert(Lease::until(confirmed.until())).clone();
        self.renewal.spawn(renew(session.clone(), node.clone(), lease.clone(), confirmed));
        Ok(Fence { session, url: self.url.clone(), node, lease })
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// Leaves the line, so that the next master need not wait for the session to time out.
    pub async fn withdraw(self) {
        let (session, node) = (self.session.clone(), self.node.clone());
        drop(self);
        let deleted = session.once(|client| async move { client.delete(&node, None).await });
        let _ = tokio::time::timeout(FAREWELL_TIME, deleted).await;
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        if let Some(lease) = &self.lease {
            lease.end();
        }
    }
}
