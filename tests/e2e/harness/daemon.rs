//! Real masters and agents.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{CgroupRoot, Output, Process, Reply, Request, proffer, wait_until};

/// Starts a master on a free port. Without `--zk` it leads by the time it listens.
#[track_caller]
pub fn master(flags: &[&str]) -> Daemon {
    Daemon::start(&[&["master"], flags].concat())
}

/// Starts an agent, and waits until `master` counts it.
#[track_caller]
pub fn agent(master: &Daemon, resources: &str, flags: &[&str]) -> Daemon {
    let own = ["agent", "--master", &master.address, "--resources", resources];
    let agent = Daemon::start(&[&own, flags].concat());
    wait_until("the agent to register", || {
        let agents = master.get("/slaves").json();
        agents["slaves"].as_array().unwrap().iter().any(|known| known["port"] == agent.port())
    });
    agent
}

/// A master or an agent with a work directory of its own. Its tasks end with it when dropped.
pub struct Daemon {
    /// `IP:PORT`
    pub address: String,
    pub process: Process,
    /// What [`Daemon::restart`] runs, without the port and the work directory.
    pub arguments: Vec<String>,
    pub cgroups: Option<CgroupRoot>,
    work_dir: TempDir,
}

impl Daemon {
    /// Runs the binary with a free port and an empty work directory, until it listens.
    #[track_caller]
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), arguments)
    }

    /// The same in a work directory that the test has prepared.
    #[track_caller]
    pub fn start_in(work_dir: TempDir, arguments: &[&str]) -> Self {
        Self::start_at(0, work_dir, arguments)
    }

    /// The same on a port that a client insists on.
    #[track_caller]
    pub fn start_at(port: u16, work_dir: TempDir, arguments: &[&str]) -> Self {
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        let cgroups = (arguments[0] == "agent").then(CgroupRoot::new).flatten();
        let (process, address) = listen(&arguments, port, work_dir.path(), cgroups.as_ref());
        Daemon { address, process, arguments, cgroups, work_dir }
    }

    pub fn port(&self) -> u16 {
        self.address.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn work_dir(&self) -> &Path {
        self.work_dir.path()
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// Sends `signal`, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> Output {
        self.process.signal(signal);
        self.process.finish()
    }

    /// Kills it if it still runs, then starts it with the same port and work directory.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop(Signal::SIGKILL);
        (self.process, _) =
            listen(&self.arguments, self.port(), self.work_dir(), self.cgroups.as_ref());
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &format!("http://{}{path}", self.address))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path).json(body).send()
    }

    /// Runs a command of the binary against this master.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        Process::start(proffer(arguments).env("PROFFER_MASTER", &self.address)).finish()
    }
}

#[track_caller]
fn listen(
    arguments: &[String],
    port: u16,
    work_dir: &Path,
    cgroups: Option<&CgroupRoot>,
) -> (Process, String) {
    let mut command = proffer(&[]);
    // An agent would otherwise ask the caller's proxy for what a test serves.
    command.env("NO_PROXY", "*").envs(cgroups.map(|root| ("PROFFER_CGROUPS_ROOT", &root.name)));
    command.args(arguments).args(["--port", &port.to_string(), "--work-dir"]).arg(work_dir);
    let mut process = Process::start(&mut command);
    let url = process.wait_for_output("listening on http");
    let address = url.split_once("://").unwrap().1.split([' ', '"', ',']).next().unwrap();
    (process, address.to_owned())
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // A supervisor that is starting would make its cgroup again after the test has removed it.
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.pid()));
        let threads = threads.into_iter().flatten().flatten().filter(|_| self.process.is_running());
        let lists =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
        let children: String = lists.collect();
        self.process.signal(Signal::SIGKILL);
        for pid in children.split_whitespace().filter_map(|pid| pid.parse().ok()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
        // Tasks leave their agent's session and may outlive it, but they run in its sandboxes.
        let Ok(work_dir) = self.work_dir().canonicalize() else { return };
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let directory = std::fs::read_link(entry.path().join("cwd"));
            if directory.is_ok_and(|directory| directory.starts_with(&work_dir))
                && let Ok(pid) = entry.file_name().to_string_lossy().parse()
            {
                let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
            }
        }
    }
}
