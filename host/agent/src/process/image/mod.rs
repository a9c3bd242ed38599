//! Commands that run from an image: `skopeo` pulls it, `umoci` unpacks it, and `crun` runs it.

mod bundle;
mod cache;

use std::io;
use std::path::PathBuf;

pub use bundle::{check_command, run_command};
pub use cache::provide;
use serde::{Deserialize, Serialize};

/// Where a container finds its sandbox, as in Mesos.
pub const SANDBOX: &str = "/mnt/mesos/sandbox";

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub must_pull: bool,
    /// A Docker `config.json`.
    pub login: Option<Vec<u8>>,
    /// Whether Docker's rules make its command line, or those of Mesos's own containerizer.
    pub is_docker: bool,
    pub is_shell: bool,
    pub is_privileged: bool,
    pub hostname: Option<String>,
    pub programs: Programs,
    /// Holds every image.
    pub cache: PathBuf,
    pub cache_bytes: u64,
    /// Holds this container's own files.
    pub directory: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Programs {
    skopeo: PathBuf,
    umoci: PathBuf,
    crun: PathBuf,
}

impl Programs {
    /// Looks at each launch, so that an agent needs no restart once they are installed.
    pub fn find() -> io::Result<Self> {
        let find = |name| {
            which::which(name).and_then(|it| it.canonicalize().or(Ok(it))).map_err(|_| {
                io::Error::other(format!(
                    "this agent cannot run images, since {name} is not on its PATH: install crun, \
                     skopeo and umoci there"
                ))
            })
        };
        Ok(Programs { crun: find("crun")?, skopeo: find("skopeo")?, umoci: find("umoci")? })
    }
}
