//! Questions about processes that only `/proc` can answer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddrV4;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::MARKER;

/// The processes below `ancestor`, parents before their children.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    with_descendants(vec![ancestor]).split_off(1)
}

/// The processes that carry a command's id in their environment, and their descendants.
pub fn marked(process: &str) -> Vec<u32> {
    let marker = format!("{MARKER}={process}");
    let is_marked = |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|variable| variable == marker.as_bytes())
    };
    with_descendants(pids().filter(is_marked).collect())
}

/// Says whether any process got the signal.
pub fn signal(pids: Vec<u32>, signal: Signal) -> bool {
    let send = |pid: &u32| kill(Pid::from_raw(pid.cast_signed()), signal).is_ok();
    pids.into_iter().filter(send).count() > 0
}

/// Whether a descendant of `ancestor` holds the client's end of a connection on this machine.
pub fn holds_connection(ancestor: u32, client: SocketAddrV4, server: SocketAddrV4) -> bool {
    let Some(socket) = socket(client, server) else { return false };
    descendants(ancestor).into_iter().any(|pid| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let mut targets = open.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.any(|target| target == Path::new(&socket))
    })
}

/// How a link in `/proc/PID/fd` would name the socket from `local` to `remote`.
fn socket(local: SocketAddrV4, remote: SocketAddrV4) -> Option<String> {
    // The JVM, for one, reaches IPv4 addresses through IPv6 sockets.
    let mapped = format!("{:016X}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    let tables = [("/proc/net/tcp", ""), ("/proc/net/tcp6", &mapped)];
    let search = |(table, prefix): (&str, &str)| {
        let [local, remote] = [local, remote].map(|address| {
            let ip = u32::from_ne_bytes(address.ip().octets());
            format!("{prefix}{ip:08X}:{:04X}", address.port())
        });
        BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok).find_map(|row| {
            match Vec::from_iter(row.split_whitespace())[..] {
                [_, from, to, _, _, _, _, _, _, inode, ..] if from == local && to == remote => {
                    (inode != "0").then(|| format!("socket:[{inode}]"))
                }
                _ => None,
            }
        })
    };
    tables.into_iter().find_map(search)
}

fn with_descendants(mut family: Vec<u32>) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for (pid, parent) in pids().filter_map(|pid| Some((pid, parent(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    let mut next = 0;
    while let Some(pid) = family.get(next) {
        family.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    family
}

fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The state and the parent follow the name, which is in brackets and may hold any byte.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}
