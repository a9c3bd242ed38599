//! What a supervisor does on its command's behalf: keeping its output, and forwarding its ports.
//!
//! Each runs on a thread that has only the user's rights to files. Its sockets are that user's too, so
//! a master that tells local callers apart by their sockets does not take the command for root.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use nix::unistd::{self, User};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::Spec;
use crate::disk::output::Output;

/// Only a process outside the command's family can keep a pipe open for longer.
const OUTPUT_PATIENCE: Duration = Duration::from_secs(5);

/// Further connections to a forwarded port wait.
const MAX_CONNECTIONS: usize = 4096;

/// The writing ends of a command's standard output and error.
pub struct Pipes {
    writers: [PipeWriter; 2],
    /// Closes when both have been copied to their end.
    copying: Receiver<io::Result<()>>,
}

impl Pipes {
    pub fn open(spec: &Spec) -> io::Result<Self> {
        let (user, (started, copying)) = (spec.find_user()?, mpsc::channel());
        let open = |name| {
            let (reader, writer) = io::pipe()?;
            // Otherwise the command could not open `/dev/stdout`.
            unistd::fchown(&writer, user.as_ref().map(|user| user.uid), None)?;
            let (sandbox, size) = (File::open(&spec.sandbox)?.into(), spec.output_file_bytes);
            spawn_as(user.clone(), started.clone(), move || {
                let output = Output::create(sandbox, name, size)?;
                Ok(move || output.drain(reader))
            })?;
            Ok::<_, io::Error>(writer)
        };
        let writers = [open("stdout")?, open("stderr")?];
        copying.iter().take(writers.len()).try_for_each(|result| result)?;
        Ok(Pipes { writers, copying })
    }

    pub fn writers(&self) -> io::Result<[std::process::Stdio; 2]> {
        Ok([self.writers[0].try_clone()?.into(), self.writers[1].try_clone()?.into()])
    }

    /// Waits until all that was written is in the files.
    pub fn close(self) {
        drop(self.writers);
        let _ = self.copying.recv_timeout(OUTPUT_PATIENCE);
    }
}

/// Tasks share the host's network, so a mapped port leads to the other one on loopback.
pub fn forward_ports(spec: &Spec) -> io::Result<()> {
    if spec.forwarded_ports.is_empty() {
        return Ok(());
    }
    let (ports, (started, result)) = (spec.forwarded_ports.clone(), mpsc::channel());
    spawn_as(spec.find_user()?, started, move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (address, target) in ports {
            let listener = TcpListener::bind(address).map_err(|error| {
                io::Error::other(format!("cannot listen on {address}: {error}"))
            })?;
            listener.set_nonblocking(true)?;
            runtime.spawn(forward(listener, target));
        }
        Ok(move || runtime.block_on(std::future::pending()))
    })?;
    result.recv().map_err(io::Error::other)?
}

async fn forward(listener: TcpListener, port: u16) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((mut outer, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(async move {
            let (_place, mut inner) =
                (place, TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?);
            tokio::io::copy_bidirectional(&mut outer, &mut inner).await
        });
    }
    Ok(())
}

/// Sends how `prepare` went, and holds `started` until the work that it gave has ended.
fn spawn_as<Work: FnOnce()>(
    user: Option<User>,
    started: Sender<io::Result<()>>,
    prepare: impl FnOnce() -> io::Result<Work> + Send + 'static,
) -> io::Result<()> {
    let thread = move || {
        user.inspect(|user| _ = (unistd::setfsgid(user.gid), unistd::setfsuid(user.uid)));
        match prepare() {
            Ok(work) => _ = started.send(Ok(())).map(|()| work()),
            Err(error) => _ = started.send(Err(error)),
        }
    };
    std::thread::Builder::new().spawn(thread).map(drop)
}
