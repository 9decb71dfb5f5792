//! Pointing a NodePool at the target's NodeClass.

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::budgets::{self, Change};
use crate::listing;
use crate::objects::{HASH, NodePool};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    /// The name of the NodeClass that the NodePools are to use. Keep the earlier one, for a rollback.
    pub node_class: String,
}

/// Changes the NodeClass and blocks drift in one patch, so that Karpenter has no moment in which to start replacing nodes.
/// Where the NodeClass is right already, this only takes away a budget that is no longer needed.
pub fn update(node_pool: &NodePool, target: Option<&Target>, memo: &Memo) -> Result<Progress> {
    let (name, hash) = (node_pool.name(), node_pool.annotation(HASH).unwrap_or_default());
    let wanted = target.map_or(node_pool.node_class(), |it| &it.node_class);
    let wait = Wait::seconds(1, format!("Karpenter to notice that {name} uses the NodeClass {wanted}"));
    // The memo is the hash from before the change.
    match (memo.read::<String>()?, wanted == node_pool.node_class()) {
        (None, false) => return Progress::remember(&hash, format!("changing the NodeClass of {name}")),
        (Some(before), true) => return Ok(if before == hash { wait.into() } else { Progress::Done }),
        _ => {}
    }
    let change =
        Change::to_block(node_pool, budgets::during_update(node_pool, listing::has_drifted(node_pool, target)?));
    let spec = json!({"disruption": change.disruption, "template": {"spec": {"nodeClassRef": {"name": wanted}}}});
    node_pool.patch(change.annotations, spec)?;
    Ok(if wanted == node_pool.node_class() { Progress::Done } else { wait.into() })
}
