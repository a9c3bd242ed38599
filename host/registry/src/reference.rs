//! `oci://HOST/REPOSITORY:TAG` and `oci://HOST/REPOSITORY@sha256:DIGEST`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::RegistryError;

/// What every reference starts with.
pub const SCHEME: &str = "oci://";

/// Where a module is in a registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference(pub(crate) oci_client::Reference);

impl FromStr for Reference {
    type Err = RegistryError;

    /// The host is never left out, so no mistyped name leads to Docker Hub.
    fn from_str(text: &str) -> Result<Self, RegistryError> {
        let read = || {
            let (host, rest) = text.strip_prefix(SCHEME)?.split_once('/')?;
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.:[]".contains(c);
            let host = Some(host.to_ascii_lowercase()).filter(|it| it.chars().all(is_plain))?;
            reqwest::Url::parse(&format!("https://{host}")).ok()?;
            let rest: oci_client::Reference = format!("host.invalid/{rest}").parse().ok()?;
            let repository = rest.repository().into();
            Some(Self(match rest.digest() {
                Some(digest) => oci_client::Reference::with_digest(host, repository, digest.into()),
                None => oci_client::Reference::with_tag(host, repository, rest.tag()?.into()),
            }))
        };
        read().ok_or(RegistryError::Reference)
    }
}

impl Reference {
    pub(crate) fn pinned(&self, digest: String) -> Self {
        Self(self.0.clone_with_digest(digest))
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        let url = reqwest::Url::parse(&format!("https://{}", self.0.registry()));
        url.as_ref().ok().and_then(|url| url.host_str()).is_some_and(|host| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.0.whole())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_always_the_one_that_is_written() {
        let digest = format!("oci://r.example/a@sha256:{}", "0".repeat(64));
        for (text, whole, is_on_loopback) in [
            ("oci://registry/team/gold", "oci://registry/team/gold:latest", false),
            ("oci://127.0.0.1:5000/gold:v1", "oci://127.0.0.1:5000/gold:v1", true),
            ("oci://[::1]:5000/gold:v1", "oci://[::1]:5000/gold:v1", true),
            ("oci://LocalHost/gold:v1", "oci://localhost/gold:v1", true),
            ("oci://localhost.example/gold:v1", "oci://localhost.example/gold:v1", false),
            (&digest, &digest, false),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(
                (&*reference.to_string(), reference.is_on_loopback()),
                (whole, is_on_loopback)
            );
        }
        for text in [
            "oci://gold",
            "oci:///gold",
            "oci://a:b@h/gold",
            "oci://h/Gold",
            "oci://h/gold:step=1",
            "h/gold",
        ] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
