//! The routes that show and change which policy decides.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use proffer_access::Caller;
use proffer_master::Time;
use proffer_rollout::{
    ChangeError, Entry, ExperimentTerms, GuardTerms, LiveGoal, LoadedPolicy, Operator, Rollout,
    Threshold,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::library::Loaded;
use super::{Policies, background, in_turn, records};
use crate::blocking;
use crate::http::json_error::{Document, JsonError, Parameters};
use crate::policies::documents::{
    Activate, Choice, Plain, Promote, StartExperiment, StartShadow, Status,
};
use crate::store::Batch;
use crate::term::Term;

const DEFAULT_STALL: Duration = Duration::from_secs(30);
const DEFAULT_HISTORY: usize = 100;
const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);

/// How long a status waits for an ejection or a trip to be stored, before it shows what was before.
const STATUS_WAIT: Duration = Duration::from_secs(2);

/// How long a change keeps the next one waiting, for the sake of its own first round.
const PROOF_WAIT: Duration = Duration::from_millis(50);

type Answer = Result<Json<Status>, JsonError>;

pub(super) async fn status(term: Term) -> Answer {
    if term.engine.with_rollout(|rollout, _, _| rollout.awaits_store()).await? {
        let _ = tokio::time::timeout(STATUS_WAIT, catch_up(&term)).await;
    }
    Ok(Json(term.engine.with_rollout(|rollout, _, now| Status::of(rollout, now)).await?))
}

