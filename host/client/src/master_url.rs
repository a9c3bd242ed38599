//! What `--master` and `--zk` take.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;

use crate::zookeeper::ZkUrl;

const DEFAULT_PORT: u16 = 5050;

/// Where to find a master.
#[derive(Clone, Debug)]
pub enum MasterUrl {
    /// `HOST:PORT`, which is spoken to with TLS if the client has a CA file.
    Address(String),
    /// `http://HOST:PORT` or `https://HOST:PORT`.
    Url(Url),
    /// `zk://HOSTS/PATH`, with TLS as for an address.
    ZooKeeper(ZkUrl),
}

/// Text is no address. The message does not repeat it, as it may hold a password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum UrlError {
    #[error("expected HOST:PORT, http://HOST:PORT, https://HOST:PORT or zk://HOST:PORT,.../PATH")]
    Malformed,
    #[error("a master's URL takes no user or password: give them with --credential FILE")]
    HasPassword,
    #[error(
        "expected zk://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]/PATH, such as zk://zk1:2181/mesos"
    )]
    MalformedZooKeeper,
}

/// Reads `SCHEME://HOST[:PORT]`, with nothing after it.
pub(crate) fn origin(text: &str) -> Result<Url, UrlError> {
    let url = Url::parse(text).map_err(|_| UrlError::Malformed)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(UrlError::HasPassword);
    }
    let is_bare = url.path() == "/" && url.query().is_none() && url.fragment().is_none();
    let is_http = matches!(url.scheme(), "http" | "https");
    if is_bare && is_http { Ok(url) } else { Err(UrlError::Malformed) }
}

/// Adds `:port` to a host that has none.
pub(crate) fn with_port(address: &str, port: u16) -> String {
    let has_port = address.contains(':') && !address.ends_with(']');
    if has_port { address.to_owned() } else { format!("{address}:{port}") }
}

impl FromStr for MasterUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let text = text.trim();
        if text.starts_with("zk://") {
            return text.parse().map(MasterUrl::ZooKeeper);
        }
        if text.contains("://") {
            return origin(text).map(MasterUrl::Url);
        }
        let address = text.strip_prefix("master@").unwrap_or(text).trim_end_matches('/');
        let address = with_port(address, DEFAULT_PORT);
        origin(&format!("http://{address}")).map(|_| MasterUrl::Address(address))
    }
}

impl fmt::Display for MasterUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            MasterUrl::Address(address) => address.fmt(out),
            MasterUrl::Url(url) => url.origin().ascii_serialization().fmt(out),
            MasterUrl::ZooKeeper(url) => url.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_master_is_read() {
        for (typed, meant) in [
            ("m1:5051", "m1:5051"),
            (" m1 ", "m1:5050"),
            ("m1:5051/", "m1:5051"),
            ("[::1]", "[::1]:5050"),
            ("master@10.0.0.1:5050", "10.0.0.1:5050"),
            ("HTTPS://m1:5050/", "https://m1:5050"),
            ("zk://a:1,b/mesos/prod/", "zk://a:1,b:2181/mesos/prod"),
            ("zk://user:hunter@2@a:1/mesos", "zk://a:1/mesos"),
        ] {
            let url: MasterUrl = typed.parse().unwrap();
            assert_eq!(url.to_string(), meant);
            assert!(!format!("{url:?}").contains("hunter"));
        }
    }

    #[test]
    fn what_is_no_address_is_refused() {
        let typed = "|m1:port|m1:99999|ftp://m1|http://m1/path|http://u:p@m1|u:p@m1:1|zk://a:1|\
                     zk://a:1/|zk:///mesos|zk://a:x/mesos|zk://a:1,/mesos|zk://a:1/a//b|zk://u@a:1/m";
        for text in typed.split('|') {
            assert!(text.parse::<MasterUrl>().is_err(), "{text}");
        }
    }
}
