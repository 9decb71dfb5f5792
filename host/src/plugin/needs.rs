//! Calls a plugin's `needs` function, which validates a config and returns the grants that it requires.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use wasmtime::component::Component;

use super::{
    BindError,
    answer::{config_error_field, error_field},
    bindings::{Base, types},
    call::Guest,
    provider::settings,
    text::printable,
};
use crate::{
    egress::{Grants, WriteAccess},
    model::PluginRole,
    spec::{Grant, Pool},
};

const MAX_NEEDS: usize = 64 << 10;

/// One place in the file that names a plugin.
pub struct Usage<'a> {
    /// Such as `spec.pools[0].provider`.
    pub field: String,
    pub plugin: &'a str,
    pub role: PluginRole,
    pub config: &'a Value,
    /// For a provider: its pool's field path in the rollout file, and the pool.
    pub pool: Option<(&'a str, &'a Pool)>,
}

pub struct Needs {
    pub grants: Grants,
    pub events: Option<Vec<String>>,
    pub soak: bool,
    pub admits_pool: bool,
    pub privileged: Vec<String>,
    pub summary: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    grants: BTreeMap<String, RequestedGrant>,
    events: Option<Vec<String>>,
    soak: bool,
    admits_pool: bool,
    privileged: Vec<String>,
    summary: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequestedGrant {
    read: Vec<String>,
    write: Vec<String>,
    headers: Vec<String>,
    secrets: BTreeMap<String, Vec<String>>,
}

impl Usage<'_> {
    pub fn error(&self, message: String) -> BindError {
        BindError::new(format!("{}.plugin", self.field), message)
    }

    pub fn check_role(&self, component: &Component) -> Result<(), BindError> {
        let has = |role: &PluginRole| role.is_exported_by(component);
        if has(&self.role) {
            return Ok(());
        }
        let error = self.error(format!("plugin `{}` is not a {}", self.plugin, self.role));
        Err(match PluginRole::ALL.into_iter().filter(has).join(" and a ") {
            roles if roles.is_empty() => error,
            roles => error.hint(format!("it is a {roles}")),
        })
    }

    /// Checks the types of the role's exports, and calls `needs`. Pass a guest with no grants, so that the config is
    /// validated without network access.
    pub async fn query_needs(&self, guest: &Guest) -> Result<Needs, BindError> {
        let (role, usage) = (self.role, self.to_json().to_string());
        let answer = guest.run(WriteAccess::Read, |mut store, instance| async move {
            match role.check_exports(&mut store, &instance).and_then(|()| Base::new(&mut store, &instance)) {
                Ok(plugin) => plugin.noderoll_plugin_about().call_needs(store, &usage).await.map(Ok),
                Err(mismatch) => Ok(Err(printable(&format!("{mismatch:#}")))),
            }
        });
        let violation = |how| self.error(guest.contract_violation(how).message);
        let answer = answer.await.map_err(|error| self.error(error.message))?.map_err(violation)?;
        parse(&answer.map_err(|error| self.rejection(&error))?).map_err(violation)
    }

    /// Returns the values that this use sets for the given fields. Serde can also read a list as a struct, so a list is
    /// returned for any field below it.
    pub fn values_of(&self, fields: &[String]) -> BTreeMap<String, Value> {
        let usage = self.to_json();
        let value_of =
            |field: &str| field.split('.').fold(&usage, |it, key| if it.is_object() { &it[key] } else { it });
        fields.iter().map(|field| (field.clone(), value_of(field).clone())).filter(|(_, it)| !it.is_null()).collect()
    }

    fn to_json(&self) -> Value {
        let mut usage = json!({"role": self.role.to_string(), "config": self.config});
        if let Some((_, pool)) = self.pool {
            (usage["settings"], usage["target"]) = (settings(pool), json!(pool.wanted_target()));
        }
        usage
    }

    fn rejection(&self, error: &types::Error) -> BindError {
        let (plugin, reason) = (self.plugin, printable(&error.message));
        if error.kind != types::ErrorKind::InvalidConfig {
            return self.error(format!("plugin `{plugin}` cannot be used here: {reason}"));
        }
        if let Some(((pool, _), field)) = self.pool.zip(error_field(error, "poolField")) {
            return BindError::new(format!("{pool}.{field}"), format!("plugin `{plugin}` rejects this: {reason}"));
        }
        let field = format!("{}.{}", self.field, config_error_field(error).as_deref().unwrap_or("config"));
        BindError::new(field, format!("plugin `{plugin}` rejects its config: {reason}"))
    }
}

pub(super) fn parse(text: &str) -> Result<Needs, String> {
    if text.len() > MAX_NEEDS {
        return Err(format!("`needs` answered with more than {MAX_NEEDS} bytes"));
    }
    let answer: Answer = serde_json::from_str(if text.is_empty() { "{}" } else { text })
        .map_err(|error| printable(&format!("`needs` answered with the wrong JSON: {error}")))?;
    let requested = answer.grants.into_iter().map(|(name, RequestedGrant { read, write, headers, secrets })| {
        (name, Grant { read, write, headers, secrets })
    });
    let grants = Grants::parse(&requested.collect()).map_err(|bad| format!("in what it needs, {}", bad.message))?;
    Ok(Needs {
        grants,
        events: answer.events,
        soak: answer.soak,
        admits_pool: answer.admits_pool,
        summary: answer.summary.as_deref().map(printable),
        privileged: answer.privileged,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privileged_field_cannot_hide_in_a_list() {
        let config = json!({"plain": {"name": "a"}, "listed": ["a", "shell"]});
        let usage = Usage { field: String::new(), plugin: "a", role: PluginRole::Hook, config: &config, pool: None };
        let values = usage.values_of(&["config.plain.image", "config.listed.image", "target.image"].map(String::from));
        assert_eq!(json!(values), json!({"config.listed.image": ["a", "shell"]}));
    }
}
