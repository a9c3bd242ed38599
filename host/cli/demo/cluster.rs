//! A master and agents on loopback, as child processes that cannot outlive this one.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proffer_client::{Client, Options};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::output::Listing;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Cluster {
    /// The master first, each with the signal that makes it end its work and exit.
    processes: Vec<(Child, Signal)>,
    address: String,
    directory: TempDir,
}

impl Cluster {
    pub fn new() -> anyhow::Result<Self> {
        let directory =
            TempDir::with_prefix("proffer-demo-").context("cannot make a work directory")?;
        Ok(Cluster { processes: Vec::new(), address: String::new(), directory })
    }

    /// The master's `IP:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::new(Options::new(self.address.parse()?))?)
    }

    pub async fn start_master(&mut self, port: u16, policy: &str) -> anyhow::Result<()> {
        let port = port.to_string();
        let arguments =
            ["master", "--port", &port, "--policy", policy, "--allocation-interval=200ms"];
        self.address = self.start(&arguments, Signal::SIGTERM, "listening on http://").await?;
        Ok(())
    }

    pub async fn start_agent(&mut self, resources: &str, rack: &str) -> anyhow::Result<()> {
        let arguments = [
            "agent",
            &format!("--master={}", self.address),
            &format!("--resources={resources};disk:1024"),
            &format!("--attributes=rack:{rack}"),
            // An address of its own, so that it has a name of its own.
            &format!("--ip=127.0.0.{}", self.processes.len()),
            "--port=0",
            "--no-switch-user",
            // A demonstration leaves nothing behind on the machine.
            "--cgroups-root=none",
            "--gc-delay=5mins",
        ];
        self.start(&arguments, Signal::SIGUSR1, "registered with ").await.map(drop)
    }

    /// Waits for `ready` in the new process's log, and gives the word that follows it.
    async fn start(
        &mut self,
        arguments: &[&str],
        stop: Signal,
        ready: &str,
    ) -> anyhow::Result<String> {
        let work_dir =
            self.directory.path().join(format!("{}-{}", arguments[0], self.processes.len()));
        let log = work_dir.with_extension("log");
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).arg("--work-dir").arg(&work_dir);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        // The user's settings are for their own cluster, and their Ctrl-C is for this process.
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"PROFFER_")) {
            command.env_remove(name);
        }
        command.process_group(0).kill_on_drop(true);
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call and allocates nothing, which is safe after fork.
        unsafe {
            command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(stop)?));
        }
        let (child, _) = self.processes.push_mut((command.spawn()?, stop));
        loop {
            let has_exited = child.try_wait()?.is_some();
            let text = fs::read_to_string(&log)?;
            match text.split_once(ready).and_then(|(_, rest)| rest.split_once(char::is_whitespace))
            {
                Some((word, _)) => return Ok(word.to_owned()),
                None if has_exited => {
                    return Err(Listing(text))
                        .context(format!("the {} did not start", arguments[0]));
                }
                None => sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Stops the agents with their tasks, and then the master, and deletes their files.
    pub async fn stop(mut self) {
        while let Some((mut child, signal)) = self.processes.pop() {
            child.id().map(|pid| kill(Pid::from_raw(pid.cast_signed()), signal));
            let _ = timeout(STOP_PATIENCE, child.wait()).await;
        }
    }
}
