//! Logins and signing, against servers on loopback.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use http::StatusCode;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    egress::{testing::*, *},
    spec::{Grant, Text, check_endpoints},
};

const PASSWORD: &str = "open sesame&\"+/";

/// A client of the endpoint `api` at `/base`, with these fields. The file `password` is in its folder.
fn client(server: &Server, mut fields: Value) -> (Client, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("password"), PASSWORD).unwrap();
    fields["url"] = json!(format!("{}/base", server.url));
    let text = Text::parse("test", &json!({"api": fields}).to_string(), folder.path()).unwrap();
    let mut endpoints = text.meaning().unwrap();
    check_endpoints(&text, &mut endpoints).unwrap();
    (Client::new(Egress::new(&endpoints, open_fence()), &grant("api", &["GET /**"], &["POST /**"])), folder)
}

fn body_of(server: &Server, index: usize) -> String {
    String::from_utf8(server.seen()[index].body().to_vec()).unwrap()
}

/// Numbers its tokens, and accepts only the second.
async fn login_server(reply: fn(String) -> (String, Value), header: &'static str) -> Server {
    let logins = Arc::new(AtomicUsize::new(0));
    Server::start(move |request| {
        if request.method() == "POST" {
            let (in_header, body) = reply(format!("the-token-{}", logins.fetch_add(1, Ordering::Relaxed) + 1));
            return (StatusCode::CREATED, [("x-subject-token", in_header)], body.to_string());
        }
        let sent = request.headers()[header].to_str().unwrap().to_owned();
        let status = if sent.ends_with("the-token-2") { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
        (status, [("x-echo", sent.clone())], format!("you sent {sent}"))
    })
    .await
}

#[tokio::test]
async fn basic_auth_and_fixed_headers_are_sent_and_never_come_back() {
    let server = Server::start(|request| (request.headers().clone(), format!("{:?}", request.headers()))).await;
    let auth = json!({"basic": {"username": "me", "password": {"file": "password"}}});
    let (client, _folder) =
        client(&server, json!({"auth": auth, "headers": {"X-Version": "2027-01-01", "X-Key": {"file": "password"}}}));

    let response = client.send(request("api", "GET /")).await.unwrap();

    assert_eq!(server.headers("authorization"), ["Basic bWU6b3BlbiBzZXNhbWUmIisv"]);
    assert_eq!(
        (server.headers("x-key"), server.headers("x-version")),
        (vec![PASSWORD.into()], vec!["2027-01-01".into()])
    );
    let seen = format!("{response:?}");
    assert!(seen.contains("2027-01-01") && !seen.contains("sesame") && !seen.contains("bWU6"), "{seen}");
}

#[tokio::test]
async fn an_endpoints_own_auth_header_is_removed_from_replies_whatever_its_value() {
    let server = Server::start(|_| ([("x-auth-token", "a-fresh-token")], "")).await;
    let (client, _folder) =
        client(&server, json!({"auth": {"header": {"name": "X-Auth-Token", "value": {"file": "password"}}}}));
    assert!(!client.send(request("api", "GET /")).await.unwrap().headers().contains_key("x-auth-token"));
}

#[tokio::test]
async fn oauth2_gets_a_token_and_another_when_that_is_refused() {
    for (client_auth, form) in [("basic", ""), ("body", "client_id=me&client_secret=open+sesame%26%22%2B%2F&")] {
        let server =
            login_server(|token| (String::new(), json!({"access_token": token, "expires_in": 3600})), "authorization")
                .await;
        let oauth2 = json!({
            "tokenUrl": format!("{}/token", server.url), "clientId": "me", "clientSecret": {"file": "password"},
            "scopes": ["a", "b"], "parameters": {"audience": "api"}, "clientAuth": client_auth,
        });
        let (client, _folder) = client(&server, json!({"auth": {"oauth2": oauth2}}));

        for _ in 0..2 {
            assert_eq!(client.send(request("api", "GET /")).await.unwrap().body(), "you sent REDACTED");
        }

        assert_eq!(body_of(&server, 0), format!("audience=api&{form}grant_type=client_credentials&scope=a+b"));
        assert_eq!(server.seen()[0].headers().contains_key("authorization"), client_auth == "basic");
        assert_eq!(server.seen().len(), 5);
    }
}

#[tokio::test]
async fn a_login_takes_its_token_from_a_header_or_the_body() {
    let secrets = json!({"password": {"file": "password"}});
    let keystone = json!({"url": "/login", "json": {"a": ["__SECRET_password__"]}, "secrets": secrets, "headers": {"X-Token": "{header:X-Subject-Token}"}});
    let proxmox = json!({"url": "/login", "form": {"a": "__SECRET_password__"}, "secrets": secrets, "headers": {"X-Token": "Cookie={body:/data/ticket}"}});
    let vsphere = json!({"url": "/login", "basic": {"username": "me", "password": {"file": "password"}}, "headers": {"X-Token": "{body:}"}});
    type Reply = fn(String) -> (String, Value);
    let cases: [(Value, Reply, &str); 3] = [
        (keystone, |token| (token, json!({})), r#"{"a":["open sesame&\"+/"]}"#),
        (proxmox, |token| (String::new(), json!({"data": {"ticket": token}})), "a=open+sesame%26%22%2B%2F"),
        (vsphere, |token| (String::new(), json!(token)), ""),
    ];
    for (login, reply, body) in cases {
        let server = login_server(reply, "x-token").await;
        let (client, _folder) = client(&server, json!({"auth": {"login": login}}));

        let response = client.send(request("api", "GET /")).await.unwrap();

        assert_eq!(
            (response.status().as_u16(), server.seen()[0].uri().path(), &*body_of(&server, 0)),
            (200, "/base/login", body)
        );
        assert!(!format!("{response:?}").contains("the-token"), "{response:?}");
    }
}

#[tokio::test]
async fn a_failed_login_says_why_and_quotes_nothing_of_the_reply() {
    let login = json!({"url": "/login", "headers": {"X-Token": "{body:/token}"}});
    for (status, words) in
        [(401, "check the user and password"), (404, "check its URL"), (200, "no text for `{body:/token}`")]
    {
        let server = Server::start(move |_| (StatusCode::from_u16(status).unwrap(), "hidden")).await;
        let error =
            client(&server, json!({"auth": {"login": login}})).0.send(request("api", "GET /")).await.unwrap_err();
        assert!(error.message.contains(words) && !error.message.contains("hidden"), "{error}");
        assert_eq!(error.kind, PluginErrorKind::Denied);
    }
}

#[tokio::test]
async fn a_signer_command_sees_the_request_and_adds_headers_and_parameters() {
    let server = Server::start(|_| "ListServers signed-by-me").await;
    let output =
        json!({"headers": {"X-Signature": "signed-by-me", "X-Action": "ListServers"}, "query": {"sig": "a b"}});
    let script = format!("cat > input; echo '{output}'");
    let (client, folder) = client(&server, json!({"auth": {"signer": {"command": ["sh", "-c", script]}}}));

    let response = client.send(Request { body: "data".into(), ..request("api", "POST /a?b=c") }).await.unwrap();

    let input: Value = serde_json::from_slice(&fs::read(folder.path().join("input")).unwrap()).unwrap();
    let url = format!("{}/base/a?b=c", server.url);
    assert_eq!(input, json!({"method": "POST", "url": url, "headers": {}, "bodyBase64": "ZGF0YQ=="}));
    assert_eq!(
        (server.seen()[0].uri().query(), server.headers("x-signature")),
        (Some("b=c&sig=a+b"), vec!["signed-by-me".into()])
    );
    assert_eq!(response.body(), "ListServers REDACTED");
}

#[tokio::test]
async fn a_header_passes_only_if_it_is_granted_and_some_cannot_be() {
    let server = Server::start(|_| "").await;
    let granting = |name: &str| {
        let grant = Grant { read: vec!["GET /".into()], headers: vec![name.to_owned()], ..Grant::default() };
        Grants::parse(&BTreeMap::from([("api".to_owned(), grant)]))
    };
    let (mut client, _folder) = client(&server, json!({}));
    let versioned = || Request { headers: vec![("x-version".into(), "2".into())], ..request("api", "GET /") };
    assert!(client.send(versioned()).await.unwrap_err().message.contains("without a grant"));

    client.grants = granting("X-Version").unwrap();
    client.send(versioned()).await.unwrap();

    assert_eq!(server.headers("x-version"), ["2"]);
    for name in [
        "Authorization",
        "Host",
        "Impersonate-User",
        "X-HTTP-Method-Override",
        "X_Forwarded_For",
        "Accept-Encoding",
        "Range",
    ] {
        assert!(granting(name).unwrap_err().message.contains("cannot be granted"), "{name}");
    }
}

#[tokio::test]
async fn a_request_past_the_rate_limit_is_not_sent() {
    let server = Server::start(|_| "").await;
    let (client, _folder) = client(&server, json!({"rateLimit": {"requests": 1, "per": "1h"}}));
    client.send(request("api", "GET /")).await.unwrap();
    let error = client.send(request("api", "POST /")).await.unwrap_err();
    assert_eq!((error.kind, server.seen().len()), (PluginErrorKind::Throttled, 1));
}

#[tokio::test]
async fn an_aws_rest_request_is_signed_and_cannot_carry_an_action() {
    let server = Server::start(|_| "").await;
    let eks = "aws/eks/us-east-1";
    let client =
        Client::new(egress_to_aws(&server), &grant(eks, &["GET /clusters/*"], &["POST /clusters/*/node-groups"]));
    let with = |header: (&str, &str), body: &'static str| Request {
        headers: vec![(header.0.into(), header.1.into())],
        body: body.into(),
        ..request(eks, "POST /clusters/a/node-groups")
    };

    client.send(request(eks, "GET /clusters/a?maxResults=5")).await.unwrap();
    client.send(with(("content-type", "application/json"), r#"{"Action": "a"}"#)).await.unwrap();
    for refused in [
        request(eks, "GET /clusters/a?Action=TerminateInstances"),
        request(eks, "DELETE /clusters/a"),
        with(("x-amz-target", "Ec2.TerminateInstances"), ""),
        with(("accept", "*/*"), "Action=TerminateInstances"),
        with(("content-type", "application/x-www-form-urlencoded; charset=utf-16"), ""),
    ] {
        assert_eq!(client.send(refused).await.unwrap_err().kind, PluginErrorKind::Denied);
    }

    assert_eq!(
        server.headers("authorization").iter().filter(|it| it.contains("/us-east-1/eks/aws4_request")).count(),
        2
    );
}
