//! A ZooKeeper session that resumes before a lease can run out.
//!
//! Left to itself, the client doubles its pause after each failed connection, and may go back to
//! the server that has just fallen silent. So it is given one server at a time, on a runtime that
//! is dropped with the connection, and this module chooses when and where to resume.

use std::time::{Duration, Instant};

use proffer_client::zookeeper::{ZkUrl, is_interruption};
use tokio::runtime::{self, Handle};
use tokio::sync::watch;
use zookeeper_client as zk;

/// The pause after every server has failed once.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Clones share the session, which is closed when the last is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Session(watch::Receiver<State>);

/// The connection, nothing while there is none, or why the session has ended.
type State = Option<Result<Connection, zk::Error>>;

#[derive(Clone, Debug)]
struct Connection {
    client: zk::Client,
    runtime: Handle,
}

impl Session {
    /// Tries each server once.
    pub async fn open(url: &ZkUrl, timeout: Duration) -> Result<Self, zk::Error> {
        let (state, receiver) = watch::channel(None);
        let mut keeper = Keeper { url: url.clone(), timeout, resumable: None, state };
        let keep = move || {
            let end = keeper.run();
            keeper.state.send_replace(Some(Err(end)));
        };
        std::thread::Builder::new().name("zookeeper".into()).spawn(keep).map_err(unexpected)?;
        let mut session = Session(receiver);
        session.connection().await?;
        Ok(session)
    }

    async fn connection(&mut self) -> Result<Connection, zk::Error> {
        let state = self.0.wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        state.unwrap_or(Err(zk::Error::ClientClosed))
    }

    /// Waits for a connection, and makes a request on it.
    pub async fn once<T, Request: Future<Output = Result<T, zk::Error>>>(
        &self,
        request: impl FnOnce(zk::Client) -> Request,
    ) -> Result<T, zk::Error> {
        self.on_connection(|connection| request(connection.client)).await
    }

    /// Repeats a request whose connection broke. The session's end puts a stop to that.
    pub async fn retrying<T, Request: Future<Output = Result<T, zk::Error>>>(
        &self,
        request: impl Fn(zk::Client) -> Request,
    ) -> Result<T, zk::Error> {
        loop {
            match self.once(&request).await {
                Err(error) if is_interruption(&error) => {}
                outcome => return outcome,
            }
        }
    }

    /// The same for a request that sets a watch. The future that it gives ends when the watch
    /// fires, or is lost with its connection.
    pub async fn watching<T, Request>(
        &self,
        request: impl Fn(zk::Client) -> Request,
    ) -> Result<(T, tokio::task::JoinHandle<zk::WatchedEvent>), zk::Error>
    where
        Request: Future<Output = Result<(T, zk::OneshotWatcher), zk::Error>>,
    {
        loop {
            let watched = self.on_connection(|Connection { client, runtime }| {
                let answered = request(client);
                // A watcher panics if it is polled after its connection's runtime has gone.
                async move { answered.await.map(|(it, watch)| (it, runtime.spawn(watch.changed()))) }
            });
            match watched.await {
                Err(error) if is_interruption(&error) => {}
                outcome => return outcome,
            }
        }
    }

    async fn on_connection<T, Request: Future<Output = Result<T, zk::Error>>>(
        &self,
        request: impl FnOnce(Connection) -> Request,
    ) -> Result<T, zk::Error> {
        let mut session = self.clone();
        match request(session.connection().await?).await {
            // This is how the client reports a request that was dropped with its runtime.
            Err(zk::Error::UnexpectedError(_)) if session.0.has_changed().unwrap_or(true) => {
                Err(zk::Error::ConnectionLoss)
            }
            outcome => outcome,
        }
    }
}

/// The thread that keeps a session connected.
struct Keeper {
    url: ZkUrl,
    timeout: Duration,
    /// The session once it exists, and when it last had a connection.
    resumable: Option<(zk::SessionInfo, Instant)>,
    state: watch::Sender<State>,
}

impl Keeper {
    /// Goes round the servers, and gives the reason why the session has ended.
    fn run(&mut self) -> zk::Error {
        let url = self.url.clone();
        let count = url.servers().count();
        let first = uuid::Uuid::new_v4().as_u64_pair().1 as usize % count;
        for (tries, server) in (1..).zip(url.servers().cycle().skip(first)) {
            let runtime = runtime::Builder::new_current_thread().build().map_err(unexpected);
            match runtime.and_then(|runtime| runtime.block_on(self.serve(server))) {
                Err(end) if end != zk::Error::NoHosts && !is_interruption(&end) => return end,
                _ if tries % count != 0 => {}
                // A new leader of ZooKeeper's gives every session its whole timeout again.
                _ if self.was_connected_within(self.timeout * 3 / 2) => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                _ => break,
            }
        }
        zk::Error::NoHosts
    }

    fn was_connected_within(&self, time: Duration) -> bool {
        self.resumable.as_ref().is_some_and(|(_, connected)| connected.elapsed() < time)
    }

    /// Succeeds once a connection that was in use has broken.
    async fn serve(&mut self, server: &str) -> Result<(), zk::Error> {
        let client = self.connect(server).await?;
        let (session, mut changes) = (client.session().clone(), client.state_watcher());
        self.timeout = client.session_timeout();
        self.state.send_replace(Some(Ok(Connection { client, runtime: Handle::current() })));
        let is_dropped = tokio::select! {
            _ = changes.changed() => false,
            () = self.state.closed() => true,
        };
        self.state.send_replace(None);
        if is_dropped {
            // With its last handle gone, the client closes the session.
            changes.changed().await;
            return Err(zk::Error::ClientClosed);
        }
        tracing::warn!("lost the connection to ZooKeeper at {server}");
        self.resumable = Some((session, Instant::now()));
        Ok(())
    }

    async fn connect(&self, server: &str) -> Result<zk::Client, zk::Error> {
        let connector = self.url.connector(self.timeout);
        let Some((session, _)) = &self.resumable else { return connector.connect(server).await };
        let client = connector.with_session(session.clone()).connect(server).await?;
        // After a transaction, whatever its result, this server is behind none that was used before.
        let caught_up = client.new_check_writer(self.url.path(), None)?.commit().await;
        match caught_up {
            Err(zk::CheckWriteError::RequestFailed { source }) => Err(source),
            _ => Ok(client),
        }
    }
}

fn unexpected(error: std::io::Error) -> zk::Error {
    zk::Error::UnexpectedError(error.to_string())
}
