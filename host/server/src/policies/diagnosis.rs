//! The routes that say why a framework gets no offers.

use axum::Json;
use axum::http::StatusCode;
use proffer_allocator::FrameworkKey;
use proffer_master::{Master, Time};
use proffer_rollout::explain::{self, Report};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocking;
use crate::change::{Author, Change, Draft};
use crate::http::json_error::{JsonError, Parameters};
use crate::policies::documents::{Cleared, Filter, Filters};
use crate::term::Term;

const DEFAULT_AGENTS: usize = 100;
const DEFAULT_FILTERS: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Question {
    /// A framework's id or name.
    framework: String,
    /// How many agents to list under each cause. 100 by default.
    limit: Option<usize>,
}

pub(super) async fn explain(
    term: Term,
    Parameters(question): Parameters<Question>,
) -> Result<Json<Report>, JsonError> {
    // The turn comes first, so that waiting requests hold no snapshots.
    let turn = term.policies.explainers.clone().acquire_owned().await;
    let snapshot = term.engine.with_rollout(move |rollout, master, now| {
        let (framework, _) = master.find_framework(&question.framework)?;
        let cluster = master.allocator().cluster();
        Ok::<_, JsonError>((
            rollout.full_round(cluster, now),
            rollout.lineup(cluster, now),
            framework,
        ))
    });
    let (input, lineup, framework) = snapshot.await??;
    blocking(move || {
        let report =
            explain::report(&input, &lineup, framework, question.limit.unwrap_or(DEFAULT_AGENTS));
        drop(turn);
        report.map(Json).map_err(|fault| {
            JsonError::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("{} cannot plan this round: {fault}", lineup.policy.id),
            )
        })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Selection {
    /// A framework's id or name. All frameworks by default.
    framework: Option<String>,
    /// How many filters to list. 1,000 by default.
    limit: Option<usize>,
}

pub(super) async fn filters(
    term: Term,
    Parameters(selection): Parameters<Selection>,
) -> Result<Json<Filters>, JsonError> {
    let turn = term.policies.explainers.clone().acquire_owned().await;
    let snapshot = term.engine.call(move |master: &mut Master, now: Time| {
        let only = selection
            .framework
            .map(|name| master.find_framework(&name).map(|it| it.0))
            .transpose()?;
        Ok::<(_, Option<FrameworkKey>, _), JsonError>((
            master.allocator().cluster().clone(),
            only,
            now,
        ))
    });
    let (cluster, only, now) = snapshot.await??;
    let list = move || {
        let all = cluster.filters(only, now);
        let listed =
            all.iter().take(selection.limit.unwrap_or(DEFAULT_FILTERS)).map(|filter| Filter {
                framework_id: filter.member.id.to_string(),
                framework: filter.member.name.into(),
                role: filter.member.role.into(),
                agent_id: filter.agent.id().into(),
                agent: filter.agent.name().into(),
                refused: filter.refused.to_string(),
                until: filter.until.as_secs_f64(),
            });
        let filters =
            Filters { now: now.as_secs_f64(), count: all.len(), filters: listed.collect() };
        (Json(filters), drop(turn)).0
    };
    Ok(blocking(list).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Whose {
    /// A framework's id or name.
    framework: String,
}

pub(super) async fn clear_filters(
    term: Term,
    author: Author,
    Parameters(whose): Parameters<Whose>,
) -> Result<Json<Cleared>, JsonError> {
    let clear = move |draft: &mut Draft| {
        let (framework, info) = draft.master.find_framework(&whose.framework)?;
        draft.add(draft.master.prepare_clearing_filters(info.id.clone().unwrap_or_default()));
        Ok(Cleared { cleared: draft.master.allocator().filters(Some(framework), draft.now).len() })
    };
    Ok(Json(Change::default().make(&term, author, clear).await?.answer))
}
