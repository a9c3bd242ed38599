//! Mesos's `--credentials` and `--credential` files.
//!
//! No error quotes the file, since a misplaced word in it may be a secret. That is why JSON is
//! read as a tree and picked apart here: serde's messages show the offending value.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::{fs, io};

use serde_json::{Map, Value, json};

use crate::caller::{Caller, Identity, Right, Tenant};
use crate::secret::Secret;

/// What a client proves itself with.
#[derive(Clone, Debug)]
pub struct Credential {
    /// Who it claims to be.
    pub principal: String,
    /// The proof.
    pub secret: Secret,
}

/// Everyone whom a server admits, with their rights. Clones share a [reload](Self::reload).
#[derive(Clone, Debug)]
pub struct Credentials {
    path: PathBuf,
    admitted: Arc<RwLock<Admitted>>,
}

#[derive(Debug)]
struct Admitted {
    principals: HashMap<String, (Secret, Caller)>,
    anonymous: Arc<[Right]>,
}

/// A file of credentials cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum CredentialsError {
    #[error("cannot read credentials from {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("cannot use the credentials in {path}: {problem}")]
    Invalid { path: PathBuf, problem: String },
}

impl Credential {
    /// Reads `{"principal": .., "secret": ..}`, or one line `PRINCIPAL SECRET`.
    pub fn read(path: &Path) -> Result<Self, CredentialsError> {
        read(path, |file| match <[_; 1]>::try_from(file.entries) {
            Ok([(credential, _)]) => Ok(credential),
            Err(all) => Err(format!("it holds {} principals, and a client needs one", all.len())),
        })
    }
}

impl Credentials {
    /// Reads `{"credentials": [..]}`, or lines of `PRINCIPAL SECRET`.
    pub fn read(path: &Path) -> Result<Self, CredentialsError> {
        Ok(Credentials { path: path.into(), admitted: Arc::new(Self::parse(path)?.into()) })
    }

    /// Reads the file again. After an error, the same callers are admitted as before.
    pub fn reload(&self) -> Result<(), CredentialsError> {
        let admitted = Self::parse(&self.path)?;
        *self.admitted.write().unwrap_or_else(PoisonError::into_inner) = admitted;
        Ok(())
    }

    fn admitted(&self) -> RwLockReadGuard<'_, Admitted> {
        self.admitted.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn parse(path: &Path) -> Result<Admitted, CredentialsError> {
        read(path, |file| {
            let mut principals = HashMap::new();
            for (number, (credential, caller)) in (1..).zip(file.entries) {
                let entry = (credential.secret, caller);
                if principals.insert(credential.principal, entry).is_some() {
                    return Err(format!("credential {number} repeats an earlier principal"));
                }
            }
            if principals.is_empty() {
                return Err("it holds no principal, so nobody could get in".into());
            }
            Ok(Admitted { principals, anonymous: file.anonymous })
        })
    }

    pub(crate) fn anonymous(&self) -> Caller {
        let rights = self.admitted().anonymous.clone();
        Caller { identity: Identity::Anonymous, rights, tenant: None }
    }

    pub(crate) fn has(&self, principal: &str) -> bool {
        self.admitted().principals.contains_key(principal)
    }

    pub(crate) fn check(&self, principal: &str, guess: &str) -> Option<Caller> {
        let admitted = self.admitted();
        let Some((secret, caller)) = admitted.principals.get(principal) else {
            // The same work as for a known principal, so that timing does not list them.
            std::hint::black_box(Secret::from(String::new()).matches(guess));
            return None;
        };
        secret.matches(guess).then(|| caller.clone())
    }
}

struct File {
    entries: Vec<(Credential, Caller)>,
    anonymous: Arc<[Right]>,
}

fn read<T>(
    path: &Path,
    convert: impl FnOnce(File) -> Result<T, String>,
) -> Result<T, CredentialsError> {
    let unreadable = |cause| CredentialsError::Unreadable { path: path.into(), cause };
    let text = fs::read_to_string(path).map_err(unreadable)?;
    if fs::metadata(path).map_err(unreadable)?.permissions().mode() & 0o007 != 0 {
        tracing::warn!("every user of this machine may open {}: chmod o= it", path.display());
    }
    let text = text.trim_start_matches('\u{feff}');
    let file = if text.trim_start().starts_with(['{', '[']) { json(text) } else { lines(text) };
    file.and_then(convert)
        .map_err(|problem| CredentialsError::Invalid { path: path.into(), problem })
}

