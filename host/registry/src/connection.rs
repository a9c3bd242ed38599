//! How a registry is reached, and with which login.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use reqwest::StatusCode;

use crate::{Reference, RegistryError};

const SILENCE: Duration = Duration::from_secs(20);

/// What Docker stores its login to Docker Hub under.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub(crate) struct Connection {
    pub client: Client,
    pub auth: RegistryAuth,
}

impl Connection {
    pub async fn open(reference: &Reference) -> Result<Self, RegistryError> {
        proffer_client::install_crypto();
        let host = reference.0.registry();
        let mut config = ClientConfig {
            connect_timeout: Some(SILENCE),
            read_timeout: Some(SILENCE),
            use_monolithic_push: true,
            user_agent: concat!("proffer/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if reference.is_on_loopback() {
            // A proxy from the environment would see the login. Naming one that nothing uses is the
            // only way to turn those off.
            config.http_proxy = Some("http://proxy.invalid".into());
            config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
            if speaks_plain_http(host).await {
                config.protocol = ClientProtocol::HttpsExcept(vec![host.into()]);
            }
        }
        let auth = login(if host == "docker.io" { DOCKER_HUB } else { host })?;
        Ok(Self {
            client: config.try_into().map_err(|error| RegistryError::of(error, &auth))?,
            auth,
        })
    }
}

/// A server that wants TLS answers plain HTTP with 400, or not at all.
async fn speaks_plain_http(host: &str) -> bool {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(SILENCE).build();
    let Ok(client) = client else { return false };
    let answer = client.get(format!("http://{host}/v2/")).send().await;
    answer.is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST)
}

/// What `docker login` has stored, in its file or with a credential helper.
fn login(host: &str) -> Result<RegistryAuth, RegistryError> {
    use CredentialRetrievalError::*;
    match docker_credential::get_credential(host) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => Err(RegistryError::Login(
            "it is an identity token; log in with a user and a password or an access token".into(),
        )),
        Err(ConfigReadError) if has_config() => {
            Err(RegistryError::Login("its config.json cannot be read".into()))
        }
        Err(error @ (CredentialDecodingError | CredentialMismatchError)) => {
            Err(RegistryError::Login(error.to_string()))
        }
        // A helper also fails when it has nothing for this host, and public modules need no login.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// The library gives one error for a file that is missing and for one that is malformed.
fn has_config() -> bool {
    let home = || std::env::home_dir().map(|home| home.join(".docker"));
    let folder = std::env::var_os("DOCKER_CONFIG").map(std::path::PathBuf::from).or_else(home);
    folder.is_some_and(|folder| folder.join("config.json").exists())
}
