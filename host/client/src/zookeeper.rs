//! Where masters announce themselves, in the layout that Mesos's clients expect.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use proffer_access::Secret;
use proffer_mesos::{Encoding, v1::MasterInfo};
use zookeeper_client as zk;

use crate::master_url::{UrlError, origin, with_port};

/// How a contender's node is named, before the number that ZooKeeper appends.
pub const CONTENDER_PREFIX: &str = "json.info_";

const DEFAULT_PORT: u16 = 2181;

/// `zk://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]/PATH`. It prints without the login.
#[derive(Clone, Debug)]
pub struct ZkUrl {
    hosts: String,
    path: String,
    login: Option<Secret>,
}

impl ZkUrl {
    /// The node whose children are the contenders.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether sessions authenticate, so that their nodes can be kept from others.
    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// Each server's `HOST:PORT`. There is at least one.
    pub fn servers(&self) -> impl Iterator<Item = &str> + Clone {
        self.hosts.split(',')
    }

    /// Opens a session, trying each server once.
    pub async fn connect(&self, session_timeout: Duration) -> Result<zk::Client, zk::Error> {
        self.connector(session_timeout).connect(&self.hosts).await
    }

    /// Logs in, and leaves a silent server soon enough to try two more within a leader's lease.
    pub fn connector(&self, session_timeout: Duration) -> zk::Connector {
        let connector = zk::Client::connector()
            .with_session_timeout(session_timeout)
            .with_connection_timeout(session_timeout / 5)
            .with_fail_eagerly();
        match &self.login {
            Some(login) => connector.with_auth("digest", login.expose().as_bytes()),
            None => connector,
        }
    }
}

impl FromStr for ZkUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let rest = text.trim().strip_prefix("zk://").ok_or(UrlError::MalformedZooKeeper)?;
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(l, r)| (Some(l), r));
        let (hosts, path) = rest.split_once('/').ok_or(UrlError::MalformedZooKeeper)?;
        let hosts: Vec<_> = hosts.split(',').map(|h| with_port(h.trim(), DEFAULT_PORT)).collect();
        let path = path.trim_end_matches('/');
        if hosts.iter().any(|host| origin(&format!("http://{host}")).is_err())
            || path.split('/').any(|part| matches!(part, "" | "." | ".."))
            || login.is_some_and(|login| !login.contains(':'))
        {
            return Err(UrlError::MalformedZooKeeper);
        }
        let login = login.map(|login| login.to_owned().into());
        Ok(ZkUrl { hosts: hosts.join(","), path: format!("/{path}"), login })
    }
}

impl fmt::Display for ZkUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "zk://{}{}", self.hosts, self.path)
    }
}

/// Whether the connection broke, and the session may yet resume on another. The client reports a
/// reset or a silent server as a custom error. A server that wakes may claim a session that has
/// left it, and the one in use then says that it has moved.
pub fn is_interruption(error: &zk::Error) -> bool {
    matches!(error, zk::Error::ConnectionLoss | zk::Error::Custom(_) | zk::Error::SessionMoved)
}

/// The contender with the lowest number.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    /// The whole path of its node.
    pub node: String,
    /// What it says of itself.
    pub info: MasterInfo,
}

impl Leader {
    /// `HOST:PORT`. A certificate names a host, so TLS goes by name and plain HTTP by address.
    pub fn authority(&self, by_name: bool) -> String {
        let address = self.info.address.as_ref();
        let ip = address.and_then(|address| address.ip.as_deref());
        let name = self.info.hostname.as_deref();
        let host = if by_name { name.or(ip) } else { ip.or(name) }.unwrap_or_default();
        let port = self.info.port;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

/// The leader under `path`, if there is one, and a watcher that fires when that may have changed.
pub async fn watch_leader(
    session: &zk::Client,
    path: &str,
) -> Result<(Option<Leader>, zk::OneshotWatcher), zk::Error> {
    loop {
        let (children, watcher) = match session.list_and_watch_children(path).await {
            Err(zk::Error::NoNode) => match session.check_and_watch_stat(path).await? {
                (None, watcher) => return Ok((None, watcher)),
                (Some(_), _) => continue,
            },
            listed => listed?,
        };
        let lowest = children.iter().filter(|name| name.starts_with(CONTENDER_PREFIX)).min();
        let Some(name) = lowest else { return Ok((None, watcher)) };
        let node = format!("{path}/{name}");
        let (json, _) = match session.get_data(&node).await {
            Err(zk::Error::NoNode) => continue,
            read => read?,
        };
        let info = Encoding::Json.decode(&json).map_err(|error| {
            zk::Error::UnexpectedError(format!("{node} does not describe a master: {error}"))
        })?;
        return Ok((Some(Leader { node, info }), watcher));
    }
}
