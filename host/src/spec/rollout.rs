use std::{collections::BTreeMap, path::Path, sync::LazyLock, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{
    Endpoint, PluginSource, PluginUse, Pool,
    scalar::{Count, Span, or_default},
};

/// A rollout file that has been read and validated. Its paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    pub name: String,
}

/// What to roll, and under which rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Spec {
    /// The pools to roll.
    #[serde(deserialize_with = "or_default")]
    pub pools: Vec<Pool>,
    /// How many nodes may be retiring at once, over all pools.
    #[serde(with = "As::<Option<Count>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Count>")]
    pub max_in_flight: Option<u32>,
    /// How long a pause, or a wait for approval, may last. By default 24h.
    #[serde(with = "As::<Option<Span>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Span>")]
    pub pause_timeout: Option<Duration>,
    /// After how long without progress the hooks are told that a pool is `stalled`. By default 10m.
    #[serde(with = "As::<Option<Span>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Span>")]
    pub stalled_after: Option<Duration>,
    /// Plugins that decide when a node may go and how its pods are treated. They apply to every pool.
    #[serde(deserialize_with = "or_default")]
    pub policies: Vec<PluginUse>,
    /// Plugins that decide whether a new node is healthy. They apply to every pool, and `health` is always one.
    #[serde(deserialize_with = "or_default")]
    pub validators: Vec<PluginUse>,
    /// Plugins that are told of each step. They apply to every pool.
    #[serde(deserialize_with = "or_default")]
    pub hooks: Vec<PluginUse>,
    /// Servers that plugins may be granted, by name.
    #[serde(deserialize_with = "or_default")]
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Plugins of your own, and other limits for built-in ones, by name.
    #[serde(deserialize_with = "or_default")]
    pub plugins: BTreeMap<String, PluginSource>,
}

impl Spec {
    pub fn pause_timeout_or_default(&self) -> Duration {
        self.pause_timeout.unwrap_or(Duration::from_secs(24 * 3600))
    }

    pub fn stalled_after_or_default(&self) -> Duration {
        self.stalled_after.unwrap_or(Duration::from_secs(10 * 60))
    }

    pub fn policies_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a PluginUse> {
        self.policies.iter().chain(&pool.policies)
    }

    pub fn hooks_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a PluginUse> {
        self.hooks.iter().chain(&pool.hooks)
    }

    /// The pool's validators: those that the file lists, plus `health` if it is not listed.
    pub fn validators_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a PluginUse> {
        static HEALTH: LazyLock<PluginUse> = LazyLock::new(|| PluginUse::new("health"));
        let listed = || self.validators.iter().chain(&pool.validators);
        listed().chain(listed().all(|validator| validator.plugin != HEALTH.plugin).then_some(&*HEALTH))
    }

    /// Whether `pool` depends on `other` through `after`, directly or transitively.
    pub fn comes_after(&self, pool: &Pool, other: &str) -> bool {
        let mut reached: Vec<&String> = pool.after.iter().collect();
        let mut next = 0;
        while let Some(&name) = reached.get(next) {
            let earlier = self.pools.iter().filter(|pool| pool.name == *name).flat_map(|pool| &pool.after);
            let new: Vec<_> = earlier.filter(|name| !reached.contains(name)).collect();
            reached.extend(new);
            next += 1;
        }
        reached.iter().any(|name| *name == other)
    }

    pub(super) fn resolve_paths(&mut self, dir: &Path) {
        self.plugins.values_mut().for_each(|plugin| plugin.resolve_paths(dir));
        self.endpoints.values_mut().for_each(|endpoint| endpoint.resolve_paths(dir));
    }
}
