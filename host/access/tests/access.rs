//! Credential files as people save them, and the gate as browsers and clients meet it.

use std::io::Write;
use std::net::SocketAddr;

use axum::http::StatusCode;
use proffer_access::{
    Caller, Credential, Credentials, ListenError, ListenOptions, Listener, Need, Routes,
};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const FILE: &str = r#"{
  "credentials": [
    {"principal": "root", "secret": "hunter2:ü"},
    {"principal": "viewer", "secret": "hunter3", "rights": ["read"]},
    {"principal": "ops", "secret": "hunter4", "rights": ["Operate"]}
  ]
}"#;

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn guarded_by(text: &str) -> ListenOptions {
    let credentials = Some(Credentials::read(file(text).path()).unwrap());
    ListenOptions { credentials, ..ListenOptions::default() }
}

struct Server(SocketAddr);

impl Server {
    async fn start(options: ListenOptions) -> Self {
        let name = async |caller: Caller| caller.principal().unwrap_or("nobody").to_owned();
        let routes = Routes::new()
            .get("/open", Need::Nothing, name)
            .get("/thing", Need::Read, name)
            .post("/thing", Need::Operate, name)
            .any("/any", Need::Framework, name)
            .get("/accept", Need::Nothing, async || StatusCode::ACCEPTED)
            .get("/never", Need::Nothing, std::future::pending::<()>);
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), &options).await.unwrap();
        let address = listener.address();
        tokio::spawn(listener.serve(routes.into_router(), std::future::pending()));
        Server(address)
    }

    /// `request` is `METHOD PATH [PRINCIPAL SECRET]`. Gives the body of a 200, or else the status.
    async fn ask(&self, request: &str, headers: &[(&str, &str)]) -> String {
        let _ = proffer_access::crypto_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let words: Vec<_> = request.split(' ').collect();
        let url = format!("http://{}{}", self.0, words[1]);
        let mut request = client.request(words[0].parse().unwrap(), url);
        if let [_, _, principal, secret] = words[..] {
            request = request.basic_auth(principal, Some(secret));
        }
        let request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["x-frame-options"], "DENY");
        assert_eq!(response.status() == 401, response.headers().contains_key("www-authenticate"));
        match response.status().as_u16() {
            200 => response.text().await.unwrap(),
            status => status.to_string(),
        }
    }
}

#[tokio::test]
async fn each_route_admits_only_those_with_its_right() {
    let server = Server::start(guarded_by(FILE)).await;
    for (request, answer) in [
        ("GET /open", "nobody"),
        ("GET /open root wrong", "nobody"),
        ("GET /thing", "401"),
        ("HEAD /thing", "401"),
        ("GET /thing root hunter2", "401"),
        ("GET /thing root hunter3", "401"),
        ("GET /thing stranger ", "401"),
        ("GET /thing viewer hunter3", "viewer"),
        ("GET /thing ops hunter4", "ops"),
        ("POST /thing viewer hunter3", "403"),
        ("POST /thing ops hunter4", "ops"),
        ("PATCH /any", "401"),
        ("PATCH /any ops hunter4", "403"),
        ("PATCH /any root hunter2:ü", "root"),
    ] {
        assert_eq!(server.ask(request, &[]).await, answer, "{request}");
    }
    for malformed in ["", "Basic", "Basic !", "Basic cm9vdA==", "Bearer dmlld2VyOmh1bnRlcjM="] {
        assert_eq!(server.ask("GET /thing", &[("authorization", malformed)]).await, "401");
    }
}

