//! Makes the cluster as a file says, in one change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use base64::prelude::*;
use proffer_allocator::data::{Table, check_name};
use proffer_allocator::text::count;
use proffer_allocator::to_thousandths;
use proffer_master::Quota;
use proffer_registry::Artifact;
use proffer_rollout::{LoadedPolicy, OnFault, PolicyId};
use proffer_runtime::{Settings, digest};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Applied, ClusterFile, Difference, Link, MAX_FILE_BYTES, Scalar, TableRows, by_hostname,
};
use crate::change::{Author, Change, Draft};
use crate::cluster::{amounts, roles};
use crate::http::body;
use crate::http::json_error::{JsonError, Parameters};
use crate::http::openapi::TextFile;
use crate::policies::library::{self, Library};
use crate::policies::{Loaded, in_turn, records};
use crate::store::Batch;
use crate::term::Term;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    /// Check everything, and change nothing.
    dry_run: bool,
    /// Accept guarantees that the cluster cannot meet, and limits below what is in use.
    force: bool,
    /// Refuse with 409 unless the history still ends at this revision.
    if_revision: Option<u64>,
}

type Amounts = BTreeMap<String, f64>;

/// A file whose modules are compiled and whose tables are read.
struct Wanted {
    policy: Option<LoadedPolicy>,
    /// Each with its digest.
    tables: Option<BTreeMap<String, (Arc<Table>, String)>>,
    weights: Option<BTreeMap<String, f64>>,
    quota: Option<BTreeMap<String, [Amounts; 2]>>,
    attributes: Option<BTreeMap<String, BTreeMap<String, Scalar>>>,
    force: bool,
}

pub(super) async fn apply(
    term: Term,
    author: Author,
    Parameters(Options { dry_run, force, if_revision }): Parameters<Options>,
    TextFile(file): TextFile,
) -> Result<Json<Applied>, JsonError> {
    let (file, policies) = (body::read(file, MAX_FILE_BYTES).await?, term.policies.clone());
    let read = move || {
        let file = ClusterFile::parse(&file).map_err(JsonError::bad_request)?;
        crate::giving_way(|| Wanted::read(file, &policies.library, force))
    };
    let (wanted, change) = in_turn(&term.policies.uploaders, read).await?;
    let act = move |draft: &mut Draft| {
        let revision = draft.rollout.state().revision;
        if let Some(seen) = if_revision.filter(|seen| *seen != revision) {
            let text = format!(
                "the cluster has changed since revision {seen}: look at the history, then try again"
            );
            return Err(JsonError::new(StatusCode::CONFLICT, text));
        }
        wanted.make(draft)
    };
    let (changes, revision) = if dry_run {
        let rehearsal = term.engine.with_rollout(|rollout, master, now| {
            (
                act(&mut Draft::new(&mut rollout.scratch_copy(), master, now)),
                rollout.state().revision,
            )
        });
        let (changes, revision) = rehearsal.await?;
        (changes?, revision)
    } else {
        let changed = change.make(&term, author, act).await?;
        (changed.answer, changed.status.revision)
    };
    Ok(Json(Applied { changes, applied: !dry_run, revision }))
}

