//! The routes that list, receive and remove modules.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use proffer_access::Caller;
use proffer_runtime::MAX_MODULE_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;

use super::in_turn;
use crate::blocking;
use crate::http::body;
use crate::http::json_error::{JsonError, NoParameters, Parameters};
use crate::policies::documents::{Module, ModuleDetails};
use crate::term::Term;

pub(super) async fn list(term: Term) -> Json<Vec<Module>> {
    Json(term.policies.library.list())
}

pub(super) async fn details(
    term: Term,
    Path(name): Path<String>,
) -> Result<Json<ModuleDetails>, JsonError> {
    let policies = term.policies.clone();
    let loaded = in_turn(&term.policies.compilers, move || policies.library.load(&name)).await?;
    Ok(Json(ModuleDetails {
        settings: loaded.compiled.declared().map(<[_]>::to_vec),
        module: loaded.module,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Upload {
    /// The text of the module's `.minisig` file.
    signature: Option<String>,
}

pub(super) async fn upload(
    term: Term,
    caller: Caller,
    Parameters(Upload { signature }): Parameters<Upload>,
    wasm: Body,
) -> Result<Json<ModuleDetails>, JsonError> {
    // One byte more, and the runtime says in its own words that the module is too large.
    let wasm = body::read(wasm, MAX_MODULE_BYTES + 1).await?;
    let (policies, by) = (term.policies.clone(), caller.principal().map(Into::into));
    let receive = move || {
        let loaded = policies.library.receive(wasm.into(), signature)?;
        let _turn = policies.changing.blocking_lock();
        let module = policies.library.add(&loaded, by)?;
        let settings = loaded.compiled.declared().map(<[_]>::to_vec);
        Ok::<_, JsonError>(ModuleDetails { module, settings })
    };
    let details = in_turn(&term.policies.uploaders, receive).await?;
    let digest = details.module.digest.clone();
    term.engine.with_rollout(move |rollout, _, _| rollout.trust(&digest)).await?;
    Ok(Json(details))
}

pub(super) async fn remove(
    term: Term,
    Path(name): Path<String>,
    _: Parameters<NoParameters>,
) -> Result<Json<Module>, JsonError> {
    let turn = term.policies.changing.clone().lock_owned().await;
    // The stored state must not name it either.
    super::background::save(&term.engine, &term.policies).await?;
    let module = term.policies.library.find(&name)?;
    let digest = module.digest.clone();
    let in_use = term.engine.with_rollout(move |rollout, _, _| {
        rollout.state().policies().flat_map(|it| it.modules()).any(|it| it.digest == digest)
    });
    if module.stock || in_use.await? {
        let why = if module.stock {
            "is built in, so it cannot be removed. Give an upload of that name by its digest"
        } else {
            "is in use, or a rollback could return to it, so it cannot be removed"
        };
        return Err(JsonError::new(StatusCode::CONFLICT, format!("{name} {why}")));
    }
    blocking(move || {
        (term.policies.library.remove(&module.digest).map(|()| Json(module)), drop(turn)).0
    })
    .await
}
