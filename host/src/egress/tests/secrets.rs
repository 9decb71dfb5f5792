//! A plugin's secrets: where they are filled in, and that they do not come back.

use std::{collections::BTreeMap, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    egress::{testing::*, *},
    fuzzing::fuzz,
    spec::{PluginSource, Secret},
};

const TOKEN: &str = "abc.\"de/f&<g> 0123456789";
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// A client that may put the secret `join` into `POST /servers`.
async fn client(server: &Server, value: &str) -> Result<(Client, TempDir), BadSetting> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), value).unwrap();
    let mut grants = grant("api", &["GET /**"], &["POST /**"]);
    grants.get_mut("api").unwrap().secrets.insert("join".into(), vec!["POST /servers".into()]);
    let secrets = ["join", "other"].map(|name| (name.to_owned(), Secret::File(folder.path().join("token")))).into();
    let plugins = BTreeMap::from([("test".to_owned(), PluginSource { secrets, ..PluginSource::default() })]);
    let egress = Egress::new(&[("api".to_owned(), endpoint(&server.url))].into(), open_fence()).with_secrets(&plugins);
    let client = Client::new(egress, &grants);
    client.egress.grant_secrets("test", &client.grants).await?;
    Ok((client, folder))
}

fn post(path: &str, kind: &str, body: String) -> Request {
    Request {
        headers: vec![("content-type".into(), kind.into())],
        body: body.into(),
        ..request("api", &format!("POST {path}"))
    }
}

fn bodies(value: &str) -> [(&'static str, String); 3] {
    let script = format!("kubeadm join --token {value}\n");
    let form =
        |fields: [(&str, &str); 2]| url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    [
        (JSON, json!({"plain": [script], "userData": BASE64_STANDARD.encode(&script)}).to_string()),
        (FORM, form([("plain", &script), ("userData", &BASE64_STANDARD.encode(&script))])),
        ("text/plain", script),
    ]
}

#[tokio::test]
async fn a_placeholder_is_filled_in_json_forms_text_and_base64() {
    let server = Server::start(|_| "").await;
    let (client, _folder) = client(&server, TOKEN).await.unwrap();
    for (kind, body) in bodies("__SECRET_join__") {
        client.send(post("/servers", kind, body)).await.unwrap();
    }
    let sent: Vec<_> = server.seen().iter().map(|it| String::from_utf8(it.body().to_vec()).unwrap()).collect();
    assert_eq!(sent, bodies(TOKEN).map(|(_, body)| body));
}

#[tokio::test]
async fn a_secret_goes_only_where_its_grant_says() {
    let server = Server::start(|_| "").await;
    let (client, _folder) = client(&server, TOKEN).await.unwrap();
    for (path, name) in [("/tags", "join"), ("/servers", "other"), ("/servers", "misspelt")] {
        for (kind, body) in bodies(&format!("__SECRET_{name}__")) {
            let error = client.send(post(path, kind, body)).await.unwrap_err();
            assert!(error.message.contains(&format!("grants.api.secrets.{name}")), "{error}");
        }
    }
    client.send(request("api", "POST /servers?token=__SECRET_join__")).await.unwrap();
    assert_eq!(
        server.seen().iter().map(|it| it.uri().to_string()).collect::<Vec<_>>(),
        ["/servers?token=__SECRET_join__"]
    );
}

#[tokio::test]
async fn a_later_run_that_reads_the_secret_back_gets_the_placeholder() {
    let server = Server::start(|_| ([("x-note", TOKEN), ("x-other", "stays")], bodies(TOKEN)[0].1.clone())).await;
    let response = client(&server, TOKEN).await.unwrap();
    let response = response.0.send(request("api", "GET /servers/1")).await.unwrap();
    assert_eq!(response.body(), &bodies("__SECRET_join__")[0].1);
    assert!(!response.headers().contains_key("x-note") && response.headers().contains_key("x-other"));
}

#[tokio::test]
async fn a_secret_is_blanked_out_however_a_reply_quotes_it() {
    let in_base64 =
        (0..3).map(|offset| format!("<data>{}</data>", BASE64_STANDARD.encode("x".repeat(offset) + TOKEN + "y")));
    let lines = BASE64_STANDARD.encode(format!("#!/bin/sh {TOKEN}")).replace("MDEy", "MD\nEy");
    let quoted = [
        format!("<a>{}</a>", TOKEN.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
        json!({TOKEN: 1}).to_string().replace('/', "\\/"),
        json!(lines).to_string(),
        format!("<data>{lines}</data>"),
        TOKEN.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&#x3C;"),
        TOKEN.replace('"', "%22").replace(' ', "%20").replace('<', "%3c"),
        json!({"message": json!({"key": TOKEN}).to_string().replace('<', "\\u003c")}).to_string(),
        bodies(TOKEN)[1].1.split('&').next().unwrap().to_owned(),
    ];
    for reply in quoted.into_iter().chain(in_base64) {
        let sent = reply.clone();
        let server = Server::start(move |_| sent.clone()).await;
        let (client, _folder) = client(&server, TOKEN).await.unwrap();
        let body = String::from_utf8(client.send(request("api", "GET /")).await.unwrap().body().to_vec()).unwrap();
        let decoded = BASE64_STANDARD
            .decode(body.trim_start_matches("<data>").trim_end_matches("</data>").trim_matches('"').replace('\n', ""));
        let seen = body.clone() + &String::from_utf8_lossy(&decoded.unwrap_or_default());
        assert!(body != reply && !seen.contains("2345678"), "{reply} became {seen}");
    }
}

#[tokio::test]
async fn a_secret_too_short_to_find_in_a_reply_is_refused_at_the_start() {
    let error = client(&Server::start(|_| "").await, "1234").await.err().unwrap();
    assert_eq!(error.field, "spec.plugins.test.secrets.join");
}

#[test]
fn fuzzed_bodies_stay_valid_and_fuzzed_requests_cause_no_panic() {
    let pairs = [("__SECRET_join__".to_owned(), TOKEN.to_owned())];
    fuzz(&bodies("__SECRET_join__").map(|(_, body)| body), |input| {
        let body = bytes::Bytes::copy_from_slice(input);
        secrets::redact_credentials(&mut Response::new(body.clone()), &Default::default(), &[pairs[0].0.clone()]);
        for encoding in [secrets::Encoding::Json, secrets::Encoding::Form, secrets::Encoding::Plain] {
            let filled = secrets::replace_all(&body, encoding, &pairs);
            assert!(filled == body || secrets::names_in(&body, encoding).contains("join"));
            assert!(
                encoding != secrets::Encoding::Json
                    || filled == body
                    || serde_json::from_slice::<Value>(&filled).is_ok()
            );
        }
    });
    fuzz(&[json!(["aws/ec2/us-east-1", "POST", "/a/b?Action=c", "content-type", JSON]).to_string()], |input| {
        let Ok([endpoint, method, path_and_query, name, value]) = serde_json::from_slice::<[String; 5]>(input) else {
            return;
        };
        let request =
            Request { endpoint, method, path_and_query, headers: vec![(name, value)], body: Default::default() };
        crate::fuzzing::assert_printable(&request.check(&[]).map_or_else(|reason| reason, |it| it.subject.to_string()));
    });
}
