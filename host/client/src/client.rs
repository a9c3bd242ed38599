//! HTTP requests that end up at the leader.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use proffer_access::{Credential, Tls};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use zookeeper_client as zk;

use crate::error::{Error, name, root_cause};
use crate::master_url::{MasterUrl, origin};
use crate::zookeeper::{ZkUrl, is_interruption, watch_leader};

/// How long to wait out an election: ZooKeeper's usual session timeout, and then some.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a master to compile a module.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 5;

/// How to reach a cluster.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where its masters are.
    pub master: MasterUrl,
    /// Sent with every request.
    pub credential: Option<Credential>,
    /// The only issuers to trust, in place of the system's. Turns TLS on where no scheme is given.
    pub ca_file: Option<PathBuf>,
    /// Turns TLS on where no scheme is given, even with no CA file.
    pub tls: bool,
}

impl Options {
    /// With no credential and no CA file.
    pub fn new(master: MasterUrl) -> Self {
        Options { master, credential: None, ca_file: None, tls: false }
    }
}

/// Talks to whichever master leads. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    master: Arc<MasterUrl>,
    access: Arc<Mutex<Access>>,
    uses_tls: bool,
    /// For the history of each change.
    message: Option<Arc<str>>,
    session: Arc<Mutex<Option<zk::Client>>>,
}

/// Whom a client trusts, and what it proves itself with.
#[derive(Clone, Debug)]
struct Access {
    http: reqwest::Client,
    credential: Option<Credential>,
}

impl Client {
    /// Reads the CA file, and connects to nothing yet.
    pub fn new(options: Options) -> Result<Self, Error> {
        install_crypto();
        let uses_tls = match &options.master {
            MasterUrl::Url(url) => url.scheme() == "https",
            _ => options.tls || options.ca_file.is_some(),
        };
        // A proxy from the environment would see the credential, and reqwest's own redirects drop it.
        let mut http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some(path) = &options.ca_file {
            let issuers = Tls::read_certificates(path).map_err(|e| Error::CaFile(e.to_string()))?;
            let issuers: Result<Vec<_>, _> =
                issuers.iter().map(|issuer| Certificate::from_der(issuer)).collect();
            http = http.tls_certs_only(issuers.map_err(|e| Error::CaFile(root_cause(&e)))?);
        } else if !uses_tls {
            // Loading the system's issuers is slow, and fails on a machine that has none.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| Error::Setup(root_cause(&error)))?;
        let access = Arc::new(Mutex::new(Access { http, credential: options.credential }));
        Ok(Client {
            master: options.master.into(),
            access,
            uses_tls,
            message: None,
            session: Arc::default(),
        })
    }

    /// The same client, whose changes go into the history with this message.
    #[must_use]
    pub fn with_message(self, message: Option<&str>) -> Self {
        Client { message: message.map(Into::into), ..self }
    }

    /// Has this client and its clones use the credential and the issuers of `other` from now on.
    pub fn take_access_from(&self, other: &Client) {
        let access = other.access().clone();
        *self.access() = access;
    }

    fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where this client looks for the master.
    pub fn master(&self) -> &MasterUrl {
        &self.master
    }

    /// Who this client says that it is.
    pub fn principal(&self) -> Option<String> {
        self.access().credential.as_ref().map(|credential| credential.principal.clone())
    }

    /// `GET`s JSON.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.json(Method::GET, path, |request| request).await
    }

