//! Fake servers and transports for tests.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use axum::response::IntoResponse;
use bytes::Bytes;

use super::{Caller, Egress, Grants, Request, Response, Transport, aws::Account};
use crate::{
    ports::{Clock, Fence, PluginResult},
    spec::{Endpoint, Grant, Setting},
};

type Seen = http::Request<Bytes>;

/// An HTTP server on loopback that remembers what it was sent.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub async fn start<R: IntoResponse>(answer: impl Fn(&Seen) -> R + Clone + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = server.seen.clone();
        let handler = move |head: http::request::Parts, body: Bytes| async move {
            let request = Seen::from_parts(head, body);
            seen.lock().unwrap().push(request.clone());
            answer(&request).into_response()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        server
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn headers(&self, name: &str) -> Vec<String> {
        self.seen().iter().map(|request| request.headers()[name].to_str().unwrap().to_owned()).collect()
    }
}

/// A transport that notes `METHOD /path?query`, and answers with an empty 200 after a delay.
#[derive(Default)]
pub struct Recorder {
    pub delay: Duration,
    pub sent: Mutex<Vec<String>>,
}

impl Recorder {
    pub fn sent(&self) -> Vec<String> {
        self.sent.lock().unwrap().clone()
    }
}

#[async_trait]
impl Transport for Recorder {
    async fn send(&self, request: Seen, _: usize) -> PluginResult<Response> {
        self.sent.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
        tokio::time::sleep(self.delay).await;
        Ok(Response::default())
    }
}

pub fn open_fence() -> Fence {
    let fence = Fence::closed(Clock::System);
    fence.open_for(Duration::from_secs(24 * 3600));
    fence
}

/// An `Egress` that sends AWS requests to this server, with fake credentials.
pub fn egress_to_aws(server: &Server) -> Egress {
    let credentials = SharedCredentialsProvider::new(Credentials::new("KEY", "secret", None, None, "test"));
    let config = SdkConfig::builder().credentials_provider(credentials).endpoint_url(&server.url).build();
    Egress { aws: Arc::new(Account::fixed(config)), ..Egress::new(&BTreeMap::new(), open_fence()) }
}

pub fn endpoint(url: &str) -> Endpoint {
    Endpoint { url: Some(Setting::Plain(url.to_owned())), ..Endpoint::default() }
}

pub fn grant(endpoint: &str, read: &[&str], write: &[&str]) -> BTreeMap<String, Grant> {
    let owned = |rules: &[&str]| rules.iter().map(|rule| rule.to_string()).collect();
    [(endpoint.to_owned(), Grant { read: owned(read), write: owned(write), ..Grant::default() })].into()
}

/// `line` is `METHOD TARGET`.
pub fn request(endpoint: &str, line: &str) -> Request {
    let (method, target) = line.split_once(' ').unwrap();
    Request { endpoint: endpoint.into(), method: method.into(), path_and_query: target.into(), ..Request::default() }
}

/// A plugin called `test`, in a call that carries an operation.
pub struct Client {
    pub egress: Egress,
    pub grants: Grants,
    pub write_access: super::WriteAccess,
}

impl Client {
    pub fn new(egress: Egress, grants: &BTreeMap<String, Grant>) -> Self {
        Self {
            egress,
            grants: Grants::parse(grants).unwrap(),
            write_access: super::WriteAccess::Write(uuid::Uuid::nil()),
        }
    }

    pub async fn send(&self, request: Request) -> PluginResult<Response> {
        let caller = Caller {
            plugin: "test",
            digest: "sha256:0",
            grants: &self.grants,
            write_access: self.write_access,
            reply_limit: 1000,
        };
        self.egress.send(caller, request).await
    }
}
