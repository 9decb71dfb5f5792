use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{
    Amount, OnFailure, PluginUse, PoolStep, SizeRange, Version, Zones,
    scalar::{Config, Count, Extent, Flag, Share, Span, no_config, or_default},
};

/// Nodes that are rolled together, under one set of limits.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pool {
    /// A DNS label, unique in this file.
    #[schemars(length(max = 63), pattern(super::scalar::DNS_LABEL))]
    pub name: String,
    /// Control-plane pools go first, one node at a time.
    #[serde(default)]
    pub role: Role,
    pub provider: ProviderUse,
    /// How a node is brought up to date.
    #[serde(default)]
    pub strategy: Strategy,
    /// What to roll to, in the provider's own fields. Absent: the template that each group has.
    #[serde(default, with = "As::<Option<Config>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Config>")]
    pub target: Option<serde_json::Value>,
    /// The Kubernetes version that its kubelets must end at, such as `v1.34.3` or `v1.34`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// Nodes that are older than this are outdated, whatever they were made from.
    #[serde(default, with = "As::<Option<Span>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Span>")]
    pub max_age: Option<Duration>,
    /// A number of nodes, or a `min` and `max` between which the size is left to an autoscaler.
    #[serde(default, with = "As::<Option<Extent>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Extent>")]
    pub size: Option<SizeRange>,
    /// Labels for its Nodes. One that is dropped from here is taken off them.
    #[serde(default, deserialize_with = "or_default")]
    pub node_labels: BTreeMap<String, String>,
    /// Taints for its Nodes. One that is dropped from here is taken off them.
    #[serde(default, deserialize_with = "or_default")]
    pub node_taints: Vec<NodeTaint>,
    /// Drain the pool and delete its groups.
    #[serde(default, with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub absent: bool,
    /// Treat each group that the provider finds as a pool of its own, with these settings.
    #[serde(default, with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub per_group: bool,
    /// How many machines may run above the pool's size. A percentage is rounded up.
    /// By default 1, and 0 for a control plane or in place.
    #[serde(default, with = "As::<Option<Share>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Share>")]
    pub max_surge: Option<Amount>,
    /// How far the available nodes may fall below the pool's size. A percentage is rounded down.
    /// By default 0, and 1 where the surge also comes to 0.
    #[serde(default, with = "As::<Option<Share>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Share>")]
    pub max_unavailable: Option<Amount>,
    /// How many new nodes must prove healthy before the rest follow: by default 1, and 0 for none.
    /// It is short for one step of that many nodes.
    #[serde(default, with = "As::<Option<Count>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Count>")]
    pub canary: Option<u32>,
    /// The stages of the rollout, in order. The nodes that are left follow the last.
    #[serde(default, deserialize_with = "or_default")]
    pub steps: Vec<PoolStep>,
    #[serde(default)]
    pub on_failure: OnFailure,
    #[serde(default)]
    pub zones: Zones,
    /// Worker pools that must be up to date before this one starts.
    #[serde(default, deserialize_with = "or_default")]
    pub after: Vec<String>,
    /// How long a new node must be healthy without a break before it counts.
    #[serde(default = "default_settle", with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub settle: Duration,
    /// How long a new node has to join, become healthy and settle.
    #[serde(default = "default_ready_timeout", with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub ready_timeout: Duration,
    /// How long the update of one node in place may take.
    #[serde(default = "default_update_timeout", with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub update_timeout: Duration,
    /// How far the provider's listing may lag behind the cloud. What it does not show is believed only after that.
    #[serde(default = "default_listing_lag", with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub listing_lag: Duration,
    /// The least time between two listings of the pool, or two polls of a cloud operation. By default, what the
    /// provider asks for.
    #[serde(default, with = "As::<Option<Span>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Span>")]
    pub poll_interval: Option<Duration>,
    /// How the etcd member of a node is removed when its machine is. Such machines are not removed without this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etcd_member_removal: Option<EtcdMemberRemoval>,
    /// A pause between one node and the next.
    #[serde(default, with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub interval: Duration,
    #[serde(default, deserialize_with = "or_default")]
    pub drain: Drain,
    /// Policies for this pool, after those of the rollout.
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Vec<PluginUse>,
    /// Validators for this pool, after those of the rollout.
    #[serde(default, deserialize_with = "or_default")]
    pub validators: Vec<PluginUse>,
    /// Hooks for this pool, after those of the rollout.
    #[serde(default, deserialize_with = "or_default")]
    pub hooks: Vec<PluginUse>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Worker,
    ControlPlane,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Strategy {
    /// Drain each outdated node and remove its machine. The same group launches the successor.
    #[default]
    Replace,
    /// Launch the successors in a new group, and delete the old groups once they are empty.
    Swap,
    /// Drain each outdated node, update its machine and give it back.
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdMemberRemoval {
    /// One of the pool's hooks removes the member, at `before-drain`, `after-drain` or `node-removed`.
    Hook,
    /// The distribution does it, as k3s and RKE2 do, or the new machine takes the member over, as under kOps.
    Automatic,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeTaint {
    pub key: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, derive_more::Display)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    /// It is put only on nodes where it would evict no pod.
    NoExecute,
}

/// The plugin that finds, adds and removes the pool's machines.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderUse {
    /// A built-in plugin, or a name under `spec.plugins`.
    pub plugin: String,
    /// Passed to the plugin, which defines its fields.
    #[serde(default = "no_config", with = "As::<Config>")]
    #[schemars(with = "Config")]
    pub config: serde_json::Value,
}