impl Wanted {
    /// Also gives what must be stored for it.
    fn read(
        file: ClusterFile,
        library: &Library,
        force: bool,
    ) -> Result<(Self, Change), JsonError> {
        let ClusterFile {
            on_fault,
            allow_preemption,
            policy,
            weights,
            quota,
            attributes,
            tables,
            ..
        } = file;
        let mut change = Change::default();
        let mut wanted =
            Self { policy: None, tables: None, weights, quota: None, attributes, force };
        if let Some(links) = policy {
            let (modules, mut policy) =
                admit(library, links, on_fault).map_err(|it| it.about("policy"))?;
            policy.id.allow_preemption = allow_preemption;
            (change.modules, wanted.policy) = (modules, Some(policy));
        }
        if let Some(tables) = tables {
            let (mut batch, read) = (Batch::new(), wanted.tables.insert(BTreeMap::new()));
            for (name, rows) in tables {
                let table =
                    read_table(&name, rows).map_err(|it| it.about(format!("table {name:.100}")))?;
                let (digest, stores_it) = records::put_table(&table);
                batch = batch.extend(stores_it);
                read.insert(name, (Arc::new(table), digest));
            }
            change.tables = Some(batch);
        }
        if let Some(quotas) = quota {
            let read = wanted.quota.insert(BTreeMap::new());
            for (role, quota) in quotas {
                let numbers = |part: BTreeMap<String, Scalar>| {
                    let each = part.into_iter().map(|(name, it)| {
                        Ok((name.clone(), amounts::number(&name, &it.to_string())?))
                    });
                    each.collect::<Result<_, JsonError>>()
                        .map_err(|it| it.about(format!("quota of {role:.255}")))
                };
                let parts = [numbers(quota.guarantees)?, numbers(quota.limits)?];
                read.insert(role, parts);
            }
        }
        Ok((wanted, change))
    }

    fn make(self, draft: &mut Draft) -> Result<Vec<Difference>, JsonError> {
        let mut changes = Vec::new();
        // The policy's first round then proves it together with its tables.
        changes
            .extend(self.tables.map(|it| set_tables(draft, it)).transpose()?.into_iter().flatten());
        changes.extend(
            self.weights.map(|it| set_weights(draft, it)).transpose()?.into_iter().flatten(),
        );
        changes.extend(
            self.quota
                .map(|it| set_quotas(draft, it, self.force))
                .transpose()?
                .into_iter()
                .flatten(),
        );
        changes.extend(
            self.attributes.map(|it| set_attributes(draft, it)).transpose()?.into_iter().flatten(),
        );
        if let Some(policy) = self.policy.filter(|it| it.id != draft.rollout.state().active) {
            let [before, after] =
                [&draft.rollout.state().active, &policy.id].map(|id| Some(describe(id)));
            changes.insert(0, Difference { subject: "policy".into(), before, after });
            draft.rollout.activate(policy, None, draft.now)?;
        }
        Ok(changes)
    }
}

fn describe(id: &PolicyId) -> String {
    let withholds = if id.on_fault == OnFault::Withhold { ", withholding" } else { "" };
    let preempts = if id.allow_preemption { ", preempting" } else { "" };
    format!("{id} ({:.12}{withholds}{preempts})", id.digest)
}

fn admit(
    library: &Library,
    links: Vec<Link>,
    on_fault: OnFault,
) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
    let most = proffer_allocator::guest::MAX_LINKS;
    if !(1..=most).contains(&links.len()) {
        return Err(JsonError::bad_request(format!("a chain has from 1 to {most} links")));
    }
    let load = |link: Link| Ok((load(library, &link)?, Settings::from(link.settings)));
    let links = links.into_iter().map(load).collect::<Result<_, JsonError>>()?;
    let (modules, mut policy) = library::admit(links, &Settings::default())?;
    policy.id.on_fault = on_fault;
    Ok((modules, policy))
}

fn load(
    library: &Library,
    Link { module, digest: pinned, wasm, signature, .. }: &Link,
) -> Result<Loaded, JsonError> {
    let not_base64 =
        |_| JsonError::bad_request(format!("the `wasm` of {module:.100} is not Base64"));
    let wasm =
        wasm.as_ref().map(|it| BASE64_STANDARD.decode(it)).transpose().map_err(not_base64)?;
    let pinned = pinned.as_ref().map(|it| it.trim_start_matches("sha256:").to_ascii_lowercase());
    let known = wasm.as_deref().map(digest).or(pinned.clone());
    let known = known.and_then(|digest| library.load(&format!("sha256:{digest}")).ok());
    // A `module` that was edited since the export means another, whatever the digest says.
    let known = known.filter(|it| wasm.is_some() || it.module.goes_by(module));
    let loaded = match (known, wasm) {
        (Some(known), _) => known,
        (None, Some(wasm)) => {
            let source =
                module.parse::<proffer_registry::Reference>().ok().map(|it| it.to_string());
            library.receive(Artifact { wasm, signature: signature.clone() }, source)?
        }
        (None, None)
            if pinned.is_some()
                && !module.starts_with(proffer_registry::SCHEME)
                && library.find(module).is_err() =>
        {
            return Err(lacks(module));
        }
        (None, None) => library.load_or_pull(module)?,
    };
    match pinned {
        Some(pinned) if !loaded.module.digest.starts_with(&pinned) => {
            let text = format!(
                "{module:.300} is not the module that `digest` pins: remove that line to take it, or \
                 export with --with-modules"
            );
            Err(JsonError::new(StatusCode::UNPROCESSABLE_ENTITY, text))
        }
        _ => Ok(loaded),
    }
}

