//! Asks the kernel who holds one end of a TCP connection on this machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, SocketAddr};

use nix::libc;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;

use crate::LocalUser;

/// The type of both the question and its answer in `sock_diag(7)`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;

/// ESTABLISHED, and FIN_WAIT1 and FIN_WAIT2 for an end that has only finished sending.
const CONNECTED_STATES: [u8; 3] = [1, 4, 5];

/// A connected socket that some process on this machine has open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalSocket {
    /// Who made it.
    pub owner: LocalUser,
    /// As in `socket:[INODE]`, a link in `/proc/PID/fd`.
    pub inode: u32,
}

impl LocalSocket {
    /// The other end of `stream`.
    pub fn peer_of(stream: &TcpStream) -> Option<Self> {
        let found = Self::find(stream.peer_addr().ok()?, stream.local_addr().ok()?);
        // After a reset, the same addresses may belong to someone else's new connection.
        found.filter(|_| stream.peer_addr().is_ok())
    }

    /// The socket at `own` that is connected to `other`.
    pub fn find(own: SocketAddr, other: SocketAddr) -> Option<Self> {
        let ends = [own, other].map(|end| SocketAddr::new(end.ip().to_canonical(), end.port()));
        // A kernel may be built without `sock_diag`, and a container may forbid it.
        look_up(ends).unwrap_or_else(|_| scan(ends))
    }

    /// A socket that has been closed lingers without an inode, and is then listed as root's.
    fn new(state: u8, uid: u32, inode: u32) -> Option<Self> {
        let is_held = CONNECTED_STATES.contains(&state) && inode != 0;
        is_held.then_some(LocalSocket { owner: LocalUser { uid }, inode })
    }
}

/// One look into the kernel's hash table, however many sockets there are.
fn look_up([own, other]: [SocketAddr; 2]) -> io::Result<Option<LocalSocket>> {
    let family = if own.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let padded = |end: SocketAddr| match end.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let question = [
        // `nlmsghdr`: the length, type and flags, and no sequence number or port.
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // `inet_diag_req_v2`: no extensions, and every state.
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4],
        // `inet_diag_sockid`: the two ends, any interface, and no cookie.
        &own.port().to_be_bytes(),
        &other.port().to_be_bytes(),
        &padded(own),
        &padded(other),
        &[0; 4],
        &[0xff; 8],
    ];
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    // The answer is there by the time that `send` returns.
    let mut kernel =
        Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM.nonblocking(), protocol)?;
    kernel.send(&question.concat())?;
    // An `nlmsghdr` and an `inet_diag_msg`, which has the state second, and ends in uid and inode.
    let mut answer = [0; 88];
    if kernel.read(&mut answer)? < answer.len() || answer[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes()
    {
        return Err(io::ErrorKind::NotFound.into());
    }
    let number = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| answer[at + byte]));
    Ok(LocalSocket::new(answer[17], number(80), number(84)))
}

/// Reads through every socket that `/proc` lists.
fn scan(ends: [SocketAddr; 2]) -> Option<LocalSocket> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    rows.find_map(|row| match Vec::from_iter(row.split_whitespace())[..] {
        [_, own, other, state, _, _, _, uid, _, inode, ..]
            if [address(own)?, address(other)?] == ends =>
        {
            LocalSocket::new(
                u8::from_str_radix(state, 16).ok()?,
                uid.parse().ok()?,
                inode.parse().ok()?,
            )
        }
        _ => None,
    })
}

/// `/proc` writes an IP address in hex, as words of 32 bits in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let ip = match ip.len() {
        8 => IpAddr::from(word(0)?),
        _ => <[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].concat()).ok()?.into(),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::*;

    /// What each way of asking says of the client's end. Outside CI, a kernel may lack the first.
    fn answers(server: &TcpStream) -> Vec<Option<LocalSocket>> {
        let ends = [server.peer_addr().unwrap(), server.local_addr().unwrap()];
        let plain = ends.map(|end| SocketAddr::new(end.ip().to_canonical(), end.port()));
        let ways = [scan(plain), LocalSocket::find(ends[0], ends[1])];
        let looked_up = look_up(plain);
        assert!(looked_up.is_ok() || std::env::var_os("CI").is_none(), "{looked_up:?}");
        looked_up.into_iter().chain(ways).collect()
    }

    #[test]
    fn a_socket_has_an_owner_until_it_is_closed_and_is_then_not_roots() {
        let mapped = "::ffff:127.0.0.1";
        for (bound, called) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.0.0.9", "127.0.0.9"),
            ("::1", "::1"),
            (mapped, "127.0.0.1"),
            ("127.0.0.1", mapped),
        ] {
            let listener = TcpListener::bind((bound, 0)).unwrap();
            let client =
                TcpStream::connect((called, listener.local_addr().unwrap().port())).unwrap();
            let (server, _) = listener.accept().unwrap();
            let inode = nix::sys::stat::fstat(&client).unwrap().st_ino as u32;
            let expected = Some(LocalSocket { owner: LocalUser::current(), inode });
            assert!(answers(&server).iter().all(|it| *it == expected), "{called} to {bound}");
            client.shutdown(Shutdown::Write).unwrap();
            assert!(answers(&server).iter().all(|it| *it == expected), "{called} to {bound}");
            drop(client);
            assert!(answers(&server).iter().all(Option::is_none), "{called} to {bound}");
        }
    }

    #[test]
    fn a_listener_on_the_same_port_is_not_taken_for_a_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        assert_eq!(LocalSocket::find(address, address), None);
    }
}
