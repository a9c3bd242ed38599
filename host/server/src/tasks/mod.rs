//! The routes about one task or framework, which its owner may use as well as an operator.

pub mod documents;
mod files;
mod find;
mod rights;
mod sandboxes;

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use proffer_access::{Caller, Need};
use proffer_master::lookup;
use proffer_mesos::v1;
use schemars::JsonSchema;
use serde::Deserialize;

use self::documents::{Kill, TaskDetails, TaskStatus};
pub(crate) use self::sandboxes::Sandboxes;
use crate::TaskRow;
use crate::change::{Author, change_at_once, change_cluster};
use crate::cluster::documents::Done;
use crate::http::json_error::{Document, JsonError, NoParameters, Parameters};
use crate::http::openapi::Api;
use crate::term::Term;

const LONGEST_GRACE: Duration = Duration::from_hours(24);

pub(crate) fn routes(api: Api) -> Api {
    let need = Need::ReadOrFramework;
    api.get("/proffer/v1/cluster/tasks/{task}", need, details, "Show a task")
        .get(
            "/proffer/v1/cluster/tasks/{task}/files",
            need,
            files::list,
            "List a directory of a task's sandbox",
        )
        .get(
            "/proffer/v1/cluster/tasks/{task}/file",
            need,
            files::read,
            "Read a file of a task's sandbox",
        )
        .post("/proffer/v1/cluster/tasks/{task}/kill", need, kill, "Kill a task")
        .post(
            "/proffer/v1/cluster/frameworks/{framework}/teardown",
            need,
            teardown,
            "Remove a framework, and kill its tasks",
        )
}

#[derive(Deserialize, JsonSchema)]
struct Whose {
    /// An id or a name, since task ids differ only within a framework.
    framework: Option<String>,
}

async fn details(
    term: Term,
    caller: Caller,
    Path(task): Path<String>,
    Parameters(whose): Parameters<Whose>,
) -> Result<Json<TaskDetails>, JsonError> {
    let (task, framework) = find::task(&term, &caller, task, whose.framework).await?;
    let id = task.agent_id.clone();
    let agent =
        term.engine.call(move |master, _| Some(master.agent_link(&id)?.0.info.hostname.clone()));
    let v1::Task { user, executor_id, labels, .. } = task.details();
    let labels = labels.into_iter().flat_map(|all| all.labels);
    let status = |it: v1::TaskStatus| TaskStatus {
        state: it.state().as_str_name().into(),
        at: it.timestamp,
        reason: it.reason.map(|_| it.reason().as_str_name().into()),
        source: it.source.map(|_| it.source().as_str_name().into()),
        message: it.message,
    };
    let command =
        task.command_line.as_deref().filter(|_| rights::may_see_command(&caller, &framework));
    Ok(Json(TaskDetails {
        row: TaskRow::of(&task, &framework, agent.await?.as_deref()),
        user: user.unwrap_or_else(|| framework.user.clone()),
        executor_id: executor_id.map(|id| id.value),
        labels: labels.map(|label| format!("{}={}", label.key, label.value())).collect(),
        command: command.map(String::from),
        statuses: task.statuses().map(status).collect(),
        has_ended: task.state.is_terminal(),
        may_read_output: rights::check_output(&caller, &framework).is_ok(),
        may_kill: rights::check_ending(&caller, &framework).is_ok(),
    }))
}

async fn kill(
    term: Term,
    author: Author,
    Path(task): Path<String>,
    Document(Kill { framework, grace_seconds }): Document<Kill>,
) -> Result<Json<Done>, JsonError> {
    let grace = |seconds| {
        let grace = Duration::try_from_secs_f64(seconds).ok().filter(|it| *it <= LONGEST_GRACE);
        grace
            .ok_or_else(|| JsonError::bad_request("a grace period must lie between zero and a day"))
    };
    let grace = grace_seconds.map(grace).transpose()?;
    let (task, framework) = find::task(&term, &author.caller, task, framework).await?;
    rights::check_ending(&author.caller, &framework)?;
    let framework = framework.id.clone().unwrap_or_default();
    change_at_once(&term, author, move |master| {
        Ok(master.prepare_kill(framework, task.id.clone(), grace)?)
    })
    .await
}

async fn teardown(
    term: Term,
    author: Author,
    Path(typed): Path<String>,
    _: Document<NoParameters>,
) -> Result<Json<Done>, JsonError> {
    let framework = find::framework(&term, &author.caller, typed.clone()).await?;
    rights::check_ending(&author.caller, &framework)?;
    let id = framework.id.clone().unwrap_or_default();
    lookup::require_whole(&typed, &id.value, &framework.name)?;
    change_cluster(&term, author, move |master, now| {
        master.find_framework(&id.value)?;
        Ok(master.prepare_teardown(id, now)?)
    })
    .await
}
