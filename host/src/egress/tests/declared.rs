//! Endpoints of `spec.endpoints`, against servers on loopback.

use std::{fs, path::Path, time::Duration};

use http::StatusCode;
use tokio::{io::AsyncReadExt, net::TcpListener};

use crate::{
    egress::{testing::*, *},
    spec::{Auth, Endpoint, Secret, Setting},
};

pub fn client(declared: Endpoint) -> Client {
    Client::new(
        Egress::new(&[("api".to_owned(), declared)].into(), open_fence()),
        &grant("api", &["GET /**"], &["POST /**"]),
    )
}

fn file(folder: &Path, text: &str) -> Secret {
    fs::write(folder.join("secret"), text).unwrap();
    Secret::File(folder.join("secret"))
}

fn shell(folder: &Path, script: &str, valid_for: Option<Duration>) -> Secret {
    Secret::Command { command: ["sh", "-c", script].map(String::from).into(), valid_for, directory: folder.to_owned() }
}

/// Prints 1, then 2, and so on.
const COUNTER: &str = "echo >> runs; wc -l < runs";

#[tokio::test]
async fn the_path_and_query_are_added_to_those_of_the_url() {
    let server = Server::start(|_| "hello").await;
    let client = client(endpoint(&format!("{}/base/?key=k", server.url)));
    assert_eq!(client.send(request("api", "GET /")).await.unwrap().body(), "hello");
    client.send(Request { body: "data".into(), ..request("api", "POST /a/b%20c?d=e") }).await.unwrap();
    assert_eq!(client.send(request("api", "GET /?KEY=mine")).await.unwrap_err().kind, PluginErrorKind::Denied);

    let seen: Vec<_> = server.seen().iter().map(|request| format!("{} {:?}", request.uri(), request.body())).collect();
    assert_eq!(seen, [r#"/base/?key=k b"""#, r#"/base/a/b%20c?key=k&d=e b"data""#]);
}

#[tokio::test]
async fn a_redirect_is_handed_back_and_a_cookie_is_not() {
    let answer = (StatusCode::TEMPORARY_REDIRECT, [("location", "/elsewhere"), ("set-cookie", "session=1")]);
    let server = Server::start(move |_| answer).await;
    let response = client(endpoint(&server.url)).send(request("api", "GET /")).await.unwrap();
    assert_eq!((response.status().as_u16(), server.seen().len()), (307, 1));
    assert_eq!(response.headers()["location"], "/elsewhere");
    assert!(!response.headers().contains_key("set-cookie"));
}

#[tokio::test]
async fn an_endless_reply_ends_at_the_limit() {
    let chunks = || futures::stream::repeat_with(|| Ok::<_, std::io::Error>("more"));
    let server = Server::start(move |_| axum::body::Body::from_stream(chunks())).await;
    let client = client(endpoint(&server.url));
    let error = client.send(request("api", "GET /")).await.unwrap_err();
    assert_eq!(error.kind, PluginErrorKind::Other);
    assert!(error.message.contains("`replySize` of plugin `test`"), "{error}");
    assert_eq!(client.send(request("api", "POST /")).await.unwrap_err().kind, PluginErrorKind::Unavailable);
}

#[tokio::test]
async fn a_write_that_gets_no_answer_is_unavailable_and_shows_no_url() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = client(endpoint(&format!("http://{}/hidden", listener.local_addr().unwrap())));
    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (outcome, _) = tokio::join!(client.send(request("api", "POST /")), hang_up);
    let error = outcome.unwrap_err();
    assert_eq!(error.kind, PluginErrorKind::Unavailable);
    assert!(!error.message.contains("hidden") && !error.message.contains("127.0.0.1"), "{error}");
    assert!(futures::FutureExt::now_or_never(listener.accept()).is_none(), "it was sent again");
}

#[tokio::test]
async fn a_secret_url_does_not_come_back_in_a_header() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(|request| [("location", request.uri().to_string())]).await;
    let url = Setting::Secret(file(folder.path(), &format!("{}/hidden\n", server.url)));
    let response = client(Endpoint { url: Some(url), ..endpoint("") }).send(request("api", "POST /")).await.unwrap();
    assert_eq!(server.seen()[0].uri(), "/hidden");
    assert!(!response.headers().contains_key("location"));
}

