//! An endpoint that is reached over the network.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, Uri};
use tokio::sync::OnceCell;
use url::Url;

use super::{
    Attempt, BadSetting, Effect, Response,
    client::{self, HttpTransport},
    denied,
    error::bad,
    secrets::redact_credentials,
    setting::{Source, sensitive},
    syntax::quoted,
    tls::Tls,
};
use crate::{ports::PluginResult, spec::Endpoint};

/// Resolves an endpoint's base URL, which may be a secret.
#[async_trait]
pub trait Locator: Send + Sync {
    async fn url(&self) -> PluginResult<Url>;

    fn is_secret(&self) -> bool {
        false
    }

    /// The cloud's own TLS settings, for an endpoint that declares none.
    async fn tls(&self) -> PluginResult<Tls> {
        Ok(Tls::default())
    }
}

/// What a signer adds to a request.
#[derive(Clone, Default)]
pub struct Signature {
    pub headers: HeaderMap,
    pub query: BTreeMap<String, String>,
    /// The credentials that are only a part of a header, are encoded in one, or are in the query.
    pub secrets: Vec<String>,
}

impl From<HeaderMap> for Signature {
    fn from(headers: HeaderMap) -> Self {
        Self { headers, ..Self::default() }
    }
}

/// Authenticates requests to an endpoint. Each kind of credential implements this.
#[async_trait]
pub trait Signer: Send + Sync {
    /// What to add to a request for `url`.
    async fn sign(&self, url: &Url, request: &http::Request<Bytes>) -> PluginResult<Signature>;

    /// Clears the cached credential if the response rejects it. Returns `true` if a retry would fetch a new one.
    async fn invalidate_if_rejected(&self, response: &Response) -> bool;

    /// How long to pause before a read is sent once more, if the service has throttled it and expects that of clients.
    fn pause_if_throttled(&self, _: &Response) -> Option<Duration> {
        None
    }
}

/// The `headers` of a declared endpoint.
#[derive(Default)]
pub struct FixedHeaders {
    endpoint: String,
    sources: Vec<(String, Source)>,
}

impl FixedHeaders {
    pub fn new(endpoint: &str, declared: &Endpoint) -> Self {
        let sources = declared.headers.iter().map(|(name, value)| (name.clone(), Source::new(value.clone())));
        Self { endpoint: endpoint.to_owned(), sources: sources.collect() }
    }

    /// Returns the headers. Without `runs_commands` it leaves out those whose value comes from a command.
    pub async fn read(&self, runs_commands: bool) -> Result<HeaderMap, BadSetting> {
        let mut headers = HeaderMap::new();
        for (name, source) in self.sources.iter().filter(|(_, source)| runs_commands || !source.is_command()) {
            let bad = |message: String| bad(&self.endpoint, &format!("headers.{name}"), message);
            let mut value = source.text().await.and_then(|text| sensitive(&text)).map_err(bad)?;
            value.set_sensitive(source.is_secret());
            headers.insert(name.parse::<HeaderName>().map_err(|error| bad(error.to_string()))?, value);
        }
        Ok(headers)
    }
}

pub struct Remote {
    locator: Arc<dyn Locator>,
    signer: Option<Arc<dyn Signer>>,
    headers: FixedHeaders,
    tls: Tls,
    client: OnceCell<reqwest::Client>,
}

impl Remote {
    pub fn new(locator: Arc<dyn Locator>, signer: Option<Arc<dyn Signer>>, headers: FixedHeaders, tls: Tls) -> Self {
        Self { locator, signer, headers, tls, client: OnceCell::new() }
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
        attempt.await_rate_limit().await?;
        let mut url = join(self.locator.url().await?, request.uri()).map_err(denied)?;
        let client = self.client.get_or_try_init(|| self.build_client(&url)).await?;
        request.headers_mut().extend(self.headers.read(true).await?);
        let Signature { headers, query, secrets } = match &self.signer {
            Some(signer) => signer.sign(&url, &request).await?,
            None => Signature::default(),
        };
        request.headers_mut().extend(headers);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let sent_headers = request.headers().clone();
        let mut response = attempt.send(&HttpTransport { client, url }, request).await?;
        redact_credentials(&mut response, &sent_headers, &secrets);
        Ok(response)
    }

    async fn build_client(&self, url: &Url) -> PluginResult<reqwest::Client> {
        let tls = if self.tls.is_default() { self.locator.tls().await? } else { self.tls.clone() };
        client::build(&tls, url).await
    }
}

/// Appends the request's path and query to `base`. The scheme, host and port cannot change.
pub fn join(mut base: Url, target: &Uri) -> Result<Url, String> {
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
