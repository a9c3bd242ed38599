//! Policy modules in OCI registries, in the CNCF's Wasm OCI artifact layout.
//!
//! A module is the one layer of its manifest. Its signature is an annotation there, so any tool that
//! copies the artifact copies that too. Every call blocks, and may be made from any thread.

mod connection;
mod error;
mod reference;

use std::collections::BTreeMap;
use std::time::Duration;

use connection::Connection;
pub use error::RegistryError;
use futures_util::TryStreamExt;
use oci_client::client::{Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest, OciManifest};
pub use reference::{Reference, SCHEME};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const SIGNATURE: &str = "proffer.minisign.signature";

/// How long one push or pull may take in all.
const DEADLINE: Duration = Duration::from_secs(100);

/// A module, and what travels with it.
#[derive(Clone, Debug)]
pub struct Artifact {
    /// The module.
    pub wasm: Vec<u8>,
    /// The text of its minisign signature.
    pub signature: Option<String>,
}

/// Stores a module under a tag, and gives the reference by its digest. `about` are annotations of
/// the image specification, such as `title`. The same arguments always give the same digest.
pub fn push(
    to: &Reference,
    artifact: &Artifact,
    about: &[(&str, &str)],
) -> Result<Reference, RegistryError> {
    if to.0.digest().is_some() {
        return Err(RegistryError::PushToDigest);
    }
    let layers = [ImageLayer::new(artifact.wasm.clone(), LAYER_TYPE.into(), None)];
    // The layout knows no `os` for a core module but `wasip1`. A true date would change the digest.
    let config = serde_json::json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip1",
        "layerDigests": [layers[0].sha256_digest()],
    });
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    let about = about
        .iter()
        .map(|(key, text)| (format!("org.opencontainers.image.{key}"), text.to_string()));
    let signature = artifact.signature.clone().map(|text| (SIGNATURE.into(), text));
    let annotations = BTreeMap::from_iter(about.chain(signature));
    let mut manifest = OciImageManifest::build(&layers, &config, Some(annotations));
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    // The library's own way of writing a manifest leaves line breaks unescaped, which is not JSON.
    let body =
        serde_json::to_vec(&manifest).map_err(|error| RegistryError::Other(error.to_string()))?;
    let digest = Config::new(body.clone(), String::new(), None).sha256_digest();
    with_connection(to, async |Connection { client, auth }| {
        let failed = |error| RegistryError::of(error, auth);
        client.store_auth_if_needed(to.0.resolve_registry(), auth).await;
        for (data, blob) in
            [(layers[0].data.clone(), &manifest.layers[0]), (config.data, &manifest.config)]
        {
            client.push_blob(&to.0, data, &blob.digest).await.map_err(failed)?;
        }
        let media_type = reqwest::header::HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        client.push_manifest_raw(&to.0, body, media_type).await.map_err(failed)?;
        Ok(to.pinned(digest))
    })
}

/// Fetches a module of up to `max_bytes`, checks both digests, and gives the reference by digest.
pub fn pull(from: &Reference, max_bytes: usize) -> Result<(Artifact, Reference), RegistryError> {
    with_connection(from, async |Connection { client, auth }| {
        let failed = |error| RegistryError::of(error, auth);
        let (manifest, digest) = client.pull_manifest(&from.0, auth).await.map_err(failed)?;
        let OciManifest::Image(manifest) = manifest else {
            return Err(RegistryError::NotWasm("a list of images".into()));
        };
        // A layer may name other servers to fetch it from, which nobody here has asked for.
        let layer = OciDescriptor { urls: None, ..module_layer(&manifest)?.clone() };
        let mut chunks = client.pull_blob_stream(&from.0, &layer).await.map_err(failed)?;
        let mut wasm = Vec::new();
        // The stream ends in an error unless it has the layer's digest.
        while let Some(chunk) = chunks.try_next().await.map_err(RegistryError::Download)? {
            if wasm.len() + chunk.len() > max_bytes {
                return Err(RegistryError::TooLarge(max_bytes));
            }
            wasm.extend_from_slice(&chunk);
        }
        let signature = manifest.annotations.and_then(|mut all| all.remove(SIGNATURE));
        Ok((Artifact { wasm, signature }, from.pinned(digest)))
    })
}

fn module_layer(manifest: &OciImageManifest) -> Result<&OciDescriptor, RegistryError> {
    match &manifest.layers[..] {
        [layer] if layer.media_type == LAYER_TYPE => Ok(layer),
        [layer] => {
            Err(RegistryError::NotWasm(format!("a layer of the type {:.100}", layer.media_type)))
        }
        layers => Err(RegistryError::NotWasm(format!("{} layers", layers.len()))),
    }
}

/// On a thread of its own, since the caller's may be running another runtime.
fn with_connection<T: Send>(
    reference: &Reference,
    work: impl AsyncFnOnce(&Connection) -> Result<T, RegistryError> + Send,
) -> Result<T, RegistryError> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| RegistryError::Other(error.to_string()))?.block_on(async {
            let all = async { work(&Connection::open(reference).await?).await };
            tokio::time::timeout(DEADLINE, all).await.map_err(|_| RegistryError::Late(DEADLINE))?
        })
    };
    let ended = std::thread::scope(|scope| scope.spawn(run).join());
    ended.unwrap_or_else(|_| Err(RegistryError::Other("its answer could not be understood".into())))
}
