//! The endpoints `aws/SERVICE` and `aws/SERVICE/REGION`.

mod account;
mod action;
mod cli_login;
mod service;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{
    Response, denied,
    remote::{Locator, Signature, Signer},
};
use crate::ports::PluginResult;

pub use account::Account;
pub use action::{action_of, check_rest_request, is_action_name};
pub use service::Service;

/// One service in one region.
pub struct Api {
    account: Arc<Account>,
    service: Service,
}

impl Api {
    pub fn new(account: Arc<Account>, service: Service) -> Self {
        Self { account, service }
    }

    async fn region(&self) -> PluginResult<&str> {
        match &self.service.region {
            Some(region) => Ok(region),
            None => self.account.default_region().await,
        }
    }
}

#[async_trait]
impl Locator for Api {
    async fn url(&self) -> PluginResult<Url> {
        let region = self.region().await?;
        self.service.url(region, self.account.config(region).await).map_err(denied)
    }
}

#[async_trait]
impl Signer for Api {
    async fn sign(&self, url: &Url, request: &http::Request<Bytes>) -> PluginResult<Signature> {
        let region = self.region().await?;
        let credentials = self.account.credentials(region).await?;
        let scope = Scope { service: &self.service.name, region, time: SystemTime::now() };
        scope
            .sign(credentials, url, request)
            .map(Into::into)
            .map_err(|error| denied(format!("cannot sign for AWS: {error}")))
    }

    async fn invalidate_if_rejected(&self, response: &Response) -> bool {
        let expired = response.status().is_client_error() && {
            let body = String::from_utf8_lossy(response.body());
            // EC2 reports expired credentials as `RequestExpired`.
            ["<Code>ExpiredToken<", "<Code>RequestExpired<", "ExpiredTokenException\""].iter().any(|c| body.contains(c))
        };
        expired && self.account.clear_credentials().await
    }

    fn pause_if_throttled(&self, response: &Response) -> Option<Duration> {
        let is_throttled = !response.status().is_success() && {
            let body = String::from_utf8_lossy(response.body());
            ["<Code>Throttling<", "<Code>RequestLimitExceeded<"].iter().any(|code| body.contains(code))
        };
        is_throttled.then(|| Duration::from_millis(fastrand::u64(500..1000)))
    }
}

struct Scope<'a> {
    service: &'a str,
    region: &'a str,
    time: SystemTime,
}

impl Scope<'_> {
    /// S3 alone wants the body's hash in a header, and the path as it is sent.
    fn settings(&self) -> SigningSettings {
        let mut settings = SigningSettings::default();
        if self.service == "s3" {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.percent_encoding_mode = PercentEncodingMode::Single;
        }
        settings
    }

    fn sign(&self, credentials: Credentials, url: &Url, request: &http::Request<Bytes>) -> anyhow::Result<HeaderMap> {
        let identity = credentials.into();
        let parameters = v4::SigningParams::builder().identity(&identity).name(self.service).region(self.region);
        let parameters = parameters.time(self.time).settings(self.settings()).build()?.into();
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body());
        let signable = SignableRequest::new(request.method().as_str(), url.as_str(), headers, body)?;
        let (instructions, _) = sign(signable, &parameters)?.into_parts();
        let mut auth_headers = HeaderMap::new();
        for (name, value) in instructions.headers() {
            let mut value = HeaderValue::from_str(value)?;
            value.set_sensitive(!matches!(name, "x-amz-date" | "x-amz-content-sha256"));
            auth_headers.insert(name.parse::<HeaderName>()?, value);
        }
        Ok(auth_headers)
    }
}
