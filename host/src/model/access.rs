//! What the plugins of a rollout are, and what each may do.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::spec::Grant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum PluginRole {
    Provider,
    Policy,
    Validator,
    Hook,
}

impl PluginRole {
    pub const ALL: [Self; 4] = [Self::Provider, Self::Policy, Self::Validator, Self::Hook];
}

/// What one use of a plugin may read and write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Access {
    /// The field of the rollout file that uses the plugin, such as `spec.pools[0].provider`.
    pub field: String,
    pub plugin: String,
    pub role: PluginRole,
    /// Where the plugin was loaded from. `None` for a built-in.
    pub source: Option<String>,
    /// `sha256:` and the hash of the component.
    pub digest: String,
    /// What its config means for the rollout, in its own words.
    pub summary: Option<String>,
    /// What the plugin is granted, by endpoint.
    pub grants: BTreeMap<String, Grant>,
    /// What the file gives the fields that the plugin calls privileged.
    #[serde(skip)]
    pub privileged: BTreeMap<String, serde_json::Value>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Shortens a digest to 12 hex digits, for display.
pub fn short_digest(digest: &str) -> &str {
    digest.get(.."sha256:".len() + 12).unwrap_or(digest)
}
