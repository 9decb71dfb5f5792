//! The secrets of `spec.plugins`, which the host puts into a plugin's requests and takes out of the replies.

mod escapes;
mod placeholder;
mod redact;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, PoisonError},
};

use bytes::Bytes;
pub use placeholder::{Encoding, names_in, placeholder, replace_all};
pub use redact::redact_credentials;

use self::redact::{MIN_SECRET_LEN, redact};
use super::{BadSetting, Response, setting::Source};
use crate::spec::{PluginSource, Setting};

/// A plugin's name and the name of one of its secrets.
type Key = (String, String);

#[derive(Default)]
pub struct Secrets {
    sources: BTreeMap<Key, Source>,
    /// The secrets that each endpoint may be sent, and so may give back.
    by_endpoint: Mutex<BTreeMap<String, BTreeSet<Key>>>,
    /// Every value that has been read, with its placeholder. A file's may change during a run.
    known: Mutex<BTreeSet<(String, String)>>,
}

impl Secrets {
    pub fn new(plugins: &BTreeMap<String, PluginSource>) -> Self {
        let sources = plugins.iter().flat_map(|(plugin, entry)| {
            let source = |secret| Source::new(Setting::Secret(secret));
            entry.secrets.iter().map(move |(name, secret)| ((plugin.clone(), name.clone()), source(secret.clone())))
        });
        Self { sources: sources.collect(), ..Self::default() }
    }

    pub fn has_any_for(&self, plugin: &str) -> bool {
        self.sources.keys().any(|(owner, _)| owner == plugin)
    }

    /// Notes that the plugin may send the secret to the endpoint, and checks it unless that means running a command.
    pub async fn grant(&self, plugin: &str, name: &str, endpoint: &str) -> Result<(), BadSetting> {
        let key = (plugin.to_owned(), name.to_owned());
        if !self.sources.get(&key).is_some_and(Source::is_command) {
            self.read(&key).await?;
        }
        let mut by_endpoint = self.by_endpoint.lock().unwrap_or_else(PoisonError::into_inner);
        by_endpoint.entry(endpoint.to_owned()).or_default().insert(key);
        Ok(())
    }

    /// Reads the secrets that the endpoint may have been sent, also in an earlier run, so that `redact` knows them.
    pub async fn prepare_for(&self, endpoint: &str) -> Result<(), BadSetting> {
        let keys = self.by_endpoint.lock().unwrap_or_else(PoisonError::into_inner).get(endpoint).cloned();
        for key in keys.unwrap_or_default() {
            self.read(&key).await?;
        }
        Ok(())
    }

    /// Returns the request with the plugin's secrets of these names in place of their placeholders.
    pub async fn fill(
        &self,
        plugin: &str,
        names: &BTreeSet<String>,
        request: &http::Request<Bytes>,
    ) -> Result<http::Request<Bytes>, BadSetting> {
        let (mut filled, mut pairs) = (request.clone(), Vec::new());
        for name in names {
            pairs.push((placeholder(name), self.read(&(plugin.to_owned(), name.clone())).await?));
        }
        if !pairs.is_empty() {
            *filled.body_mut() = replace_all(request.body(), Encoding::of(request.headers()), &pairs);
        }
        Ok(filled)
    }

    /// Puts the placeholders back wherever the reply has a secret that has been read.
    pub fn redact(&self, response: &mut Response) {
        let mut known: Vec<_> = self.known.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect();
        // One secret may contain another.
        known.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        redact(response, &known);
    }

    async fn read(&self, key: &Key) -> Result<String, BadSetting> {
        let (plugin, name) = key;
        let bad = |message| BadSetting { field: format!("spec.plugins.{plugin}.secrets.{name}"), message };
        let missing =
            || bad(format!("plugin `{plugin}` uses the secret `{name}`: add `{name}: {{env: VARIABLE}}` here"));
        let value = self.sources.get(key).ok_or_else(missing)?.text().await.map_err(bad)?;
        if value.len() < MIN_SECRET_LEN {
            return Err(bad(format!("it has under {MIN_SECRET_LEN} bytes, and so could not be told apart in a reply")));
        }
        self.known.lock().unwrap_or_else(PoisonError::into_inner).insert((value.clone(), placeholder(name)));
        Ok(value)
    }
}