    /// `POST`s JSON, and reads JSON.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.json(Method::POST, path, |request| request.json(body)).await
    }

    /// `DELETE`s, and reads JSON.
    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.json(Method::DELETE, path, |request| request).await
    }

    /// Like [`Client::send`], for an answer that is JSON. An empty one reads as `null`.
    pub async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Error> {
        let response = self.send(method, path, |request| build(request.timeout(ANSWER_TIMEOUT)));
        let response = successful(response.await?).await?;
        let url = response.url().clone();
        let body = response.bytes().await.map_err(|error| Error::transport(&url, &error))?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|cause| Error::Answer { url: url.into(), cause })
    }

    /// Gives the leader's answer, whatever its status but 401. Waits out an election.
    ///
    /// `build` runs for each attempt. Only a `GET` is repeated if a leader may have acted on it.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut is_replicated = matches!(self.master(), MasterUrl::ZooKeeper(_));
            let outcome = self.follow(&method, path, &build, &mut is_replicated).await;
            let is_electing = match &outcome {
                Ok(response) => {
                    response.status() == StatusCode::SERVICE_UNAVAILABLE
                        && response.headers().contains_key(header::RETRY_AFTER)
                }
                Err(Error::Unreachable { .. } | Error::NoLeader(_)) => is_replicated,
                Err(Error::Replaced { .. } | Error::Broken { .. }) => {
                    is_replicated && method == Method::GET
                }
                // ZooKeeper closes every connection during an election of its own.
                Err(Error::ZooKeeper { cause, .. }) => {
                    use zk::Error::{NoHosts, SessionExpired, Timeout};
                    is_interruption(cause) || matches!(cause, NoHosts | SessionExpired | Timeout)
                }
                Err(_) => false,
            };
            if !is_electing || Instant::now() >= deadline {
                return outcome;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(
        &self,
        method: &Method,
        path: &str,
        build: &impl Fn(RequestBuilder) -> RequestBuilder,
        was_redirected: &mut bool,
    ) -> Result<Response, Error> {
        let mut server = self.first_server().await?;
        let mut redirects = 0;
        loop {
            let request = self.request(method.clone(), format!("{}{path}", name(&server)));
            let message = self.message.as_deref().filter(|_| !method.is_safe());
            let request = request.query(message.map(|it| ("message", it)).as_slice());
            let response = tokio::select! {
                biased;
                sent = build(request).send() => sent.map_err(|e| Error::transport(&server, &e))?,
                // After a redirect, the leader may go by another name than ZooKeeper has for it.
                () = self.leader_changed(&server), if redirects == 0 => {
                    return Err(Error::Replaced { master: name(&server) });
                }
            };
            match response.status() {
                StatusCode::TEMPORARY_REDIRECT => server = redirect(&response, redirects)?,
                StatusCode::UNAUTHORIZED => return Err(self.unauthorized(name(&server))),
                _ => return Ok(response),
            }
            redirects += 1;
            *was_redirected = true;
        }
    }

    fn unauthorized(&self, master: String) -> Error {
        match self.principal() {
            Some(principal) => Error::Unauthorized { master, principal },
            None => Error::NoCredential { master },
        }
    }

    pub(crate) fn request(&self, method: Method, url: String) -> RequestBuilder {
        let access = self.access();
        let request = access.http.request(method, url);
        match &access.credential {
            Some(own) => request.basic_auth(&own.principal, Some(own.secret.expose())),
            None => request,
        }
    }

    fn scheme(&self) -> &'static str {
        if self.uses_tls { "https" } else { "http" }
    }

    fn server_at(&self, address: &str) -> Result<Url, Error> {
        origin(&format!("{}://{address}", self.scheme())).map_err(|error| Error::Unreachable {
            master: address.to_owned(),
            cause: error.to_string(),
        })
    }

    async fn first_server(&self) -> Result<Url, Error> {
        match self.master() {
            MasterUrl::Address(address) => self.server_at(address),
            MasterUrl::Url(url) => Ok(url.clone()),
            MasterUrl::ZooKeeper(url) => {
                self.ask_zookeeper(url).await?.0.ok_or_else(|| Error::NoLeader(url.to_string()))
            }
        }
    }

    /// Resolves once ZooKeeper names a leader other than the server of `current`, and without
    /// ZooKeeper never. A frozen leader closes no connection, so a stream alone cannot tell.
    pub async fn leader_changed(&self, current: &Url) {
        let MasterUrl::ZooKeeper(url) = self.master() else { return std::future::pending().await };
        loop {
            match self.ask_zookeeper(url).await {
                Ok((Some(leader), _)) if leader.origin() != current.origin() => return,
                Ok((_, watcher)) => drop(watcher.changed().await),
                Err(_) => sleep(5 * RETRY_PAUSE).await,
            }
        }
    }

    async fn ask_zookeeper(&self, url: &ZkUrl) -> Result<(Option<Url>, zk::OneshotWatcher), Error> {
        let failed = |cause| Error::ZooKeeper { url: url.to_string(), cause };
        let kept = self.session().clone().filter(|session| !session.state().is_terminated());
        let session = match kept {
            Some(session) => session,
            None => {
                let session = url.connect(CONNECT_TIMEOUT).await.map_err(failed)?;
                self.session().insert(session).clone()
            }
        };
        let (leader, watcher) = watch_leader(&session, url.path()).await.map_err(failed)?;
        let server = leader.map(|leader| self.server_at(&leader.authority(self.uses_tls)));
        Ok((server.transpose()?, watcher))
    }

    /// Never held across an await: a caller may leave [`Client::leader_changed`] half polled.
    fn session(&self) -> MutexGuard<'_, Option<zk::Client>> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The server that a 307 names.
fn redirect(response: &Response, earlier_redirects: usize) -> Result<Url, Error> {
    let from = response.url();
    let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
    let problem = match location.map(|location| from.join(location)) {
        None | Some(Err(_)) => "which is no URL",
        Some(Ok(to)) if to.scheme() != from.scheme() => "which changes the scheme",
        Some(Ok(_)) if earlier_redirects == MAX_REDIRECTS => "and no master says that it leads",
        Some(Ok(to)) => return Ok(to),
    };
    let location = location.unwrap_or_default().to_owned();
    Err(Error::Redirect { master: name(from), location, problem })
}

/// Turns a status other than 2xx into [`Error::Refused`], with the server's reason.
pub async fn successful(response: Response) -> Result<Response, Error> {
    #[derive(serde::Deserialize)]
    struct Refusal {
        error: String,
    }
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let url = response.url().clone();
    let body = response.text().await.unwrap_or_default();
    let message = match serde_json::from_str::<Refusal>(&body) {
        Ok(refusal) => refusal.error,
        Err(_) if status == StatusCode::NOT_FOUND && url.path().starts_with("/proffer/") => {
            format!("{} is no Proffer master: check --master", name(&url))
        }
        Err(_) if body.trim().is_empty() => format!("{url} answered {status}"),
        Err(_) => format!("{url} answered {status}: {:.1000}", body.trim()),
    };
    Err(Error::Refused { status, message })
}

/// What `PROFFER_PRINCIPAL` and `PROFFER_SECRET` hold.
pub fn credential_from_environment() -> Result<Option<Credential>, Error> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    match (variable("PROFFER_PRINCIPAL"), variable("PROFFER_SECRET")) {
        (Some(principal), Some(secret)) => {
            Ok(Some(Credential { principal, secret: secret.into() }))
        }
        (None, None) => Ok(None),
        _ => Err(Error::HalfACredential),
    }
}

/// Escapes `text` to be one segment of a URL's path.
pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Chooses the process's cryptography, which reqwest needs before it builds any client.
pub fn install_crypto() {
    // It fails only if a provider is there already.
    let _ = proffer_access::crypto_provider().install_default();
}