#[tokio::test]
async fn a_rotated_token_file_is_picked_up() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::start(|_| ()).await);
    let client = client(Endpoint { auth: Some(Auth::Bearer(file(folder.path(), "one\r\n"))), ..endpoint(&server.url) });
    client.send(request("api", "GET /")).await.unwrap();
    file(folder.path(), "two");
    client.send(request("api", "GET /")).await.unwrap();
    assert_eq!(server.headers("authorization"), ["Bearer one", "Bearer two"]);
}

#[tokio::test]
async fn a_header_can_come_from_a_variable() {
    let server = Server::start(|_| ()).await;
    let auth = Auth::Header { name: "X-Token".into(), value: Secret::Env("PATH".into()) };
    client(Endpoint { auth: Some(auth), ..endpoint(&server.url) }).send(request("api", "GET /")).await.unwrap();
    assert_eq!(server.headers("x-token"), [std::env::var("PATH").unwrap()]);
}

#[tokio::test]
async fn the_output_of_a_command_is_kept_until_it_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(|request| match request.uri().path() {
        "/late" if request.headers()["authorization"] == "Bearer 1" => StatusCode::UNAUTHORIZED,
        "/never" => StatusCode::UNAUTHORIZED,
        _ => StatusCode::OK,
    });
    let (server, auth) = (server.await, Some(Auth::Bearer(shell(folder.path(), COUNTER, None))));
    let client = client(Endpoint { auth, ..endpoint(&server.url) });
    for (line, status) in [("GET /", 200), ("POST /late", 200), ("GET /never", 401)] {
        assert_eq!(client.send(request("api", line)).await.unwrap().status(), status);
    }
    assert_eq!(server.headers("authorization"), [1, 1, 2, 2, 3].map(|run| format!("Bearer {run}")));
}

#[tokio::test]
async fn the_output_of_a_command_expires() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::start(|_| ()).await);
    let auth = Some(Auth::Bearer(shell(folder.path(), COUNTER, Some(Duration::ZERO))));
    let client = client(Endpoint { auth, ..endpoint(&server.url) });
    for _ in 0..2 {
        client.send(request("api", "GET /")).await.unwrap();
    }
    assert_eq!(server.headers("authorization"), ["Bearer 1", "Bearer 2"]);
}

#[tokio::test]
async fn a_failed_command_gives_a_plugin_none_of_its_output() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::start(|_| ()).await);
    let auth = Some(Auth::Bearer(shell(folder.path(), "echo hidden; exit 3", None)));
    let error = client(Endpoint { auth, ..endpoint(&server.url) }).send(request("api", "GET /")).await.unwrap_err();
    assert_eq!(
        error,
        PluginError::new(PluginErrorKind::Denied, "spec.endpoints.api.auth: `sh` failed (exit status: 3)")
    );
}

#[tokio::test]
async fn mistakes_are_found_before_the_first_request() {
    let folder = tempfile::tempdir().unwrap();
    let (lines, sound) = (file(folder.path(), "hidden\nlines"), endpoint("https://localhost"));
    let with_auth = |auth| Endpoint { auth: Some(auth), ..sound.clone() };
    for (declared, field, words) in [
        (endpoint("ftp://localhost/hidden"), "url", "https://"),
        (endpoint("hidden"), "url", "not a URL"),
        (with_auth(Auth::Bearer(Secret::Env("NODEROLL_UNSET".into()))), "auth", "NODEROLL_UNSET is not set"),
        (with_auth(Auth::Bearer(Secret::File("/dev/zero".into()))), "auth", "more than 1 MiB"),
        (with_auth(Auth::Bearer(lines.clone())), "auth", "one line"),
        (with_auth(Auth::Header { name: "a b".into(), value: lines }), "auth.header.name", "name of a header"),
        (Endpoint { ca_file: Some(folder.path().join("secret")), ..sound.clone() }, "caFile", "no certificate"),
        (Endpoint { ca_file: Some(folder.path().join("none")), ..sound.clone() }, "caFile", "cannot read"),
    ] {
        let bad = client(declared).egress.verify("api").await.unwrap_err();
        assert_eq!(bad.field, format!("spec.endpoints.api.{field}"));
        assert!(bad.message.contains(words) && !bad.message.contains("hidden"), "{bad:?}");
    }
}

#[tokio::test]
async fn a_token_that_a_refusal_quotes_is_blanked_out() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(|_| (StatusCode::UNAUTHORIZED, "bad token Bearer open-sesame")).await;
    let auth = Some(Auth::Bearer(file(folder.path(), "open-sesame")));
    let response = client(Endpoint { auth, ..endpoint(&server.url) }).send(request("api", "GET /")).await.unwrap();
    assert_eq!(response.body(), "bad token REDACTED");
}
