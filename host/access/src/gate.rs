//! What every request passes before it reaches a route.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use base64::prelude::*;

use crate::caller::{Caller, Denied, Identity, Right};
use crate::credentials::Credentials;

pub(crate) struct Gate {
    pub credentials: Option<Credentials>,
    /// The DNS names of this server, besides `localhost`.
    pub hosts: Vec<String>,
    pub is_loopback: bool,
}

impl Gate {
    /// Attaches the [`Caller`], for the route to judge.
    pub fn admit<B>(&self, request: &mut Request<B>) -> Result<(), Denied> {
        let caller = self.identify(request.headers());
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

    fn identify(&self, headers: &HeaderMap) -> Caller {
        // Several clients send a credential whether or not the cluster wants one.
        let Some(credentials) = &self.credentials else {
            return Caller { identity: Identity::Unasked, rights: Right::ALL.into() };
        };
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            return credentials.anonymous();
        };
        basic(authorization)
            .and_then(|pair| {
                let (principal, secret) = pair.split_once(':')?;
                credentials.check(principal, secret)
            })
            .unwrap_or(Caller { identity: Identity::Unrecognised, rights: Arc::default() })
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
