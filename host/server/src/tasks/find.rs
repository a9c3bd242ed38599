//! Finds the task that a caller means, among those that it may know of.

use std::sync::Arc;

use proffer_access::{Caller, Right};
use proffer_master::lookup::{self, Named};
use proffer_master::snapshot::FrameworkView;
use proffer_master::{RefusedCall, Snapshot, Task};
use proffer_mesos::v1::FrameworkInfo;

use super::rights::owns;
use crate::http::json_error::JsonError;
use crate::term::Term;

pub(super) type Found = (Arc<Task>, Arc<FrameworkInfo>);

pub(super) async fn task(
    term: &Term,
    caller: &Caller,
    task: String,
    framework: Option<String>,
) -> Result<Found, JsonError> {
    // Whoever follows output asks often, and by ids, which need no snapshot.
    if let Some(ids) = framework.clone().map(|framework| (framework, task.clone())) {
        let found = term.engine.call(move |master, _| master.task(&ids.0, &ids.1)).await?;
        if let Some(found) =
            found.filter(|it| caller.require(Right::Read).is_ok() || owns(caller, &it.1))
        {
            return Ok(found);
        }
    }
    let caller = caller.clone();
    let find = move |snapshot: &Snapshot| {
        own_first(snapshot, &caller, |frameworks| {
            let chosen =
                framework.as_ref().map(|typed| among(frameworks.clone(), typed)).transpose()?;
            let tasks =
                chosen.map_or(frameworks, |it| vec![it]).into_iter().flat_map(|framework| {
                    framework.all_tasks().map(move |task| Named {
                        item: (task, &framework.info),
                        id: &task.id.value,
                        name: &task.name,
                        is_current: !task.state.is_terminal() && framework.removed.is_none(),
                    })
                });
            lookup::find("task", &task, tasks).map(|(task, info)| (task.clone(), info.clone()))
        })
        .map_err(|refusal| match refusal.status {
            404 if snapshot.awaited_agents().next().is_some() => {
                let message =
                    format!("{refusal}. Some agents have yet to return to this master with theirs");
                RefusedCall { status: 503, message }
            }
            _ => refusal,
        })
    };
    Ok(term.render(find).await??)
}

pub(super) async fn framework(
    term: &Term,
    caller: &Caller,
    typed: String,
) -> Result<Arc<FrameworkInfo>, JsonError> {
    let caller = caller.clone();
    let find = move |snapshot: &Snapshot| {
        own_first(snapshot, &caller, |all| Ok(among(all, &typed)?.info.clone()))
    };
    Ok(term.render(find).await??)
}

/// A tenant's names are not made ambiguous by another's, and without the right to read it learns of none.
fn own_first<'a, T>(
    snapshot: &'a Snapshot,
    caller: &Caller,
    find: impl Fn(Vec<&'a FrameworkView>) -> Result<T, RefusedCall>,
) -> Result<T, RefusedCall> {
    let all = || snapshot.frameworks.iter().chain(snapshot.past_frameworks());
    if caller.require(Right::Operate).is_ok() {
        return find(all().collect());
    }
    match find(all().filter(|framework| owns(caller, &framework.info)).collect()) {
        Err(none) if none.status == 404 && caller.require(Right::Read).is_ok() => {
            find(all().collect())
        }
        found => found,
    }
}

fn among<'a>(
    frameworks: Vec<&'a FrameworkView>,
    typed: &str,
) -> Result<&'a FrameworkView, RefusedCall> {
    let named = frameworks.into_iter().map(|item| Named {
        item,
        id: item.id(),
        name: &item.info.name,
        is_current: item.removed.is_none(),
    });
    lookup::find("framework", typed, named)
}
