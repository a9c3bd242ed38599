//! The one way in which an operator changes anything: check, enter in the history, store, apply.
//!
//! All that a change stores goes in one batch with its entry in the history. So no change is made
//! without its entry, and one of several parts is made wholly or not at all. Only a kill goes ahead
//! of its entry. What tenants do to their own work is only logged, or they could fill the history.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use proffer_access::{Caller, LocalUser, Right};
use proffer_master::{ChangeKind, Master, Prepared, RefusedCall, Time};
use proffer_rollout::{Action, ChangeError, Operator, Rollout};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::Instrument;

use crate::blocking;
use crate::cluster::documents::Done;
use crate::engine::Stopped;
use crate::http::json_error::JsonError;
use crate::policies::documents::Status;
use crate::policies::{Loaded, background, records};
use crate::store::Batch;
use crate::term::Term;

const MAX_MESSAGE_BYTES: usize = 1000;

/// How long a change keeps the next one waiting, for the sake of its own first round.
const PROOF_WAIT: Duration = Duration::from_millis(50);

/// How long the answer to a kill waits for its entry to be stored.
const ENTRY_WAIT: Duration = Duration::from_secs(2);

/// Who makes a change, and what they say about it.
pub(crate) struct Author {
    pub caller: Caller,
    message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Message {
    /// Goes into the history. Up to 1,000 bytes.
    message: Option<String>,
}

impl Author {
    fn is_operator(&self) -> bool {
        self.caller.require(Right::Operate).is_ok()
    }

