//! The vendors' libraries read the process's environment variables, so they are tested end to end and not here.

use std::collections::{BTreeMap, VecDeque};

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::HeaderMap;

use super::{azure::Kind, *};
use crate::{
    egress::{
        Egress, Response,
        auth::{Issuer, Token},
        testing::*,
    },
    model::PluginErrorKind,
    spec::{Auth, Endpoint, Secret},
};

const HOUR: Duration = Duration::from_secs(3600);

/// An issuer that returns these results in order, each a token and its lifetime or an error, and then hangs.
struct Script(VecDeque<Result<(&'static str, Duration), &'static str>>);

#[async_trait]
impl Issuer for Script {
    fn name(&self) -> String {
        "Test".to_owned()
    }

    async fn issue(&mut self, _: &Url) -> Result<Token, String> {
        let Some(answer) = self.0.pop_front() else { return std::future::pending().await };
        let (token, life) = answer?;
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, token.parse().unwrap())]);
        Ok(Token { signature: headers.into(), refresh_at: SystemTime::now() + life })
    }
}

async fn token(bearer: &Session<Script>) -> Result<String, (PluginErrorKind, String)> {
    let headers = bearer.sign(&"https://cloud.test".parse().unwrap(), &http::Request::default()).await;
    let headers = headers.map_err(|error| (error.kind, error.message))?;
    Ok(headers.headers["authorization"].to_str().unwrap().to_owned())
}

fn reply(status: u16) -> Response {
    http::Response::builder().status(status).body(Bytes::new()).unwrap()
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_due_or_refused() {
    let bearer = Session::new(Script([Ok(("a", Duration::ZERO)), Ok(("b", HOUR)), Ok(("c", HOUR))].into()));
    for expected in ["a", "b", "b"] {
        assert_eq!(token(&bearer).await.unwrap(), expected);
    }
    assert!(!bearer.invalidate_if_rejected(&reply(403)).await);
    assert_eq!(token(&bearer).await.unwrap(), "b");
    assert!(bearer.invalidate_if_rejected(&reply(401)).await);
    assert_eq!(token(&bearer).await.unwrap(), "c");
}

#[tokio::test(start_paused = true)]
async fn credentials_that_never_worked_end_the_run_and_those_that_did_are_waited_for() {
    let bearer = Session::new(Script([Err("no login"), Ok(("a", Duration::ZERO)), Err("expired")].into()));
    let failure = |kind, cause| Err((kind, format!("cannot get Test credentials: {cause}")));
    assert_eq!(token(&bearer).await, failure(PluginErrorKind::Denied, "no login"));
    assert_eq!(token(&bearer).await.unwrap(), "a");
    assert_eq!(token(&bearer).await, failure(PluginErrorKind::Unavailable, "expired"));
    assert_eq!(token(&bearer).await, failure(PluginErrorKind::Unavailable, "no token came in 20 s"));
}

#[tokio::test]
async fn only_the_vendors_own_hosts_can_be_named() {
    for (name, url) in [("azure", "https://management.azure.com/"), ("gcp/compute", "https://compute.googleapis.com/")]
    {
        assert_eq!(Api::named(name).unwrap().url().await.unwrap().as_str(), url);
    }
    for name in ["gcp", "gcp/", "gcp/mine.storage", "gcp/example.com/", "gcp/a@b", "azure/vault", "Azure"] {
        assert!(Api::named(name).is_none(), "{name}");
    }
}

#[tokio::test]
async fn an_entry_with_auth_takes_the_place_of_the_vendors_credentials() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "mine").unwrap();
    for name in ["azure", "gcp/compute"] {
        let server = Server::start(|_| ()).await;
        let auth = Some(Auth::Bearer(Secret::File(file.path().to_owned())));
        let declared = BTreeMap::from([(name.to_owned(), Endpoint { auth, ..endpoint(&server.url) })]);
        let client = Client::new(Egress::new(&declared, open_fence()), &grant(name, &["GET /a"], &[]));
        client.send(request(name, "GET /a")).await.unwrap();
        assert_eq!(server.headers("authorization"), ["Bearer mine"]);
    }
}

#[test]
fn the_variables_choose_one_azure_identity() {
    let chosen = |variables: &str| {
        let pairs: BTreeMap<_, _> = variables.split_whitespace().filter_map(|pair| pair.split_once('=')).collect();
        Kind::chosen(|name| pairs.get(name.trim_start_matches("AZURE_")).map(|value| value.to_string()))
    };
    for (variables, kind) in [
        ("", Kind::Cli),
        ("CLIENT_ID=a TENANT_ID=b", Kind::Cli),
        ("FEDERATED_TOKEN_FILE=a", Kind::Workload),
        ("FEDERATED_TOKEN_FILE=a CLIENT_SECRET=b", Kind::ServicePrincipal),
        ("TOKEN_CREDENTIALS=ManagedIdentityCredential CLIENT_SECRET=b", Kind::Managed),
        ("TOKEN_CREDENTIALS=dev CLIENT_SECRET=b", Kind::Cli),
        ("TOKEN_CREDENTIALS=prod FEDERATED_TOKEN_FILE=a", Kind::Workload),
        ("TOKEN_CREDENTIALS=prod", Kind::Managed),
    ] {
        assert_eq!(chosen(variables), Ok(kind), "{variables}");
    }
    assert!(chosen("CLIENT_CERTIFICATE_PATH=a").unwrap_err().contains("log `az` in"));
    assert!(chosen("TOKEN_CREDENTIALS=msi").unwrap_err().contains("ManagedIdentityCredential"));
}
