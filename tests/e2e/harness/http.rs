//! A blocking HTTP client that follows no redirect, and reads event streams.

use std::sync::LazyLock;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use proffer_mesos::recordio;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, redirect};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio_util::codec::Decoder;

use super::PATIENCE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    proffer_client::install_crypto();
    // A kept connection could lead to a master that a test has since killed.
    let client = Client::builder().pool_max_idle_per_host(0);
    client.no_proxy().redirect(redirect::Policy::none()).build().unwrap()
});

/// Runs a future to its end, within [`PATIENCE`].
#[track_caller]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("no answer")
}

/// Lets a future run in the background.
pub(super) fn spawn(future: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(future);
}

#[must_use]
pub struct Request(RequestBuilder);

impl Request {
    pub fn new(method: &str, url: &str) -> Self {
        Request(CLIENT.request(method.parse().unwrap(), url))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Request(self.0.header(name, value))
    }

    pub fn basic_auth(self, principal: &str, secret: &str) -> Self {
        Request(self.0.basic_auth(principal, Some(secret)))
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Request(self.0.body(body.into()))
    }

    pub fn json(self, body: &Value) -> Self {
        Request(self.0.json(body))
    }

    /// Sends it, and reads only the head of the response.
    #[track_caller]
    pub fn open(self) -> Response {
        block_on(self.0.send()).unwrap()
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        Reply::read(self.open())
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    #[track_caller]
    pub fn read(response: Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, body: block_on(response.bytes()).unwrap() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body of a reply that must be a 200.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.expect(200, "");
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// Checks the status, and that the body holds `text`.
    #[track_caller]
    pub fn expect(&self, status: u16, text: &str) {
        let matches = self.status == status && self.text().contains(text);
        assert!(matches, "expected {status} {text:?}, got {} {:?}", self.status, self.text());
    }
}

/// A RecordIO stream. Nothing is read from the connection until the test asks.
pub struct Events {
    response: Response,
    unread: BytesMut,
}

impl Events {
    #[track_caller]
    pub fn new(response: Response) -> Self {
        assert_eq!(response.status(), 200, "{}", Reply::read(response).text());
        Events { response, unread: BytesMut::new() }
    }

    /// The next record, or `None` once the stream has ended or broken.
    #[track_caller]
    pub fn record(&mut self) -> Option<Bytes> {
        loop {
            if let Some(record) = recordio::Decoder::default().decode(&mut self.unread).unwrap() {
                return Some(record);
            }
            self.unread.extend(block_on(self.response.chunk()).ok()??);
        }
    }

    /// The next JSON event that is no heartbeat.
    #[track_caller]
    pub fn event(&mut self) -> Option<Value> {
        let start = Instant::now();
        loop {
            let event: Value = serde_json::from_slice(&self.record()?).unwrap();
            if event["type"] != "HEARTBEAT" {
                return Some(event);
            }
            assert!(start.elapsed() < PATIENCE, "only heartbeats arrive");
        }
    }
}
