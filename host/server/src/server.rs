//! A master's life, from binding its port to its last write.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use proffer_access::{ListenError, ListenOptions, Listener};
use proffer_master::{Config, master_info};
use proffer_mesos::v1;
use tokio::sync::oneshot;

use crate::election::lifecycle::{Contender, Election};
use crate::election::{ElectionError, Lease};
use crate::http::app::{App, Leadership};
use crate::http::routes;
use crate::store::{Store, StoreError, WorkDir};
use crate::term::Term;
use crate::{PolicyOptions, blocking};

/// How to run a master.
pub struct Options {
    /// Where to listen. Port 0 picks a free one.
    pub address: SocketAddr,
    /// Who may connect, and how.
    pub listen: ListenOptions,
    /// The name under which others reach this master.
    pub hostname: String,
    /// The address under which they do.
    pub advertised_ip: IpAddr,
    /// The port, if it is not the one listened on.
    pub advertised_port: Option<u16>,
    /// Its region and zone.
    pub domain: Option<v1::DomainInfo>,
    /// Holds the store.
    pub work_dir: PathBuf,
    /// With it, this master is one of several, and the store is in ZooKeeper.
    pub election: Option<Election>,
    /// The state machine's settings. Each term sets `info` and `seed`.
    pub master: Config,
    /// Where policies come from.
    pub policy: PolicyOptions,
    /// How many bytes of events may wait for one subscriber or agent before it is dropped.
    pub max_backlog: usize,
    /// Where to record agents and tasks.
    pub recorder: Option<crate::Recorder>,
}

impl Options {
    /// The identity of a new term.
    pub(crate) fn new_info(&self, port: u16) -> v1::MasterInfo {
        let address = SocketAddr::new(self.advertised_ip, self.advertised_port.unwrap_or(port));
        let info = master_info(&uuid::Uuid::new_v4().to_string(), &self.hostname, address);
        v1::MasterInfo { domain: self.domain.clone(), ..info }
    }
}

/// Why a master cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Election(#[from] ElectionError),
    #[error("cannot use the policy: {0}")]
    Policy(crate::JsonError),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("this master is no longer the leader")]
    Deposed,
    #[error("the master met an internal error, shown above; restart it to recover from its store")]
    Panicked,
}

/// Runs a master until `shutdown` resolves.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let listener = Listener::bind(options.address, &options.listen).await?;
    let (app, port) = (App::default(), listener.address().port());
    if let Some(election) = &options.election {
        let work_dir = WorkDir::lock(&options.work_dir)?;
        work_dir.check_for_zookeeper()?;
        let contender =
            Contender { options: &options, election, work_dir: work_dir.into(), app: &app, port };
        return serve(listener, &app, contender.run(shutdown)).await;
    }
    let work_dir = options.work_dir.clone();
    let store = blocking(move || Store::open(work_dir)).await?;
    let info = options.new_info(port);
    let (term, running) = Term::start(&options, info, store, Lease::forever()).await?;
    app.set(Leadership::Leading(term));
    serve(listener, &app, running.until(shutdown)).await
}

/// Answers requests for as long as `life` lasts.
async fn serve(
    listener: Listener,
    app: &App,
    life: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    tracing::info!("listening on {}://{}", listener.scheme(), listener.address());
    let (stop, stopped) = oneshot::channel::<()>();
    let router = routes::router(app.clone());
    let serving = tokio::spawn(listener.serve(router, async { _ = stopped.await }));

    let outcome = life.await;
    app.set(Leadership::Unknown);
    drop(stop);
    serving.await.map_err(|_| Error::Panicked)?;
    outcome
}