/// How pods are moved off a node.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Drain {
    /// How long one node's drain may take.
    #[serde(with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub timeout: Duration,
    /// What happens when that time is up.
    pub on_timeout: OnTimeout,
    /// Start a lone replica's successor before it goes.
    #[serde(with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub start_first: bool,
    /// Evict pods that no controller will recreate.
    #[serde(with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub evict_ownerless: bool,
    /// Overrides each pod's own grace period. Never zero.
    #[serde(with = "As::<Option<Span>>", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Span>")]
    pub grace_period: Option<Duration>,
    /// How long to wait for volumes to detach before going on regardless.
    #[serde(with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub volume_timeout: Duration,
    /// How long the replacements of a node's evicted pods may take to be ready.
    #[serde(with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub recovery_timeout: Duration,
    /// Remove machines that hold local PersistentVolumes, and lose the data on those.
    #[serde(with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub destroy_local_volumes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnTimeout {
    /// Stop the pool.
    #[default]
    Stop,
    /// Set the node aside, go on with the others, and fail at the end.
    Skip,
    /// Delete the remaining pods, whatever their disruption budgets say.
    Force,
}

fn default_settle() -> Duration {
    Duration::from_secs(10)
}

fn default_listing_lag() -> Duration {
    Duration::from_secs(2 * 60)
}

fn default_ready_timeout() -> Duration {
    Duration::from_secs(15 * 60)
}

fn default_update_timeout() -> Duration {
    Duration::from_secs(30 * 60)
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(15 * 60),
            on_timeout: OnTimeout::Stop,
            start_first: false,
            evict_ownerless: false,
            grace_period: None,
            volume_timeout: Duration::from_secs(2 * 60),
            recovery_timeout: Duration::from_secs(10 * 60),
            destroy_local_volumes: false,
        }
    }
}

/// A pool's `maxSurge` and `maxUnavailable`, resolved to numbers of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub surge: u32,
    pub unavailable: u32,
}

impl Pool {
    /// A worker pool with the default settings.
    pub fn new(name: &str, provider: ProviderUse) -> Self {
        Self {
            name: name.to_owned(),
            role: Role::Worker,
            provider,
            strategy: Strategy::Replace,
            target: None,
            version: None,
            max_age: None,
            size: None,
            node_labels: BTreeMap::new(),
            node_taints: Vec::new(),
            absent: false,
            per_group: false,
            max_surge: None,
            max_unavailable: None,
            canary: None,
            steps: Vec::new(),
            on_failure: OnFailure::Stop,
            zones: Zones::Together,
            after: Vec::new(),
            settle: default_settle(),
            ready_timeout: default_ready_timeout(),
            listing_lag: default_listing_lag(),
            poll_interval: None,
            etcd_member_removal: None,
            update_timeout: default_update_timeout(),
            interval: Duration::ZERO,
            drain: Drain::default(),
            policies: Vec::new(),
            validators: Vec::new(),
            hooks: Vec::new(),
        }
    }

    pub fn wanted_target(&self) -> Option<&serde_json::Value> {
        self.target.as_ref().filter(|_| !self.absent)
    }

    pub fn wanted_size(&self) -> Option<SizeRange> {
        if self.absent { Some(SizeRange { min: 0, max: 0 }) } else { self.size }
    }

    pub fn canaries(&self, size: u32) -> u32 {
        match self.steps.first() {
            _ if self.absent => 0,
            Some(first) if !first.has_a_gate() => first.nodes.rounded_up(size),
            _ => self.canary.unwrap_or(1),
        }
    }

    /// Resolves `maxSurge` and `maxUnavailable` for a pool of this size. A control plane rolls one node at a time.
    pub fn window(&self, size: u32) -> Window {
        let surge = match self.max_surge {
            Some(amount) => amount.rounded_up(size),
            None => u32::from(self.role == Role::Worker && self.strategy != Strategy::InPlace),
        };
        let unavailable = match self.max_unavailable {
            Some(Amount::Nodes(nodes)) => nodes,
            Some(Amount::Percent(percent)) => size.saturating_mul(percent) / 100,
            None => 0,
        };
        let (surge, unavailable) = match self.role {
            Role::Worker => (surge, unavailable),
            Role::ControlPlane => (surge.min(1), 0),
        };
        Window { surge, unavailable: unavailable.max(u32::from(surge == 0)) }
    }
}
