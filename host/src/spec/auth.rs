//! How noderoll logs in to an endpoint.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{As, skip_serializing_none};

use super::{
    Secret, Setting,
    scalar::{Config, Span, or_default},
};

/// The credential that is added to each request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Auth {
    /// Sent as `Authorization: Bearer TOKEN`.
    Bearer(Secret),
    /// Sent as the whole value of the named header.
    Header { name: String, value: Secret },
    /// HTTP basic authentication.
    Basic(Basic),
    /// A bearer token from OAuth 2.0's client credentials grant.
    Oauth2(OAuth2),
    /// A login request, from whose reply the headers of all other requests are made.
    Login(Login),
    /// A program that signs each request.
    Signer(SignerCommand),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Basic {
    pub username: Setting,
    pub password: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: Setting,
    pub client_secret: Secret,
    #[serde(default, deserialize_with = "or_default")]
    pub scopes: Vec<String>,
    /// More fields for the token request, such as `audience`.
    #[serde(default, deserialize_with = "or_default")]
    pub parameters: BTreeMap<String, String>,
    /// Where the client's ID and secret go.
    #[serde(default)]
    pub client_auth: ClientAuth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    /// In the `Authorization` header.
    #[default]
    Basic,
    /// In the form.
    Body,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Login {
    /// Where to POST: a path that is added to the endpoint's URL, or a whole URL.
    pub url: String,
    pub basic: Option<Basic>,
    /// The body, as a form.
    pub form: Option<BTreeMap<String, String>>,
    /// The body, as JSON.
    #[serde(default, with = "As::<Option<Config>>")]
    #[schemars(with = "Option<Config>")]
    pub json: Option<serde_json::Value>,
    /// What `__SECRET_name__` stands for in the body, by name.
    #[serde(default, deserialize_with = "or_default")]
    pub secrets: BTreeMap<String, Secret>,
    /// The headers of all other requests. `{body:/JSON/POINTER}` and `{header:NAME}` stand for parts of the reply.
    pub headers: BTreeMap<String, String>,
    /// How long a login is used, unless the endpoint refuses it sooner.
    #[serde(default, with = "As::<Option<Span>>")]
    #[schemars(with = "Option<Span>")]
    pub valid_for: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignerCommand {
    /// The program and its arguments. It reads the request as JSON, and prints the headers and parameters to add.
    pub command: Vec<String>,
    /// That of the rollout file.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Auth {
    /// The settings that it reads.
    pub fn settings(&self) -> Vec<Setting> {
        let secret = |secret: &Secret| Setting::Secret(secret.clone());
        let of_basic = |basic: &Basic| vec![basic.username.clone(), secret(&basic.password)];
        match self {
            Self::Bearer(value) | Self::Header { value, .. } => vec![secret(value)],
            Self::Basic(basic) => of_basic(basic),
            Self::Oauth2(oauth) => vec![oauth.client_id.clone(), secret(&oauth.client_secret)],
            Self::Login(it) => it.basic.iter().flat_map(of_basic).chain(it.secrets.values().map(secret)).collect(),
            Self::Signer(_) => Vec::new(),
        }
    }

    pub(super) fn resolve_paths(&mut self, dir: &Path) {
        let in_basic = |basic: &mut Basic| {
            basic.username.resolve_paths(dir);
            basic.password.resolve_paths(dir);
        };
        match self {
            Self::Bearer(value) | Self::Header { value, .. } => value.resolve_paths(dir),
            Self::Basic(basic) => in_basic(basic),
            Self::Oauth2(oauth) => {
                oauth.client_id.resolve_paths(dir);
                oauth.client_secret.resolve_paths(dir);
            }
            Self::Login(login) => {
                login.basic.iter_mut().for_each(in_basic);
                login.secrets.values_mut().for_each(|secret| secret.resolve_paths(dir));
            }
            Self::Signer(signer) => dir.clone_into(&mut signer.directory),
        }
    }
}
