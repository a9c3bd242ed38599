//! What every request passes before it reaches a route.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use base64::prelude::*;
use tokio::net::TcpStream;

use crate::caller::{Caller, Denied, Identity, Right};
use crate::credentials::Credentials;
use crate::refusals::RefusalLog;
use crate::{LocalSocket, LocalUser};

pub(crate) struct Gate {
    pub credentials: Option<Credentials>,
    /// The DNS names of this server, besides `localhost`.
    pub hosts: Vec<String>,
    pub is_loopback: bool,
    pub allow_unauthenticated: bool,
    pub refusals: RefusalLog,
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub ip: IpAddr,
    /// Only where that decides what it may do.
    pub owner: Option<LocalUser>,
}

impl Gate {
    /// Who owns the other end of a new connection, where that decides what it may do.
    pub fn find_owner(&self, stream: &TcpStream) -> Option<LocalUser> {
        let decides = self.credentials.is_none() && !self.allow_unauthenticated;
        Some(decides.then(|| LocalSocket::peer_of(stream))??.owner)
    }

    /// Attaches the [`Caller`], for the route to judge.
    pub fn admit<B>(&self, request: &mut Request<B>, peer: Peer) -> Result<(), Denied> {
        let caller = self.identify(request.headers(), peer);
        // A browser sends a credential only to the name that it was typed for.
        if caller.principal().is_none() {
            self.check_host(request.headers())?;
        }
        if !request.method().is_safe() && is_cross_site(request.headers()) {
            return Err(Denied::CrossSite);
        }
        request.extensions_mut().insert(caller);
        Ok(())
    }

    fn identify(&self, headers: &HeaderMap, peer: Peer) -> Caller {
        // Several clients send a credential whether or not the cluster wants one.
        let Some(credentials) = &self.credentials else {
            return self.identify_by_socket(headers, peer.owner);
        };
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            return credentials.anonymous();
        };
        let pair = basic(authorization).unwrap_or_default();
        let (principal, secret) = pair.split_once(':').unwrap_or_default();
        credentials.check(principal, secret).unwrap_or_else(|| {
            self.refusals.note(peer.ip, Some(principal).filter(|it| credentials.has(it)));
            Caller { identity: Identity::Unrecognised, rights: Arc::default(), tenant: None }
        })
    }

    fn identify_by_socket(&self, headers: &HeaderMap, owner: Option<LocalUser>) -> Caller {
        let (identity, rights): (_, &[Right]) = match owner {
            _ if self.allow_unauthenticated => (Identity::Unasked, &Right::ALL),
            _ if is_forwarded(headers) => (Identity::Forwarded, &[Right::Read]),
            None => (Identity::Ownerless, &[Right::Read]),
            Some(user) if user.controls_this_process() => (Identity::Local(user), &Right::ALL),
            Some(user) => (Identity::Local(user), &[Right::Read, Right::Framework]),
        };
        Caller { identity, rights: rights.into(), tenant: None }
    }

    /// Stops DNS rebinding, where a page points its own name at this server's address.
    ///
    /// On a network, frameworks reach a master by names that it cannot know, so only requests with
    /// an `Origin` are held to the list. A browser puts one on everything but `GET` and `HEAD`.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Denied> {
        let Some(host) = headers.get(header::HOST) else { return Ok(()) };
        let is_checked = self.is_loopback || headers.contains_key(header::ORIGIN);
        if !is_checked || Authority::try_from(host.as_bytes()).is_ok_and(|a| self.is_own(a.host()))
        {
            return Ok(());
        }
        Err(Denied::UnknownHost(String::from_utf8_lossy(host.as_bytes()).into_owned()))
    }

    fn is_own(&self, host: &str) -> bool {
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host.trim_end_matches('.')))
    }
}

fn basic(authorization: &HeaderValue) -> Option<String> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    String::from_utf8(decoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}

/// Whether a proxy has left its mark. The socket is then the proxy's, and says nothing of the sender.
fn is_forwarded(headers: &HeaderMap) -> bool {
    headers.keys().map(|name| name.as_str()).any(|name| {
        matches!(name, "forwarded" | "via" | "x-real-ip") || name.starts_with("x-forwarded-")
    })
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, and `Origin` everywhere.
fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return false };
    let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    match (authority, headers.get(header::HOST)) {
        (Some((_, authority)), Some(host)) => host != authority,
        _ => true,
    }
}

/// Keeps an answer out of other sites' frames, and from being read as another type.
pub(crate) fn protect(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_credentials_the_owner_of_the_socket_decides() {
        let own = LocalUser::current();
        let (root, other) = (LocalUser { uid: 0 }, LocalUser { uid: own.uid + 1 });
        let forwarded = HeaderMap::from_iter([(header::VIA, HeaderValue::from_static("proxy"))]);
        let (direct, all) = (HeaderMap::new(), &Right::ALL[..]);
        for (allow_unauthenticated, headers, owner, rights, files) in [
            (false, &direct, Some(root), all, Some(None)),
            (false, &direct, Some(own), all, Some(None)),
            (false, &direct, Some(other), &[Right::Read, Right::Framework], Some(Some(other))),
            (false, &direct, None, &[Right::Read], None),
            (false, &forwarded, Some(root), &[Right::Read], None),
            (true, &forwarded, None, all, Some(None)),
        ] {
            let gate = Gate {
                credentials: None,
                hosts: Vec::new(),
                is_loopback: true,
                allow_unauthenticated,
                refusals: RefusalLog::default(),
            };
            let caller = gate.identify(headers, Peer { ip: [127, 0, 0, 1].into(), owner });
            let granted = Right::ALL.into_iter().filter(|right| caller.require(*right).is_ok());
            assert_eq!(Vec::from_iter(granted), rights, "{owner:?} {headers:?}");
            assert_eq!(caller.confined_to().ok(), files, "{owner:?} {headers:?}");
        }
    }
}
