//! Unpacked images, kept until the room is needed.
//!
//! ```text
//! names/KEY -> ../unpacked/ID    what a name last meant. Its lock is held while it is pulled
//! unpacked/ID/                   `rootfs`, the image's `image.json`, and its `size`
//! containers/PROCESS/image -> ../../unpacked/ID
//! ```
//!
//! The login is part of KEY, so one framework cannot run a private image that another has pulled.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use nix::unistd::geteuid;
use sha2::{Digest, Sha256};

use super::Image;
use crate::disk::space_used;
use crate::state::MEGABYTE;

/// A registry that stalls must not hold the name's lock for ever.
const PULL_TIMEOUT: &str = "30m";

/// Links the container to its image, and first pulls that if it must.
pub fn provide(image: &Image) -> io::Result<()> {
    let pulled = || {
        let names = image.cache.join("names");
        for directory in [&names, &image.cache.join("unpacked"), &image.directory] {
            fs::create_dir_all(directory)?;
        }
        let key = hash(&[image.name.as_bytes(), image.login.as_deref().unwrap_or_default()]);
        let _pulling = lock(&names.join(format!("{key}.lock")))?;
        let known = fs::read_link(names.join(&key)).ok().filter(|_| !image.must_pull);
        if let Some(id) = known.as_deref().and_then(Path::file_name)
            && claim(image, id)?
        {
            return Ok(());
        }
        let registry = Registry::new(image)?;
        let manifest = registry.skopeo(&["inspect", "--raw"], "", &[])?;
        let id = hash(&[key.as_bytes(), &manifest]);
        if !claim(image, id.as_ref())? {
            add(image, &registry.unpack()?, &id)?;
        }
        let _ = fs::remove_file(names.join(&key));
        symlink(Path::new("../unpacked").join(&id), names.join(&key))
    };
    pulled()
        .map_err(|error| io::Error::other(format!("cannot get the image {}: {error}", image.name)))
}

fn hash(parts: &[&[u8]]) -> String {
    let each = parts.iter().map(Sha256::digest);
    hex::encode(each.fold(Sha256::new(), Digest::chain_update).finalize())
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock().map(|()| file)
}

/// Says whether the image is there. It then stays for as long as the container does.
fn claim(image: &Image, id: &OsStr) -> io::Result<bool> {
    let _all = lock(&image.cache.join("lock"))?;
    let Ok(unpacked) = File::open(image.cache.join("unpacked").join(id)) else { return Ok(false) };
    unpacked.set_modified(SystemTime::now())?;
    link(image, id).map(|()| true)
}

fn link(image: &Image, id: &OsStr) -> io::Result<()> {
    symlink(Path::new("../../unpacked").join(id), image.directory.join("image"))
}

/// Puts an image in the cache, and drops those that were used longest ago to make room.
fn add(image: &Image, unpacked: &Path, id: &str) -> io::Result<()> {
    let size = space_used(unpacked);
    if size > image.cache_bytes {
        let megabytes = size.div_ceil(MEGABYTE);
        return Err(io::Error::other(format!(
            "it takes {megabytes} MB, which is more than the agent's --image-cache-size"
        )));
    }
    fs::write(unpacked.join("size"), size.to_string())?;
    let _all = lock(&image.cache.join("lock"))?;
    fs::rename(unpacked, image.cache.join("unpacked").join(id))?;
    link(image, id.as_ref())?;
    let list =
        |name| fs::read_dir(image.cache.join(name)).map(|all| all.flatten().map(|it| it.path()));
    let in_use =
        Vec::from_iter(list("containers")?.filter_map(|it| it.join("image").canonicalize().ok()));
    let mut all = Vec::from_iter(list("unpacked")?.filter_map(|path| {
        let size: u64 = fs::read_to_string(path.join("size")).ok()?.parse().ok()?;
        Some((path.metadata().ok()?.modified().ok()?, size, path))
    }));
    all.sort();
    let mut total: u64 = all.iter().map(|it| it.1).sum();
    for (_, size, path) in all.into_iter().filter(|it| !in_use.contains(&it.2)) {
        if total > image.cache_bytes {
            // The agent empties the trash.
            fs::rename(
                &path,
                image.cache.with_file_name("trash").join(uuid::Uuid::new_v4().to_string()),
            )?;
            total -= size;
        }
    }
    Ok(())
}

/// Works in the container's directory, so that a pull which is cut short leaves nothing behind.
struct Registry<'a> {
    image: &'a Image,
    scratch: PathBuf,
}

impl<'a> Registry<'a> {
    fn new(image: &'a Image) -> io::Result<Self> {
        let scratch = image.directory.join("pull");
        fs::create_dir(&scratch)?;
        // Only `auths` is kept, since a credential helper is a program that the file names.
        let login: serde_json::Value =
            serde_json::from_slice(image.login.as_deref().unwrap_or(b"{}"))
                .map_err(|_| io::Error::other("its login is not a Docker config.json"))?;
        let auths = login.get("auths").cloned().unwrap_or(serde_json::json!({}));
        fs::write(scratch.join("auth.json"), serde_json::json!({"auths": auths}).to_string())?;
        Ok(Registry { image, scratch })
    }

    fn unpack(&self) -> io::Result<PathBuf> {
        self.skopeo(&["copy", "--quiet", "--remove-signatures"], "src-", &["oci:layout:image"])?;
        let mut umoci = self.command(&self.image.programs.umoci);
        umoci.arg("unpack").args((!geteuid().is_root()).then_some("--rootless"));
        output(umoci.args(["--image", "layout:image", "bundle"]))?;
        let mut skopeo = self.command(&self.image.programs.skopeo);
        let config = output(skopeo.args(["inspect", "--config", "oci:layout:image"]))?;
        fs::write(self.scratch.join("bundle/image.json"), config)?;
        fs::remove_dir_all(self.scratch.join("layout"))?;
        Ok(self.scratch.join("bundle"))
    }

    /// `prefix` is that of the flags which describe the source.
    fn skopeo(&self, before: &[&str], prefix: &str, after: &[&str]) -> io::Result<Vec<u8>> {
        let mut skopeo = self.command(&self.image.programs.skopeo);
        skopeo.args(["--command-timeout", PULL_TIMEOUT, "--tmpdir", "."]).args(before);
        skopeo.args([format!("--{prefix}authfile"), "auth.json".into()]);
        skopeo
            .args(is_on_loopback(&self.image.name).then(|| format!("--{prefix}tls-verify=false")));
        output(skopeo.arg(format!("docker://{}", self.image.name)).args(after))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.scratch).env("HOME", &self.scratch).stdin(Stdio::null());
        command
    }
}

/// Plain HTTP is for loopback only, as for policies.
fn is_on_loopback(name: &str) -> bool {
    let url = name
        .split_once('/')
        .and_then(|(host, _)| reqwest::Url::parse(&format!("http://{host}")).ok());
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

fn output(command: &mut Command) -> io::Result<Vec<u8>> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let message = last.split_once("msg=").map_or(last, |it| it.1.trim_matches(['"', ' ']));
    Err(io::Error::other(format!("{:.1000}", message.replace("\\\"", "\""))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_registry_on_loopback_may_speak_plain_http() {
        let on_loopback = ["localhost:5000/a", "127.0.0.2:1/a/b:c", "[::1]:5000/a"];
        let elsewhere = ["localhost", "debian:12", "localhost.example/a", "127.0.0.1.example/a"];
        assert!(on_loopback.into_iter().all(super::is_on_loopback));
        assert!(!elsewhere.into_iter().any(super::is_on_loopback));
    }
}
