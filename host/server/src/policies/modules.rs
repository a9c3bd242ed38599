//! The routes that list, receive and remove modules.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use proffer_registry::{Artifact, Reference};
use proffer_rollout::Action;
use proffer_runtime::MAX_MODULE_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Library, Loaded, in_turn};
use crate::change::{Author, Change, Draft};
use crate::http::body;
use crate::http::json_error::{Document, JsonError, NoParameters, Parameters};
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
    /// The `oci://` reference that it was pulled by.
    source: Option<String>,
    /// It is for a change that follows at once, whose entry in the history stands for both.
    #[serde(default)]
    for_change: bool,
}

pub(super) async fn upload(
    term: Term,
    author: Author,
    Parameters(Upload { signature, source, for_change }): Parameters<Upload>,
    wasm: Body,
) -> Result<Json<ModuleDetails>, JsonError> {
    source
        .iter()
        .try_for_each(|it| it.parse::<Reference>().map(drop))
        .map_err(JsonError::bad_request)?;
    // One byte more, and the runtime says in its own words that the module is too large.
    let wasm = body::read(wasm, MAX_MODULE_BYTES + 1).await?.into();
    store(term, author, for_change, |library| library.receive(Artifact { wasm, signature }, source))
        .await
}

/// Has the master fetch a module, with its own user's logins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pull {
    /// `oci://HOST/REPOSITORY:TAG`, or with `@sha256:DIGEST`.
    reference: String,
}

pub(super) async fn pull(
    term: Term,
    author: Author,
    Document(Pull { reference }): Document<Pull>,
) -> Result<Json<ModuleDetails>, JsonError> {
    reference.parse::<Reference>().map_err(JsonError::bad_request)?;
    store(term, author, false, move |library| library.load_or_pull(&reference)).await
}

async fn store(
    term: Term,
    author: Author,
    for_change: bool,
    receive: impl FnOnce(&Library) -> Result<Loaded, JsonError> + Send + 'static,
) -> Result<Json<ModuleDetails>, JsonError> {
    let policies = term.policies.clone();
    let loaded = in_turn(&term.policies.uploaders, move || receive(&policies.library)).await?;
    let (settings, module) = (loaded.compiled.declared().map(<[_]>::to_vec), loaded.module.clone());
    let name = format!("sha256:{}", module.digest);
    let act = move |draft: &mut Draft| {
        let source = module.source.as_ref().map(|it| format!(", from {it}")).unwrap_or_default();
        draft.rollout.trust(&module.digest);
        if !for_change {
            draft.rollout.note(Action::ModuleStored, named(&module) + &source, draft.now);
        }
        Ok(())
    };
    Change { modules: vec![loaded], ..Change::default() }.make(&term, author, act).await?;
    let module = term.policies.library.find(&name)?;
    if for_change {
        tracing::info!(target: "audit", by = module.by, detail = named(&module), "{}", Action::ModuleStored);
    }
    Ok(Json(ModuleDetails { module, settings }))
}

pub(super) async fn remove(
    term: Term,
    author: Author,
    Path(name): Path<String>,
    _: Parameters<NoParameters>,
) -> Result<Json<Module>, JsonError> {
    let module = term.policies.library.find(&name)?;
    let change = Change { removed_module: Some(module.digest.clone()), ..Change::default() };
    let act = |draft: &mut Draft| {
        let is_used = draft
            .rollout
            .state()
            .policies()
            .flat_map(|it| it.modules())
            .any(|it| it.digest == module.digest);
        let why = if module.stock {
            "is built in, so it cannot be removed. Give an upload of that name by its digest"
        } else if is_used {
            "is in use, or a rollback could return to it, so it cannot be removed"
        } else {
            draft.rollout.note(Action::ModuleRemoved, named(&module), draft.now);
            return Ok(module);
        };
        Err(JsonError::new(StatusCode::CONFLICT, format!("{} {why}", named(&module))))
    };
    Ok(Json(change.make(&term, author, act).await?.answer))
}

fn named(module: &Module) -> String {
    format!("{} ({:.12})", module.manifest.name, module.digest)
}
