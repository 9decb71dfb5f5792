//! OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::{HeaderMap, header::AUTHORIZATION};
use url::{Url, form_urlencoded::byte_serialize};

use super::{
    Issuer, LoginClient, Token,
    login::{DEFAULT_LIFETIME, FORM, form_of, read},
    static_header::basic,
};
use crate::{
    egress::{
        setting::{refresh_time, sensitive},
        syntax::parse_url,
    },
    spec::{ClientAuth, OAuth2, Setting},
};

pub struct ClientCredentials {
    endpoint: String,
    spec: OAuth2,
    client: LoginClient,
}

impl ClientCredentials {
    pub fn new(endpoint: &str, spec: &OAuth2, client: LoginClient) -> Self {
        Self { endpoint: endpoint.to_owned(), spec: spec.clone(), client }
    }
}

#[async_trait]
impl Issuer for ClientCredentials {
    fn name(&self) -> String {
        format!("endpoint `{}`'s", self.endpoint)
    }

    async fn issue(&mut self, endpoint_url: &Url) -> Result<Token, String> {
        let OAuth2 { token_url, client_id, client_secret, scopes, parameters: mut form, client_auth } =
            self.spec.clone();
        let (id, secret) = (read(client_id).await?, read(Setting::Secret(client_secret)).await?);
        form.insert("grant_type".into(), "client_credentials".into());
        form.extend((!scopes.is_empty()).then(|| ("scope".into(), scopes.join(" "))));
        let escaped = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        let authorization = (client_auth == ClientAuth::Basic).then(|| basic(&escaped(&id), &escaped(&secret)));
        if client_auth == ClientAuth::Body {
            form.extend([("client_id".into(), id), ("client_secret".into(), secret)]);
        }
        let body = Some((FORM, form_of(&form).into()));
        let reply = self.client.post(parse_url(&token_url)?, endpoint_url, authorization, body).await?;
        let value = sensitive(&reply.expand("Bearer {body:/access_token}")?)?;
        let lifetime = reply.json["expires_in"].as_u64().map_or(DEFAULT_LIFETIME, Duration::from_secs);
        let refresh_at = refresh_time(SystemTime::now() + lifetime.min(DEFAULT_LIFETIME));
        Ok(Token { signature: HeaderMap::from_iter([(AUTHORIZATION, value)]).into(), refresh_at })
    }
}
