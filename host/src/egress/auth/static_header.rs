//! A credential that goes in one header as it is: a bearer token, an API key, or a user name and password.

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use url::Url;

use crate::{
    egress::{
        BadSetting, Response,
        error::bad,
        remote::{Signature, Signer},
        setting::{Source, sensitive},
    },
    ports::PluginResult,
    spec::{Auth, Setting},
};

pub struct StaticHeader {
    endpoint: String,
    scheme: Scheme,
    secret: Source,
}

enum Scheme {
    Bearer,
    Basic { username: Box<Source> },
    Header { name: String },
}

impl StaticHeader {
    /// Returns `None` for an `auth` of another kind.
    pub fn new(endpoint: &str, auth: &Auth) -> Option<Self> {
        let (scheme, secret) = match auth {
            Auth::Bearer(secret) => (Scheme::Bearer, secret),
            Auth::Header { name, value } => (Scheme::Header { name: name.clone() }, value),
            Auth::Basic(it) => (Scheme::Basic { username: Source::new(it.username.clone()).into() }, &it.password),
            _ => return None,
        };
        Some(Self { endpoint: endpoint.to_owned(), scheme, secret: Source::new(Setting::Secret(secret.clone())) })
    }

    pub fn name(&self) -> Result<HeaderName, BadSetting> {
        let Scheme::Header { name } = &self.scheme else { return Ok(http::header::AUTHORIZATION) };
        name.parse().map_err(|_| bad(&self.endpoint, "auth.header.name", "it is not the name of a header"))
    }

    pub async fn signature(&self) -> Result<Signature, BadSetting> {
        let (name, in_auth) = (self.name()?, |message| bad(&self.endpoint, "auth", message));
        let secret = self.secret.text().await.map_err(in_auth)?;
        let value = match &self.scheme {
            Scheme::Bearer => format!("Bearer {secret}"),
            Scheme::Basic { username } => basic(&username.text().await.map_err(in_auth)?, &secret),
            Scheme::Header { .. } => secret.clone(),
        };
        let headers = HeaderMap::from_iter([(name, sensitive(&value).map_err(in_auth)?)]);
        Ok(Signature { secrets: vec![secret], ..headers.into() })
    }
}

#[async_trait]
impl Signer for StaticHeader {
    async fn sign(&self, _: &Url, _: &http::Request<Bytes>) -> PluginResult<Signature> {
        Ok(self.signature().await?)
    }

    async fn invalidate_if_rejected(&self, response: &Response) -> bool {
        response.status() == StatusCode::UNAUTHORIZED && self.secret.clear_cache().await
    }
}

/// The value of an `Authorization` header for basic authentication.
pub fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}
