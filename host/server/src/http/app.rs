//! What every route shares: who leads.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use proffer_mesos::v1;
use tokio::sync::watch;

use crate::election::Rival;
use crate::http::text_error::TextError;
use crate::term::Term;

/// How long a request waits for an election. pymesos repeats a refused one without a pause.
const ELECTION_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) enum Leadership {
    Leading(Term),
    Following(Arc<Rival>),
    /// Nobody leads, or this master does and is still reading the store.
    #[default]
    Unknown,
}

#[derive(Clone, Default)]
pub(crate) struct App(watch::Sender<Leadership>);

impl App {
    pub fn set(&self, leadership: Leadership) {
        self.0.send_replace(leadership);
    }

    /// This master's term, if it leads.
    pub fn term(&self) -> Option<Term> {
        match &*self.0.borrow() {
            Leadership::Leading(term) => Some(term.clone()),
            _ => None,
        }
    }

    /// Who leads, after a short wait if nobody does. A client that is sent to a frozen master may
    /// wait there for ever, so another master is named only once ZooKeeper has confirmed it.
    pub async fn leadership(&self) -> Leadership {
        if let Some(term) = self.term() {
            return Leadership::Leading(term);
        }
        let mut changes = self.0.subscribe();
        let known = async {
            loop {
                let leadership = changes.borrow_and_update().clone();
                match &leadership {
                    Leadership::Leading(_) => return Some(leadership),
                    Leadership::Following(it) if it.still_leads().await => return Some(leadership),
                    _ => changes.changed().await.ok()?,
                }
            }
        };
        // Boxed, or every request would carry room for it.
        let known = Box::pin(tokio::time::timeout(ELECTION_WAIT, known));
        known.await.ok().flatten().unwrap_or_default()
    }
}

/// Sends a client to `path` on the leader. Clients expect a location without a scheme.
pub(crate) fn redirect(leader: &v1::MasterInfo, path: &str) -> Response {
    let host = leader.hostname();
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    Redirect::temporary(&format!("//{host}:{}{path}", leader.port)).into_response()
}

/// A handler that takes a [`Term`] runs only on the leader.
impl FromRequestParts<App> for Term {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        match app.leadership().await {
            Leadership::Leading(term) => Ok(term),
            Leadership::Following(leader) => {
                let path = request.uri.path_and_query().map_or("", |all| all.as_str());
                Err(redirect(&leader.info, path))
            }
            Leadership::Unknown => Err(TextError::no_leader().into_response()),
        }
    }
}
