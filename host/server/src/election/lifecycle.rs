//! The life of a master among several: stand, follow, lead, and stand again.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use proffer_client::zookeeper::ZkUrl;
use proffer_mesos::v1;

use crate::election::{Candidate, ElectionError, Fence};
use crate::http::app::{App, Leadership};
use crate::store::{self, Store, WorkDir};
use crate::term::{Running, Term};
use crate::{Error, Options, blocking};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How to take part in an election.
#[derive(Clone, Debug)]
pub struct Election {
    /// Where the masters meet, and keep their store.
    pub url: ZkUrl,
    /// How long ZooKeeper waits for a silent leader before it lets the next one lead.
    pub session_timeout: Duration,
}

pub(crate) struct Contender<'a> {
    pub options: &'a Options,
    pub election: &'a Election,
    pub work_dir: Arc<WorkDir>,
    pub app: &'a App,
    pub port: u16,
}

impl Contender<'_> {
    /// Outlasts any loss of the lead or of ZooKeeper. Ends with `shutdown`, or a fault of the store.
    pub async fn run(&self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let mut shutdown = pin!(shutdown);
        loop {
            let mut candidate = None;
            let outcome = self.stand_once(&mut candidate, shutdown.as_mut()).await;
            self.app.set(Leadership::Unknown);
            if let Some(candidate) = candidate {
                candidate.withdraw().await;
            }
            match outcome {
                Err(error) if is_passing(&error) => tracing::warn!("{error}; standing again"),
                outcome => return outcome,
            }
            if tokio::time::timeout(RETRY_PAUSE, &mut shutdown).await.is_ok() {
                return Ok(());
            }
        }
    }

    /// Succeeds only if `shutdown` has resolved.
    async fn stand_once(
        &self,
        candidate: &mut Option<Candidate>,
        mut shutdown: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<(), Error> {
        let elected = async {
            let (info, Election { url, session_timeout }) =
                (self.options.new_info(self.port), self.election);
            let candidate = candidate.insert(Candidate::stand(url, *session_timeout, &info).await?);
            let granted = candidate.session_timeout();
            if granted != *session_timeout {
                tracing::warn!("ZooKeeper's limits make the session timeout {granted:?}");
            }
            self.follow(candidate, &info).await?;
            let fence = candidate.take_office().await?;
            Ok::<_, Error>((fence.lease().clone(), self.start_term(fence, info).await?))
        };
        let (lease, running) = tokio::select! {
            elected = elected => elected?,
            () = &mut shutdown => return Ok(()),
        };
        let mut is_shutdown = false;
        let end = async {
            tokio::select! {
                () = shutdown => is_shutdown = true,
                () = lease.lapsed() => {}
            }
            self.app.set(Leadership::Unknown);
        };
        match running.until(end).await {
            Err(error) if !is_passing(&error) => Err(error),
            _ if is_shutdown => Ok(()),
            outcome => outcome.and(Err(Error::Deposed)),
        }
    }

    /// Redirects to each earlier candidate in turn, until none is left.
    async fn follow(&self, candidate: &Candidate, own: &v1::MasterInfo) -> Result<(), Error> {
        let mut followed = None;
        while let Some((rival, changed)) = candidate.rival().await? {
            let leader = &rival.info;
            // This master's own node from before a crash must not send clients in a circle.
            let is_own_ghost = leader.address == own.address;
            if followed.replace(leader.id.clone()).as_ref() != Some(&leader.id) {
                let (host, port) = (leader.hostname(), leader.port);
                if is_own_ghost {
                    tracing::warn!(
                        "the leader has this master's address, {host}:{port}: waiting for that \
                         session to time out. If it is another machine's, give each its own --ip"
                    );
                } else {
                    tracing::info!("standing by; the leader is {host}:{port}");
                }
            }
            self.app.set(match is_own_ghost {
                true => Leadership::Unknown,
                false => Leadership::Following(rival.into()),
            });
            store::note_if_present(candidate, &self.election.url, &self.work_dir).await?;
            changed.await;
        }
        self.app.set(Leadership::Unknown);
        Ok(())
    }

    async fn start_term(&self, fence: Fence, info: v1::MasterInfo) -> Result<Running, Error> {
        let (lease, work_dir) = (fence.lease().clone(), self.work_dir.clone());
        let store = blocking(move || Store::open_zookeeper(fence, &work_dir)).await?;
        let started = Term::start(self.options, info, store, lease.clone()).await;
        let (term, running) =
            started.map_err(|error| if lease.is_held() { error } else { Error::Deposed })?;
        self.app.set(Leadership::Leading(term));
        tracing::info!("leading the cluster at {}", self.election.url);
        Ok(running)
    }
}

fn is_passing(error: &Error) -> bool {
    match error {
        Error::Store(error) => error.is_deposed(),
        _ => matches!(error, Error::Deposed | Error::Election(ElectionError::Unreachable { .. })),
    }
}
