//! Questions about processes that only `/proc` can answer.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddrV4;
use std::path::Path;

use super::family::descendants;

/// Whether a descendant of `ancestor` holds the client's end of a connection on this machine.
pub fn holds_connection(ancestor: u32, client: SocketAddrV4, server: SocketAddrV4) -> bool {
    let Some(socket) = socket(client, server) else { return false };
    descendants(ancestor).into_iter().any(|process| {
        let open =
            fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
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
