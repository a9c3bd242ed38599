//! Writes the cluster file.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use base64::prelude::*;
use proffer_access::{Caller, Right};
use proffer_master::AgentLabels;
use proffer_rollout::PolicyId;
use schemars::JsonSchema;
use serde::Deserialize;

use super::format::VERSION;
use super::{ClusterFile, Link, RoleQuota, Scalar, by_hostname};
use crate::cluster::roles::stated;
use crate::http::json_error::{JsonError, Parameters};
use crate::http::openapi::Download;
use crate::policies::in_turn;
use crate::policies::library::Library;
use crate::term::Term;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    /// TOML by default.
    format: Format,
    /// Include each module that is not built in. This needs the right to operate.
    with_modules: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Toml,
    Json,
}

pub(super) async fn export(
    term: Term,
    caller: Caller,
    Parameters(options): Parameters<Options>,
) -> Result<Download, JsonError> {
    if options.with_modules {
        caller.require(Right::Operate)?;
    }
    // A change of several parts is seen wholly or not at all.
    let turn = term.policies.changing.lock().await;
    let read = term.engine.with_rollout(|rollout, master, _| {
        let roles = (master.weights().clone(), master.quotas().clone());
        (rollout.state().active.clone(), rollout.data().clone(), roles, master.agent_labels())
    });
    let (active, data, (mut weights, quotas), agents) = read.await?;
    drop(turn);
    let policies = term.policies.clone();
    let write = move || {
        weights.retain(|_, weight| *weight != 1.0);
        let links =
            active.modules().iter().map(|id| link(&policies.library, id, options.with_modules));
        let quota = quotas.into_iter().map(|(role, quota)| {
            (
                role,
                RoleQuota {
                    guarantees: amounts(&quota.guarantees),
                    limits: amounts(&quota.limits),
                },
            )
        });
        let file = ClusterFile {
            version: Some(VERSION),
            on_fault: active.on_fault,
            allow_preemption: active.allow_preemption,
            policy: Some(links.collect::<Result<_, _>>()?),
            weights: Some(weights),
            quota: Some(quota.collect()),
            attributes: Some(attributes(&agents)),
            tables: Some(
                data.iter().map(|(name, table)| (name.clone(), (&**table).into())).collect(),
            ),
        };
        let (name, text) = match options.format {
            Format::Toml => ("cluster.toml", file.into_toml()),
            Format::Json => {
                ("cluster.json", serde_json::to_string_pretty(&file).map_err(Into::into))
            }
        };
        let text = text.map_err(|error| {
            JsonError::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("TOML cannot hold this cluster, so ask for JSON: {error}"),
            )
        })?;
        Ok(Download { name: name.into(), headers: Vec::new(), body: text.into() })
    };
    in_turn(&term.policies.explainers, write).await
}

/// A stock module goes by its name alone, so that the file outlasts an upgrade.
fn link(library: &Library, id: &PolicyId, with_module: bool) -> Result<Link, JsonError> {
    let module = library.find(&format!("sha256:{}", id.digest))?;
    let mut link =
        Link { module: id.name.clone(), settings: id.settings.clone(), ..Link::default() };
    // TOML has no null, and every setting reads this text as one.
    link.settings.values_mut().filter(|it| it.is_null()).for_each(|it| *it = "null".into());
    if !module.stock {
        (link.module, link.digest) = (module.source.unwrap_or(link.module), Some(module.digest));
        if with_module {
            link.wasm = Some(BASE64_STANDARD.encode(library.wasm(&id.digest)?));
            link.signature = module.signature;
        }
    }
    Ok(link)
}

fn amounts(thousandths: &BTreeMap<String, i64>) -> BTreeMap<String, Scalar> {
    let plain =
        |it: f64| if it.fract() == 0.0 { Scalar::Whole(it as i64) } else { Scalar::Number(it) };
    stated(thousandths).into_iter().map(|(name, amount)| (name, plain(amount))).collect()
}

fn attributes(agents: &[AgentLabels]) -> BTreeMap<String, BTreeMap<String, Scalar>> {
    let named = by_hostname(agents);
    let entry = |agent: &AgentLabels| {
        let is_only = matches!(named[&*agent.hostname][..], [only] if only.id == agent.id);
        let labels = agent.labels.clone().into_iter();
        let labels = labels.map(|(name, value)| (name, Scalar::Text(value.unwrap_or_default())));
        (if is_only { agent.hostname.clone() } else { agent.id.value.clone() }, labels.collect())
    };
    agents.iter().filter(|agent| !agent.labels.is_empty()).map(entry).collect()
}
