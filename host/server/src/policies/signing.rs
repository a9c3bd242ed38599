//! Admits only modules that a trusted minisign key has signed.

use std::path::PathBuf;
use std::sync::Arc;

use minisign_verify::{Error, PublicKey, Signature};

/// The keys whose signature a module needs. With none, every module passes.
#[derive(Clone, Debug, Default)]
pub struct TrustedKeys(Arc<[PublicKey]>);

/// A file is no minisign public key.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum KeyError {
    #[error("cannot read the trusted key {path}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{0} is not a minisign public key: give the .pub file that `minisign -G` wrote")]
    Malformed(PathBuf),
}

/// Why a module is not admitted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum SignatureError {
    #[error(
        "this master admits only signed modules: \
         run `minisign -Sm FILE.wasm`, and keep FILE.wasm.minisig beside the module"
    )]
    Missing,
    #[error("the module's signature is not in minisign's format: sign the module again")]
    Malformed,
    #[error("the module is signed by a key that is not among this master's --trusted-key files")]
    UntrustedKey,
    #[error("the module has changed since it was signed: sign it again")]
    Mismatch,
}

impl TrustedKeys {
    /// Reads one key from each file.
    pub fn read(paths: &[PathBuf]) -> Result<Self, KeyError> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path)
                .map_err(|cause| KeyError::Unreadable { path: path.clone(), cause })?;
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            let keys =
                lines.filter(|line| !line.is_empty() && !line.starts_with("untrusted comment"));
            let key = match keys.collect::<Vec<_>>()[..] {
                [key] => PublicKey::from_base64(key).ok(),
                _ => None,
            };
            key.ok_or_else(|| KeyError::Malformed(path.clone()))
        };
        paths.iter().map(read).collect::<Result<_, _>>().map(TrustedKeys)
    }

    /// Checks `module` against the text of its `.minisig` file.
    pub fn verify(&self, module: &[u8], signature: Option<&str>) -> Result<(), SignatureError> {
        if self.0.is_empty() {
            return Ok(());
        }
        let signature = signature.ok_or(SignatureError::Missing)?;
        let signature = Signature::decode(signature).map_err(|_| SignatureError::Malformed)?;
        let mut failure = SignatureError::UntrustedKey;
        for key in self.0.iter() {
            // minisign before 0.10 signs the file itself, not its hash. That is no weaker.
            let allow_legacy = true;
            match key.verify(module, &signature, allow_legacy) {
                Ok(()) => return Ok(()),
                Err(Error::UnexpectedKeyId) => {}
                Err(_) => failure = SignatureError::Mismatch,
            }
        }
        Err(failure)
    }
}