fn lines(text: &str) -> Result<File, String> {
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let entry = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => continue,
            [first, ..] if first.starts_with('#') => continue,
            [principal, secret] => entry(&json!({ "principal": principal, "secret": secret })),
            _ => Err("is not a principal and a secret with a space between them".into()),
        };
        entries.push(entry.map_err(|problem| format!("line {number} {problem}"))?);
    }
    Ok(File { entries, anonymous: Arc::default() })
}

fn json(text: &str) -> Result<File, String> {
    let document: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
    let about_file = |problem: String| format!("it {problem}");
    if document.get("principal").is_some() {
        let entries = vec![entry(&document).map_err(about_file)?];
        return Ok(File { entries, anonymous: Arc::default() });
    }
    let fields = object(&document, &["credentials", "anonymous"]).map_err(about_file)?;
    let list = fields.get("credentials").and_then(Value::as_array);
    let entries =
        (1..).zip(list.ok_or("it needs a list named \"credentials\"")?).map(|(number, value)| {
            entry(value).map_err(|problem| format!("credential {number} {problem}"))
        });
    let anonymous = fields.get("anonymous").map(rights).transpose();
    let anonymous = anonymous.map_err(|problem| format!("\"anonymous\" {problem}"))?;
    Ok(File {
        entries: entries.collect::<Result<_, _>>()?,
        anonymous: anonymous.unwrap_or_default(),
    })
}

fn entry(value: &Value) -> Result<(Credential, Caller), String> {
    let fields = object(value, &["principal", "secret", "rights", "roles", "users"])?;
    let text = |name: &str| match fields.get(name).and_then(Value::as_str) {
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(format!("needs a \"{name}\", in quotes and not empty")),
    };
    let credential = Credential { principal: text("principal")?, secret: text("secret")?.into() };
    if credential.principal.contains(':') {
        return Err("has a colon in its principal, which HTTP Basic cannot carry".into());
    }
    let (roles, mut users) = (names(fields, "roles")?, names(fields, "users")?);
    let is_tenant = roles.is_some() || users.is_some();
    let most: &[Right] = if is_tenant { &[Right::Read, Right::Framework] } else { &Right::ALL };
    let rights = fields.get("rights").map_or(Ok(most.into()), rights)?;
    if !rights.iter().all(|right| most.contains(right)) {
        return Err("is confined, so it can have no rights but \"read\" and \"framework\"".into());
    } else if is_tenant && users.is_none() {
        return Err("needs \"users\" beside \"roles\", since a task that runs as root can read \
                    every sandbox. List them, or write [\"*\"] for any"
            .into());
    }
    users.take_if(|users| users.iter().any(|user| user == "*"));
    let identity = Identity::Principal(credential.principal.as_str().into());
    Ok((
        credential,
        Caller { identity, rights, tenant: is_tenant.then_some(Tenant { roles, users }) },
    ))
}

fn names(fields: &Map<String, Value>, field: &str) -> Result<Option<Arc<[String]>>, String> {
    let name = |name: &Value| name.as_str().filter(|it| !it.is_empty()).map(String::from);
    let read = |list: &Value| {
        let names = list.as_array().filter(|it| !it.is_empty());
        let names = names.and_then(|names| names.iter().map(name).collect());
        names.ok_or_else(|| format!("must give \"{field}\" as a list of one name or more"))
    };
    fields.get(field).map(read).transpose()
}

/// Unknown fields are refused, because a misspelt `rights` would grant them all.
fn object<'a>(value: &'a Value, known: &[&str]) -> Result<&'a Map<String, Value>, String> {
    let fields = value.as_object().filter(|o| o.keys().all(|key| known.contains(&key.as_str())));
    fields.ok_or_else(|| format!("must be an object with no fields but {known:?}"))
}

fn rights(value: &Value) -> Result<Arc<[Right]>, String> {
    let right = |name: &Value| {
        let name = name.as_str()?;
        Right::ALL.into_iter().find(|right| name.eq_ignore_ascii_case(right.name()))
    };
    let rights = value.as_array().and_then(|names| names.iter().map(right).collect());
    rights.ok_or_else(|| format!("must list its rights out of {:?}", Right::ALL.map(Right::name)))
}