#[tokio::test]
async fn anonymous_rights_are_only_those_that_the_file_gives() {
    let server =
        Server::start(guarded_by(&FILE.replacen('{', r#"{"anonymous": ["read"],"#, 1))).await;
    assert_eq!(server.ask("GET /thing", &[]).await, "nobody");
    assert_eq!(server.ask("GET /thing root wrong", &[]).await, "401");
    assert_eq!(server.ask("POST /thing", &[]).await, "401");
}

#[tokio::test]
async fn a_page_from_another_site_changes_nothing() {
    let server = Server::start(guarded_by(FILE)).await;
    let own = format!("http://{}", server.0);
    for (header, answer) in [
        (("origin", own.as_str()), "ops"),
        (("origin", "http://other.example"), "403"),
        (("origin", "http://127.0.0.1:1"), "403"),
        (("origin", "null"), "403"),
        (("sec-fetch-site", "same-origin"), "ops"),
        (("sec-fetch-site", "same-site"), "403"),
        (("sec-fetch-site", "cross-site"), "403"),
    ] {
        assert_eq!(server.ask("POST /thing ops hunter4", &[header]).await, answer, "{header:?}");
    }
}

#[tokio::test]
async fn a_name_rebound_to_this_server_is_refused() {
    let hosts = vec!["master.example".into()];
    let server = Server::start(ListenOptions { hosts, ..ListenOptions::default() }).await;
    for (host, answer) in [
        ("rebound.example:5050", "403"),
        ("localhost.rebound.example", "403"),
        ("Master.Example:5050", "nobody"),
        ("localhost:8080", "nobody"),
        ("[::1]:5050", "nobody"),
    ] {
        let origin = format!("http://{host}");
        assert_eq!(server.ask("POST /thing", &[("host", host), ("origin", &origin)]).await, answer);
        assert_eq!(server.ask("GET /thing any thing", &[("host", host)]).await, answer, "{host}");
    }
}

#[tokio::test]
async fn listening_beyond_loopback_needs_credentials_or_a_flag() {
    let refused = Listener::bind(([0, 0, 0, 0], 0).into(), &ListenOptions::default()).await;
    assert!(matches!(refused, Err(ListenError::Unprotected(_))));
}

#[tokio::test]
async fn pipelined_calls_are_all_answered_in_order_whatever_follows_them() {
    let server = Server::start(ListenOptions::default()).await;
    let get = |path: &str| format!("GET {path} HTTP/1.1\r\n\r\n");
    let calls = get("/accept").repeat(200) + &get("/missing") + &get("/accept");
    for last in ["", "\r\n", "GET /acc", &(get("/never") + &get("/accept")), "nonsense\r\n\r\n"] {
        let mut socket = tokio::net::TcpStream::connect(server.0).await.unwrap();
        socket.write_all((calls.clone() + last).as_bytes()).await.unwrap();
        let mut answers = Vec::new();
        let statuses = loop {
            assert_ne!(socket.read_buf(&mut answers).await.unwrap(), 0, "{last:?}");
            let text = String::from_utf8_lossy(&answers);
            let whole = text.split_inclusive("\r\n\r\n").filter(|it| it.ends_with("\r\n\r\n"));
            let statuses = Vec::from_iter(whole.map(|it| it[9..12].to_owned()));
            if statuses.len() >= 202 {
                break statuses;
            }
        };
        assert_eq!(statuses[..202], [vec!["202"; 200], vec!["404", "202"]].concat(), "{last:?}");
    }
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let Server(address) = Server::start(ListenOptions::default()).await;
    let refused = Listener::bind(address, &ListenOptions::default()).await;
    assert!(matches!(refused, Err(ListenError::InUse(_))));
}

#[test]
fn a_credential_reads_the_same_however_it_was_saved() {
    for text in [
        "ann s3",
        "\u{feff}# agents\r\n\r\n  ann\ts3  \r\n",
        "\u{feff} {\"principal\": \"ann\",\r\n \"secret\": \"s3\"}\r\n",
        r#"{"credentials": [{"principal": "ann", "secret": "s3"}]}"#,
    ] {
        let file = file(text);
        let credential = Credential::read(file.path()).unwrap();
        assert_eq!((credential.principal.as_str(), credential.secret.expose()), ("ann", "s3"));
        assert!(!format!("{credential:?}").contains("s3"));
    }
}

#[test]
fn a_bad_file_is_explained_without_quoting_it() {
    for (text, cause) in [
        ("", "no principal"),
        ("a b\nann:hunter2", "line 2 is not a principal and a secret"),
        ("ann hunter2 hunter2", "line 1"),
        ("a:hunter2 b", "colon"),
        ("hunter2 a\nhunter2 b", "credential 2 repeats"),
        (r#"{"credentials": "hunter2"}"#, "needs a list"),
        (r#"{"credentials": [{"hunter2": "a"}]}"#, "credential 1 must be an object"),
        (r#"{"principal": "a", "secret": hunter2}"#, "not valid JSON"),
        (r#"{"principal": "hunter2", "secret": ""}"#, "needs a \"secret\""),
        (r#"{"principal": "a", "secret": "hunter2", "right": []}"#, "no fields but"),
        (r#"{"principal": "a", "secret": "b", "rights": ["hunter2"]}"#, "must list its rights"),
    ] {
        let message = Credentials::read(file(text).path()).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{text}: {message}");
    }
}
