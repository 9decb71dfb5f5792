//! A MachineDeployment that a ClusterClass manages. The topology controller reverts changes to it, and gives a new
//! version to one deployment at a time.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};
use serde_json::json;

use crate::config::deletes_groups;
use crate::objects::{WorkerTopology, key};
use crate::ownership::fnv1a;
use crate::settings::Changes;
use crate::tree::Tree;

const OWNED: &str = "topology.cluster.x-k8s.io/owned";
const NAME: &str = "topology.cluster.x-k8s.io/deployment-name";
const DEFER_UPGRADE: &str = "topology.cluster.x-k8s.io/defer-upgrade";
const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

/// Reports a group that a ClusterClass manages. A finding blocks if the topology controller would undo the rollout.
pub fn findings(pool: &Pool, tree: &Tree) -> Result<Vec<Finding>> {
    let root = &tree.root;
    if !root.metadata.labels.contains_key(OWNED) {
        return Ok(Vec::new());
    }
    let blocker = |what, remedy: &str| {
        Finding::blocker("cluster-class", format!("{root} belongs to a ClusterClass, which {what}")).remedy(remedy)
    };
    let managed = if deletes_groups(&pool.settings) {
        blocker("would create it again", "use the strategy `replace`, or take it out of the Cluster's topology")
    } else if !Changes::for_group(pool, root)?.patch["spec"].is_null() {
        blocker("would undo changes to its template", "make them in the Cluster's topology, and not in the pool")
    } else if entry(tree).is_some_and(|it| it.replicas.is_some()) {
        blocker("would undo a surge by deleting Machines", &how_to_free_replicas(root.spec.replicas))
    } else {
        Finding::warning("cluster-class", format!("{root} belongs to a ClusterClass"))
            .remedy("do not change the Cluster's topology during the rollout")
    };
    let turn = pending_version(tree).map(|version| match is_deferred(tree) {
        true => Finding::warning("upgrade-deferred", format!("the topology holds {root} back from {version}"))
            .even_if_current(),
        false => Finding::awaits_turn(format!(
            "{root} gets {version} once the control plane and any deployments before it have that"
        )),
    });
    Ok(std::iter::once(managed).chain(turn).collect())
}

/// Without both annotations, Cluster API sets a deployment that loses its `replicas` to 1.
fn how_to_free_replicas(size: u32) -> String {
    let (min, max) = (key::AUTOSCALER_MIN, key::AUTOSCALER_MAX);
    format!(
        "in one edit of its entry in the Cluster's topology, add `{min}: \"{size}\"` and `{max}: \"{size}\"` to \
         metadata.annotations, and remove `replicas`; removing that alone shrinks it to one Machine"
    )
}

/// Returns the version that the group is waiting to be given.
pub fn coming_version(tree: &Tree) -> Option<&String> {
    pending_version(tree).filter(|_| !is_deferred(tree))
}

/// Identifies what the topology asks of the group. Unlike its template, that does not change when its turn comes.
pub fn template(tree: &Tree) -> Option<String> {
    let (topology, entry) = (&tree.cluster.spec.topology, entry(tree)?);
    let hash = fnv1a(&json!([topology.class_ref, topology.variables, entry.settings]).to_string());
    Some(format!("{}, topology {hash:08x}", topology.version.as_ref()?))
}

fn pending_version(tree: &Tree) -> Option<&String> {
    let own = &tree.root.immutable_spec().version;
    // In an upgrade over several minor versions, a deployment must finish each before it gets the next.
    let is_upgrading = tree.machines.iter().any(|machine| machine.spec.immutable_spec.version != *own);
    let version = entry(tree).and(tree.cluster.spec.topology.version.as_ref());
    version.filter(|version| !is_upgrading && own.as_ref() != Some(version))
}

fn is_deferred(tree: &Tree) -> bool {
    let Some(own) = entry(tree) else { return false };
    let has = |entry: &WorkerTopology, key| entry.metadata.annotations.contains_key(key);
    let mut earlier = entries(tree).iter().take_while(|it| it.name != own.name);
    has(own, DEFER_UPGRADE) || has(own, HOLD_SEQUENCE) || earlier.any(|it| has(it, HOLD_SEQUENCE))
}

fn entry(tree: &Tree) -> Option<&WorkerTopology> {
    let labels = &tree.root.metadata.labels;
    entries(tree).iter().find(|it| labels.contains_key(OWNED) && labels.get(NAME) == Some(&it.name))
}

fn entries(tree: &Tree) -> &[WorkerTopology] {
    &tree.cluster.spec.topology.workers.machine_deployments
}
