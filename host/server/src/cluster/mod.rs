//! The routes that show the cluster a page at a time, and change its agents and roles.

mod agents;
pub(crate) mod amounts;
pub mod documents;
pub(crate) mod listing;
pub(crate) mod roles;
mod utilisation;

use self::listing::{
    AgentRow, FrameworkRow, OfferRow, Page, ReservationRow, RoleRow, Selection, Summary, TaskRow,
    VolumeRow,
};
use axum::Json;
use proffer_access::{Caller, LocalUser, Need, Right};
use proffer_master::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::utilisation::Utilisation;
use crate::http::json_error::{JsonError, Parameters};
use crate::http::openapi::Api;
use crate::term::Term;

/// What is charted and scraped. Agents may name any others, so those would have no bound.
pub(crate) const MAIN_RESOURCES: [&str; 4] = ["cpus", "mem", "disk", "gpus"];

pub(crate) fn routes(api: Api) -> Api {
    api.get("/proffer/v1/cluster", Need::Read, overview, "Show the cluster's totals")
        .get(
            "/proffer/v1/cluster/utilisation",
            Need::Read,
            utilisation::series,
            "Show use over time",
        )
        .get("/proffer/v1/cluster/roles", Need::Read, roles, "List roles")
        .get("/proffer/v1/cluster/frameworks", Need::Read, frameworks, "List frameworks")
        .get("/proffer/v1/cluster/agents", Need::Read, agents, "List agents")
        .post(
            "/proffer/v1/cluster/agents/{agent}/attributes",
            Need::Operate,
            agents::label,
            "Set or remove attributes of an agent",
        )
        .post(
            "/proffer/v1/cluster/agents/{agent}/state",
            Need::Operate,
            agents::set_state,
            "Deactivate, reactivate or remove an agent",
        )
        .post(
            "/proffer/v1/cluster/agents/{agent}/drain",
            Need::Operate,
            agents::drain,
            "Empty an agent",
        )
        .post(
            "/proffer/v1/cluster/agents/{agent}/reserve",
            Need::Operate,
            agents::reserve,
            "Reserve resources for a role",
        )
        .post(
            "/proffer/v1/cluster/agents/{agent}/unreserve",
            Need::Operate,
            agents::unreserve,
            "Give reserved resources back",
        )
        .post(
            "/proffer/v1/cluster/agents/{agent}/volumes",
            Need::Operate,
            agents::create_volume,
            "Make a volume",
        )
        .post(
            "/proffer/v1/cluster/volumes/{volume}/destroy",
            Need::Operate,
            agents::destroy_volume,
            "Destroy a volume and its data",
        )
        .post(
            "/proffer/v1/cluster/roles/{role}/weight",
            Need::Operate,
            roles::set_weight,
            "Set a role's weight",
        )
        .post(
            "/proffer/v1/cluster/roles/{role}/quota",
            Need::Operate,
            roles::set_quota,
            "Set a role's quota",
        )
        .get("/proffer/v1/cluster/reservations", Need::Read, reservations, "List reservations")
        .get("/proffer/v1/cluster/volumes", Need::Read, volumes, "List volumes")
        .get("/proffer/v1/cluster/tasks", Need::Read, tasks, "List tasks")
        .get("/proffer/v1/cluster/offers", Need::Read, offers, "List open offers")
}

/// The leading master, its cluster, and who is asking.
#[derive(Serialize, JsonSchema)]
struct Overview {
    /// The master's host name and port.
    master: String,
    /// Its release.
    version: &'static str,
    /// The caller. Absent if no credential was asked for.
    principal: Option<String>,
    /// The local user that the caller is, on a master without credentials.
    user: Option<String>,
    /// Whether the caller may change things.
    may_operate: bool,
    #[serde(flatten)]
    summary: Summary,
}

async fn overview(term: Term, caller: Caller) -> Result<Json<Overview>, JsonError> {
    let user = caller.local_user();
    Ok(Json(Overview {
        master: format!("{}:{}", term.info.hostname(), term.info.port),
        version: env!("CARGO_PKG_VERSION"),
        principal: caller.principal().map(Into::into),
        user: crate::blocking(move || user.map(LocalUser::name)).await,
        may_operate: caller.require(Right::Operate).is_ok(),
        summary: term.engine.call(|master, _| Summary::of(master)).await?,
    }))
}

type Listed<Row> = Result<Json<Page<Row>>, JsonError>;

async fn roles(term: Term, selection: Parameters<Selection>) -> Listed<RoleRow> {
    list(term, selection, listing::role_rows).await
}

async fn frameworks(term: Term, selection: Parameters<Selection>) -> Listed<FrameworkRow> {
    list(term, selection, listing::framework_rows).await
}

async fn agents(term: Term, selection: Parameters<Selection>) -> Listed<AgentRow> {
    list(term, selection, listing::agent_rows).await
}

async fn tasks(term: Term, selection: Parameters<Selection>) -> Listed<TaskRow> {
    list(term, selection, listing::task_rows).await
}

async fn offers(term: Term, selection: Parameters<Selection>) -> Listed<OfferRow> {
    list(term, selection, listing::offer_rows).await
}

async fn reservations(term: Term, selection: Parameters<Selection>) -> Listed<ReservationRow> {
    list(term, selection, listing::reservation_rows).await
}

async fn volumes(term: Term, selection: Parameters<Selection>) -> Listed<VolumeRow> {
    list(term, selection, listing::volume_rows).await
}

async fn list<Row: Send + 'static>(
    term: Term,
    Parameters(selection): Parameters<Selection>,
    rows: fn(&Snapshot, &Selection) -> Page<Row>,
) -> Listed<Row> {
    Ok(Json(term.render(move |snapshot| rows(snapshot, &selection)).await?))
}
