//! Builds the client for an entry of `spec.endpoints`: its URL, credential and TLS settings.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::ClientBuilder;
use secrecy::ExposeSecret;
use url::Url;

use super::{
    auth, aws,
    error::{BadSetting, bad},
    remote::{FixedHeaders, Locator, Remote, Signer},
    setting::Source,
    syntax::parse_url,
    tls::Tls,
};
use crate::{
    ports::PluginResult,
    spec::{Endpoint, Setting},
};

/// Where a built-in endpoint is, and its usual credentials.
pub type Cloud = (Arc<dyn Locator>, Arc<dyn Signer>);

/// Builds an endpoint's client. What its entry leaves out is the cloud's, if it is a cloud's endpoint.
pub fn remote(name: &str, declared: &Endpoint, cloud: Option<Cloud>) -> Remote {
    let (locator, signer) = cloud.unzip();
    let locator = locator.filter(|_| declared.url.is_none()).unwrap_or_else(|| Arc::new(Address::new(name, declared)));
    let signer = auth::signer(name, declared, locator.clone()).or(signer);
    Remote::new(locator, signer, FixedHeaders::new(name, declared), Tls::new(name, declared))
}

pub async fn verify(name: &str, declared: &Endpoint) -> Result<(), BadSetting> {
    let address = Address::new(name, declared);
    if declared.url.is_some() && !address.source.is_command() {
        address.parse().await?;
    }
    if let Some(auth) = &declared.auth {
        if matches!(aws::Service::named(name), Ok(Some(_))) {
            return Err(bad(name, "auth", "requests to AWS are signed with its credentials: remove this"));
        }
        auth::verify(name, auth).await?;
    }
    FixedHeaders::new(name, declared).read(false).await?;
    Tls::new(name, declared).apply(ClientBuilder::new()).await.map(drop)
}

/// Whether the endpoint's URL names this machine.
pub async fn is_local(name: &str, declared: &Endpoint) -> Result<bool, BadSetting> {
    Ok(super::is_loopback(&Address::new(name, declared).parse().await?))
}

struct Address {
    endpoint: String,
    source: Source,
}

impl Address {
    fn new(endpoint: &str, declared: &Endpoint) -> Self {
        let url = declared.url.clone().unwrap_or(Setting::Plain(String::new()));
        Self { endpoint: endpoint.to_owned(), source: Source::new(url) }
    }

    async fn parse(&self) -> Result<Url, BadSetting> {
        let url = self.source.get().await.and_then(|text| parse_url(text.expose_secret()));
        url.map_err(|message| bad(&self.endpoint, "url", message))
    }
}

#[async_trait]
impl Locator for Address {
    async fn url(&self) -> PluginResult<Url> {
        Ok(self.parse().await?)
    }

    fn is_secret(&self) -> bool {
        self.source.is_secret()
    }
}
