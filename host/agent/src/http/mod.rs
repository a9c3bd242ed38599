//! The agent's HTTP endpoints.

mod executor;
mod files;
mod metrics;
mod state;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use proffer_access::{Need, Routes};
use serde_json::json;
use tokio::net::TcpListener;

use crate::disk::reading::TextError;
use crate::engine::Agent;
use crate::usage;

const EXECUTOR_API: &str = "/api/v1/executor";

/// What operators and frameworks reach, at the agent's own address.
pub fn public(agent: Arc<Agent>) -> Router {
    let version = || async {
        let release = env!("CARGO_PKG_VERSION");
        Json(json!({"version": proffer_mesos::MESOS_VERSION, "proffer_version": release}))
    };
    let unsupported = |what: &'static str| {
        move || async move { (StatusCode::NOT_IMPLEMENTED, format!("Proffer does not support {what}")) }
    };
    let gauges = |State(agent): State<Arc<Agent>>| async move { Json(agent.read(metrics::gauges)) };
    let mut routes = Routes::new()
        .get("/version", Need::Nothing, version)
        .post("/api/v1", Need::Read, unsupported("the agent's operator API"))
        .get("/monitor/statistics", Need::Read, usage::statistics)
        .get("/monitor/statistics.json", Need::Read, usage::statistics)
        .get("/containers", Need::Read, usage::containers)
        .get("/metrics/snapshot", Need::Read, gauges)
        .get("/metrics", Need::Read, metrics::scrape)
        .post(EXECUTOR_API, Need::Nothing, executor::misdirected);
    for prefix in ["", "/slave(1)"] {
        routes = routes.get(&format!("{prefix}/health"), Need::Nothing, || async {});
        routes = routes.any(&format!("{prefix}/state"), Need::Read, state::whole);
    }
    let routes = routes
        .get("/files/browse", Need::Read, files::browse)
        .get("/files/read", Need::Read, files::read)
        .get("/files/download", Need::Read, files::download)
        .get("/files/debug", Need::Read, files::debug);
    routes.into_router().with_state(agent)
}

/// Serves `MESOS_AGENT_ENDPOINT`.
pub async fn serve_executors(agent: Arc<Agent>, socket: TcpListener) {
    // Toil's executor reads this before it subscribes. It is told nothing of any framework.
    let summary = |State(agent): State<Arc<Agent>>| async move { Json(state::summary(&agent)) };
    let router = Router::new()
        .route(EXECUTOR_API, post(executor::call))
        .route(&format!("/slave(1){EXECUTOR_API}"), post(executor::call))
        .route("/state", get(summary))
        .layer(DefaultBodyLimit::max(proffer_mesos::MAX_CALL_BYTES))
        .with_state(agent);
    let service = router.into_make_service_with_connect_info::<executor::Peer>();
    let _ = axum::serve(socket, service).await;
}
