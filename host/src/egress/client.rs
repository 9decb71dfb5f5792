//! The HTTP client of a network endpoint.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use url::{Host, Url};

use super::{Response, Transport, denied, root_cause, tls::Tls};
use crate::{
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn build(tls: &Tls, url: &Url) -> PluginResult<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("noderoll/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        // Bypass the proxy, as kubectl does: through a proxy, a loopback address would reach the proxy's machine.
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
    }
    let client = tls.apply(builder).await?.build();
    client.map_err(|error| denied(format!("cannot set up TLS: {}", root_cause(&error))))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Sends a request to one URL, which already includes the request's path and query.
pub struct HttpTransport<'a> {
    pub client: &'a reqwest::Client,
    pub url: Url,
}

#[async_trait]
impl Transport for HttpTransport<'_> {
    async fn send(&self, request: http::Request<Bytes>, reply_limit: usize) -> PluginResult<Response> {
        let (mut head, body) = request.into_parts();
        if !head.method.is_safe() {
            // Some servers refuse an empty POST that does not state its length.
            head.headers.insert(http::header::CONTENT_LENGTH, body.len().into());
        }
        let sending = self.client.request(head.method, self.url.clone()).headers(head.headers).body(body).send();
        let mut reply = sending.await.map_err(|error| self.no_response_error(error))?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.no_response_error(error))? {
            if body.len() + chunk.len() > reply_limit {
                return Err(PluginError::new(PluginErrorKind::Other, "the reply is too long"));
            }
            body.extend_from_slice(&chunk);
        }
        let mut response = Response::new(body.into());
        *response.status_mut() = reply.status();
        *response.headers_mut() = std::mem::take(reply.headers_mut());
        Ok(response)
    }
}

impl HttpTransport<'_> {
    fn no_response_error(&self, error: reqwest::Error) -> PluginError {
        let step = if error.is_connect() { "cannot connect" } else { "no complete answer came" };
        // Hide the host name, which certificate errors include, from the plugin.
        let cause = root_cause(&error.without_url()).replace(self.url.host_str().unwrap_or("HOST"), "HOST");
        let remedy = if cause.contains("UnknownIssuer") {
            "; name its authority with `caFile`, or in clouds.yaml with `cacert`"
        } else {
            ""
        };
        PluginError::new(PluginErrorKind::Unavailable, format!("{step}: {cause}{remedy}"))
    }
}
