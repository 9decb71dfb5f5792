//! Credentials that come from a login, and are used until they expire.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::Mutex;
use url::Url;

use crate::{
    egress::{
        Response,
        remote::{Signature, Signer},
    },
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

/// How long to wait for a token. Shorter than a plugin's default time limit, so that the error names the real cause.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(20);

/// A source of access tokens.
#[async_trait]
pub trait Issuer: Send {
    /// Whose credentials these are, for an error message.
    fn name(&self) -> String;

    /// Fetches a token for requests to `url`. An error message includes how to fix the problem.
    async fn issue(&mut self, url: &Url) -> Result<Token, String>;

    /// Drops any cached state, so that the next token is a new one.
    fn reset(&mut self) {}
}

pub struct Token {
    pub signature: Signature,
    pub refresh_at: SystemTime,
}

/// Signs with an issuer's token, and gets another when that expires or is refused.
pub struct Session<I>(Mutex<TokenCache<I>>);

struct TokenCache<I> {
    issuer: I,
    token: Option<Token>,
    has_worked: bool,
}

impl<I: Issuer> Session<I> {
    pub fn new(issuer: I) -> Self {
        Self(Mutex::new(TokenCache { issuer, token: None, has_worked: false }))
    }
}

#[async_trait]
impl<I: Issuer> Signer for Session<I> {
    async fn sign(&self, url: &Url, _: &http::Request<Bytes>) -> PluginResult<Signature> {
        let mut cache = self.0.lock().await;
        if let Some(token) = cache.token.as_ref().filter(|token| SystemTime::now() < token.refresh_at) {
            return Ok(token.signature.clone());
        }
        let issued = tokio::time::timeout(TOKEN_TIMEOUT, cache.issuer.issue(url)).await;
        match issued.unwrap_or_else(|_| Err(format!("no token came in {} s", TOKEN_TIMEOUT.as_secs()))) {
            Ok(token) => {
                cache.has_worked = true;
                Ok(cache.token.insert(token).signature.clone())
            }
            Err(cause) => {
                cache.issuer.reset();
                // If the credentials worked before, the error is transient: the rollout waits for the network to
                // recover or for the user to log in again.
                let kind = if cache.has_worked { PluginErrorKind::Unavailable } else { PluginErrorKind::Denied };
                Err(PluginError::new(kind, format!("cannot get {} credentials: {cause}", cache.issuer.name())))
            }
        }
    }

    async fn invalidate_if_rejected(&self, response: &Response) -> bool {
        response.status() == StatusCode::UNAUTHORIZED && {
            let mut cache = self.0.lock().await;
            cache.issuer.reset();
            cache.token.take().is_some()
        }
    }
}
