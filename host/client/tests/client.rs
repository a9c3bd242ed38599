//! The client against small stand-ins for masters.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use proffer_client::{Client, Credential, Error, Method, Options};
use serde_json::{Value, json};

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

async fn answering(answer: impl IntoResponse + Clone + Send + Sync + 'static) -> Client {
    client(&serve(Router::new().fallback(move || std::future::ready(answer))).await)
}

fn client(address: &str) -> Client {
    let credential = Credential { principal: "ann".into(), secret: "s3".to_owned().into() };
    let options = Options::new(address.parse().unwrap());
    Client::new(Options { credential: Some(credential), ..options }).unwrap()
}

#[tokio::test]
async fn a_redirect_keeps_the_credential_the_query_and_the_body() {
    let echo = async |uri: Uri, headers: HeaderMap, body: String| {
        json!([uri.to_string(), headers["authorization"].to_str().unwrap(), body]).to_string()
    };
    let leader = serve(Router::new().fallback(echo)).await;
    let standby = answering(Redirect::temporary(&format!("//{leader}/a?b=1"))).await;
    let echoed = standby.json::<Value>(Method::POST, "/a", |r| r.query(&[("b", 1)]).body("c"));
    assert_eq!(echoed.await.unwrap(), json!(["/a?b=1", "Basic YW5uOnMz", "c"]));
}

#[tokio::test]
async fn a_redirect_in_a_circle_or_to_another_scheme_is_not_followed() {
    for (location, cause) in [("/a", "no master says"), ("https://127.0.0.1:1/", "the scheme")] {
        let error = answering(Redirect::temporary(location)).await.get::<()>("/a").await;
        assert!(error.unwrap_err().to_string().contains(cause));
    }
}

#[tokio::test]
async fn an_election_is_waited_out_but_another_failure_is_not_repeated() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let answer = move || {
        std::future::ready(match counted.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response(),
            _ => (StatusCode::SERVICE_UNAVAILABLE, r#"{"error": "disk full"}"#).into_response(),
        })
    };
    let error = client(&serve(Router::new().fallback(answer)).await).post::<()>("/", &1).await;
    assert_eq!(error.unwrap_err().to_string(), "disk full");
    assert_eq!(requests.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn each_failure_is_told_apart() {
    let error = async |client: Client| client.get::<u8>("/").await.unwrap_err();
    let refused = error(answering(StatusCode::UNAUTHORIZED).await).await;
    assert!(matches!(refused, Error::Unauthorized { .. }) && !refused.is_transient());
    assert!(matches!(error(answering("<html>").await).await, Error::Answer { .. }));

    let unlistened = tokio::net::TcpSocket::new_v4().unwrap();
    unlistened.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let absent = error(client(&unlistened.local_addr().unwrap().to_string())).await;
    assert!(matches!(absent, Error::Unreachable { .. }) && absent.is_transient());
}
