//! Pointing a NodePool at the target's NodeClass.

use noderoll_in_place::CLUSTER;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::budgets::{self, Change};
use crate::listing;
use crate::objects::{HASH, NodePool, Status};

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

/// Blocks a NodeClass that is missing or not ready. Karpenter would launch nothing for the NodePool, not even for pending pods.
pub fn check(node_pool: &NodePool, Target { node_class: name }: &Target) -> Result<Option<Finding>> {
    let reference = &node_pool.spec["template"]["spec"]["nodeClassRef"];
    let [group, kind] = ["group", "kind"].map(|key| reference[key].as_str().unwrap_or_default());
    let read = || -> Result<Option<NodeClass>> {
        let versions = CLUSTER.get::<Value>(&path!("/apis/{}", group))?.unwrap_or_default();
        let version = versions["preferredVersion"]["version"].as_str().unwrap_or("v1");
        CLUSTER.get(&path!("/apis/{}/{}/{}es/{}", group, version, kind.to_lowercase(), name))
    };
    let (problem, remedy) = match read() {
        Ok(Some(class)) if class.status.is("Ready") => return Ok(None),
        Ok(Some(_)) => ("is not ready".to_owned(), format!("see `kubectl describe {kind} {name}`")),
        Ok(None) => ("does not exist".to_owned(), format!("see `kubectl get {kind}`")),
        Err(error) if error.kind == ErrorKind::Denied => {
            (format!("cannot be read: {error}"), "allow `get` on it".into())
        }
        Err(error) => return Err(error),
    };
    Ok(Some(Finding::blocker("node-class", format!("the {kind} {name} {problem}")).remedy(remedy)))
}

#[derive(Deserialize)]
struct NodeClass {
    #[serde(default)]
    status: Status,
}
