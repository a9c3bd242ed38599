//! A real OCI registry on loopback.

use std::path::PathBuf;

use tempfile::TempDir;

use super::{Process, Value, json, venv};

pub struct Registry {
    /// `127.0.0.1:PORT`
    pub address: String,
    _process: Process,
    folder: TempDir,
}

impl Registry {
    /// `more` are further sections of its configuration, and `tls` is that of its listener.
    #[track_caller]
    pub fn start(mut more: Value, tls: Value) -> Self {
        let folder = TempDir::new().unwrap();
        more["version"] = "0.1".into();
        more["storage"] = json!({"filesystem": {"rootdirectory": folder.path()}});
        more["http"] = json!({"addr": "127.0.0.1:0", "tls": tls});
        let configuration = folder.path().join("config.yml");
        std::fs::write(&configuration, more.to_string()).unwrap();
        let mut process = Process::start(venv("docker-registry").arg("serve").arg(configuration));
        let line = process.wait_for_output("listening on ");
        Registry {
            address: line.split(['"', ',']).next().unwrap().into(),
            _process: process,
            folder,
        }
    }

    /// Where it keeps the blob of this digest, which is in hex.
    pub fn blob(&self, digest: &str) -> PathBuf {
        self.folder
            .path()
            .join(format!("docker/registry/v2/blobs/sha256/{digest:.2}/{digest}/data"))
    }
}
