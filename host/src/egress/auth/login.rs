//! A login exchange: a request with the password, and a token in its reply.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{Issuer, Token, static_header::basic};
use crate::{
    egress::{
        Transport,
        client::{self, HttpTransport},
        remote::{Locator, Signature, join},
        secrets::{Encoding, names_in, placeholder, replace_all},
        setting::{Source, sensitive},
        syntax::parse_url,
        tls::Tls,
    },
    spec::{self, Setting},
};

/// A Keystone token comes with the whole service catalogue.
const MAX_REPLY: usize = 4 << 20;
/// How long a login with no stated lifetime is used, unless it is refused sooner.
pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
pub const FORM: &str = "application/x-www-form-urlencoded";

/// Sends login requests, with an endpoint's TLS settings.
pub struct LoginClient(Tls);

pub struct LoginReply {
    pub headers: HeaderMap,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl LoginClient {
    pub fn new(tls: Tls) -> Self {
        Self(tls)
    }

    /// POSTs to `url`, for an endpoint at `endpoint_url`. No error quotes the reply, which may repeat the password.
    pub async fn post(
        &self,
        url: Url,
        endpoint_url: &Url,
        authorization: Option<String>,
        body: Option<(&'static str, Bytes)>,
    ) -> Result<LoginReply, String> {
        let mut request = http::Request::new(body.as_ref().map(|(_, bytes)| bytes.clone()).unwrap_or_default());
        *request.method_mut() = Method::POST;
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.extend(body.map(|(kind, _)| (CONTENT_TYPE, HeaderValue::from_static(kind))));
        headers.extend(authorization.as_deref().map(sensitive).transpose()?.map(|value| (AUTHORIZATION, value)));
        // An identity service elsewhere may have a public certificate, although the endpoint has a private one.
        let tls = if url.host() == endpoint_url.host() { self.0.clone() } else { self.0.also_trusting_the_system() };
        let client = client::build(&tls, &url).await.map_err(|error| error.message)?;
        let sent = HttpTransport { client: &client, url }.send(request, MAX_REPLY).await;
        let (head, body) = sent.map_err(|error| error.message)?.into_parts();
        match head.status.as_u16() {
            200..300 => {
                Ok(LoginReply { headers: head.headers, json: serde_json::from_slice(&body).unwrap_or_default() })
            }
            400 | 401 | 403 => Err(format!("the login was refused ({}): check the user and password", head.status)),
            _ => Err(format!("the login was answered with {}: check its URL", head.status)),
        }
    }
}

pub struct Login {
    endpoint: String,
    spec: spec::Login,
    base: Arc<dyn Locator>,
    client: LoginClient,
}

impl Login {
    pub fn new(endpoint: &str, spec: &spec::Login, base: Arc<dyn Locator>, client: LoginClient) -> Self {
        Self { endpoint: endpoint.to_owned(), spec: spec.clone(), base, client }
    }

    async fn url(&self) -> Result<Url, String> {
        if !self.spec.url.starts_with('/') {
            return parse_url(&self.spec.url);
        }
        let path = self.spec.url.parse().map_err(|_| "the login's path must be percent-encoded")?;
        join(self.base.url().await.map_err(|error| error.message)?, &path)
    }

    async fn body(&self) -> Result<Option<(&'static str, Bytes)>, String> {
        let (kind, encoding, text) = match (&self.spec.form, &self.spec.json) {
            (Some(form), _) => (FORM, Encoding::Form, form_of(form)),
            (_, Some(json)) => ("application/json", Encoding::Json, json.to_string()),
            _ => return Ok(None),
        };
        let (body, mut pairs) = (Bytes::from(text), Vec::new());
        for name in names_in(&body, encoding) {
            let secret = self.spec.secrets.get(&name).ok_or(format!("the login's `secrets` do not have `{name}`"))?;
            pairs.push((placeholder(&name), read(Setting::Secret(secret.clone())).await?));
        }
        Ok(Some((kind, replace_all(&body, encoding, &pairs))))
    }
}

#[async_trait]
impl Issuer for Login {
    fn name(&self) -> String {
        format!("endpoint `{}`'s", self.endpoint)
    }

    async fn issue(&mut self, endpoint_url: &Url) -> Result<Token, String> {
        let authorization = match self.spec.basic.clone() {
            Some(it) => Some(basic(&read(it.username).await?, &read(Setting::Secret(it.password)).await?)),
            None => None,
        };
        let reply = self.client.post(self.url().await?, endpoint_url, authorization, self.body().await?).await?;
        let mut signature = Signature::default();
        for (name, template) in &self.spec.headers {
            let name: HeaderName = name.parse().map_err(|_| format!("`{name}` is not a header name"))?;
            signature.headers.insert(name, sensitive(&reply.expand_noting(template, &mut signature.secrets)?)?);
        }
        let lifetime = self.spec.valid_for.map_or(DEFAULT_LIFETIME, |it| it.min(DEFAULT_LIFETIME));
        Ok(Token { signature, refresh_at: SystemTime::now() + lifetime })
    }
}

impl LoginReply {
    /// Puts the parts of the reply that `{body:POINTER}` and `{header:NAME}` name in their place.
    pub fn expand(&self, template: &str) -> Result<String, String> {
        self.expand_noting(template, &mut Vec::new())
    }

    /// Also adds those parts to `parts`.
    fn expand_noting(&self, template: &str, parts: &mut Vec<String>) -> Result<String, String> {
        let mut text = String::new();
        for piece in template.split_inclusive('}') {
            let field = piece.strip_suffix('}').and_then(|it| it.rsplit_once('{'));
            let (before, found) = match field.and_then(|(before, field)| Some((before, field.split_once(':')?))) {
                Some((before, ("body", pointer))) => (before, self.json.pointer(pointer).and_then(Value::as_str)),
                Some((before, ("header", name))) => (before, self.headers.get(name).and_then(|it| it.to_str().ok())),
                _ => ("", Some(piece)),
            };
            let missing = || format!("the reply to the login has no text for `{}`", &piece[before.len()..]);
            let found = found.ok_or_else(missing)?;
            parts.extend((found != piece).then(|| found.to_owned()));
            text = text + before + found;
        }
        Ok(text)
    }
}

pub fn form_of<'a>(fields: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

pub async fn read(setting: Setting) -> Result<String, String> {
    Source::new(setting).text().await
}
