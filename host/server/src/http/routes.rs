//! Every route, and the right that it needs.

use axum::extract::Request;
use axum::http::{Method, Uri};
use hyper::body::Incoming;
use proffer_access::{Answerer, Need, Routes};
use proffer_mesos::link;
use tower::util::MapRequest;

use crate::api::{agent_link, endpoints, older_changes, operator, scheduler, unsupported};
use crate::http::app::App;
use crate::http::openapi::Api;
use crate::{cluster, cluster_file, dashboard, metrics, policies, store, tasks};

fn table() -> Routes<App> {
    let own = [
        policies::routes,
        cluster::routes,
        tasks::routes,
        cluster_file::routes,
        store::backup::routes,
    ];
    Routes::new()
        .any("/api/v1/scheduler", Need::Framework, scheduler::call)
        // A call that changes something also needs the right to operate.
        .any("/api/v1", Need::Read, operator::call)
        .get(link::PATH, Need::Agent, agent_link::upgrade)
        .any("/health", Need::Nothing, endpoints::health)
        .any("/version", Need::Nothing, endpoints::version)
        .any("/redirect", Need::Nothing, endpoints::redirect)
        .any("/state", Need::Read, endpoints::state)
        .any("/state-summary", Need::Read, endpoints::state_summary)
        .any("/slaves", Need::Read, endpoints::agents)
        .any("/frameworks", Need::Read, endpoints::frameworks)
        .any("/tasks", Need::Read, endpoints::tasks)
        .any("/roles", Need::Read, endpoints::roles)
        .any("/weights", Need::Read, older_changes::weights)
        .any("/quota", Need::Read, older_changes::quota)
        .delete("/quota/{*role}", Need::Operate, older_changes::remove_quota)
        .post("/teardown", Need::Operate, older_changes::teardown)
        .post("/reserve", Need::Operate, older_changes::reserve)
        .post("/unreserve", Need::Operate, older_changes::unreserve)
        .post("/create-volumes", Need::Operate, older_changes::create_volumes)
        .post("/destroy-volumes", Need::Operate, older_changes::destroy_volumes)
        .any("/maintenance/schedule", Need::Read, older_changes::maintenance_schedule)
        .get("/maintenance/status", Need::Read, endpoints::maintenance_status)
        .post("/machine/down", Need::Operate, older_changes::machine_down)
        .post("/machine/up", Need::Operate, older_changes::machine_up)
        .any("/flags", Need::Read, endpoints::flags)
        .any("/metrics/snapshot", Need::Read, endpoints::metrics)
        .get("/metrics", Need::Read, metrics::scrape)
        .merge(dashboard::routes())
        .merge(own.into_iter().fold(Api::default(), |api, add| add(api)).finish())
}

pub(crate) fn router(app: App) -> impl Answerer {
    let routes = table().into_router().fallback(unsupported::refuse).with_state::<()>(app);
    MapRequest::new(routes, with_usual_path::<Incoming>)
}

/// The older endpoints, which ignore whatever follows their name.
const ENDPOINTS: [&str; 13] = [
    "/health",
    "/version",
    "/redirect",
    "/state",
    "/state-summary",
    "/slaves",
    "/frameworks",
    "/tasks",
    "/roles",
    "/weights",
    "/quota",
    "/flags",
    "/metrics/snapshot",
];

/// The path in the table for one of the spellings that Mesos's clients use.
fn usual_path<'a>(method: &Method, path: &'a str) -> &'a str {
    let path = path.strip_prefix("/master").filter(|rest| rest.starts_with('/')).unwrap_or(path);
    let names = |endpoint: &&str| {
        let rest = path.strip_prefix(endpoint);
        rest.is_some_and(|rest| rest == ".json" || rest.starts_with('/'))
    };
    match path.trim_end_matches('/') {
        // Mesos does not serve the second, but pymesos posts to it.
        "/api/v1" | "/api/v1/operator" => "/api/v1",
        "/api/v1/scheduler" => "/api/v1/scheduler",
        role if method == Method::DELETE && role.starts_with("/quota/") => role,
        _ => ENDPOINTS.into_iter().find(names).unwrap_or(path),
    }
}

fn with_usual_path<B>(mut request: Request<B>) -> Request<B> {
    let (uri, path) = (request.uri(), usual_path(request.method(), request.uri().path()));
    if path != uri.path() {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Ok(usual) = Uri::try_from(format!("{path}{query}")) {
            *request.uri_mut() = usual;
        }
    }
    request
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_leads_to_its_route_and_no_other() {
        for (sent, usual) in [
            ("/master/state", "/state"),
            ("/state.json", "/state"),
            ("/master/state-summary/", "/state-summary"),
            ("/slaves/a-S0", "/slaves"),
            ("/master/api/v1/scheduler/", "/api/v1/scheduler"),
            ("/api/v1/operator", "/api/v1"),
            ("/stateless", "/stateless"),
            ("/mastery/state", "/mastery/state"),
            ("/metrics", "/metrics"),
            ("/", "/"),
        ] {
            assert_eq!(usual_path(&Method::GET, sent), usual);
        }
    }
}
