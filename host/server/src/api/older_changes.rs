//! The endpoints that changed a cluster before the v1 API. Each becomes the call that replaced it.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::{Path, Request};
use axum::http::header::ALLOW;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use proffer_access::Right;
use proffer_mesos::operator::Call;
use proffer_mesos::{Encoding, MAX_CALL_BYTES};
use serde_json::{Value, json};

use super::{endpoints, operator};
use crate::blocking;
use crate::change::Author;
use crate::http::body;
use crate::http::json_error::{NoParameters, Parameters};
use crate::http::text_error::TextError;
use crate::term::Term;

type NoQuery = Parameters<NoParameters>;
type Answer = Result<Response, TextError>;

pub(crate) async fn teardown(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "TEARDOWN", body, |body| {
        Ok(json!({"framework_id": {"value": Form::read(&body, &["frameworkId"])?.text("frameworkId")?}}))
    })
    .await
}

pub(crate) async fn reserve(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "RESERVE_RESOURCES", body, |body| {
        let form = Form::read(&body, &["slaveId", "resources", "source"])?;
        let mut call = form.on_agent("resources")?;
        if form.0.contains_key("source") {
            call["source"] = form.json("source")?;
        }
        Ok(call)
    })
    .await
}

pub(crate) async fn unreserve(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "UNRESERVE_RESOURCES", body, |body| {
        Form::read(&body, &["slaveId", "resources"])?.on_agent("resources")
    })
    .await
}

pub(crate) async fn create_volumes(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "CREATE_VOLUMES", body, |body| {
        Form::read(&body, &["slaveId", "volumes"])?.on_agent("volumes")
    })
    .await
}

pub(crate) async fn destroy_volumes(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "DESTROY_VOLUMES", body, |body| {
        Form::read(&body, &["slaveId", "volumes"])?.on_agent("volumes")
    })
    .await
}

pub(crate) async fn weights(term: Term, author: Author, request: Request) -> Answer {
    match *request.method() {
        Method::GET | Method::HEAD => endpoints::weights(term).await,
        Method::PUT => {
            let call = |body: Bytes| {
                Ok(json!({"weight_infos": json_of("update weights request", &body)?}))
            };
            change(term, author, "UPDATE_WEIGHTS", request.into_body(), call).await
        }
        _ => Ok(wrong_method("GET, PUT")),
    }
}

pub(crate) async fn quota(term: Term, author: Author, request: Request) -> Answer {
    match *request.method() {
        Method::GET | Method::HEAD => endpoints::quota(term).await,
        Method::POST => {
            let call =
                |body: Bytes| Ok(json!({"quota_request": json_of("set quota request", &body)?}));
            change(term, author, "SET_QUOTA", request.into_body(), call).await
        }
        Method::DELETE => {
            Err(malformed("Name the role whose quota is to go, as in DELETE /quota/web"))
        }
        _ => Ok(wrong_method("GET, POST, DELETE")),
    }
}

pub(crate) async fn maintenance_schedule(term: Term, author: Author, request: Request) -> Answer {
    match *request.method() {
        Method::GET | Method::HEAD => endpoints::maintenance_schedule(term).await,
        Method::POST => {
            let call = |body: Bytes| Ok(json!({"schedule": json_of("the schedule", &body)?}));
            change(term, author, "UPDATE_MAINTENANCE_SCHEDULE", request.into_body(), call).await
        }
        _ => Ok(wrong_method("GET, POST")),
    }
}

pub(crate) async fn machine_down(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "START_MAINTENANCE", body, machines).await
}

pub(crate) async fn machine_up(term: Term, author: Author, _: NoQuery, body: Body) -> Answer {
    change(term, author, "STOP_MAINTENANCE", body, machines).await
}

fn machines(body: Bytes) -> Result<Value, TextError> {
    Ok(json!({"machines": json_of("the list of machines", &body)?}))
}

pub(crate) async fn remove_quota(
    term: Term,
    author: Author,
    _: NoQuery,
    Path(role): Path<String>,
) -> Answer {
    change(term, author, "REMOVE_QUOTA", Body::empty(), move |_| Ok(json!({"role": role}))).await
}

/// `part` makes the call's own part of the request's body.
async fn change(
    term: Term,
    author: Author,
    kind: &'static str,
    body: Body,
    part: impl FnOnce(Bytes) -> Result<Value, TextError> + Send + 'static,
) -> Answer {
    author.caller.require(Right::Operate)?;
    let body = body::read(body, MAX_CALL_BYTES).await?;
    let decode = move || {
        let call = json!({"type": kind, kind.to_ascii_lowercase(): part(body)?}).to_string();
        let decoded = Encoding::Json.decode::<Call>(call.as_bytes())?;
        Encoding::Json.refuse_unknown_fields::<Call>(call.as_bytes())?;
        Ok::<_, TextError>(Box::new(decoded))
    };
    operator::change(&term, author, blocking(decode).await?).await
}

/// As in Mesos, the body is a form whatever its `Content-Type` says.
struct Form(BTreeMap<String, String>);

impl Form {
    fn read(body: &[u8], known: &[&str]) -> Result<Self, TextError> {
        let form = serde_urlencoded::from_bytes(body).map(Self).map_err(malformed)?;
        match form.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(malformed(format!(
                "Unknown parameter '{name:.100}': this form takes {}",
                known.join(", ")
            ))),
            None => Ok(form),
        }
    }

    fn text(&self, name: &str) -> Result<&str, TextError> {
        let missing = || malformed(format!("Missing '{name}' query parameter in the request body"));
        self.0.get(name).map(String::as_str).ok_or_else(missing)
    }

    fn json(&self, name: &str) -> Result<Value, TextError> {
        json_of(&format!("'{name}'"), self.text(name)?.as_bytes())
    }

    fn on_agent(&self, list: &str) -> Result<Value, TextError> {
        Ok(json!({"agent_id": {"value": self.text("slaveId")?}, list: self.json(list)?}))
    }
}

fn json_of(what: &str, text: &[u8]) -> Result<Value, TextError> {
    serde_json::from_slice(text)
        .map_err(|error| malformed(format!("Failed to parse {what} as JSON: {error}")))
}

fn malformed(why: impl ToString) -> TextError {
    TextError::new(StatusCode::BAD_REQUEST, why)
}

fn wrong_method(allowed: &'static str) -> Response {
    let refusal =
        TextError::new(StatusCode::METHOD_NOT_ALLOWED, format!("Expecting one of {allowed}"));
    ([(ALLOW, allowed)], refusal).into_response()
}
