//! The socket of a master or agent: HTTP or HTTPS, behind the gate.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::credentials::Credentials;
use crate::gate::{self, Gate};
use crate::pipelining::Batching;
use crate::tls::Tls;

/// How long a new connection may take over its TLS handshake, and over its first request's head.
const GREETING_TIME: Duration = Duration::from_secs(30);

/// How long a peer may leave data or keepalive probes unacknowledged.
const SILENCE_TIME: Duration = Duration::from_secs(120);

/// Every agent reconnects at once after a failover.
const BACKLOG: u32 = 4096;

/// How long open requests may go on after a shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// Who may connect, and how.
#[derive(Clone, Debug, Default)]
pub struct ListenOptions {
    /// Without them, a caller is the user who owns its socket.
    pub credentials: Option<Credentials>,
    /// With it, only HTTPS is spoken.
    pub tls: Option<Tls>,
    /// Without credentials, gives every caller every right, and permits listening beyond loopback.
    pub allow_unauthenticated: bool,
    /// DNS names of this server, besides `localhost` and the machine's own.
    pub hosts: Vec<String>,
}

/// A server cannot listen.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ListenError {
    #[error(
        "without credentials, anyone who can reach {0} could run commands in this cluster: \
         give --credentials FILE, or --allow-unauthenticated on a network that you trust"
    )]
    Unprotected(SocketAddr),
    #[error("{0} is already in use: stop what listens there, or choose another --port")]
    InUse(SocketAddr),
    #[error("cannot listen on {address}: {cause}; check --ip and --port")]
    Bind { address: SocketAddr, cause: io::Error },
}

/// A router, or a service around one.
pub trait Answerer:
    tower::Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<T> Answerer for T where
    T: tower::Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// A bound socket that does not answer yet.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
    gate: Arc<Gate>,
}

impl Listener {
    /// Binds `address`. Port 0 picks a free one.
    pub async fn bind(address: SocketAddr, options: &ListenOptions) -> Result<Self, ListenError> {
        let ListenOptions { credentials, tls, allow_unauthenticated, mut hosts } = options.clone();
        let is_loopback = address.ip().to_canonical().is_loopback();
        if !is_loopback && credentials.is_none() && !allow_unauthenticated {
            return Err(ListenError::Unprotected(address));
        }
        if !is_loopback && credentials.is_some() && tls.is_none() {
            tracing::warn!("secrets cross the network unencrypted: give --tls-cert and --tls-key");
        }
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => ListenError::InUse(address),
            _ => ListenError::Bind { address, cause },
        };
        let socket = listen(address).map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        hosts.extend(nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok()));
        Ok(Listener {
            socket,
            address,
            tls,
            gate: Arc::new(Gate {
                credentials,
                hosts,
                is_loopback,
                allow_unauthenticated,
                refusals: Default::default(),
            }),
        })
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Answers requests until `shutdown` resolves. Event streams do not hold that up.
    pub async fn serve(mut self, router: impl Answerer, shutdown: impl Future<Output = ()>) {
        let (stop, stopping) = watch::channel(());
        let mut connections = JoinSet::new();
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                // This `accept` pauses and tries again when descriptors run out.
                (stream, peer) = axum::serve::Listener::accept(&mut self.socket) => {
                    let (router, gate) = (router.clone(), self.gate.clone());
                    let connection = Connection { router, gate, stopping: stopping.clone() };
                    let tls = self.tls.clone();
                    connections.spawn(async move {
                        if let Err(error) = connection.run(stream, tls).await {
                            tracing::debug!(%peer, %error, "a connection broke");
                        }
                    });
                }
                Some(_) = connections.join_next() => {}
                () = &mut shutdown => break,
            }
        }
        drop((self.socket, stop));
        let _ = timeout(DRAIN_TIME, connections.join_all()).await;
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Connection<A> {
    router: A,
    gate: Arc<Gate>,
    stopping: watch::Receiver<()>,
}

impl<A: Answerer> Connection<A> {
    async fn run(self, stream: TcpStream, tls: Option<Tls>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        let probe = SILENCE_TIME / 4;
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(probe).with_interval(probe))?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(SILENCE_TIME))?;
        let peer =
            gate::Peer { ip: stream.peer_addr()?.ip(), owner: self.gate.find_owner(&stream) };
        match tls {
            Some(tls) => {
                self.answer(timeout(GREETING_TIME, tls.0.accept(stream)).await??, peer).await
            }
            None => self.answer(stream, peer).await,
        }
    }

    async fn answer(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: gate::Peer,
    ) -> io::Result<()> {
        let Connection { router, gate, mut stopping } = self;
        let router = TowerToHyperService::new(router);
        let greeted = Notify::new();
        let service = service_fn(|mut request: Request<Incoming>| {
            greeted.notify_one();
            let admitted = gate.admit(&mut request, peer).map(|()| router.call(request));
            async move {
                Ok::<_, Infallible>(gate::protect(match admitted {
                    Ok(response) => response.await?,
                    Err(denied) => denied.into_response(),
                }))
            }
        });
        // No idle timeout: pymesos keeps one connection for its calls, and never retries one.
        let connection = http1::Builder::new()
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(Batching::new(stream)), service);
        let mut connection = pin!(connection.with_upgrades());
        tokio::select! {
            ended = &mut connection => return ended.map_err(io::Error::other),
            Err(late) = timeout(GREETING_TIME, greeted.notified()) => return Err(late.into()),
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.map_err(io::Error::other)
    }
}
