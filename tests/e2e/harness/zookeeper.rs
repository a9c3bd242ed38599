//! Debian's ZooKeeper, alone on a loopback port.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use proffer_client::zookeeper::ZkUrl;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Process, block_on, wait_for};

const JAR: &str = "/usr/share/java/zookeeper.jar";

pub struct ZooKeeper {
    pub process: Process,
    /// Bound without listening, which lets the server bind its port and keeps it from others.
    reserved: TcpSocket,
    directory: TempDir,
}

impl ZooKeeper {
    #[track_caller]
    pub fn start() -> Self {
        assert!(std::fs::exists(JAR).unwrap(), "{JAR} is missing: run scripts/install-test-tools");
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let port = reserved.local_addr().unwrap().port();
        let directory = TempDir::new().unwrap();
        let data = directory.path().join("data").display().to_string();
        let settings = format!(
            "clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir={data}\ntickTime=250\n\
             maxSessionTimeout=60000\nadmin.enableServer=false\nforceSync=no\npreAllocSize=1024\n"
        );
        std::fs::write(directory.path().join("zoo.cfg"), settings).unwrap();
        let zookeeper = ZooKeeper { process: launch(&directory), reserved, directory };
        zookeeper.session();
        zookeeper
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        self.reserved.local_addr().unwrap().to_string()
    }

    /// `zk://127.0.0.1:PORT/PATH`
    pub fn url(&self, path: &str) -> String {
        format!("zk://{}/{path}", self.address())
    }

    /// A session with no login.
    #[track_caller]
    pub fn session(&self) -> zookeeper_client::Client {
        let url: ZkUrl = self.url("any").parse().unwrap();
        wait_for("ZooKeeper", || block_on(url.connect(Duration::from_secs(20))).ok())
    }

    /// Kills it if it still runs, and starts it with the same data.
    #[track_caller]
    pub fn restart(&mut self) {
        self.process.signal(Signal::SIGKILL);
        self.process.finish();
        self.process = launch(&self.directory);
        self.session();
    }
}

fn launch(directory: &TempDir) -> Process {
    let mut java = Command::new("java");
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
    java.args(["-cp", JAR, "org.apache.zookeeper.server.ZooKeeperServerMain"]);
    Process::start(java.arg(directory.path().join("zoo.cfg")))
}
