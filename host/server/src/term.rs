//! One term of leadership: a master built from the store, and the engine that runs it.

use std::ops::Deref;
use std::sync::Arc;

use proffer_master::{Config, Master, Snapshot};
use proffer_mesos::v1;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::cluster::Utilisation;
use crate::election::Lease;
use crate::engine::{Clock, Engine, Stopped, Worker};
use crate::policies::{Background, Policies};
use crate::store::journal::{self, Journal};
use crate::store::{Store, StoreError};
use crate::tasks::Sandboxes;
use crate::{Error, Options, blocking, giving_way, policies};

/// How many snapshots are rendered at once. More would take cores and memory from offers.
const RENDERERS: usize = 2;

#[derive(Clone)]
pub(crate) struct Term(Arc<Shared>);

pub(crate) struct Shared {
    pub info: v1::MasterInfo,
    pub engine: Engine,
    pub journal: Journal,
    pub policies: Arc<Policies>,
    pub utilisation: Utilisation,
    pub sandboxes: Sandboxes,
    renderers: Arc<Semaphore>,
}

impl Deref for Term {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Term {
    /// `info.id` starts the ids that this term gives out, so no two terms may share it.
    pub async fn start(
        options: &Options,
        info: v1::MasterInfo,
        store: Store,
        lease: Lease,
    ) -> Result<(Term, Running), Error> {
        let (policy, stored) = (options.policy.clone(), store.clone());
        let ((rollout, policies), records) = blocking(move || {
            let records = journal::restore(&stored)?;
            Ok::<_, Error>((policies::restore(&policy, stored).map_err(Error::Policy)?, records))
        })
        .await?;

        let seed = uuid::Uuid::new_v4().as_u64_pair().1;
        let observe = options.recorder.is_some();
        let config = Config { info: info.clone(), seed, observe, ..options.master.clone() };
        let clock = Clock::start();
        let master = Master::new(config, records, clock.now());
        let (journal, writer) = Journal::start(store);
        let (background, watch) = Background::new();
        let (recorder, backlog) = (options.recorder.clone(), options.max_backlog);
        let (engine, worker) = Engine::start(
            (master, rollout),
            clock,
            journal.clone(),
            lease,
            recorder,
            backlog,
            watch,
        )?;
        background.start(&engine, policies.clone());

        let running = Running { engine: engine.clone(), worker, journal: journal.clone(), writer };
        let utilisation = Utilisation::watch(engine.clone());
        let renderers = Arc::new(Semaphore::new(RENDERERS));
        let shared = Shared {
            info,
            engine,
            journal,
            policies,
            utilisation,
            sandboxes: Sandboxes::default(),
            renderers,
        };
        Ok((Term(Arc::new(shared)), running))
    }

    /// Takes a snapshot, and renders it away from the engine and the network's threads.
    pub async fn render<T: Send + 'static>(
        &self,
        render: impl FnOnce(&Snapshot) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let turn = self.renderers.clone().acquire_owned().await;
        let snapshot = self.engine.snapshot().await?;
        Ok(blocking(move || (giving_way(move || render(&snapshot)), drop(turn)).0).await)
    }
}

/// The thread and the task of a term.
pub(crate) struct Running {
    engine: Engine,
    worker: Worker,
    journal: Journal,
    writer: JoinHandle<Result<(), StoreError>>,
}

impl Running {
    /// Runs until `end`, or until the term cannot go on. Then closes every stream and link, and
    /// writes what the store still lacks.
    pub async fn until(mut self, end: impl Future<Output = ()>) -> Result<(), Error> {
        let mut written = None;
        let outcome = tokio::select! {
            () = end => Ok(()),
            error = self.worker.failed() => Err(error),
            early = &mut self.writer => {
                written = Some(early);
                Ok(())
            }
        };
        let _ = self.engine.save_usage().await;
        self.worker.stop().await;
        self.journal.end();
        let written = match written {
            Some(early) => early,
            None => self.writer.await,
        };
        outcome.and(written.map_err(|_| Error::Panicked)?.map_err(Error::Store))
    }
}
