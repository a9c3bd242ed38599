//! The routes that change an agent: its attributes, its state, its reservations and its volumes.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use proffer_master::{Drain, NewVolume, lookup};
use proffer_mesos::legacy;

use super::amounts;
use super::documents::{
    AgentAttributes, AgentState, CreateVolume, DestroyVolume, Done, DrainAgent, Label, Reserve,
    SetAgentState,
};
use crate::change::{Author, Change, Draft, change_cluster};
use crate::engine::Stopped;
use crate::http::json_error::{Document, JsonError};
use crate::term::Term;

type Answer = Result<Json<Done>, JsonError>;

pub(super) async fn label(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(Label { set, remove }): Document<Label>,
) -> Result<Json<AgentAttributes>, JsonError> {
    let removed = remove.into_iter().map(|name| (name, None));
    let changes = removed.chain(set.into_iter().map(|(name, value)| (name, Some(value)))).collect();
    let act = move |draft: &mut Draft| {
        let id = draft.master.find_agent(&agent)?;
        draft.add(draft.master.prepare_labels(&id, changes)?);
        Ok(id)
    };
    let id = Change::default().make(&term, author, act).await?.answer;
    let (info, id) =
        term.engine.call(move |master, _| (master.labelled_info(&id), id.value)).await?;
    let info = info.ok_or(Stopped)?;
    let attributes = legacy::attributes(&info.attributes).as_object().cloned().unwrap_or_default();
    Ok(Json(AgentAttributes { hostname: info.hostname, id, attributes }))
}

pub(super) async fn set_state(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(SetAgentState { state }): Document<SetAgentState>,
) -> Answer {
    change_cluster(&term, author, move |master, now| {
        let id = master.find_agent(&agent)?;
        Ok(match state {
            AgentState::Active => master.prepare_deactivation(id, false),
            AgentState::Deactivated => master.prepare_deactivation(id, true),
            AgentState::Gone => {
                let hostname = master.labelled_info(&id).unwrap_or_default().hostname;
                lookup::require_whole(&agent, &id.value, &hostname)?;
                master.prepare_gone(id, now)
            }
        }?)
    })
    .await
}

pub(super) async fn drain(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(DrainAgent { deadline_seconds }): Document<DrainAgent>,
) -> Answer {
    let read = |seconds| {
        let wait = Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|it| *it <= Duration::from_hours(365 * 24));
        wait.ok_or_else(|| JsonError::bad_request("a deadline must lie between zero and a year"))
    };
    let wait = deadline_seconds.map(read).transpose()?;
    change_cluster(&term, author, move |master, now| {
        let id = master.find_agent(&agent)?;
        lookup::require_whole(
            &agent,
            &id.value,
            &master.labelled_info(&id).unwrap_or_default().hostname,
        )?;
        let deadline = wait.map(|wait| now + wait);
        Ok(master
            .prepare_drain(id, Drain { since: now, deadline, max_grace: None, mark_gone: false })?)
    })
    .await
}

pub(super) async fn reserve(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(Reserve { role, resources }): Document<Reserve>,
) -> Answer {
    let wanted = amounts::resources(&resources.unwrap_or_default())?;
    let principal = author.caller.principal().map(String::from);
    change_cluster(&term, author, move |master, _| {
        Ok(master.prepare_reserve(master.find_agent(&agent)?, &role, &wanted, principal)?)
    })
    .await
}

pub(super) async fn unreserve(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(Reserve { role, resources }): Document<Reserve>,
) -> Answer {
    let wanted = resources.as_deref().map(amounts::resources).transpose()?;
    change_cluster(&term, author, move |master, _| {
        Ok(master.prepare_unreserve(master.find_agent(&agent)?, &role, wanted)?)
    })
    .await
}

pub(super) async fn create_volume(
    term: Term,
    author: Author,
    Path(agent): Path<String>,
    Document(CreateVolume { id, role, size, path, shared }): Document<CreateVolume>,
) -> Answer {
    let volume = NewVolume { id, role, megabytes: amounts::number("disk", &size)?, path, shared };
    let principal = author.caller.principal().map(String::from);
    change_cluster(&term, author, move |master, _| {
        Ok(master.prepare_volume(master.find_agent(&agent)?, volume, principal)?)
    })
    .await
}

pub(super) async fn destroy_volume(
    term: Term,
    author: Author,
    Path(id): Path<String>,
    Document(DestroyVolume { agent, role }): Document<DestroyVolume>,
) -> Answer {
    change_cluster(&term, author, move |master, _| {
        let agent = agent.map(|agent| master.find_agent(&agent)).transpose()?;
        Ok(master.prepare_volume_removal(&id, agent, role.as_deref())?)
    })
    .await
}