/// Stores the rollout, in a task that a client's hanging up cannot stop half way.
fn catch_up(term: &Term) -> JoinHandle<()> {
    let (engine, policies) = (term.engine.clone(), term.policies.clone());
    tokio::spawn(async move {
        let _turn = policies.changing.lock().await;
        let _ = background::save(&engine, &policies).await;
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Page {
    /// How many entries. 100 by default.
    limit: Option<usize>,
    /// Only those below this revision.
    before: Option<u64>,
}

pub(super) async fn history(
    term: Term,
    Parameters(page): Parameters<Page>,
) -> Result<Json<Vec<Entry>>, JsonError> {
    // So that it is as new as any status that was seen before.
    let _ = catch_up(&term).await;
    let revision = term.engine.with_rollout(|rollout, _, _| rollout.state().revision).await?;
    let newest = page.before.map_or(revision, |before| before.saturating_sub(1).min(revision));
    let limit = page.limit.unwrap_or(DEFAULT_HISTORY);
    Ok(Json(blocking(move || records::read_history(&term.policies.store, newest, limit)).await?))
}

pub(super) async fn activate(
    term: Term,
    caller: Caller,
    Document(body): Document<Activate>,
) -> Answer {
    let goal = body.goal.map(Threshold::try_from).transpose().map_err(ChangeError::Goal)?;
    check_goal(&term, goal.as_ref().map(|it| it.goal.clone())).await?;
    let guard = match (time(body.guard_seconds)?, time(body.stall_after_seconds)?) {
        (Some(_), _) if body.no_guard => {
            return Err(ChangeError::Terms("ask for a guard or for none, not for both").into());
        }
        (Some(lasts), stall) => Some(GuardTerms {
            lasts,
            stall_after: stall.unwrap_or(DEFAULT_STALL.min(lasts / 2)),
            goal,
        }),
        (None, Some(_)) => {
            return Err(ChangeError::Terms("a stall is only watched for by a guard").into());
        }
        (None, None) if goal.is_some() => {
            return Err(ChangeError::Terms("a goal is only watched by a guard").into());
        }
        (None, None) => None,
    };
    let (loaded, mut policy) =
        admit(&term, Choice { policy: body.policy, settings: body.settings }).await?;
    policy.id.on_fault = body.on_fault;
    let act = move |rollout: &mut Rollout, now| match body.no_guard {
        true => rollout.activate_unguarded(policy, now),
        false => rollout.activate(policy, guard, now),
    };
    change(term, caller, body.if_revision, Stored::Modules(loaded), act).await
}

pub(super) async fn rollback(
    term: Term,
    caller: Caller,
    Document(body): Document<Plain>,
) -> Answer {
    change(term, caller, body.if_revision, Stored::NOTHING, Rollout::rollback).await
}

pub(super) async fn start_shadow(
    term: Term,
    caller: Caller,
    Document(body): Document<StartShadow>,
) -> Answer {
    let (loaded, policy) =
        admit(&term, Choice { policy: body.policy, settings: body.settings }).await?;
    let act = |rollout: &mut Rollout, now| {
        rollout.start_shadow(policy, now);
        Ok(())
    };
    change(term, caller, body.if_revision, Stored::Modules(loaded), act).await
}

pub(super) async fn stop_shadow(
    term: Term,
    caller: Caller,
    Document(body): Document<Plain>,
) -> Answer {
    change(term, caller, body.if_revision, Stored::NOTHING, Rollout::stop_shadow).await
}

pub(super) async fn start_experiment(
    term: Term,
    caller: Caller,
    Document(body): Document<StartExperiment>,
) -> Answer {
    let period = time(Some(body.period_seconds))?.unwrap_or_default();
    let washout = time(body.washout_seconds)?.unwrap_or(period / 5);
    let goal = body.goal.map(LiveGoal::try_from).transpose().map_err(ChangeError::Goal)?;
    check_goal(&term, goal.clone()).await?;
    let (duration, until_decided) = (time(body.duration_seconds)?, body.until_decided);
    let terms = ExperimentTerms { period, washout, goal, duration, until_decided };
    let (a, b) = (admit(&term, body.a).await?, admit(&term, body.b).await?);
    let seed = uuid::Uuid::new_v4().as_u64_pair().1;
    let act =
        move |rollout: &mut Rollout, now| rollout.start_experiment([a.1, b.1], terms, seed, now);
    change(
        term,
        caller,
        body.if_revision,
        Stored::Modules(a.0.into_iter().chain(b.0).collect()),
        act,
    )
    .await
}

pub(super) async fn stop_experiment(
    term: Term,
    caller: Caller,
    Document(body): Document<Plain>,
) -> Answer {
    change(term, caller, body.if_revision, Stored::NOTHING, Rollout::stop_experiment).await
}

pub(super) async fn promote(
    term: Term,
    caller: Caller,
    Document(body): Document<Promote>,
) -> Answer {
    change(term, caller, body.if_revision, Stored::NOTHING, move |it, now| {
        it.promote(body.arm, now)
    })
    .await
}

async fn check_goal(term: &Term, goal: Option<LiveGoal>) -> Result<(), JsonError> {
    let Some(goal) = goal else { return Ok(()) };
    let checked = term.engine.with_rollout(move |_, master, _| goal.check(master.allocator()));
    Ok(checked.await?.map_err(ChangeError::Goal)?)
}

async fn admit(term: &Term, choice: Choice) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
    let policies = term.policies.clone();
    in_turn(&term.policies.compilers, move || policies.library.admit(&choice)).await
}

/// What must be in the store before a change can name it.
pub(super) enum Stored {
    Modules(Vec<Loaded>),
    Tables(Batch),
}

impl Stored {
    const NOTHING: Self = Self::Modules(Vec::new());

    fn write(self, policies: &Policies) -> Result<(), JsonError> {
        match self {
            Self::Modules(modules) => modules.iter().try_for_each(|it| policies.library.keep(it)),
            Self::Tables(batch) => Ok(policies.store.write(batch)?),
        }
    }
}

/// Stores what it needs, makes the change, has it decide a round, and stores it, in that order. So an
/// answer of 200 means both that it decides and that it will survive a crash.
pub(super) async fn change(
    term: Term,
    caller: Caller,
    if_revision: Option<u64>,
    stored: Stored,
    act: impl FnOnce(&mut Rollout, Time) -> Result<(), ChangeError> + Send + 'static,
) -> Answer {
    let operator = Operator { principal: caller.principal().map(Into::into), if_revision };
    let span = tracing::info_span!("swap", by = operator.principal);
    let work = async move {
        let waiting = &term.policies.changes_waiting;
        waiting.send_modify(|count| *count += 1);
        let _turn = term.policies.changing.lock().await;
        waiting.send_modify(|count| *count -= 1);
        let has_tables = matches!(stored, Stored::Tables(_));
        let answer = change_in_turn(&term, operator, stored, act).await;
        // Once the stored state is the one in memory, nothing names the table that was replaced.
        if has_tables && background::save(&term.engine, &term.policies).await.is_ok() {
            let store = term.policies.store.clone();
            if let Err(error) = blocking(move || records::delete_unused_tables(&store)).await {
                tracing::warn!("cannot delete a table that is no longer used: {error}");
            }
        }
        answer
    };
    // Its own task, so that a client that hangs up cannot stop it half way.
    let done = tokio::spawn(work.instrument(span)).await;
    done.unwrap_or_else(|error| Err(JsonError::new(StatusCode::INTERNAL_SERVER_ERROR, error)))
}

/// The caller holds `changing`.
async fn change_in_turn(
    term: &Term,
    operator: Operator,
    stored: Stored,
    act: impl FnOnce(&mut Rollout, Time) -> Result<(), ChangeError> + Send + 'static,
) -> Answer {
    // An ejection or a trip that came first must be stored first.
    background::save(&term.engine, &term.policies).await?;
    let policies = term.policies.clone();
    blocking(move || stored.write(&policies)).await?;
    let swap = tracing::Span::current();
    let changed = term.engine.with_rollout(move |rollout, _, now| {
        let _on_the_engine = swap.enter();
        rollout.change(&operator, |rollout| act(rollout, now))
    });
    let before = changed.await??;
    let (status, unsaved) = prove(term).await?;
    if let Err(error) = background::write(&term.engine, &term.policies, unsaved).await {
        let _ = term.engine.with_rollout(|rollout, _, _| rollout.undo(before)).await;
        if error.is_unconfirmed() {
            return Err(error);
        }
        let message = format!("the change could not be stored, and was taken back: {error}");
        return Err(JsonError::new(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    Ok(Json(status))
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

fn time(seconds: Option<f64>) -> Result<Option<Duration>, ChangeError> {
    let read = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|it| *it <= LONGEST_TIME);
    seconds
        .map(|it| read(it).ok_or(ChangeError::Terms("a time must lie between zero and 365 days")))
        .transpose()
}
