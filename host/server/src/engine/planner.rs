//! The thread on which policies plan rounds, so that none can hold the engine up.

use std::io;
use std::sync::mpsc::{Sender, channel};

use proffer_rollout::{FinishedRound, RoundJob};
use tokio::sync::mpsc;

/// The thread ends once this is dropped.
pub(super) struct Planner {
    jobs: Sender<RoundJob>,
    finished: mpsc::Receiver<FinishedRound>,
}

impl Planner {
    pub fn start() -> io::Result<Self> {
        let (jobs, waiting) = channel::<RoundJob>();
        let (finish, finished) = mpsc::channel(1);
        let plan_each =
            move || waiting.into_iter().try_for_each(|job| finish.try_send(job.run()).ok());
        proffer_runtime::thread("planner").spawn(plan_each)?;
        Ok(Self { jobs, finished })
    }

    /// Only one round may be in flight.
    pub fn plan(&self, job: RoundJob) {
        let _ = self.jobs.send(job);
    }

    /// `None` means that the thread has panicked.
    pub async fn finished(&mut self) -> Option<FinishedRound> {
        self.finished.recv().await
    }
}
