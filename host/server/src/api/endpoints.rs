//! The read-only endpoints that came before the v1 APIs. Some clients POST to them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use proffer_master::Snapshot;
use serde::Deserialize;
use serde_json::{Value, json};

use super::legacy::{self, Document, Legacy, TaskQuery};
use crate::engine::Stopped;
use crate::http::app::{self, App, Leadership};
use crate::http::text_error::TextError;
use crate::term::Term;

type Answer = Result<Response, TextError>;

pub(crate) async fn health() -> StatusCode {
    StatusCode::OK
}

pub(crate) async fn version() -> Json<Value> {
    Json(legacy::version())
}

pub(crate) async fn redirect(State(app): State<App>) -> Answer {
    match app.leadership().await {
        Leadership::Leading(term) => Ok(app::redirect(&term.info, "")),
        Leadership::Following(leader) => Ok(app::redirect(&leader.info, "")),
        Leadership::Unknown => Err(TextError::no_leader()),
    }
}

pub(crate) async fn state(term: Term) -> Answer {
    render(term, |snapshot| snapshot.state()).await
}

pub(crate) async fn state_summary(term: Term) -> Answer {
    render(term, |snapshot| snapshot.state_summary()).await
}

#[derive(Deserialize)]
pub(crate) struct Selection {
    slave_id: Option<String>,
    framework_id: Option<String>,
}

pub(crate) async fn agents(term: Term, Query(only): Query<Selection>) -> Answer {
    render(term, move |snapshot| snapshot.agents(only.slave_id.as_deref())).await
}

pub(crate) async fn frameworks(term: Term, Query(only): Query<Selection>) -> Answer {
    render(term, move |snapshot| snapshot.frameworks(only.framework_id.as_deref())).await
}

pub(crate) async fn tasks(term: Term, Query(query): Query<TaskQuery>) -> Answer {
    render(term, move |snapshot| snapshot.tasks(&query)).await
}

pub(crate) async fn roles(term: Term) -> Answer {
    render(term, |snapshot| snapshot.roles().into()).await
}

pub(crate) async fn weights(term: Term) -> Answer {
    render(term, |snapshot| snapshot.weights().into()).await
}

pub(crate) async fn maintenance_schedule(term: Term) -> Answer {
    render(term, |snapshot| proffer_mesos::to_json_value(&snapshot.machines.schedule()).into())
        .await
}

pub(crate) async fn maintenance_status(term: Term) -> Answer {
    render(term, |snapshot| proffer_mesos::to_json_value(&snapshot.maintenance_status()).into())
        .await
}

pub(crate) async fn quota(term: Term) -> Answer {
    render(term, |snapshot| snapshot.quota().into()).await
}

pub(crate) async fn flags(term: Term) -> Result<Json<Value>, TextError> {
    Ok(Json(term.engine.call(|master, _| json!({"flags": master.config().flags})).await?))
}

/// Monitors ask each master, so a standby answers for itself.
pub(crate) async fn metrics(State(app): State<App>) -> Answer {
    let term = app.term();
    let mut metrics = match &term {
        Some(term) => term.render(Snapshot::metrics).await?,
        None => BTreeMap::from([("master/elected".to_owned(), 0.0)]),
    };
    metrics.extend(process_metrics(term.as_ref()).await?);
    Ok(Json(metrics).into_response())
}

/// The metrics that need a clock or the operating system, which the master has not.
pub(super) async fn process_metrics(term: Option<&Term>) -> Result<Vec<(String, f64)>, Stopped> {
    let mut metrics = match term {
        Some(term) => term.engine.round_times().await?.metrics(),
        None => Vec::new(),
    };
    if let (Ok(system), Ok(cpus)) =
        (nix::sys::sysinfo::sysinfo(), std::thread::available_parallelism())
    {
        let (load_1min, load_5min, load_15min) = system.load_average();
        let figures = [
            ("cpus_total", cpus.get() as f64),
            ("load_1min", load_1min),
            ("load_5min", load_5min),
            ("load_15min", load_15min),
            ("mem_free_bytes", system.ram_unused() as f64),
            ("mem_total_bytes", system.ram_total() as f64),
        ];
        metrics.extend(figures.map(|(name, value)| (format!("system/{name}"), value)));
    }
    Ok(metrics)
}

async fn render(
    term: Term,
    view: impl for<'a> FnOnce(&'a Legacy) -> Document<'a> + Send + 'static,
) -> Answer {
    Ok(term.render(|snapshot| Json(view(&Legacy(snapshot))).into_response()).await?)
}
