use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::provider::PoolSettings;
use crate::{Error, EventType, Result, config};

/// The trait that every plugin implements. The plugin's struct is also its config.
///
/// Derive `Deserialize`, with `#[serde(deny_unknown_fields)]`, and `JsonSchema`. Doc comments on the
/// fields become the descriptions in the schema.
pub trait Plugin: DeserializeOwned + JsonSchema {
    /// Validates the config beyond what its types check, and declares the requests that this use of the plugin will
    /// make.
    ///
    /// The host calls this once, before any role's function. This function cannot make requests itself.
    fn needs(&self, _usage: &Usage) -> Result<Needs> {
        Ok(Needs::new())
    }

    /// Returns the schema of `target`, for a provider that takes one: `Some(schemars::schema_for!(Target))`.
    fn target_schema() -> Option<Schema> {
        None
    }
}

/// A role that a plugin can have in a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// See [`Provider`](crate::Provider).
    Provider,
    /// See [`Policy`](crate::Policy).
    Policy,
    /// See [`Validator`](crate::Validator).
    Validator,
    /// See [`Hook`](crate::Hook).
    Hook,
}

/// One use of a plugin in a rollout file.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The role that the plugin is used in.
    pub role: Role,
    /// For a provider: the fields of its pool.
    #[serde(default)]
    pub settings: PoolSettings,
    target: Option<Value>,
    #[serde(default)]
    config: Value,
}

impl Usage {
    /// The pool's `target` as it was written, if it has one.
    pub fn target<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.target.as_ref().map(config::read_target).transpose()
    }

    pub(crate) fn plugin<P: Plugin>(&self) -> Result<P> {
        config::read(&self.config)
    }

    pub(crate) fn needs<P: Plugin>(&self) -> Result<Needs> {
        if self.target.is_some() && P::target_schema().is_none() {
            let message = "this provider takes no `target`: remove it, and change each group's template in the cloud";
            return Err(Error::invalid_pool("target", message));
        }
        self.plugin::<P>()?.needs(self)
    }
}

/// The requests that a plugin will make. The host refuses all others.
///
/// A rule is `METHOD /path`, where `*` stands for one segment and a final `/**` for any number.
/// For an `aws/SERVICE/REGION` endpoint it may also be the name of an action.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Needs {
    pub(crate) grants: BTreeMap<String, Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<EventType>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    privileged: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    soak: bool,
    #[serde(rename = "admitsPool", skip_serializing_if = "std::ops::Not::not")]
    admits_pool: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Grant {
    pub read: Vec<String>,
    pub write: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Vec<String>>,
}

impl Needs {
    /// Creates an empty set of needs, which allows no requests.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds requests that change nothing, and so may be made in any call.
    #[must_use]
    pub fn read(mut self, endpoint: &str, rules: impl IntoIterator<Item: Into<String>>) -> Self {
        add_new(&mut self.grants.entry(endpoint.to_owned()).or_default().read, rules);
        self
    }

    /// Adds requests that may be made only in a call that has an [`Operation`](crate::Operation).
    #[must_use]
    pub fn write(mut self, endpoint: &str, rules: impl IntoIterator<Item: Into<String>>) -> Self {
        add_new(&mut self.grants.entry(endpoint.to_owned()).or_default().write, rules);
        self
    }

    /// Adds headers that the plugin sets, besides the harmless ones that any plugin may.
    #[must_use]
    pub fn headers(mut self, endpoint: &str, names: impl IntoIterator<Item: Into<String>>) -> Self {
        add_new(&mut self.grants.entry(endpoint.to_owned()).or_default().headers, names);
        self
    }

    /// Adds a request in whose body the host is to replace the secret's [placeholder](crate::secret::placeholder).
    #[must_use]
    pub fn secret(mut self, endpoint: &str, name: &str, rule: &str) -> Self {
        add_new(
            self.grants.entry(endpoint.to_owned()).or_default().secrets.entry(name.to_owned()).or_default(),
            [rule],
        );
        self
    }

    /// Says that a policy's [`admit`](crate::Policy::admit) is about the whole pool. It then gets no node, and while it
    /// answers [`Verdict::Wait`](crate::Verdict::Wait) it is called once for each retry, and not for each node.
    #[must_use]
    pub fn admits_pool(self) -> Self {
        Self { admits_pool: true, ..self }
    }

    /// Says in a sentence what the config means for the rollout, such as its maintenance windows. `plan` shows it.
    #[must_use]
    pub fn summary(self, summary: impl Into<Option<String>>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// Limits a hook to these events. A hook that names none is called for all but the announcements.
    #[must_use]
    pub fn events(mut self, events: impl IntoIterator<Item = EventType>) -> Self {
        self.events.extend(events);
        self
    }

    /// Asks the host to also call a policy's [`admit`](crate::Policy::admit) throughout each soak, with a pool and no
    /// node.
    ///
    /// During a soak, [`Verdict::Wait`](crate::Verdict::Wait) counts as unhealthy, and a minute of that in total fails
    /// the soak. [`Verdict::Fail`](crate::Verdict::Fail) fails the soak at once.
    #[must_use]
    pub fn soak(self) -> Self {
        Self { soak: true, ..self }
    }

    /// Marks fields as privileged, such as `config.script` or `target.image`. A field is privileged if it can run code,
    /// or create resources other than machines.
    ///
    /// The in-cluster operator accepts a value for such a field only if its own configuration allows that value.
    #[must_use]
    pub fn privileged(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        add_new(&mut self.privileged, fields);
        self
    }
}

fn add_new(list: &mut Vec<String>, rules: impl IntoIterator<Item: Into<String>>) {
    for rule in rules.into_iter().map(Into::into) {
        if !list.contains(&rule) {
            list.push(rule);
        }
    }
}
