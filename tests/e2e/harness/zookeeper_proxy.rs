//! One more address of a ZooKeeper, which fails as a member of an ensemble can.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{ZooKeeper, block_on, http};

/// ZooKeeper's codes for kinds of request.
pub const SYNC: i32 = 9;
pub const MULTI: i32 = 14;
const CREATE_2: i32 = 15;

const UNIMPLEMENTED: i32 = -6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Sound,
    /// Passes nothing on and closes nothing, like a stopped process.
    Frozen,
    /// Closes every connection, like a server in an election.
    Refusing,
    /// Starts to refuse between carrying out a request that holds this text, and answering it.
    FailingAfter(&'static str),
    /// Lacks the request that creates a node and describes it.
    Version3_4,
    /// Does not show that the server is standalone.
    InEnsemble,
}

#[derive(Clone)]
pub struct ZooKeeperProxy {
    pub address: String,
    behaviour: watch::Sender<Behaviour>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    refused: usize,
    requests: Vec<i32>,
}

impl ZooKeeperProxy {
    pub fn start(zookeeper: &ZooKeeper) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, server) = (listener.local_addr().unwrap().to_string(), zookeeper.address());
        let behaviour = watch::Sender::new(Behaviour::Sound);
        let proxy = ZooKeeperProxy { address, behaviour, seen: Arc::default() };
        let shared = proxy.clone();
        http::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().serve(client, server.clone()));
            }
        });
        proxy
    }

    pub fn set(&self, behaviour: Behaviour) {
        self.behaviour.send_replace(behaviour);
    }

    /// How many new connections it has closed.
    pub fn refused(&self) -> usize {
        self.seen.lock().unwrap().refused
    }

    /// How many requests of this kind it has passed on.
    pub fn requests(&self, kind: i32) -> usize {
        self.seen.lock().unwrap().requests.iter().filter(|seen| **seen == kind).count()
    }

    async fn serve(self, mut client: TcpStream, server: String) -> io::Result<()> {
        if *self.behaviour.borrow() == Behaviour::Refusing {
            self.seen.lock().unwrap().refused += 1;
            return Ok(());
        }
        let mut server = TcpStream::connect(server).await?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        // The id of the request whose answer is lost or changed.
        let singled_out = Mutex::new(None);
        let requests = async {
            let handshake = self.receive(&mut from_client).await?;
            send(&mut to_server, &handshake).await?;
            loop {
                let mut request = self.receive(&mut from_client).await?;
                let (id, kind) = (number(&request, 0), number(&request, 4));
                self.seen.lock().unwrap().requests.push(kind);
                let behaviour = *self.behaviour.borrow();
                match behaviour {
                    Behaviour::FailingAfter(text) if find(&request, text).is_some() => {
                        *singled_out.lock().unwrap() = Some(id);
                    }
                    Behaviour::Version3_4 if kind == CREATE_2 => {
                        *singled_out.lock().unwrap() = Some(id);
                    }
                    Behaviour::InEnsemble => {
                        if let Some(at) = find(&request, "/zookeeper/config") {
                            request[at + 1] = b'_';
                        }
                    }
                    _ => {}
                }
                send(&mut to_server, &request).await?;
            }
        };
        let answers = async {
            loop {
                let answer = self.receive(&mut from_server).await?;
                if *singled_out.lock().unwrap() != Some(number(&answer, 0)) {
                    send(&mut to_client, &answer).await?;
                } else if *self.behaviour.borrow() == Behaviour::Version3_4 {
                    let refusal = [&answer[..12], &UNIMPLEMENTED.to_be_bytes()].concat();
                    return send(&mut to_client, &refusal).await;
                } else {
                    self.set(Behaviour::Refusing);
                    return Ok(());
                }
            }
        };
        let mut behaviour = self.behaviour.subscribe();
        let refusing = async { _ = behaviour.wait_for(|it| *it == Behaviour::Refusing).await };
        tokio::select! {
            ended = requests => ended,
            ended = answers => ended,
            () = refusing => Ok(()),
        }
    }

    async fn receive(&self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut frame).await?;
        let _ = self.behaviour.subscribe().wait_for(|it| *it != Behaviour::Frozen).await;
        Ok(frame)
    }
}

async fn send(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
}

fn number(frame: &[u8], at: usize) -> i32 {
    i32::from_be_bytes(*frame[at..].first_chunk().unwrap())
}

fn find(frame: &[u8], text: &str) -> Option<usize> {
    frame.windows(text.len()).position(|bytes| bytes == text.as_bytes())
}
