//! An endpoint that is reached over the network.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Uri};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::{Attempt, Effect, Response, Transport, denied, root_cause, syntax::quoted, tls::Tls};
use crate::{
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter secrets are not redacted, because they could occur in a response by chance.
const MIN_SECRET_LEN: usize = 8;

/// Resolves an endpoint's base URL, which may be a secret.
#[async_trait]
pub trait Locator: Send + Sync {
    async fn url(&self) -> PluginResult<Url>;

    fn is_secret(&self) -> bool {
        false
    }
}

/// Authenticates requests to an endpoint. Each kind of credential implements this.
#[async_trait]
pub trait Signer: Send + Sync {
    /// The headers to add to a request for `url`.
    async fn sign(&self, url: &Url, request: &http::Request<Bytes>) -> PluginResult<HeaderMap>;

    /// Clears the cached credential if the response rejects it. Returns `true` if a retry would fetch a new one.
    async fn invalidate_if_rejected(&self, response: &Response) -> bool;

    /// How long to pause before a read is sent once more, if the service has throttled it and expects that of clients.
    fn pause_if_throttled(&self, _: &Response) -> Option<Duration> {
        None
    }
}

pub struct Remote {
    locator: Arc<dyn Locator>,
    signer: Option<Arc<dyn Signer>>,
    tls: Tls,
    client: OnceCell<reqwest::Client>,
}

impl Remote {
    pub fn new(locator: Arc<dyn Locator>, signer: Option<Arc<dyn Signer>>, tls: Tls) -> Self {
        Self { locator, signer, tls, client: OnceCell::new() }
    }

    /// Sends the request, and retries once if the server rejects a cached credential. The retry is safe because a
    /// rejected request has no effect.
    pub async fn send(&self, attempt: &Attempt<'_>, request: &http::Request<Bytes>) -> PluginResult<Response> {
        let mut response = self.send_once(attempt, request.clone()).await?;
        if let Some(signer) = &self.signer
            && signer.invalidate_if_rejected(&response).await
        {
            response = self.send_once(attempt, request.clone()).await?;
        }
        // A call fails with any of its reads, so a call of many reads might otherwise never get through.
        if let Some(pause) = self.signer.as_ref().and_then(|signer| signer.pause_if_throttled(&response))
            && attempt.effect == Effect::Read
        {
            tokio::time::sleep(pause).await;
            response = self.send_once(attempt, request.clone()).await?;
        }
        if self.locator.is_secret() {
            for name in ["location", "content-location", "link"] {
                response.headers_mut().remove(name);
            }
        }
        Ok(response)
    }

    async fn send_once(&self, attempt: &Attempt<'_>, mut request: http::Request<Bytes>) -> PluginResult<Response> {
        let url = join(self.locator.url().await?, request.uri()).map_err(denied)?;
        let client = self.client.get_or_try_init(|| self.build_client(&url)).await?;
        let auth_headers = match &self.signer {
            Some(signer) => signer.sign(&url, &request).await?,
            None => HeaderMap::new(),
        };
        request.headers_mut().extend(auth_headers.clone());
        let response = attempt.send(&HttpTransport { client, url }, request).await?;
        Ok(if response.status().is_success() {
            response
        } else {
            response.map(|body| redact_secrets(body, &auth_headers))
        })
    }

    async fn build_client(&self, url: &Url) -> PluginResult<reqwest::Client> {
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
        let client = self.tls.apply(builder).await?.build();
        client.map_err(|error| denied(format!("cannot set up TLS: {}", root_cause(&error))))
    }
}

/// Redacts the request's credentials from an error response's body. A server may echo a credential that it rejects, and
/// the plugin must not see it.
fn redact_secrets(body: Bytes, auth_headers: &HeaderMap) -> Bytes {
    let values = auth_headers.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
    let secrets = values.map(|value| value.trim_start_matches("Bearer ")).filter(|it| it.len() >= MIN_SECRET_LEN);
    match str::from_utf8(&body) {
        Ok(text) => secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "REDACTED")).into(),
        Err(_) => body,
    }
}

/// Appends the request's path and query to `base`. The scheme, host and port cannot change.
fn join(mut base: Url, target: &Uri) -> Result<Url, String> {
    if target.path() != "/" {
        let path = format!("{}{}", base.path().trim_end_matches('/'), target.path());
        base.set_path(&path);
    }
    if let Some(query) = target.query() {
        let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        if let Some(name) = names.find(|name| base.query_pairs().any(|(fixed, _)| fixed.eq_ignore_ascii_case(name))) {
            return Err(format!("the parameter {} is fixed by the endpoint's URL", quoted(&name)));
        }
        let joined = base.query().map_or(query.to_owned(), |fixed| format!("{fixed}&{query}"));
        base.set_query(Some(&joined));
    }
    Ok(base)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Sends a request to one URL, which already includes the request's path and query.
struct HttpTransport<'a> {
    client: &'a reqwest::Client,
    url: Url,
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
        let remedy = if cause.contains("UnknownIssuer") { "; name its authority with `caFile`" } else { "" };
        PluginError::new(PluginErrorKind::Unavailable, format!("{step}: {cause}{remedy}"))
    }
}
