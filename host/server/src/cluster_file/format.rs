//! The cluster file, as TOML or JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use proffer_allocator::data::Table;
use proffer_allocator::text::printable_json;
use proffer_rollout::OnFault;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(super) const VERSION: u32 = 1;

/// The most that a master reads.
pub const MAX_FILE_BYTES: usize = 64 << 20;

/// What operators have set. A section that is there is whole, and one that is absent is left alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterFile {
    /// Of this format. 1 if it is absent.
    pub version: Option<u32>,
    /// What a framework or an agent gets while the policy faults on it.
    #[serde(skip_serializing_if = "OnFault::is_default")]
    pub on_fault: OnFault,
    /// Whether the master takes work back when the policy claims it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_preemption: bool,
    /// The links of the active chain.
    pub policy: Option<Vec<Link>>,
    /// By role.
    pub weights: Option<BTreeMap<String, f64>>,
    /// By role.
    pub quota: Option<BTreeMap<String, RoleQuota>>,
    /// By an agent's host name or id. An empty value hides the agent's own attribute.
    pub attributes: Option<BTreeMap<String, BTreeMap<String, Scalar>>>,
    /// By name.
    pub tables: Option<BTreeMap<String, TableRows>>,
}

/// One module with its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// A stock or stored name, or `oci://...`. `proffer apply` also takes a file.
    pub module: String,
    /// Its SHA-256. A master that has this module needs nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Those that are set.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
    /// The module itself, in Base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wasm: Option<String>,
    /// The text of its minisign signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// Amounts by the name of a resource. Sizes are in MB, or as in `"4G"`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct RoleQuota {
    #[serde(alias = "guarantee", skip_serializing_if = "BTreeMap::is_empty")]
    pub guarantees: BTreeMap<String, Scalar>,
    #[serde(alias = "limit", skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Scalar>,
}

/// A data table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableRows {
    /// The first names the rows.
    pub columns: Vec<String>,
    /// Each with a cell for each column.
    pub rows: Vec<Vec<Scalar>>,
    /// In place of those, a file for `proffer apply` to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// Text that may be written without quotes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "write text or a number here")]
#[allow(missing_docs)]
pub enum Scalar {
    Text(String),
    Whole(i64),
    Number(f64),
    Truth(bool),
}

impl Scalar {
    /// For a name, in which `1.10` is not `1.1`. The parser keeps only the number.
    pub(super) fn check_spelling(&self) -> Result<(), FormatError> {
        match self {
            Self::Number(it) => {
                Err(FormatError(format!("put {it} in quotes, so that its spelling is kept")))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(it) => it.fmt(f),
            Self::Whole(it) => it.fmt(f),
            Self::Number(it) => it.fmt(f),
            Self::Truth(it) => it.fmt(f),
        }
    }
}

impl From<&Table> for TableRows {
    fn from(table: &Table) -> Self {
        let rows = table.rows().map(|row| row.map(|cell| Scalar::Text(cell.into())).collect());
        Self { columns: table.columns().to_vec(), rows: rows.collect(), file: None }
    }
}

/// A file is no cluster file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(String);

impl ClusterFile {
    /// Reads JSON, which starts with `{`, or else TOML.
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let text = str::from_utf8(bytes)
            .map_err(|_| FormatError("this is not UTF-8 text: save it as UTF-8".into()))?;
        let text = text.trim_start_matches('\u{feff}');
        let in_toml = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        };
        let read = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(text).map_err(|error| error.to_string()),
            false => toml::from_str(text).map_err(in_toml),
        };
        let file: Self = read.map_err(FormatError)?;
        let Self {
            version,
            on_fault,
            allow_preemption,
            policy,
            weights,
            quota,
            attributes,
            tables,
        } = &file;
        Err(FormatError(match (policy, weights, quota, attributes, tables) {
            _ if version.is_some_and(|it| it != VERSION) => {
                "its version is not 1: upgrade Proffer".into()
            }
            (None, None, None, None, None) => {
                "it sets nothing: `proffer export` shows what it can hold".into()
            }
            (None, ..) if !on_fault.is_default() => "`on_fault` needs a [[policy]]".into(),
            (None, ..) if *allow_preemption => "`allow_preemption` needs a [[policy]]".into(),
            _ => return Ok(file),
        }))
    }

    /// With one line for each row of a table, so that two files compare well.
    pub(super) fn into_toml(mut self) -> Result<String, Box<dyn std::error::Error>> {
        let tables = self.tables.take_if(|all| !all.is_empty()).unwrap_or_default();
        let mut text = toml::to_string(&self)?;
        for (name, TableRows { columns, rows, .. }) in tables {
            writeln!(
                text,
                "\n[tables.{name}]\ncolumns = {}\nrows = [",
                toml::Value::try_from(columns)?
            )?;
            for row in rows {
                writeln!(text, "    {},", toml::Value::try_from(row)?)?;
            }
            text += "]\n";
        }
        Ok(printable(&text)?)
    }
}

/// The same TOML, with escapes for what could act on a terminal. Only double quotes can hold those.
fn printable(toml: &str) -> Result<String, toml::de::Error> {
    let mut safe = String::with_capacity(toml.len());
    for token in toml_parser::Source::new(toml).lex() {
        let text = &toml[token.span().start()..token.span().end()];
        match text.starts_with('\'') && printable_json(text) != text {
            true => safe += &Value::from(text.parse::<toml::Value>()?.as_str()).to_string(),
            false => safe += text,
        }
    }
    Ok(printable_json(&safe))
}

/// What applying a file did, or would do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// Empty if the cluster is as the file says.
    pub changes: Vec<Difference>,
    /// False for a dry run.
    pub applied: bool,
    /// The latest entry of the history.
    pub revision: u64,
}

/// One thing that a file changes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Such as `weight of web`.
    pub subject: String,
    /// Absent if there was none.
    pub before: Option<String>,
    /// Absent if there is to be none.
    pub after: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_needs_escapes_is_exported_as_itself() {
        let weights =
            Some(BTreeMap::from([("a\"\u{202e}b".to_owned(), 2.0), ("\\'".to_owned(), 3.0)]));
        let text = ClusterFile { weights: weights.clone(), ..<_>::default() }.into_toml().unwrap();
        assert!(text.is_ascii());
        assert_eq!(ClusterFile::parse(text.as_bytes()).unwrap().weights, weights);
    }

    #[test]
    fn a_number_whose_spelling_would_be_lost_is_no_name() {
        let checked = ["1.10", "1e3", "7", "\"1.10\""]
            .map(|it| serde_json::from_str::<Scalar>(it).unwrap().check_spelling().is_ok());
        assert_eq!(checked, [false, false, true, true]);
    }
}
