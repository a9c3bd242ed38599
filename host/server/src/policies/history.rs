//! Reads the history.

use axum::Json;
use proffer_rollout::{ChangeError, Entry, PolicyId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::background::catch_up;
use super::records;
use crate::blocking;
use crate::http::json_error::{JsonError, Parameters};
use crate::term::Term;

const DEFAULT_ENTRIES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Page {
    /// How many entries. 100 by default.
    limit: Option<usize>,
    /// Only those below this revision.
    before: Option<u64>,
    /// Only those about the policies, or only the others.
    about: Option<Subject>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Policy,
    Cluster,
}

pub(super) async fn list(
    term: Term,
    Parameters(page): Parameters<Page>,
) -> Result<Json<Vec<Entry>>, JsonError> {
    let revision = stored_revision(&term).await?;
    let newest = page.before.map_or(revision, |before| before.saturating_sub(1).min(revision));
    let read = move || {
        let is_wanted = |entry: &Entry| {
            page.about.is_none_or(|it| (it == Subject::Policy) == entry.action.is_about_policies())
        };
        let entries = records::read_history(&term.policies.store, newest);
        let wanted = entries.filter(|entry| entry.as_ref().map_or(true, is_wanted));
        wanted.take(page.limit.unwrap_or(DEFAULT_ENTRIES)).collect::<Result<_, _>>()
    };
    Ok(Json(blocking(read).await?))
}

/// The policy that was active once this revision had been made.
pub(super) async fn active_at(term: &Term, revision: u64) -> Result<PolicyId, JsonError> {
    let (newest, store) = (stored_revision(term).await?, term.policies.store.clone());
    let find = move || {
        let changed_it = |entry: &Entry| entry.replaced.is_some() || entry.revision == 1;
        let mut entries =
            records::read_history(&store, if revision > newest { 0 } else { revision });
        entries.find(|entry| entry.as_ref().map_or(true, changed_it)).transpose()
    };
    Ok(blocking(find).await?.ok_or(ChangeError::NoRevision(revision))?.policy)
}

/// It is as new as any status that was seen before.
async fn stored_revision(term: &Term) -> Result<u64, JsonError> {
    let _ = catch_up(term).await;
    Ok(term.engine.with_rollout(|rollout, _, _| rollout.state().revision).await?)
}
