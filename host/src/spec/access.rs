//! Where plugins come from, and what they may reach.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{As, skip_serializing_none};

use super::{
    Auth, Secret, Setting, Source, TrustedSigner,
    scalar::{Count, Size, Span, or_default},
};

/// The endpoint of the embedded cloud, which `demo` and `plugin test` supply.
pub const SIM_ENDPOINT: &str = "sim";

/// Where a plugin comes from, and what it may do.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct PluginSource {
    /// A WebAssembly component: a file, or `oci://REGISTRY/REPOSITORY@sha256:DIGEST`. If absent, this entry is about
    /// the built-in plugin of the same name.
    #[schemars(with = "Option<String>")]
    pub source: Option<Source>,
    /// An `oci://` source is loaded only if one of these has signed it with Sigstore.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub signed_by: Vec<TrustedSigner>,
    /// Values that it may have put into its requests without seeing them, by name. It writes `__SECRET_name__`.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    /// What it may ask of each endpoint: `cluster`, a cloud's such as `azure`, or a name under `spec.endpoints`.
    #[serde(deserialize_with = "or_default")]
    pub grants: BTreeMap<String, Grant>,
    #[serde(deserialize_with = "or_default")]
    pub limits: Limits,
}

/// Each rule is `METHOD /path/pattern`, or the name of an AWS action.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// Requests that change nothing. They are allowed in every call.
    #[serde(deserialize_with = "or_default")]
    pub read: Vec<String>,
    /// Requests that change something. They are never allowed during `plan`.
    #[serde(deserialize_with = "or_default")]
    pub write: Vec<String>,
    /// The headers that it may set, besides the harmless ones that any plugin may.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// For each of its secrets, the requests in whose body that is filled in.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Vec<String>>,
}

/// What one call into the plugin may use. What is absent has the sandbox's default.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Limits {
    /// How long the call may take.
    #[serde(with = "As::<Option<Span>>")]
    #[schemars(with = "Option<Span>")]
    pub time: Option<Duration>,
    /// Its memory, summed over all its memories.
    #[serde(with = "As::<Option<Size>>")]
    #[schemars(with = "Option<Size>")]
    pub memory: Option<u64>,
    /// The entries in its WebAssembly tables.
    #[serde(with = "As::<Option<Count>>")]
    #[schemars(with = "Option<Count>")]
    pub tables: Option<u32>,
    /// The resource handles that it holds at once.
    #[serde(with = "As::<Option<Count>>")]
    #[schemars(with = "Option<Count>")]
    pub handles: Option<u32>,
    /// The size of its answer.
    #[serde(with = "As::<Option<Size>>")]
    #[schemars(with = "Option<Size>")]
    pub result_size: Option<u64>,
    /// The requests that it makes to endpoints.
    #[serde(with = "As::<Option<Count>>")]
    #[schemars(with = "Option<Count>")]
    pub requests: Option<u32>,
    /// The size of one reply from an endpoint.
    #[serde(with = "As::<Option<Size>>")]
    #[schemars(with = "Option<Size>")]
    pub reply_size: Option<u64>,
    /// How much it may log.
    #[serde(with = "As::<Option<Size>>")]
    #[schemars(with = "Option<Size>")]
    pub log_size: Option<u64>,
}

/// A server that plugins reach by name. They see neither its address nor its credentials.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    /// An `https` or `http` URL, or where to find one that is secret.
    pub url: Option<Setting>,
    /// Instead of a URL: another Kubernetes cluster, reached through this kubeconfig.
    pub kubeconfig: Option<PathBuf>,
    /// Instead of a URL: another Kubernetes cluster, reached through this context.
    pub context: Option<String>,
    /// A PEM file with the certificate of a private authority.
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<ClientCertificate>,
    pub auth: Option<Auth>,
    /// Headers that are added to each request.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Setting>,
    /// Holds back the requests of all plugins together.
    pub rate_limit: Option<RateLimit>,
}

/// What noderoll presents to a server that asks for mutual TLS.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClientCertificate {
    /// A PEM file with the certificate.
    pub cert_file: PathBuf,
    /// A PEM file with its private key.
    pub key_file: PathBuf,
}

/// So many requests may be sent at once, and so many in each period from then on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    #[serde(with = "As::<Count>")]
    #[schemars(with = "Count")]
    pub requests: u32,
    #[serde(with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub per: Duration,
}

impl PluginSource {
    pub(super) fn resolve_paths(&mut self, dir: &Path) {
        self.source = self.source.take().map(|source| source.within(dir));
        self.secrets.values_mut().for_each(|secret| secret.resolve_paths(dir));
        self.signed_by.iter_mut().for_each(|signer| signer.resolve_paths(dir));
    }
}

impl Endpoint {
    pub fn is_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub(super) fn resolve_paths(&mut self, dir: &Path) {
        let client = self.client_certificate.iter_mut().flat_map(|it| [&mut it.cert_file, &mut it.key_file]);
        for path in self.ca_file.iter_mut().chain(&mut self.kubeconfig).chain(client) {
            *path = dir.join(&path);
        }
        self.url.iter_mut().chain(self.headers.values_mut()).for_each(|setting| setting.resolve_paths(dir));
        self.auth.iter_mut().for_each(|auth| auth.resolve_paths(dir));
    }
}