fn lacks(module: &str) -> JsonError {
    let text = format!(
        "this master has no {module:.300} of that digest: give its file or its oci:// reference as \
         `module`, export with --with-modules, or leave out `digest`"
    );
    JsonError::new(StatusCode::UNPROCESSABLE_ENTITY, text)
}

fn read_table(
    name: &str,
    TableRows { columns, rows, file }: TableRows,
) -> Result<Table, JsonError> {
    check_name(name).map_err(JsonError::bad_request)?;
    if file.is_some() {
        return Err(JsonError::bad_request(
            "only `proffer apply` reads a `file`: give `columns` and `rows`",
        ));
    }
    let mut table = Table::new(columns).map_err(JsonError::bad_request)?;
    for (number, row) in (1..).zip(rows) {
        let key = row.first().map_or(Ok(()), Scalar::check_spelling);
        key.map_err(|error| JsonError::bad_request(format!("row {number}: {error}")))?;
        let cells = Vec::from_iter(row.iter().map(Scalar::to_string));
        let pushed = table.push(&Vec::from_iter(cells.iter().map(String::as_str)));
        pushed.map_err(|error| JsonError::bad_request(format!("row {number}: {error}")))?;
    }
    Ok(table)
}

/// The keys of both maps.
fn keys<A, B>(old: &BTreeMap<String, A>, new: &BTreeMap<String, B>) -> BTreeSet<String> {
    old.keys().chain(new.keys()).cloned().collect()
}

fn set_tables(
    draft: &mut Draft,
    wanted: BTreeMap<String, (Arc<Table>, String)>,
) -> Result<Vec<Difference>, JsonError> {
    let (old, data) = (draft.rollout.state().tables.clone(), draft.rollout.data().clone());
    let describe =
        |table: &Table, digest: &str| format!("{} ({digest:.12})", count(table.row_count(), "row"));
    let (mut changes, mut names) = (Vec::new(), Vec::from_iter(keys(&old, &wanted)));
    // Those that go make room for those that come.
    names.sort_by_key(|name| wanted.contains_key(name));
    for name in names {
        match wanted.get(&name) {
            Some((_, digest)) if old.get(&name).is_some_and(|it| it.digest == *digest) => continue,
            Some((table, digest)) => {
                draft.rollout.set_table(&name, table.clone(), digest.clone(), draft.now)?
            }
            None => draft.rollout.remove_table(&name, draft.now)?,
        }
        let before =
            data.get(&name).zip(old.get(&name)).map(|(table, it)| describe(table, &it.digest));
        let after = wanted.get(&name).map(|(table, digest)| describe(table, digest));
        changes.push(Difference { subject: format!("table {name}"), before, after });
    }
    Ok(changes)
}

fn set_weights(
    draft: &mut Draft,
    wanted: BTreeMap<String, f64>,
) -> Result<Vec<Difference>, JsonError> {
    let (old, mut changes, mut weights) = (draft.master.weights(), Vec::new(), Vec::new());
    for role in keys(old, &wanted) {
        let [before, after] = [old, &wanted].map(|all| all.get(&role).copied().unwrap_or(1.0));
        if before != after {
            let [shown_before, shown_after] = [before, after].map(|it| Some(it.to_string()));
            changes.push(Difference {
                subject: format!("weight of {role}"),
                before: shown_before,
                after: shown_after,
            });
            weights.push((role, after));
        }
    }
    if !weights.is_empty() {
        draft.add(roles::prepare_weights(draft.master, weights)?);
    }
    Ok(changes)
}

