//! Google's application default credentials.

use std::time::SystemTime;

use async_trait::async_trait;
use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use url::Url;

use crate::egress::auth::{Issuer, Token};
use crate::egress::root_cause;

const REMEDY: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";

#[derive(Default)]
pub struct DefaultCredentials(Option<Credentials>);

#[async_trait]
impl Issuer for DefaultCredentials {
    fn name(&self) -> String {
        "Google Cloud".to_owned()
    }

    async fn issue(&mut self, _: &Url) -> Result<Token, String> {
        // The library panics at a service account's key unless rustls has a default. An error means that it has one.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let credentials = match &self.0 {
            Some(credentials) => credentials,
            None => self.0.insert(Builder::default().build().map_err(|error| explain(&error))?),
        };
        match credentials.headers(http::Extensions::new()).await.map_err(|error| explain(&error))? {
            // The library caches and refreshes the token itself, so do not cache it here.
            CacheableResource::New { data, .. } => {
                Ok(Token { signature: data.into(), refresh_at: SystemTime::UNIX_EPOCH })
            }
            CacheableResource::NotModified => Err("the library gave no token".to_owned()),
        }
    }

    fn reset(&mut self) {
        self.0 = None;
    }
}

fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    format!("{} ({REMEDY})", root_cause(error))
}

/// Whether `name` is a single DNS label. Longer names under googleapis.com can be hosts that any customer controls.
pub fn is_service_name(name: &str) -> bool {
    (1..=50).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
