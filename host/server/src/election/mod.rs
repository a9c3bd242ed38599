//! Which of several masters leads.
//!
//! Each master holds an ephemeral, numbered node in ZooKeeper, and the lowest number leads. Two
//! things stop a leader that has been replaced: its [`Lease`] runs out before ZooKeeper can end
//! its session, and its [`Fence`] makes each write depend on its node.

mod fence;
mod lease;

use std::time::{Duration, Instant};

use proffer_client::zookeeper::{CONTENDER_PREFIX, Leader, ZkUrl, watch_leader};
use proffer_mesos::{Encoding, v1::MasterInfo};
use tokio::task::JoinSet;
use zookeeper_client::{self as zk, Acl, Acls, CreateMode, Permission};

pub use fence::Fence;
pub(crate) use fence::retrying;
pub use lease::Lease;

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
}

impl ElectionError {
    fn new(url: &ZkUrl, cause: zk::Error) -> Self {
        match cause {
            zk::Error::NoAuth | zk::Error::AuthFailed => Self::Forbidden(url.clone()),
            cause => Self::Unreachable { url: url.clone(), cause },
        }
    }
}

/// Another master, which led when ZooKeeper was last asked.
pub struct Rival {
    /// What it says of itself.
    pub info: MasterInfo,
    node: String,
    session: zk::Client,
}

impl Rival {
    /// Asks again, since a client may hear of a change before this master does.
    pub async fn still_leads(&self) -> bool {
        let node = retrying(|| async {
            // The client may have asked a server that is ahead of this one.
            self.session.sync(&self.node).await?;
            self.session.check_stat(&self.node).await
        });
        matches!(node.await, Ok(Some(_)))
    }
}

/// A place in the line of masters, for the length of one ZooKeeper session.
pub struct Candidate {
    session: zk::Client,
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
        let session = url.connect(session_timeout).await.map_err(failed)?;
        let acls = if url.has_login() { Acls::new(FINDABLE) } else { Acls::anyone_all() };
        if session.check_stat(url.path()).await.map_err(failed)?.is_none() {
            let directory = CreateMode::Persistent.with_acls(acls);
            session.mkdir(url.path(), &directory).await.map_err(failed)?;
        }
        // If the answer is lost, the session is dropped, and the node goes with it.
        let prefix = format!("{}/{CONTENDER_PREFIX}", url.path());
        let (json, mode) = (Encoding::Json.encode(info), CreateMode::EphemeralSequential);
        let (_, number) =
            session.create(&prefix, &json, &mode.with_acls(acls)).await.map_err(failed)?;
        let node = format!("{prefix}{number}");
        Ok(Candidate { session, url: url.clone(), node, lease: None, renewal: JoinSet::new() })
    }

    /// The timeout that ZooKeeper granted, which its own limits may have changed.
    pub fn session_timeout(&self) -> Duration {
        self.session.session_timeout()
    }

    /// The master that leads, unless it is this one, and a future that ends when that may change.
    pub async fn rival(
        &self,
    ) -> Result<Option<(Rival, impl Future<Output: Send> + use<>)>, ElectionError> {
        let watched = retrying(|| watch_leader(&self.session, self.url.path())).await;
        let (leader, watcher) = watched.map_err(|cause| ElectionError::new(&self.url, cause))?;
        match leader {
            Some(leader) if leader.node == self.node => Ok(None),
            Some(Leader { node, info }) if node < self.node => {
                Ok(Some((Rival { info, node, session: self.session.clone() }, watcher.changed())))
            }
            _ => Err(ElectionError::new(&self.url, zk::Error::NoNode)),
        }
    }

    /// The means to lead, once there is no [rival](Self::rival). The lease is renewed until this
    /// candidate is dropped.
    pub async fn take_office(&mut self) -> Result<Fence, ElectionError> {
        let (session, node) = (self.session.clone(), self.node.clone());
        let end = confirm(&session, &node).await.map_err(|e| ElectionError::new(&self.url, e))?;
        let lease = self.lease.insert(Lease::until(end)).clone();
        self.renewal.spawn(renew(session.clone(), node.clone(), lease.clone()));
        Ok(Fence { session, url: self.url.clone(), node, lease })
    }

    pub(crate) fn session(&self) -> &zk::Client {
        &self.session
    }

    /// Leaves the line, so that the next master need not wait for the session to time out.
    pub async fn withdraw(self) {
        let (session, node) = (self.session.clone(), self.node.clone());
        drop(self);
        let _ = tokio::time::timeout(FAREWELL_TIME, session.delete(&node, None)).await;
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        if let Some(lease) = &self.lease {
            lease.end();
        }
    }
}

/// Asks the quorum whether `node` still exists, and gives the time until which it surely will.
///
/// A session lasts its timeout from when ZooKeeper's leader last heard of it. That can be earlier
/// than this request: by a renewal's pause (a twelfth of the timeout), and by the half tick that
/// a follower takes to pass the news on (at most a quarter). Two thirds are left.
async fn confirm(session: &zk::Client, node: &str) -> Result<Instant, zk::Error> {
    let asked = Instant::now();
    // A read would be answered by one server, which may itself be cut off.
    session.new_check_writer(node, None)?.commit().await?;
    Ok(asked + session.session_timeout() * 2 / 3)
}

async fn renew(session: zk::Client, node: String, lease: Lease) {
    while lease.is_held() {
        tokio::time::sleep(session.session_timeout() / 12).await;
        match confirm(&session, &node).await {
            Ok(end) => lease.set_end(end),
            Err(error) if fence::is_interruption(&error) => {}
            Err(_) => lease.end(),
        }
    }
}