fn set_quotas(
    draft: &mut Draft,
    mut wanted: BTreeMap<String, [Amounts; 2]>,
    force: bool,
) -> Result<Vec<Difference>, JsonError> {
    let (old, mut changes, mut quotas) = (draft.master.quotas(), Vec::new(), Vec::new());
    for role in keys(old, &wanted) {
        let parts = wanted.remove(&role).unwrap_or_default();
        let is_valid = parts.iter().flat_map(BTreeMap::values).all(|amount| *amount >= 0.0);
        let [mut guarantees, limits]: [BTreeMap<_, _>; 2] = parts
            .clone()
            .map(|part| part.into_iter().map(|(name, it)| (name, to_thousandths(it))).collect());
        guarantees.retain(|_, amount| *amount > 0);
        let new = Some(Quota { guarantees, limits }).filter(|it| *it != Quota::default());
        if old.get(&role) != new.as_ref() || !is_valid {
            let [before, after] = [old.get(&role), new.as_ref()].map(|it| it.map(Quota::to_string));
            changes.push(Difference { subject: format!("quota of {role}"), before, after });
            quotas.push((role, parts));
        }
    }
    if !quotas.is_empty() {
        draft.add(roles::prepare_quotas(draft.master, quotas, force)?);
    }
    Ok(changes)
}

fn set_attributes(
    draft: &mut Draft,
    wanted: BTreeMap<String, BTreeMap<String, Scalar>>,
) -> Result<Vec<Difference>, JsonError> {
    let agents = draft.master.agent_labels();
    let (named, ids) =
        (by_hostname(&agents), BTreeSet::from_iter(agents.iter().map(|it| &it.id.value)));
    let mut by_id = BTreeMap::new();
    for (name, labels) in wanted {
        let refuse = |problem| {
            JsonError::new(StatusCode::CONFLICT, format!("attributes of {name:.300}: {problem}"))
        };
        let id = match (ids.get(&name), named.get(&*name).map(Vec::as_slice)) {
            (Some(id), _) => *id,
            (None, Some([only])) => &only.id.value,
            (None, Some(_)) => {
                return Err(refuse("several agents have that host name: give an id"));
            }
            (None, None) => {
                return Err(refuse("no agent has that host name or id: start it, or leave it out"));
            }
        };
        let spelling = labels.values().try_for_each(Scalar::check_spelling);
        spelling
            .map_err(|it| JsonError::bad_request(format!("attributes of {name:.300}: {it}")))?;
        let labels = labels
            .into_iter()
            .map(|(name, value)| (name, Some(value.to_string()).filter(|it| !it.is_empty())));
        if by_id.insert(id, labels.collect::<BTreeMap<_, _>>()).is_some() {
            return Err(refuse("that agent is named twice"));
        }
    }
    let describe = |labels: &BTreeMap<String, Option<String>>| {
        let each = labels.iter().map(|(name, value)| {
            value.as_ref().map_or(format!("{name}-"), |it| format!("{name}={it}"))
        });
        Some(Vec::from_iter(each).join(", ")).filter(|all| !all.is_empty())
    };
    let mut changes = Vec::new();
    for agent in &agents {
        let labels = by_id.remove(&agent.id.value).unwrap_or_default();
        if labels == agent.labels {
            continue;
        }
        let (subject, after) =
            (format!("attributes of {} ({})", agent.hostname, agent.id), describe(&labels));
        let prepared = draft.master.prepare_all_labels(&agent.id, labels);
        if let Some(prepared) = prepared.map_err(|it| JsonError::from(it).about(&subject))? {
            changes.push(Difference { subject, before: describe(&agent.labels), after });
            draft.add(prepared);
        }
    }
    Ok(changes)
}
