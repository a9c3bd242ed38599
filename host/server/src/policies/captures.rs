//! The route that gives a round as a file.

use std::time::Duration;

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::json_error::{JsonError, Parameters};
use crate::http::openapi::Binary;
use crate::term::Term;
use crate::{blocking, giving_way};

/// The round in flight and the next may each take a policy's whole deadline, and a compile longer.
const ROUND_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    /// The latest round in which a policy faulted, instead of the next full one.
    #[serde(default)]
    fault: bool,
}

pub(super) async fn capture(
    term: Term,
    Parameters(which): Parameters<Which>,
) -> Result<Binary, JsonError> {
    let turn = term.policies.explainers.clone().acquire_owned().await;
    let round = if which.fault {
        let none = "no policy has faulted since this master began to lead: leave out --fault to \
                    capture the next round";
        let last = term.engine.with_rollout(|rollout, _, _| rollout.last_faulting_round());
        last.await?.ok_or_else(|| JsonError::new(StatusCode::NOT_FOUND, none))?
    } else {
        term.engine.with_rollout(|rollout, _, _| rollout.request_capture()).await?;
        let late =
            "no full round ended within a minute: see `proffer policy status`, and try again";
        let next = term.engine.wait_for(|rollout, _| rollout.take_capture());
        let next = tokio::time::timeout(ROUND_WAIT, next);
        next.await.map_err(|_| JsonError::new(StatusCode::SERVICE_UNAVAILABLE, late))??
    };
    let encode = move || {
        let _turn = turn;
        let library = &term.policies.library;
        let wasm = |digest: &str| match library.find(&format!("sha256:{digest}")) {
            Ok(_) => library.wasm(digest),
            Err(_) => {
                let gone = format!("module {digest} took part in that round, and has been removed");
                Err(JsonError::new(StatusCode::GONE, gone))
            }
        };
        Ok(Binary(round.capture(wasm)?.encode()))
    };
    blocking(|| giving_way(encode)).await
}
