//! The routes that set a role's weight and quota.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use proffer_master::{Master, Prepared, resources};
use proffer_mesos::operator::{QuotaConfig, call};
use proffer_mesos::v1::{self, value::Scalar};
use proffer_runtime::nearest;

use super::documents::{Done, SetQuota, SetWeight};
use super::{MAIN_RESOURCES, amounts};
use crate::change::{Author, change_cluster};
use crate::http::json_error::{Document, JsonError};
use crate::term::Term;

pub(super) async fn set_weight(
    term: Term,
    author: Author,
    Path(role): Path<String>,
    Document(SetWeight { weight }): Document<SetWeight>,
) -> Result<Json<Done>, JsonError> {
    change_cluster(&term, author, move |master, _| prepare_weights(master, [(role, weight)])).await
}

pub(super) async fn set_quota(
    term: Term,
    author: Author,
    Path(role): Path<String>,
    Document(SetQuota { guarantees, limits, force }): Document<SetQuota>,
) -> Result<Json<Done>, JsonError> {
    let [guarantees, limits] =
        [guarantees, limits].map(|it| it.as_deref().map(amounts::scalars).transpose());
    let (guarantees, limits) = (guarantees?, limits?);
    change_cluster(&term, author, move |master, _| {
        let old = master.quotas().get(&role).cloned().unwrap_or_default();
        let quota =
            [guarantees.unwrap_or(stated(&old.guarantees)), limits.unwrap_or(stated(&old.limits))];
        if quota.iter().all(BTreeMap::is_empty) && !master.quotas().contains_key(&role) {
            return Err(JsonError::bad_request(format!("the role {role:.255} has no quota")));
        }
        prepare_quotas(master, vec![(role, quota)], force)
    })
    .await
}

/// Amounts that are kept in thousandths.
pub(crate) fn stated(amounts: &BTreeMap<String, i64>) -> BTreeMap<String, f64> {
    amounts.iter().map(|(name, it)| (name.clone(), resources::amount(*it))).collect()
}

pub(crate) fn prepare_weights(
    master: &Master,
    weights: impl IntoIterator<Item = (String, f64)>,
) -> Result<Prepared, JsonError> {
    let infos =
        weights.into_iter().map(|(role, weight)| v1::WeightInfo { role: Some(role), weight });
    Ok(master.prepare_weights(call::UpdateWeights { weight_infos: infos.collect() })?)
}

/// Each role comes with its guarantees and its limits.
pub(crate) fn prepare_quotas(
    master: &Master,
    quotas: Vec<(String, [BTreeMap<String, f64>; 2])>,
    force: bool,
) -> Result<Prepared, JsonError> {
    // A limit on a mistyped name would hold nothing back, and say nothing.
    let present = Vec::from_iter(master.allocator().total().iter().map(|it| it.0.to_string()));
    let known = || MAIN_RESOURCES.into_iter().chain(present.iter().map(String::as_str));
    let mut quota_configs = Vec::new();
    for (role, parts) in quotas {
        let old = master.quotas().get(&role);
        let was_named = |name: &str| {
            old.is_some_and(|it| it.guarantees.contains_key(name) || it.limits.contains_key(name))
        };
        let is_unknown =
            |name: &&String| !force && !was_named(name) && known().all(|it| it != *name);
        if let Some(name) = parts.iter().flat_map(BTreeMap::keys).find(is_unknown) {
            let near =
                nearest(&name.to_lowercase(), known()).map(|it| format!("did you mean `{it}`? "));
            let cure = "To set it all the same, use --force";
            let near = near.unwrap_or_default();
            return Err(JsonError::bad_request(format!(
                "no agent has the resource `{name:.100}`: {near}{cure}"
            )));
        }
        let [guarantees, limits] =
            parts.map(|it| it.into_iter().map(|(name, value)| (name, Scalar { value })).collect());
        quota_configs.push(QuotaConfig { role, guarantees, limits });
    }
    Ok(master.prepare_quotas(call::UpdateQuota { force: Some(force), quota_configs })?)
}
