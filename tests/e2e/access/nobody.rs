//! A second local user, whom only root can become.

use std::fs::{self, File};
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use nix::unistd::{User, setfsuid};
use tempfile::TempDir;

use crate::harness::*;

pub struct Nobody {
    pub user: User,
    /// Held open, since the path to it may be closed to this user.
    binary: File,
    home: TempDir,
}

impl Nobody {
    /// `None`, and the test ends, unless it runs as root.
    pub fn new() -> Option<Self> {
        is_root("act as a second user").then_some(())?;
        let (user, home) = (User::from_name("nobody").unwrap().unwrap(), TempDir::new().unwrap());
        nix::unistd::chown(home.path(), Some(user.uid), None).unwrap();
        Some(Nobody { user, binary: File::open(env!("CARGO_BIN_EXE_proffer")).unwrap(), home })
    }

    fn start(&self, master: &str, arguments: &[&str]) -> Process {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.binary.as_raw_fd()));
        command.uid(self.user.uid.as_raw()).gid(self.user.gid.as_raw()).current_dir(&self.home);
        Process::start(
            command
                .args(arguments)
                .env_clear()
                .env("PROFFER_MASTER", master)
                .env("PROFFER_CGROUPS_ROOT", "none")
                .env("PATH", "/usr/bin:/bin"),
        )
    }

    /// Runs a command of the binary against the master at this address.
    #[track_caller]
    pub fn run(&self, master: &str, arguments: &[&str]) -> Output {
        self.start(master, arguments).finish()
    }

    /// Starts a master, and gives its address.
    #[track_caller]
    pub fn master(&self, port: u16) -> (Process, String) {
        let port = port.to_string();
        let mut master = self.start("", &["master", "--port", &port, "--work-dir", "master"]);
        let line = master.wait_for_output("listening on http://");
        (master, line.split(' ').next().unwrap().to_owned())
    }

    /// Starts an agent, which has yet to join.
    pub fn agent(&self, master: &str, flags: &[&str]) -> Process {
        // It may make none, and would otherwise try below the machine's own.
        let own = ["agent", "--port", "0", "--work-dir", "agent", "--cgroups-root", "none"];
        self.start(master, &[&own, flags].concat())
    }

    /// Lets `act` reach `server` through a tunnel that this user runs.
    pub fn at<T>(&self, server: &mut Daemon, act: impl FnOnce(&Daemon) -> T) -> T {
        let entrance = TcpListener::bind("127.0.0.1:0").unwrap();
        let exit =
            std::mem::replace(&mut server.address, entrance.local_addr().unwrap().to_string());
        let (uid, target) = (self.user.uid, exit.clone());
        thread::spawn(move || {
            // This changes one thread only, and decides who owns its new sockets.
            setfsuid(uid);
            for near in entrance.incoming().flatten() {
                let far = TcpStream::connect(&target).unwrap();
                relay(near.try_clone().unwrap(), far.try_clone().unwrap());
                relay(far, near);
            }
        });
        let outcome = act(server);
        server.address = exit;
        outcome
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// An agent whose sandboxes other users' tasks can reach.
#[track_caller]
pub fn shared_agent(master: &Daemon, flags: &[&str]) -> Daemon {
    let agent = agent(master, "cpus:2;mem:512;disk:100;disk(db):100", flags);
    fs::set_permissions(agent.work_dir(), PermissionsExt::from_mode(0o755)).unwrap();
    agent
}
