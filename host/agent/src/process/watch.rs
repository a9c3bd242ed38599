//! The agent's end: starting supervisors, finding them again, and following what they report.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{SIGCONT, SIGKILL};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::family::{self, Process};
use super::{Channel, Report, Spec, helper};
use crate::state::{Cause, Order, Outcome};

/// How often to look whether a supervisor has been stopped.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How soon, and how many times, to look again at one that was, before giving it up.
const RESUME_INTERVAL: Duration = Duration::from_millis(50);
const RESUME_TRIES: usize = 100;

/// The directory of the supervisors' sockets and last reports.
pub struct Supervisors {
    path: PathBuf,
    directory: File,
}

/// The agent's hold on one supervisor.
pub struct Watch {
    process: String,
    supervisor: Option<Process>,
    /// `None` when the supervisor has gone.
    channel: Option<Channel>,
    /// What a new supervisor waits to be told.
    spec: Option<Spec>,
    report_file: PathBuf,
    /// Dropping it leaves it to tokio to reap.
    _child: Option<tokio::process::Child>,
}

impl Supervisors {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Supervisors { directory: File::open(&path)?, path })
    }

    /// Starts a supervisor. Its socket listens from before it exists until it exits, so a later
    /// agent can always tell whether it may still run.
    pub fn start(&self, process: &str, spec: Spec) -> io::Result<Watch> {
        let listener = UnixListener::bind(self.socket(process))?;
        let stream = self.connect(process)?;
        let mut command = helper("supervise");
        command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
        let child = tokio::process::Command::from(command).spawn()?;
        let supervisor = child.id().and_then(Process::find);
        let supervisor_started = supervisor.map(|supervisor| supervisor.started);
        let first = Report { supervisor: child.id(), supervisor_started, ..Report::default() };
        fs::write(&spec.report_file, serde_json::to_vec(&first)?)?;
        Ok(Watch {
            process: process.to_owned(),
            supervisor,
            channel: Some(Channel::new(stream)),
            report_file: spec.report_file.clone(),
            spec: Some(spec),
            _child: Some(child),
        })
    }

    /// Finds the supervisor that an earlier agent started, or what it left behind.
    pub fn find(&self, process: &str) -> io::Result<Watch> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        let channel = match self.connect(process) {
            Ok(stream) => Some(Channel::new(stream)),
            Err(gone) if matches!(gone.kind(), ConnectionRefused | NotFound) => None,
            Err(error) => return Err(error),
        };
        let (process, report_file) = (process.to_owned(), self.report_file(process));
        let first = read_report(&report_file).unwrap_or_default();
        let supervisor = first.supervisor.zip(first.supervisor_started);
        let supervisor = supervisor.map(|(pid, started)| Process { pid, started });
        Ok(Watch { process, supervisor, channel, spec: None, report_file, _child: None })
    }

    pub fn forget(&self, process: &str) {
        for path in [self.socket(process), self.report_file(process)] {
            let _ = fs::remove_file(path);
        }
    }

    pub(super) fn report_file(&self, process: &str) -> PathBuf {
        self.path.join(format!("{process}.json"))
    }

    fn connect(&self, process: &str) -> io::Result<tokio::net::UnixStream> {
        let stream = UnixStream::connect(self.socket(process))?;
        stream.set_nonblocking(true)?;
        stream.try_into()
    }

    /// A socket's path may have only 107 bytes, and a work directory's may be longer.
    fn socket(&self, process: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{process}.sock", self.directory.as_raw_fd()).into()
    }
}

impl Watch {
    /// Passes on orders and reports. The last report has an outcome.
    pub async fn follow(
        mut self,
        mut orders: mpsc::UnboundedReceiver<Order>,
        mut heard: impl FnMut(Report),
    ) {
        // Only while its socket is open is the supervisor known to be of this boot.
        if let Some(channel) = &mut self.channel {
            let relay = async {
                if let Some(spec) = self.spec.take() {
                    channel.send(&spec).await;
                }
                loop {
                    tokio::select! {
                        Some(order) = orders.recv() => channel.send(&order).await,
                        report = channel.receive::<Report>() => match report {
                            Some(report) if report.outcome.is_none() => heard(report),
                            last => break last,
                        },
                    }
                }
            };
            let last = tokio::select! {
                last = relay => last,
                never = keep_running(self.supervisor) => match never {},
            };
            if let Some(report) = last {
                return heard(report);
            }
        }
        match read_report(&self.report_file) {
            Some(report) if report.outcome.is_some() => heard(report),
            _ => {
                kill_strays(self.process).await;
                let outcome = Outcome { cause: Some(Cause::Vanished), ..Outcome::default() };
                heard(Report { outcome: Some(outcome), ..Report::default() });
            }
        }
    }
}

fn read_report(path: &Path) -> Option<Report> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A stopped supervisor enforces nothing, so this resumes it. One that something keeps stopping is
/// killed, and then so is its command.
async fn keep_running(supervisor: Option<Process>) -> Infallible {
    let Some(supervisor) = supervisor else { return std::future::pending().await };
    let mut tries = 0;
    loop {
        tries = if supervisor.is_stopped() { tries + 1 } else { 0 };
        if tries > 0 {
            supervisor.signal(if tries > RESUME_TRIES { SIGKILL } else { SIGCONT });
        }
        sleep(if tries > 0 { RESUME_INTERVAL } else { CHECK_INTERVAL }).await;
    }
}

/// Ends what a supervisor that was killed has left running.
async fn kill_strays(process: String) {
    let sweep = move || {
        while family::signal(family::marked(&process), SIGKILL) {
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    let _ = tokio::task::spawn_blocking(sweep).await;
}
