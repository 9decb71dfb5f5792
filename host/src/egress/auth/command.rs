//! A program that signs each request, for a scheme that noderoll does not know.

use std::collections::BTreeMap;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{
    egress::{
        Response,
        error::bad,
        remote::{Signature, Signer},
        setting::{self, sensitive},
    },
    ports::PluginResult,
    spec::SignerCommand,
};

/// A header or a parameter with one of these in its name is a credential. A signer also sets others, such as a date or an action.
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "cookie", "key", "secret", "sig", "token"];

pub struct Command {
    endpoint: String,
    spec: SignerCommand,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    query: BTreeMap<String, String>,
}

impl Command {
    pub fn new(endpoint: &str, spec: &SignerCommand) -> Self {
        Self { endpoint: endpoint.to_owned(), spec: spec.clone() }
    }

    async fn run(&self, url: &Url, request: &http::Request<Bytes>) -> Result<Signature, String> {
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let input = json!({
            "method": request.method().as_str(),
            "url": url,
            "headers": headers.collect::<BTreeMap<_, _>>(),
            "bodyBase64": BASE64_STANDARD.encode(request.body()),
        });
        let output = setting::run(&self.spec.command, &self.spec.directory, input.to_string().as_bytes()).await?;
        // The parser's error could quote a credential.
        let output: Output = serde_json::from_str(output.expose_secret())
            .map_err(|_| r#"it must print JSON such as {"headers": {"Authorization": "..."}, "query": {}}"#)?;
        let mut headers = HeaderMap::new();
        for (name, value) in output.headers {
            let name: HeaderName = name.parse().map_err(|_| "it has printed an invalid header name")?;
            let mut value = sensitive(&value)?;
            value.set_sensitive(is_credential(name.as_str()));
            headers.insert(name, value);
        }
        let secrets = output.query.iter().filter(|(name, _)| is_credential(name)).map(|(_, value)| value.clone());
        Ok(Signature { headers, secrets: secrets.collect(), query: output.query })
    }
}

fn is_credential(name: &str) -> bool {
    CREDENTIAL_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

#[async_trait]
impl Signer for Command {
    async fn sign(&self, url: &Url, request: &http::Request<Bytes>) -> PluginResult<Signature> {
        Ok(self.run(url, request).await.map_err(|message| bad(&self.endpoint, "auth.signer", message))?)
    }

    async fn invalidate_if_rejected(&self, _: &Response) -> bool {
        false
    }
}
