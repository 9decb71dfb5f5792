//! Rollout steps, and the order in which zones and pools are rolled.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{
    Amount,
    scalar::{Flag, Share, Span},
};

/// A point at which a pool's rollout halts until the nodes so far have been vouched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolStep {
    /// How many nodes are up to date at its end, counted from the start. A percentage is rounded up.
    #[serde(with = "As::<Share>")]
    #[schemars(with = "Share")]
    pub nodes: Amount,
    /// How long they must then stay healthy, with their workloads on them.
    #[serde(default, with = "As::<Span>")]
    #[schemars(with = "Span")]
    pub soak: Duration,
    /// Then wait for `noderoll approve`.
    #[serde(default, with = "As::<Flag>")]
    #[schemars(with = "Flag")]
    pub approval: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Zones {
    /// Nodes of several zones may be down together.
    #[default]
    Together,
    /// No node goes down while one of another zone is down, in any pool that has this setting.
    OneAtATime,
}

/// What happens when the pool's new nodes fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    /// Undo what is temporary. The nodes that have been rolled stay so.
    #[default]
    Stop,
    /// Restore the earlier template or group, and retire the new nodes.
    Rollback,
}

impl PoolStep {
    /// Whether the step waits for approval or has a soak time. A first step with neither is the canary.
    pub fn has_a_gate(&self) -> bool {
        self.approval || !self.soak.is_zero()
    }
}