    async fn signature(self, if_revision: Option<u64>) -> Operator {
        let user = self.caller.local_user();
        let name = match self.caller.principal() {
            Some(principal) => Some(principal.to_owned()),
            None => blocking(move || user.map(LocalUser::name)).await,
        };
        Operator { name, message: self.message, if_revision }
    }
}

impl<S: Sync> FromRequestParts<S> for Author {
    type Rejection = JsonError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, JsonError> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|it| JsonError::bad_request(it.body_text()));
        let Query(Message { message }) = query?;
        if message.as_ref().is_some_and(|it| it.len() > MAX_MESSAGE_BYTES) {
            return Err(JsonError::bad_request(format!(
                "a message may have at most {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        let caller = Caller::from_request_parts(parts, state).await?;
        Ok(Self { caller, message: message.filter(|it| !it.is_empty()) })
    }
}

/// A change that has yet to be made, with what it stores beside the rollout and the master's records.
#[derive(Default)]
pub(crate) struct Change {
    pub if_revision: Option<u64>,
    pub modules: Vec<Loaded>,
    /// The digest of a module to delete.
    pub removed_module: Option<String>,
    /// Set if it changes any table, with those that are new.
    pub tables: Option<Batch>,
}

/// What a change works on, on the engine's thread.
pub(crate) struct Draft<'a> {
    pub rollout: &'a mut Rollout,
    pub master: &'a Master,
    pub now: Time,
    is_entered: bool,
    prepared: Vec<Prepared>,
    details: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(rollout: &'a mut Rollout, master: &'a Master, now: Time) -> Self {
        Self { rollout, master, now, is_entered: true, prepared: Vec::new(), details: Vec::new() }
    }

    /// Adds a change of the master's, which is applied once it is stored.
    pub fn add(&mut self, prepared: Prepared) {
        let (kind, detail) = self.master.describe_change(&prepared);
        match self.is_entered {
            true => self.rollout.note(action(kind), detail.clone(), self.now),
            false => tracing::info!(target: "audit", detail, "{}", action(kind)),
        }
        self.details.push(format!("{}: {detail}", action(kind)));
        self.prepared.push(prepared);
    }
}

/// What came of a change.
pub(crate) struct Changed<T> {
    pub answer: T,
    pub status: Status,
    /// What Mesos answers to the last of the master's changes.
    pub mesos_status: u16,
    details: Vec<String>,
}

impl Change {
    /// Makes the change, has any new policy decide a round, and stores it, in that order. So success
    /// means both that it is in effect and that it will survive a crash.
    pub async fn make<T: Send + 'static>(
        mut self,
        term: &Term,
        author: Author,
        act: impl FnOnce(&mut Draft) -> Result<T, JsonError> + Send + 'static,
    ) -> Result<Changed<T>, JsonError> {
        let (term, is_entered) = (term.clone(), author.is_operator());
        let operator = author.signature(self.if_revision).await;
        self.modules
            .iter_mut()
            .filter(|it| it.is_upload)
            .for_each(|it| it.module.by.clone_from(&operator.name));
        let span = tracing::info_span!("swap", by = operator.name);
        let act = move |draft: &mut Draft| {
            draft.is_entered = is_entered;
            act(draft)
        };
        let work = async move {
            let waiting = &term.policies.changes_waiting;
            waiting.send_modify(|count| *count += 1);
            let _turn = term.policies.changing.lock().await;
            waiting.send_modify(|count| *count -= 1);
            self.make_in_turn(&term, operator, act).await
        };
        // Its own task, so that a client that hangs up cannot stop it half way.
        let done = tokio::spawn(work.instrument(span)).await;
        done.unwrap_or_else(|error| Err(JsonError::new(StatusCode::INTERNAL_SERVER_ERROR, error)))
    }

    async fn make_in_turn<T: Send + 'static>(
        self,
        term: &Term,
        operator: Operator,
        act: impl FnOnce(&mut Draft) -> Result<T, JsonError> + Send + 'static,
    ) -> Result<Changed<T>, JsonError> {
        let Self { modules, removed_module, tables, .. } = self;
        // An ejection or a trip that came first must be stored first.
        background::save(&term.engine, &term.policies).await?;
        let (library, has_tables) = (&term.policies.library, tables.is_some());
        let (batch, new_modules) = library.stage(modules)?;
        let batch =
            batch.extend(removed_module.as_deref().map(records::delete_module).unwrap_or_default());
        let (span, author) = (tracing::Span::current(), operator.clone());
        let changed = term.engine.with_rollout(move |rollout, master, now| {
            let (_on_the_engine, mut drafted) = (span.enter(), None);
            let before = rollout.change(&operator, |rollout| {
                let mut draft = Draft::new(rollout, master, now);
                drafted = Some((act(&mut draft)?, draft.prepared, draft.details));
                Ok::<_, JsonError>(())
            })?;
            Ok::<_, JsonError>((before, drafted.ok_or(Stopped)?))
        });
        let (before, (answer, prepared, details)) = changed.await??;
        let (status, unsaved) = prove(term).await?;

        let facts = Vec::from_iter(prepared.iter().flat_map(Prepared::changes).cloned());
        let is_durable = !facts.is_empty();
        let batch = batch.extend(tables.unwrap_or_default());
        let write = |state: Batch| async move {
            match is_durable {
                // The journal keeps them in order with what the master stores by itself.
                true => Ok(term.journal.commit(facts, batch.extend(state)).await?),
                false => background::write_to_store(&term.policies, batch.extend(state)).await,
            }
        };
        let written = match unsaved {
            None if is_durable || !new_modules.is_empty() => write(Batch::new()).await,
            unsaved => background::write(&term.engine, unsaved, write).await,
        };
        if let Err(error) = written {
            let _ = term.engine.with_rollout(|rollout, _, _| rollout.undo(before)).await;
            tracing::warn!(target: "audit", %error, "a change could not be stored, and was taken back");
            if error.is_unconfirmed() {
                return Err(error);
            }
            let message = format!("the change could not be stored, and was taken back: {error}");
            return Err(JsonError::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        library.update(new_modules, removed_module.as_deref());
        let mesos_status = match apply(term, prepared, author, status.revision).await {
            // The next term starts from the store.
            Err(Stopped) if is_durable => StatusCode::ACCEPTED.as_u16(),
            applied => applied??,
        };
        if has_tables {
            let store = term.policies.store.clone();
            if let Err(error) = blocking(move || records::delete_unused_tables(&store)).await {
                tracing::warn!("cannot delete a table that is no longer used: {error}");
            }
        }
        Ok(Changed { answer, status, mesos_status, details })
    }
}

/// Makes one change of the master's, and says what it did.
pub(crate) async fn change_cluster(
    term: &Term,
    author: Author,
    prepare: impl FnOnce(&Master, Time) -> Result<Prepared, JsonError> + Send + 'static,
) -> Result<Json<Done>, JsonError> {
    let act = |draft: &mut Draft| prepare(draft.master, draft.now).map(|it| draft.add(it));
    let Changed { status, details, .. } = Change::default().make(term, author, act).await?;
    Ok(Json(Done { revision: status.revision, detail: details.concat() }))
}

/// The same for a change that stores nothing. It must work even if the task has filled the disk.
pub(crate) async fn change_at_once(
    term: &Term,
    author: Author,
    prepare: impl FnOnce(&Master) -> Result<Prepared, JsonError> + Send + 'static,
) -> Result<Json<Done>, JsonError> {
    let (is_entered, term) = (author.is_operator(), term.clone());
    let operator = author.signature(None).await;
    let engine = term.engine.clone();
    let (made, answer) = tokio::sync::oneshot::channel();
    // Its own task, so that a client that hangs up cannot keep the change out of the history.
    let entered = tokio::spawn(async move {
        let applied = term.engine.call(|master, now| {
            let prepared = prepare(master)?;
            let (kind, detail) = master.describe_change(&prepared);
            master.apply(prepared, now)?;
            Ok::<_, JsonError>((action(kind), detail))
        });
        let applied = applied.await.map_err(JsonError::from).flatten();
        let entry = applied.as_ref().ok().cloned();
        let _ = made.send(applied);
        let Some((action, detail)) = entry else { return };
        if !is_entered {
            return tracing::info!(target: "audit", by = operator.name, detail, "{action}");
        }
        let _turn = term.policies.changing.lock().await;
        let _ = enter(&term, operator, action, detail).await;
        let _ = background::save(&term.engine, &term.policies).await;
    });
    let (action, detail) = answer.await.map_err(|_| Stopped)??;
    let _ = tokio::time::timeout(ENTRY_WAIT, entered).await;
    let revision = engine.with_rollout(|rollout, _, _| rollout.state().revision).await?;
    Ok(Json(Done { revision, detail: format!("{action}: {detail}") }))
}

/// Enters in the history what has already happened.
async fn enter(term: &Term, by: Operator, action: Action, detail: String) -> Result<(), Stopped> {
    let noted = term.engine.with_rollout(move |rollout, _, now| {
        let _ = rollout.change(&Operator { if_revision: None, ..by }, |rollout| {
            rollout.note(action, detail, now);
            Ok::<_, ChangeError>(())
        });
    });
    noted.await
}

/// Waits for the first round after a change, and fails if that did. A slow policy must not hold up
/// its own rollback, so the wait ends once another change is next in line.
async fn prove(term: &Term) -> Result<(Status, background::Unsaved), JsonError> {
    let is_overtaken = Arc::new(AtomicBool::new(false));
    let gives_up = is_overtaken.clone();
    // All in one visit to the engine, which the answers to that round's offers are about to flood.
    let conclusion = term.engine.wait_for(move |rollout, now| {
        (!rollout.awaits_proof() || gives_up.load(Ordering::Relaxed)).then(|| {
            rollout.conclude_change()?;
            Ok::<_, ChangeError>((Status::of(rollout, now), background::take_unsaved(rollout)))
        })
    });
    let overtaking = async {
        tokio::time::sleep(PROOF_WAIT).await;
        drop(term.policies.changes_waiting.subscribe().wait_for(|count| *count > 0).await);
        is_overtaken.store(true, Ordering::Relaxed);
        // Any job has the engine ask its waiters again.
        let _ = term.engine.tell_rollout(|_| ()).await;
        std::future::pending().await
    };
    tokio::select! {
        concluded = conclusion => Ok(concluded??),
        never = overtaking => never,
    }
}

/// An agent may have left, or its resources been taken, while the change was being stored.
async fn apply(
    term: &Term,
    prepared: Vec<Prepared>,
    author: Operator,
    revision: u64,
) -> Result<Result<u16, RefusedCall>, Stopped> {
    if prepared.is_empty() {
        return Ok(Ok(StatusCode::OK.as_u16()));
    }
    let applied = term.engine.call(|master, now| {
        let outcomes = Vec::from_iter(prepared.into_iter().map(|it| master.apply(it, now)));
        outcomes.into_iter().try_fold(0, |_, outcome| outcome)
    });
    let applied = applied.await?;
    if let Err(refusal) = &applied {
        let detail = format!("revision {revision} did not take effect: {refusal}");
        enter(term, author, Action::ChangeFailed, detail).await?;
    }
    Ok(applied)
}

fn action(kind: ChangeKind) -> Action {
    match kind {
        ChangeKind::Weight => Action::WeightSet,
        ChangeKind::Quota => Action::QuotaSet,
        ChangeKind::Reserve => Action::Reserved,
        ChangeKind::Unreserve => Action::Unreserved,
        ChangeKind::CreateVolume => Action::VolumeCreated,
        ChangeKind::DestroyVolume => Action::VolumeDestroyed,
        ChangeKind::Kill => Action::TaskKilled,
        ChangeKind::Teardown => Action::FrameworkRemoved,
        ChangeKind::ClearFilters => Action::FiltersCleared,
        ChangeKind::Label => Action::AgentLabelled,
        ChangeKind::Deactivate => Action::AgentDeactivated,
        ChangeKind::Reactivate => Action::AgentReactivated,
        ChangeKind::Drain => Action::AgentDraining,
        ChangeKind::Maintenance => Action::MaintenanceChanged,
        ChangeKind::MarkGone => Action::AgentRemoved,
    }
}
