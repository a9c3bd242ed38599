//! The routes that show and change which policy decides.

use std::time::Duration;

use axum::Json;
use proffer_master::{Time, validate_role};
use proffer_rollout::{
    ChangeError, ExperimentTerms, GuardTerms, LiveGoal, LoadedPolicy, PolicyId, Rollout, Threshold,
};
use proffer_runtime::Settings;

use super::documents::{
    Activate, Base, Choice, Plain, Promote, Rollback, StartExperiment, StartShadow, Status,
};
use super::{Loaded, background, history, in_turn};
use crate::change::{Author, Change};
use crate::http::json_error::{Document, JsonError};
use crate::term::Term;

const DEFAULT_STALL: Duration = Duration::from_secs(30);
const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);
const MAX_EXEMPT_ROLES: usize = 100;

/// How long a status waits for an ejection or a trip to be stored, before it shows what was before.
const STATUS_WAIT: Duration = Duration::from_secs(2);

type Answer = Result<Json<Status>, JsonError>;

pub(super) async fn status(term: Term) -> Answer {
    if term.engine.with_rollout(|rollout, _, _| rollout.awaits_store()).await? {
        let _ = tokio::time::timeout(STATUS_WAIT, background::catch_up(&term)).await;
    }
    Ok(Json(term.engine.with_rollout(|rollout, _, now| Status::of(rollout, now)).await?))
}

pub(super) async fn activate(
    term: Term,
    author: Author,
    Document(body): Document<Activate>,
) -> Answer {
    let guard = guard_terms(&body)?;
    check_goal(&term, guard.as_ref().and_then(|it| Some(it.goal.as_ref()?.goal.clone()))).await?;
    let Activate {
        policy,
        from,
        settings,
        unset,
        on_fault,
        allow_preemption,
        no_guard,
        mut if_revision,
        ..
    } = body;
    let (modules, mut policy) = match from {
        None if unset.is_empty() => admit(&term, Choice { policy, settings }).await?,
        None => return Err(ChangeError::Terms("`unset` goes with `from`").into()),
        Some(_) if !policy.is_empty() => {
            return Err(ChangeError::Terms("give `policy` or `from`, not both").into());
        }
        Some(base) => {
            let find = term.engine.with_rollout(move |rollout, _, _| {
                let state = rollout.state();
                let id = match base {
                    Base::Active => &state.active,
                    Base::Shadow => &state.shadow.as_ref().ok_or(ChangeError::NoShadow)?.policy,
                };
                Ok::<_, ChangeError>((id.clone(), state.revision))
            });
            let (id, revision) = find.await??;
            // What it starts from must still be there when it is made.
            if_revision.get_or_insert(revision);
            admit_again(&term, id, settings, unset).await?
        }
    };
    policy.id.on_fault = on_fault.unwrap_or(policy.id.on_fault);
    policy.id.allow_preemption = allow_preemption.unwrap_or(policy.id.allow_preemption);
    let act = move |rollout: &mut Rollout, now| match no_guard {
        true => rollout.activate_unguarded(policy, now),
        false => rollout.activate(policy, guard, now),
    };
    change(term, author, if_revision, modules, act).await
}

fn guard_terms(body: &Activate) -> Result<Option<GuardTerms>, JsonError> {
    let goal = body.goal.clone().map(Threshold::try_from).transpose().map_err(ChangeError::Goal)?;
    let (stall, exempt_roles) = (time(body.stall_after_seconds)?, body.exempt_roles.clone());
    exempt_roles.iter().try_for_each(|role| validate_role(role)).map_err(JsonError::bad_request)?;
    let watches_more = stall.is_some() || goal.is_some() || !exempt_roles.is_empty();
    let problem = match time(body.guard_seconds)? {
        Some(_) if body.no_guard => "ask for a guard or for none, not for both",
        Some(_) if body.faults_only && watches_more => {
            "a guard that watches faults alone takes no stall, goal or exempt role"
        }
        Some(_) if exempt_roles.len() > MAX_EXEMPT_ROLES => {
            "a guard exempts at most 100 roles, each with those below it"
        }
        Some(lasts) => {
            let stall_after = stall.unwrap_or(DEFAULT_STALL.min(lasts / 2));
            return Ok(Some(GuardTerms {
                lasts,
                stall_after,
                goal,
                exempt_roles,
                faults_only: body.faults_only,
            }));
        }
        None if stall.is_some() => "a stall is only watched for by a guard",
        None if goal.is_some() => "a goal is only watched by a guard",
        None if watches_more || body.faults_only => "only a guard exempts roles, or watches faults",
        None => return Ok(None),
    };
    Err(ChangeError::Terms(problem).into())
}

pub(super) async fn rollback(
    term: Term,
    author: Author,
    Document(body): Document<Rollback>,
) -> Answer {
    let Some(revision) = body.to else {
        return change(term, author, body.if_revision, Vec::new(), Rollout::rollback).await;
    };
    let id = history::active_at(&term, revision).await?;
    let (modules, policy) = admit_again(&term, id, Settings::default(), Vec::new()).await?;
    let act = move |rollout: &mut Rollout, now| rollout.roll_back_to(revision, policy, now);
    change(term, author, body.if_revision, modules, act).await
}

pub(super) async fn start_shadow(
    term: Term,
    author: Author,
    Document(body): Document<StartShadow>,
) -> Answer {
    let (loaded, policy) =
        admit(&term, Choice { policy: body.policy, settings: body.settings }).await?;
    let act = |rollout: &mut Rollout, now| {
        rollout.start_shadow(policy, now);
        Ok(())
    };
    change(term, author, body.if_revision, loaded, act).await
}

pub(super) async fn stop_shadow(
    term: Term,
    author: Author,
    Document(body): Document<Plain>,
) -> Answer {
    change(term, author, body.if_revision, Vec::new(), Rollout::stop_shadow).await
}

pub(super) async fn start_experiment(
    term: Term,
    author: Author,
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
    change(term, author, body.if_revision, a.0.into_iter().chain(b.0).collect(), act).await
}

pub(super) async fn stop_experiment(
    term: Term,
    author: Author,
    Document(body): Document<Plain>,
) -> Answer {
    change(term, author, body.if_revision, Vec::new(), Rollout::stop_experiment).await
}

pub(super) async fn promote(
    term: Term,
    author: Author,
    Document(body): Document<Promote>,
) -> Answer {
    change(term, author, body.if_revision, Vec::new(), move |it, now| it.promote(body.arm, now))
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

async fn admit_again(
    term: &Term,
    id: PolicyId,
    set: Settings,
    unset: Vec<String>,
) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
    let policies = term.policies.clone();
    in_turn(&term.policies.compilers, move || policies.library.admit_again(&id, &set, &unset)).await
}

async fn change(
    term: Term,
    author: Author,
    if_revision: Option<u64>,
    modules: Vec<Loaded>,
    act: impl FnOnce(&mut Rollout, Time) -> Result<(), ChangeError> + Send + 'static,
) -> Answer {
    let change = Change { if_revision, modules, ..Change::default() };
    let changed = change.make(&term, author, |draft| Ok(act(draft.rollout, draft.now)?));
    Ok(Json(changed.await?.status))
}

fn time(seconds: Option<f64>) -> Result<Option<Duration>, ChangeError> {
    let read = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|it| *it <= LONGEST_TIME);
    seconds
        .map(|it| read(it).ok_or(ChangeError::Terms("a time must lie between zero and 365 days")))
        .transpose()
}
